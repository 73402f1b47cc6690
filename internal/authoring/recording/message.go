package recording

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/event/history"
	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// This file reads one message with the proxy's walker for its form.

// responsesItem matches the types of item in Responses.
var responsesItem = lazy.Regexp(`_call(_output|_result)?$|^mcp_|^tool_search_|^(reasoning|compaction|item_reference)`)

func isMessage(o object) bool {
	return o.Text("role") != "" || has(o, "parts") || responsesItem().MatchString(o.Text("type"))
}

func errHosted(kind string) error {
	return fmt.Errorf("a call of type %.40q is not a function's, and cannot be judged", kind)
}

// walk returns the steps of one message, which a walker looks for in a list under a key.
func walk(walker history.Walker, key string, message object) (steps []step) {
	for _, p := range walker.Pieces(object{}.With(key, strictjson.Join([]raw{message.JSON()}))) {
		role := message.Text("role")
		switch {
		case p.Kind == history.Turn:
			p.Text = history.TextOf(first(p.Message, "content", "parts"))
		case p.Kind == history.Attachment:
			p.Text = string(p.Value)
		case p.Kind == history.Prompt && role != "user" && role != "":
			p.Kind = history.Attachment
		case p.Kind == history.Prompt:
			p.Text = strings.TrimLeft(p.Text, "\n") // which stand for parts that were set aside
		}
		steps = append(steps, step{Piece: p})
	}
	return steps
}

func readMessage(text raw) ([]step, error) {
	message := open(text)
	if message == nil {
		return nil, fmt.Errorf("expected an object, but found %s", strictjson.Kind(text))
	}
	role := message.Text("role")
	if role == "system" || role == "developer" {
		return nil, nil
	}
	var attachments []step
	if role == "user" || role == "" {
		message, attachments = splitUsersWords(message)
	}
	steps, err := readByForm(message)
	return append(attachments, steps...), err
}

func readByForm(message object) ([]step, error) {
	role, parts := message.Text("role"), objects(message.Get("parts"))
	hasType := func(part object) bool { return has(part, "type") }
	switch {
	case has(message, "parts") && !slices.ContainsFunc(parts, hasType) && !has(message, "content"):
		return readGemini(message)
	case role == "":
		return readItem(message)
	case !slices.Contains([]string{"user", "assistant", "tool", "function"}, role):
		return nil, fmt.Errorf("the role %.40q is not read", role)
	case len(parts) > 0:
		return readParts(role, items(message.Get("parts")))
	case len(items(message.Get("toolInvocations"))) > 0:
		return readParts(role, invocationParts(message))
	case role == "user" && message.Get("content") == nil:
		return nil, cmp.Or(checkMembers(message), errors.New(`there is no "content"`))
	case role == "tool" && slices.ContainsFunc(objects(message.Get("content")), isResultPart):
		return readParts(role, items(message.Get("content")))
	case role == "tool", role == "function":
		return readChatResult(message)
	}
	return readContent(message)
}

// readContent reads a message of the user or the assistant, with the calls that Chat Completions has beside it.
func readContent(message object) ([]step, error) {
	role, content := message.Text("role"), message.Get("content")
	parts := items(content)
	if parts == nil && !strictjson.IsAbsent(content) && content[0] != '[' {
		parts = []raw{content}
	}
	steps, err := readParts(role, parts)
	if err != nil {
		return nil, err
	}
	if role == "user" {
		return steps, checkMembers(message, "content")
	}
	calls, err := readChatCalls(message)
	steps = append(steps, calls...)
	// Beside calls that are read, another field is a provider's copy of them.
	if err != nil || slices.ContainsFunc(steps, func(s step) bool { return s.is(history.Call) }) {
		return steps, err
	}
	read := []string{"content", "tool_calls", "function_call", "refusal", "audio"}
	if len(message) > 1 && !slices.ContainsFunc(read, func(key string) bool { return message.Get(key) != nil }) {
		steps = []step{{Piece: history.Piece{Kind: history.Turn}}} // it has no message that was read
	}
	return steps, checkMembers(message, append(read, "usage")...)
}

