package scripted

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// responses is OpenAI's Responses.
type responses struct{}

type responsesItem struct {
	Type, Role, Name string
	CallID           string `json:"call_id"`
	Signature        string `json:"encrypted_content"`
	Content, Output  content
}

func (i responsesItem) mayFollowReasoning() bool {
	return i.Type == "function_call" || i.Type == "custom_tool_call" || i.Role == "assistant"
}

func (responses) read(body []byte, played []turn) (conversation, error) {
	var request struct {
		Model    string
		Stream   bool
		Previous string `json:"previous_response_id"`
		Tools    []struct{ Type, Name string }
		Input    json.RawMessage
	}
	if err := json.Unmarshal(body, &request); err != nil {
		return conversation{}, err
	}
	c := conversation{model: request.Model, stream: request.Stream}
	for _, tool := range request.Tools {
		c.tools = append(c.tools, cmp.Or(tool.Name, tool.Type))
	}
	if request.Previous != "" {
		i := slices.IndexFunc(played, func(t turn) bool { return t.id("resp") == request.Previous })
		if i < 0 {
			return c, fmt.Errorf("there is no response %q", request.Previous)
		}
		c.messages = []message{{fromModel: true, hasText: true, injected: true, calls: played[i].calls}}
	}
	var items []responsesItem
	if text := ""; json.Unmarshal(request.Input, &text) == nil {
		items = []responsesItem{{Role: "user", Content: content(text)}}
	} else if err := json.Unmarshal(request.Input, &items); err != nil {
		return c, fmt.Errorf("in input, %w", err)
	}
	for i, item := range items {
		switch {
		case item.Type == "reasoning" && (i+1 == len(items) || !items[i+1].mayFollowReasoning()):
			return c, errors.New("a reasoning item lacks the item that followed it")
		case item.Type == "reasoning":
			m := c.extend()
			m.thoughts = append(m.thoughts, thought{signature: item.Signature})
		case item.Type == "function_call", item.Type == "custom_tool_call":
			m := c.extend()
			m.calls = append(m.calls, call{id: item.CallID, name: item.Name})
		case item.Type == "function_call_output", item.Type == "custom_tool_call_output":
			c.messages = append(c.messages, message{results: []Result{{ID: item.CallID, Text: string(item.Output)}}})
		case item.Role == "assistant":
			m := c.extend()
			m.hasText = m.hasText || item.Content != ""
		case item.Role != "":
			c.messages = append(c.messages, message{hasText: true})
		default:
			return c, fmt.Errorf("the scripted model reads no item of type %q", item.Type)
		}
	}
	return c, nil
}

// output returns a turn's items, and the events that build them.
func (responses) output(t turn) (items []object, frames []frame) {
	items = []object{}
	var where object
	send := func(event string, data object) {
		maps.Copy(data, where)
		frames = append(frames, typed("response."+event, data))
	}
	add := func(item, atFirst object, fill func()) {
		where = object{"output_index": len(items)}
		started := maps.Clone(item)
		maps.Copy(started, atFirst)
		send("output_item.added", object{"item": started})
		where["item_id"] = item["id"]
		fill()
		where = object{"output_index": len(items)}
		send("output_item.done", object{"item": item})
		items = append(items, item)
	}
	if t.thinking != "" {
		part := object{"type": "summary_text", "text": t.thinking}
		item := object{
			"type": "reasoning", "id": t.id("rs"), "summary": []object{part}, "encrypted_content": t.signature,
		}
		add(item, object{"summary": []object{}, "encrypted_content": nil}, func() {
			where["summary_index"] = 0
			send("reasoning_summary_part.added", object{"part": object{"type": "summary_text", "text": ""}})
			for _, delta := range fragments(t.thinking) {
				send("reasoning_summary_text.delta", object{"delta": delta})
			}
			send("reasoning_summary_text.done", object{"text": t.thinking})
			send("reasoning_summary_part.done", object{"part": part})
		})
	}
	if t.text != "" {
		part := func(text string) object { return object{"type": "output_text", "text": text, "annotations": []any{}} }
		item := object{
			"type": "message", "id": t.id("msg"), "role": "assistant", "status": "completed", "content": []object{
				part(t.text),
			},
		}
		add(item, object{"status": "in_progress", "content": []object{}}, func() {
			where["content_index"] = 0
			send("content_part.added", object{"part": part("")})
			for _, delta := range fragments(t.text) {
				send("output_text.delta", object{"delta": delta, "logprobs": []any{}})
			}
			send("output_text.done", object{"text": t.text, "logprobs": []any{}})
			send("content_part.done", object{"part": part(t.text)})
		})
	}
	for _, made := range t.calls {
		if strings.HasPrefix(made.arguments, "*** Begin Patch") { // Codex takes a patch as a custom tool's text
			item := object{
				"type": "custom_tool_call", "id": "ctc_" + made.id, "call_id": made.id, "name": made.name,
				"input": made.arguments, "status": "completed",
			}
			add(item, object{"status": "in_progress", "input": ""}, func() {
				send("custom_tool_call_input.delta", object{"delta": made.arguments})
			})
			continue
		}
		item := object{
			"type": "function_call", "id": "fc_" + made.id, "call_id": made.id, "name": made.name,
			"arguments": made.arguments, "status": "completed",
		}
		add(item, object{"status": "in_progress", "arguments": ""}, func() {
			for _, delta := range fragments(made.arguments) {
				send("function_call_arguments.delta", object{"delta": delta})
			}
			send("function_call_arguments.done", object{"name": made.name, "arguments": made.arguments})
		})
	}
	return items, frames
}

func (responses) envelope(t turn, c conversation, status string, items []object, usage object) object {
	return object{
		"id": t.id("resp"), "object": "response", "created_at": created, "model": c.model, "status": status,
		"output": items, "usage": usage,
		"error": nil, "incomplete_details": nil, "parallel_tool_calls": true, "tool_choice": "auto", "tools": []any{},
	}
}

func (f responses) whole(t turn, c conversation) any {
	items, _ := f.output(t)
	return f.envelope(t, c, "completed", items, object{
		"input_tokens": inputTokens, "output_tokens": outputTokens, "total_tokens": inputTokens + outputTokens,
		"input_tokens_details": object{"cached_tokens": 0, "cache_write_tokens": 0}, "output_tokens_details": object{
			"reasoning_tokens": 0,
		},
	})
}

func (f responses) stream(t turn, c conversation) []frame {
	started := f.envelope(t, c, "in_progress", []object{}, nil)
	_, middle := f.output(t)
	frames := []frame{
		typed("response.created", object{"response": started}),
		typed("response.in_progress", object{"response": started}),
	}
	frames = append(append(frames, middle...), typed("response.completed", object{"response": f.whole(t, c)}))
	for i, each := range frames {
		each.data.(object)["sequence_number"] = i
	}
	return frames
}

func (responses) failure(status int, message string) any { return chat{}.failure(status, message) }
