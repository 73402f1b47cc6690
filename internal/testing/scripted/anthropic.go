package scripted

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// anthropic is Anthropic's Messages.
type anthropic struct{}

type anthropicBlock struct {
	Type, Text, ID, Name string
	Thinking, Signature  string
	ToolUseID            string `json:"tool_use_id"`
	Content              content
	Input                json.RawMessage
}

func (anthropic) read(body []byte, played []turn) (conversation, error) {
	var request struct {
		Model  string
		Stream bool
		Tools  []named
		Thread struct {
			Previous string `json:"previous_message_id"`
		}
		Messages []struct {
			Role    string
			Content json.RawMessage
		}
	}
	if err := json.Unmarshal(body, &request); err != nil {
		return conversation{}, err
	}
	c := conversation{model: request.Model, stream: request.Stream}
	for _, tool := range request.Tools {
		c.tools = append(c.tools, tool.Name)
	}
	if id := request.Thread.Previous; id != "" {
		i := slices.IndexFunc(played, func(t turn) bool { return t.id("msg") == id })
		if i < 0 {
			return c, fmt.Errorf("there is no message %q", id)
		}
		c.messages = []message{{fromModel: true, hasText: true, injected: true, calls: played[i].calls}}
	}
	for _, in := range request.Messages {
		var blocks []anthropicBlock
		if text := ""; json.Unmarshal(in.Content, &text) == nil {
			blocks = []anthropicBlock{{Type: "text", Text: text}}
		} else if err := json.Unmarshal(in.Content, &blocks); err != nil {
			return c, err
		}
		m := message{fromModel: in.Role == "assistant"}
		for _, block := range blocks {
			switch {
			case block.Type == "thinking" && len(m.thoughts) > 0 && m.thoughts[0].signature != block.Signature:
				return c, errors.New("a message has the thinking of two answers")
			case block.Type == "tool_use" && block.Input != nil && block.Input[0] != '{':
				return c, errors.New("a tool_use's input is not an object")
			case block.Type == "thinking":
				m.thoughts = append(m.thoughts, thought{signature: block.Signature, text: &block.Thinking})
			case block.Type == "tool_use":
				m.calls = append(m.calls, call{id: block.ID, name: block.Name})
			case block.Type == "tool_result" && m.hasText:
				return c, errors.New("tool_result blocks must come first in their message")
			case block.Type == "tool_result":
				m.results = append(m.results, Result{ID: block.ToolUseID, Text: string(block.Content)})
			case block.Type == "text" && block.Text == "":
				return c, errors.New("a text block is empty")
			default:
				m.hasText = true
			}
		}
		c.messages = append(c.messages, m)
	}
	return c, nil
}

func (f anthropic) whole(t turn, c conversation) any {
	blocks := []object{}
	if t.thinking != "" {
		blocks = append(blocks, object{"type": "thinking", "thinking": t.thinking, "signature": t.signature})
	}
	if t.text != "" {
		blocks = append(blocks, object{"type": "text", "text": t.text})
	}
	for _, made := range t.calls {
		blocks = append(blocks, f.toolUse(made, made.arguments))
	}
	return f.envelope(t, c, blocks, f.stop(t))
}

func (f anthropic) stream(t turn, c conversation) []frame {
	frames := []frame{
		typed("message_start", object{"message": f.envelope(t, c, []object{}, nil)}), typed("ping", object{}),
	}
	index := 0
	block := func(start object, kind, field, text string, last ...object) {
		frames = append(frames, typed("content_block_start", object{"index": index, "content_block": start}))
		var deltas []object
		for _, part := range fragments(text) {
			deltas = append(deltas, object{"type": kind, field: part})
		}
		for _, delta := range append(deltas, last...) {
			frames = append(frames, typed("content_block_delta", object{"index": index, "delta": delta}))
		}
		frames = append(frames, typed("content_block_stop", object{"index": index}))
		index++
	}
	if t.thinking != "" {
		signature := object{"type": "signature_delta", "signature": t.signature}
		block(object{"type": "thinking", "thinking": "", "signature": ""}, "thinking_delta", "thinking",
			t.thinking, signature)
	}
	if t.text != "" {
		block(object{"type": "text", "text": ""}, "text_delta", "text", t.text)
	}
	for _, made := range t.calls {
		block(f.toolUse(made, "{}"), "input_json_delta", "partial_json", made.arguments)
	}
	end := object{
		"delta": object{"stop_reason": f.stop(t), "stop_sequence": nil}, "usage": object{"output_tokens": outputTokens},
	}
	return append(frames, typed("message_delta", end), typed("message_stop", object{}))
}

func (anthropic) toolUse(made call, input string) object {
	return object{
		"type": "tool_use", "id": made.id, "name": made.name, "input": json.RawMessage(input), "caller": object{
			"type": "direct",
		},
	}
}

func (anthropic) envelope(t turn, c conversation, blocks []object, stop any) object {
	return object{
		"id": t.id("msg"), "type": "message", "role": "assistant", "model": c.model, "content": blocks,
		"stop_reason": stop, "stop_sequence": nil,
		"usage": object{"input_tokens": inputTokens, "output_tokens": outputTokens},
	}
}

func (anthropic) stop(t turn) string {
	if len(t.calls) > 0 {
		return "tool_use"
	}
	return "end_turn"
}

func (anthropic) failure(_ int, message string) any {
	return object{"type": "error", "error": object{"type": "invalid_request_error", "message": message}}
}