// readChatCalls reads tool_calls and the legacy function_call. Logs may have a number for an id, and arguments that are
// not in a string.
func readChatCalls(message object) ([]step, error) {
	var calls []raw
	if has(message, "tool_calls") {
		var err error
		if calls, err = Limits.Array(message.Get("tool_calls")); err != nil {
			return nil, fmt.Errorf("in the tool calls, %w", err)
		}
	}
	if has(message, "function_call") {
		calls = slices.Insert(calls, 0, object{}.With("function", message.Get("function_call")).JSON())
	}
	for i, text := range calls {
		call := open(text)
		function := open(call.Get("function"))
		if function.Get("name") == nil {
			return nil, fmt.Errorf(`tool call %d has no "function" with a "name"`, i+1)
		}
		for _, m := range function {
			if argumentsKey().MatchString(m.Name) && function.Get("arguments") == nil {
				return nil, fmt.Errorf(`tool call %d has %.40q in place of "arguments"`, i+1, m.Name)
			}
		}
		calls[i] = with(quoted(call, "id"), "function", quoted(function, "arguments")).JSON()
	}
	turn := with(nil, "role", "assistant").With("tool_calls", strictjson.Join(calls))
	return walk(history.Chat, "messages", turn)[1:], nil // the turn itself has been read
}

// quoted puts the JSON of a member into a string, unless it is one.
func quoted(o object, name string) object {
	if !has(o, name) || o.Get(name)[0] == '"' {
		return o
	}
	return with(o, name, string(o.Get(name)))
}

func readChatResult(message object) ([]step, error) {
	if message.Get("content") == nil {
		return nil, errors.New(`there is no "content"`)
	}
	steps := walk(history.Chat, "messages", quoted(message, "tool_call_id"))
	result := &steps[0]
	result.Tool = cmp.Or(message.Text("name"), message.Text("tool_name"))
	if result.Outcome == history.Unclear { // the form has no status, so this one is a log's own
		result.Outcome = history.Succeeded
	}
	return steps, nil
}

// readItem reads an item of Responses that is no message. The Agents SDK for JavaScript spells some names otherwise.
func readItem(item object) ([]step, error) {
	kind := item.Text("type")
	if has(item, "callId") {
		item = item.With("call_id", item.Get("callId"))
	}
	switch {
	case kind == "":
		return nil, errors.New(`there is no "role"`)
	case kind == "function_call":
		return walk(history.Responses, "input", quoted(item, "arguments")), nil
	case kind == "function_call_output", kind == "function_call_result":
		if output := open(item.Get("output")); isText(output) {
			item = item.With("output", output.Get("text"))
		}
		return walk(history.Responses, "input", with(item, "type", "function_call_output")), nil
	case strings.HasSuffix(kind, "_call"), kind == "item_reference" && strings.HasPrefix(item.Text("id"), "fc_"):
		return []step{{unread: errHosted(kind)}}, nil
	case strings.HasSuffix(kind, "_output"):
		return []step{attachment(string(item.Get("output")))}, nil
	case responsesItem().MatchString(kind), slices.Contains(history.ClientItems, kind):
		return nil, nil
	}
	return nil, fmt.Errorf(`there is no "role", but the type %.40q`, kind)
}

func readGemini(content object) ([]step, error) {
	if content.Text("role") == "assistant" {
		content = with(content, "role", "model")
	}
	var hosted []step
	var parts []raw
	for _, text := range items(content.Get("parts")) {
		part := history.Camel(open(text))
		if text[0] == '"' {
			part = part.With("text", text)
		}
		for _, kind := range []string{"executableCode", "toolCall"} {
			if has(part, kind) {
				hosted = append(hosted, step{unread: errHosted(kind)})
			}
		}
		err := checkMembers(part, "text", "functionCall", "functionResponse", "toolCall", "toolResponse")
		if err != nil {
			return nil, err
		}
		if string(part.Get("thought")) != "true" {
			parts = append(parts, part.JSON())
		}
	}
	steps := walk(history.Gemini, "contents", content.With("parts", strictjson.Join(parts)))
	for i, s := range steps {
		if result, _ := history.Unpack(s.Value); s.is(history.Result) && result != nil {
			steps[i].Value = result
		} else if s.is(history.Call) && strictjson.IsAbsent(s.Value) {
			steps[i].Value = nil
		}
	}
	return append(steps, hosted...), nil
}
