package recording

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tollbar/tollbar/internal/event"
)

func field(value any, path ...string) any {
	for _, name := range path {
		members, _ := value.(map[string]any)
		value = members[name]
	}
	return value
}

func list(value any, name string) []any {
	items, _ := field(value, name).([]any)
	return items
}

// chatFunctions returns the calls of the assistant in Chat Completions' messages, found apart from the readers. It
// reports false if a message may be in another form.
func chatFunctions(messages []any) (functions []any, isChat bool) {
	isOtherPart := func(part any) bool { return field(part, "text") == nil || field(part, "type") != nil }
	for _, message := range messages {
		role, _ := field(message, "role").(string)
		_, hasLonePart := field(message, "content").(map[string]any)
		if role == "" || hasLonePart && role != "tool" || slices.ContainsFunc(list(message, "content"), isOtherPart) {
			return nil, false
		}
		if field(message, "parts") != nil || field(message, "toolInvocations") != nil {
			return nil, false
		}
		if role != "assistant" {
			continue
		}
		if legacy := field(message, "function_call"); legacy != nil {
			functions = append(functions, legacy)
		}
		for _, call := range list(message, "tool_calls") {
			functions = append(functions, field(call, "function"))
		}
	}
	return functions, true
}

// Messages of Chat Completions give each of the assistant's calls, in order, with its arguments decoded once.
func FuzzConversation(f *testing.F) {
	f.Add([]byte(`[{"role":"system"},{"role":"user","content":[{"text":"hi"}]},{"role":"assistant","content":"So",` +
		`"tool_calls":[{"id":"c","function":{"name":"a","arguments":"{\"n\":\"{}\"}"}}]},{"role":"tool","content":{}}]`))
	f.Add([]byte(`[{"role":"assistant","function_call":{"name":"b","arguments":{"n":1.50}}},` +
		`{"role":"user","tool_calls":[{}]}]`))
	f.Add([]byte("[{\"role\":\"assistant\",\"function_call\":{\"name\":\"\xc2\xc2\"}}]"))
	f.Fuzz(func(t *testing.T, data []byte) {
		parsed, err := Limits.Parse(data)
		messages, _ := parsed.([]any)
		functions, isChat := chatFunctions(messages)
		if err != nil || !isChat || len(messages) == 0 {
			return
		}
		calls := callsIn(strings.ReplaceAll(string(data), "\n", " "))
		if len(calls) == 1 && calls[0].Invalid != nil {
			return
		}
		if len(calls) != len(functions) {
			t.Fatalf("%d calls became %d", len(functions), len(calls))
		}
		for i, call := range calls {
			name, _ := field(functions[i], "name").(string)
			namespace, _ := field(functions[i], "namespace").(string)
			arguments, _ := field(functions[i], "arguments").(string)
			if namespace == "" && call.Tool != name || arguments != "" && string(call.Arguments) != arguments {
				t.Fatalf("%v became %s %s", functions[i], call.Tool, call.Arguments)
			}
		}
	})
}

func callsIn(file string) []Entry {
	return slices.DeleteFunc(entriesOf([]byte(file)), func(e Entry) bool { return e.Type != event.Call })
}

// In every form, a call is read once, with its own name and arguments, whatever they are.
func FuzzCallInEveryForm(f *testing.F) {
	f.Add("pay", []byte(`{"n":9007199254740993,"text":"{}"}`))
	f.Add("approval_request", []byte(`{"role":"user","type":"tool_use","x":[1.50,null]}`))
	f.Fuzz(func(t *testing.T, name string, data []byte) {
		want, err := Limits.Parse(data)
		if err != nil || data[0] != '{' || len(data) > 500 || name == "" || !utf8.ValidString(name+" "+string(data)) {
			return
		}
		arguments := strings.ReplaceAll(string(data), "\n", " ")
		fill := strings.NewReplacer("NAME", string(encode(name)), "TYPE", string(encode("tool-"+name)),
			"ARGS", arguments, "QUOTED", string(encode(arguments)))
		for _, form := range []string{
			`{"role":"assistant","tool_calls":[{"function":{"name":NAME,"arguments":QUOTED}}]}`,
			`{"type":"function_call","name":NAME,"arguments":QUOTED}`,
			`{"role":"assistant","content":[{"type":"tool_use","name":NAME,"input":ARGS}]}`,
			`{"role":"model","parts":[{"functionCall":{"name":NAME,"args":ARGS}}]}`,
			`{"role":"assistant","content":[{"toolUse":{"name":NAME,"input":ARGS}}]}`,
			`{"role":"assistant","content":[{"type":"tool-call","toolName":NAME,"input":ARGS}]}`,
			`{"role":"assistant","parts":[{"type":TYPE,"state":"input-available","input":ARGS}]}`,
			`{"role":"assistant","parts":[{"type":"tool_call","name":NAME,"arguments":QUOTED}]}`,
		} {
			calls := callsIn(fill.Replace(form))
			if len(calls) != 1 {
				t.Fatalf("%s gives %d calls", form, len(calls))
			}
			if got, _ := Limits.Parse(calls[0].Arguments); calls[0].Tool != name || !reflect.DeepEqual(got, want) {
				t.Fatalf("%s gives %+v", form, calls[0].Event)
			}
		}
	})
}
