package scripted

import (
	"encoding/json"
	"errors"
)

// chat is OpenAI's Chat Completions.
type chat struct{}

func (chat) read(body []byte, _ []turn) (conversation, error) {
	var request struct {
		Model         string
		Stream        bool
		StreamOptions struct {
			IncludeUsage bool `json:"include_usage"`
		} `json:"stream_options"`
		Tools    []struct{ Function named }
		Messages []struct {
			Role       string
			Content    content
			Refusal    string
			ToolCallID string `json:"tool_call_id"`
			ToolCalls  []struct {
				ID       string
				Function named
			} `json:"tool_calls"`
		}
	}
	err := json.Unmarshal(body, &request)
	c := conversation{model: request.Model, stream: request.Stream, wantsUsage: request.StreamOptions.IncludeUsage}
	for _, tool := range request.Tools {
		c.tools = append(c.tools, tool.Function.Name)
	}
	for _, in := range request.Messages {
		m := message{fromModel: in.Role == "assistant", hasText: in.Content != "" || in.Refusal != ""}
		if in.Role == "tool" {
			m = message{results: []Result{{ID: in.ToolCallID, Text: string(in.Content)}}}
		}
		if in.ToolCalls != nil && len(in.ToolCalls) == 0 {
			return c, errors.New("tool_calls is an empty array")
		}
		for _, made := range in.ToolCalls {
			m.calls = append(m.calls, call{id: made.ID, name: made.Function.Name})
		}
		c.messages = append(c.messages, m)
	}
	return c, err
}

var chatUsage = object{
	"prompt_tokens": inputTokens, "completion_tokens": outputTokens, "total_tokens": inputTokens + outputTokens,
}

func (f chat) whole(t turn, c conversation) any {
	said := object{"role": "assistant", "content": t.text, "refusal": nil}
	if len(t.calls) > 0 {
		var calls []object
		for _, made := range t.calls {
			calls = append(calls, object{
				"id": made.id, "type": "function", "function": object{"name": made.name, "arguments": made.arguments},
			})
		}
		said["tool_calls"] = calls
		if t.text == "" {
			said["content"] = nil
		}
	}
	answer := f.envelope("chat.completion", t, c,
		[]object{{"index": 0, "message": said, "logprobs": nil, "finish_reason": f.finish(t)}})
	answer["usage"] = chatUsage
	return answer
}

func (f chat) stream(t turn, c conversation) (frames []frame) {
	send := func(delta object, finish any) {
		choices := []object{{"index": 0, "delta": delta, "logprobs": nil, "finish_reason": finish}}
		frames = append(frames, frame{data: f.envelope("chat.completion.chunk", t, c, choices)})
	}
	send(object{"role": "assistant", "content": "", "refusal": nil}, nil)
	for _, part := range fragments(t.text) {
		send(object{"content": part}, nil)
	}
	for i, made := range t.calls {
		send(object{
			"tool_calls": []object{
				{"index": i, "id": made.id, "type": "function", "function": object{"name": made.name, "arguments": ""}},
			},
		}, nil)
		for _, part := range fragments(made.arguments) {
			send(object{"tool_calls": []object{{"index": i, "function": object{"arguments": part}}}}, nil)
		}
	}
	send(object{}, f.finish(t))
	if c.wantsUsage {
		last := f.envelope("chat.completion.chunk", t, c, []object{})
		last["usage"] = chatUsage
		frames = append(frames, frame{data: last})
	}
	return append(frames, frame{data: []byte("[DONE]")})
}

func (chat) envelope(kind string, t turn, c conversation, choices []object) object {
	return object{"id": t.id("chatcmpl"), "object": kind, "created": created, "model": c.model, "choices": choices}
}

func (chat) finish(t turn) string {
	if len(t.calls) > 0 {
		return "tool_calls"
	}
	return "stop"
}

func (chat) failure(_ int, message string) any {
	return object{"error": object{"type": "invalid_request_error", "message": message, "param": nil, "code": nil}}
}
