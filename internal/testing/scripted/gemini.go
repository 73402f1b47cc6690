package scripted

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
)

// gemini is Gemini's generateContent.
type gemini struct{ streamed bool }

// skipSignature stands in for the signature of a call that no model made.
const skipSignature = "skip_thought_signature_validator"

type geminiPart struct {
	Text             *string
	Thought          bool
	ThoughtSignature string
	FunctionCall     *struct{ ID, Name string }
	FunctionResponse *struct {
		ID, Name string
		Response json.RawMessage
	}
}

func (f gemini) read(body []byte, _ []turn) (conversation, error) {
	var request struct {
		Tools    []struct{ FunctionDeclarations []named }
		Contents []struct {
			Role  string
			Parts []geminiPart
		}
	}
	err := json.Unmarshal(body, &request)
	c := conversation{stream: f.streamed}
	for _, tool := range request.Tools {
		for _, function := range tool.FunctionDeclarations {
			c.tools = append(c.tools, function.Name)
		}
	}
	for _, in := range request.Contents {
		if len(in.Parts) == 0 {
			return c, errors.New("a content's parts are empty")
		}
		if in.Role != "model" {
			c.messages = append(c.messages, message{})
		} else { // clients keep each chunk of a stream as a content of its own
			c.extend()
		}
		for _, part := range in.Parts {
			part.addTo(&c.messages[len(c.messages)-1])
		}
	}
	return c, err
}

func (p geminiPart) addTo(m *message) {
	switch {
	case p.ThoughtSignature == skipSignature,
		p.ThoughtSignature == base64.StdEncoding.EncodeToString([]byte(skipSignature)):
		m.injected = true
	case p.ThoughtSignature != "":
		m.thoughts = append(m.thoughts,
			thought{signature: p.ThoughtSignature, misplaced: p.FunctionCall == nil || len(m.calls) > 0})
	}
	switch {
	case p.FunctionCall != nil:
		m.calls = append(m.calls, call{id: p.FunctionCall.ID, name: p.FunctionCall.Name})
	case p.FunctionResponse != nil:
		m.results = append(m.results,
			Result{p.FunctionResponse.ID, p.FunctionResponse.Name, string(p.FunctionResponse.Response)})
	case !p.Thought && (p.Text == nil || *p.Text != ""):
		m.hasText = true
	}
}

// parts returns a turn's parts. It signs the first call, or the last text of a turn that has no call.
func (gemini) parts(t turn, split func(string) []string) (said, calls []object) {
	for _, text := range split(t.thinking) {
		said = append(said, object{"text": text, "thought": true})
	}
	for _, text := range split(t.text) {
		said = append(said, object{"text": text})
	}
	for _, made := range t.calls {
		calls = append(calls, object{
			"functionCall": object{"id": made.id, "name": made.name, "args": json.RawMessage(made.arguments)},
		})
	}
	if t.signature != "" && len(calls) > 0 {
		calls[0]["thoughtSignature"] = t.signature
	} else if t.signature != "" {
		said[len(said)-1]["thoughtSignature"] = t.signature
	}
	return said, calls
}

func (f gemini) whole(t turn, _ conversation) any {
	said, calls := f.parts(t, func(text string) []string {
		if text == "" {
			return nil
		}
		return []string{text}
	})
	return f.envelope(t, append(said, calls...), true)
}

// stream returns the chunks of a turn. Calls are not split: they come whole, in the last chunk.
func (f gemini) stream(t turn, _ conversation) (frames []frame) {
	said, last := f.parts(t, fragments)
	if len(last) == 0 && len(said) > 0 {
		said, last = said[:len(said)-1], said[len(said)-1:]
	}
	for _, part := range said {
		frames = append(frames, frame{data: f.envelope(t, []object{part}, false)})
	}
	return append(frames, frame{data: f.envelope(t, last, true)})
}

func (gemini) envelope(t turn, parts []object, isLast bool) object {
	if len(parts) == 0 {
		parts = []object{{"text": ""}}
	}
	candidate := object{"index": 0, "content": object{"role": "model", "parts": parts}}
	if isLast {
		candidate["finishReason"] = "STOP"
	}
	usage := object{
		"promptTokenCount": inputTokens, "candidatesTokenCount": outputTokens,
		"totalTokenCount": inputTokens + outputTokens,
	}
	return object{
		"candidates": []object{candidate}, "usageMetadata": usage, "modelVersion": "scripted",
		"responseId": t.id("resp"),
	}
}

func (gemini) failure(status int, message string) any {
	name := "FAILED_PRECONDITION"
	if status == http.StatusBadRequest {
		name = "INVALID_ARGUMENT"
	}
	return object{"error": object{"code": status, "message": message, "status": name}}
}
