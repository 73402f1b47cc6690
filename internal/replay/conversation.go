package replay

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/strictjson"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/wire"
)

// conversation replays one object in OpenAI Chat form.
func (r *Replayer) conversation(ctx context.Context, place string, recorded strictjson.Object) (err error) {
	one := &run{Replayer: r, name: cmp.Or(recorded.Text("id"), string(recorded.ID()), place)}
	defer func() { err = errors.Join(err, one.close()) }()
	r.Runs++
	caller := r.Decoder.Caller
	events, err := eventsOf(recorded)
	if raw := recorded.Get("caller"); err == nil && !strictjson.IsAbsent(raw) {
		caller, err = wire.DecodeCaller(raw, r.Policy.Sizes)
	}
	if err != nil {
		events = []*event.Event{{Type: event.Call, Invalid: err}}
	}
	for _, e := range events {
		e.Caller, e.Session = caller, r.Decoder.Session
		if err := one.handle(ctx, place, e); err != nil {
			return err
		}
	}
	return nil
}

func eventsOf(recorded strictjson.Object) (events []*event.Event, err error) {
	if tools := recorded.Get("tools"); !strictjson.IsAbsent(tools) {
		events = append(events, &event.Event{Type: event.Tools, Tools: tools})
	}
	messages, err := recording.Array(recorded.Get("messages"))
	if err != nil {
		return nil, fmt.Errorf("in the messages, %w", err)
	}
	for i, raw := range messages {
		message, err := recording.Object(raw)
		var more []*event.Event
		if err == nil {
			more, err = messageEvents(message)
		}
		if err != nil {
			return nil, fmt.Errorf("in message %d, %w", i+1, err)
		}
		events = append(events, more...)
	}
	return events, nil
}

func messageEvents(message strictjson.Object) ([]*event.Event, error) {
	text, err := textOf(message.Get("content"))
	if err != nil {
		return nil, err
	}
	switch role := message.Text("role"); role {
	case "system", "developer":
		return nil, nil
	case "user":
		return []*event.Event{{Type: event.Prompt, Text: text}}, nil
	case "tool", "function":
		result := &event.Event{Type: event.Result, ID: message.Get("tool_call_id"), Result: strictjson.Encode(text)}
		if content := message.Get("content"); strictjson.Kind(content) == "an object" {
			result.Result = content
		}
		result.Failed = string(message.Get("is_error")) == "true"
		return []*event.Event{result}, nil
	case "assistant":
		return assistantEvents(message, text)
	default:
		return nil, fmt.Errorf("the role %.40q is not one of OpenAI Chat's; convert the conversation to that form", role)
	}
}

func assistantEvents(message strictjson.Object, text string) (events []*event.Event, err error) {
	if text != "" {
		events = append(events, &event.Event{Type: event.Reply, Text: text})
	}
	if legacy := message.Get("function_call"); !strictjson.IsAbsent(legacy) {
		events = append(events, callEvent(nil, legacy))
	}
	if strictjson.IsAbsent(message.Get("tool_calls")) {
		return events, nil
	}
	calls, err := recording.Array(message.Get("tool_calls"))
	for _, raw := range calls {
		call, _ := recording.Object(raw) // anything else has no function, and is refused
		events = append(events, callEvent(call.ID(), call.Get("function")))
	}
	return events, err
}

// callEvent decodes the string that holds the arguments exactly once.
func callEvent(id, raw json.RawMessage) *event.Event {
	function, _ := recording.Object(raw)
	e := &event.Event{Type: event.Call, ID: id, Tool: function.Text("name"), Arguments: function.Get("arguments")}
	if text, ok := strictjson.String(e.Arguments); ok && text != "" {
		e.Arguments = json.RawMessage(text)
	}
	return e
}

// textOf joins the text of a message's content, which is a string or a list of parts.
func textOf(content json.RawMessage) (string, error) {
	if text, ok := strictjson.String(content); ok {
		return text, nil
	}
	parts, _ := recording.Array(content)
	var texts []string
	for _, raw := range parts {
		part, _ := recording.Object(raw)
		if kind := part.Text("type"); slices.Contains([]string{"tool_use", "tool_result"}, kind) {
			return "", fmt.Errorf("a %s part is not OpenAI Chat form; convert the conversation to that", kind)
		}
		if text := part.Text("text"); text != "" {
			texts = append(texts, text)
		}
	}
	return strings.Join(texts, "\n"), nil
}
