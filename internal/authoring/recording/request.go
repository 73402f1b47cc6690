package recording

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/tollbar/tollbar/internal/event/history"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// first returns the first of some members that an object has, or nil.
func first(o object, names ...string) raw {
	for _, name := range names {
		if has(o, name) {
			return o.Get(name)
		}
	}
	return nil
}

// requestIn returns the request that a line is or wraps, with what stands beside it. It returns nil if there is none.
func requestIn(line object) object {
	isRequest := func(o object) bool {
		input := o.Get("input")
		hasInput := slices.ContainsFunc(objects(input), isMessage) || input != nil && has(o, "model")
		return o.Get("messages") != nil || has(o, "contents") || has(o, "history") || hasInput
	}
	if isRequest(line) {
		return line
	}
	if wrapped := open(first(line, "request", "body", "params")); isRequest(wrapped) {
		return slices.Concat(wrapped, line)
	}
	return nil
}

// isSentRequest tells the body of a request to a model from a whole conversation that someone has saved. An id beside
// the messages names a conversation, and one beside a wrapped body names only that request.
func isSentRequest(request object) bool {
	body := request
	if wrapped := open(first(request, "request", "body", "params")); requestIn(wrapped) != nil {
		body = wrapped
	}
	settings := []string{"model", "modelId", "contents", "input", "toolConfig", "inferenceConfig", "anthropic_version"}
	return first(request, settings...) != nil && !has(body, "id")
}

// answerIn returns the model's messages in a response, or in an object that has one beside its request.
func answerIn(o object) []raw {
	if response := open(o.Get("response")); response != nil {
		o = response
	}
	if body := open(o.Get("body")); body != nil && has(o, "status_code") { // a line of a batch's output
		o = body
	}
	var answer raw
	switch choices, candidates := objects(o.Get("choices")), objects(o.Get("candidates")); {
	case len(choices) > 0:
		answer = choices[0].Get("message")
	case len(candidates) > 0 && has(candidates[0], "content"):
		answer = with(open(candidates[0].Get("content")), "role", "model").JSON()
	case o.Text("role") == "assistant" && first(o, "stop_reason", "usage") != nil && has(o, "model"):
		answer = o.JSON()
	case has(open(o.Get("output")), "message"):
		answer = open(o.Get("output")).Get("message")
	case !has(o, "type"):
		answer = o.Get("output")
	}
	if !slices.ContainsFunc(objects(answer), isMessage) {
		return nil
	}
	return items(answer)
}

// addRequest adds a request's tools and history, and the answer beside them.
func (c *Conversation) addRequest(request object) {
	if tools := toolsIn(request); tools != nil {
		c.steps = append(c.steps, step{tools: tools})
	}
	messages := first(request, "messages", "contents", "input", "history")
	if strictjson.Kind(messages) == "a string" && !has(request, "messages") {
		messages = encode([]fields{{"role": "user", "content": messages}})
	}
	list, err := Limits.Array(messages)
	if has(request, "contents") && open(messages) != nil {
		list, err = items(messages), nil
	}
	if err != nil {
		c.messages, c.err = 1, fmt.Errorf("in the messages, %w", err)
		return
	}
	c.addMessages(c.Place, list)
	c.isSaved = c.endsWithModel()
	// An answer beside a history that ends with the model's turn only repeats that.
	if answer := answerIn(request); !c.endsWithModel() && answer != nil {
		c.addMessages(c.Place, answer)
	} else if !c.endsWithModel() {
		c.err = cmp.Or(c.err, checkBeside(request, answerKeys))
	}
	c.suspicion = cmp.Or(checkBeside(request, answerKeys), checkBeside(request, callListKeys))
}

func (c *Conversation) endsWithModel() bool {
	n := len(c.steps)
	return n > 0 && (c.steps[n-1].is(history.Turn) || c.steps[n-1].is(history.Call))
}

// toolsIn returns a request's definitions in a form that the gate reads, or nil.
func toolsIn(request object) raw {
	var tools []raw
	for _, tool := range objects(open(request.Get("toolConfig")).Get("tools")) {
		if spec := open(tool.Get("toolSpec")); spec != nil { // Bedrock's
			schema := first(open(spec.Get("inputSchema")), "json")
			tools = append(tools, with(spec.Without("inputSchema"), "input_schema", schema).JSON())
		}
	}
	if tools != nil {
		return strictjson.Join(tools)
	}
	given := first(slices.Concat(request, open(request.Get("config"))), "tools")
	if given == nil || !has(request, "contents") {
		return given
	}
	parsed, _ := Limits.Parse(given) // the whole line has been parsed
	return strictjson.Encode(withoutNulls(parsed))
}

// withoutNulls removes the members that are null, which Gemini's Python SDK writes for each that is not set.
func withoutNulls(value any) any {
	list, _ := value.([]any)
	for _, item := range list {
		withoutNulls(item)
	}
	members, _ := value.(map[string]any)
	maps.DeleteFunc(members, func(_ string, member any) bool { return withoutNulls(member) == nil })
	return value
}
