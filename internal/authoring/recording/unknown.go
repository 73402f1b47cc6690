package recording

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/text/lazy"
)

// This file finds calls in the places that no reader looks at. Logs add metadata to messages, which is passed over.
// Anything that may hold a call is an error, since a replay that missed it would say that the policy had no objection.

// ErrUnknownForm marks a recording that is in a form which a replay does not read.
var ErrUnknownForm = errors.New("convert it to a form that `tollbar replay --help` lists")

var (
	// answerKeys are where a log of requests keeps the model's answer, beside the messages.
	answerKeys = []string{"choices", "response", "response_body", "responseBody", "completion", "output", "candidates"}
	// callListKeys are where frameworks list a run's calls, beside messages that have only its text.
	callListKeys = []string{"tool_calls", "toolCalls", "function_calls", "steps", "intermediate_steps", "actions"}

	callKey      = lazy.Regexp(`(?i)tool|function|call|^parts$|^actions?$`)
	nameKey      = lazy.Regexp(`(?i)^(tool|function|(tool|function)?_?name)$`)
	argumentsKey = lazy.Regexp(`(?i)^(tool_?)?(arguments|args|input|parameters|params)$`)
	// flatCallKey matches a call that a log has flattened, or kept as a string.
	flatCallKey = lazy.Regexp(`(?i)^((tool|function)(_?calls?|_?name)?|arguments|args)($|\.)`)
	// callInText is how ReAct and the chat templates of open models write a call.
	callInText = lazy.Regexp(`<(tool_call|functioncall|function_calls)>\s*[{<]|<function=|\[TOOL_CALLS\]|` +
		`<\|python_tag\|>|(?m)^Action Input:`)
)

// checkBeside fails if a conversation keeps calls outside its messages, under one of the keys.
func checkBeside(recorded object, keys []string) error {
	for _, key := range keys {
		value, _ := Limits.Parse(recorded.Get(key)) // nil if there is none
		if holdsCall(value) || quotesCall(recorded.Text(key)) {
			return fmt.Errorf("%q holds a call that is not among the messages", key)
		}
	}
	return nil
}

// quotesCall reports whether a response that was logged as text, whole or as a stream's events, holds a call.
func quotesCall(text string) bool {
	return slices.ContainsFunc(append(strings.Split(text, "\n"), text), func(line string) bool {
		value, _ := Limits.Parse([]byte(strings.TrimPrefix(line, "data:"))) // nil for prose
		return holdsCall(value)
	})
}

// checkMembers fails if a member of a message, other than those that are read, may hold a call.
func checkMembers(message object, read ...string) error {
	for _, m := range message {
		if slices.Contains(read, m.Name) {
			continue
		}
		value, _ := Limits.Parse(m.Value) // the whole line has been parsed
		if namesCall(m.Name, message.Text(m.Name)) || callKey().MatchString(m.Name) && hasMembers(value) ||
			holdsCall(value) {
			return fmt.Errorf("the field %.40q is not read, and may hold a call", m.Name)
		}
	}
	return nil
}

// namesCall reports whether a field that holds text shows that its message is a call.
func namesCall(key, text string) bool {
	switch {
	case text == "":
		return false
	case key == "recipient":
		return text != "all" && text != "user" && text != "assistant"
	case key == "type":
		return callKey().MatchString(text)
	}
	return flatCallKey().MatchString(key)
}

// writesCall reports whether a text is a call in a chat template's form, or is JSON that holds one.
func writesCall(text string) bool {
	value, _ := Limits.Parse([]byte(text)) // nil for prose
	return callInText().MatchString(text) || holdsCall(value)
}

func hasMembers(value any) bool {
	list, _ := value.([]any)
	members, _ := value.(map[string]any)
	return len(list)+len(members) > 0
}

// holdsCall reports whether a value has, at any depth, an object with both a name and arguments.
func holdsCall(value any) bool {
	if list, isList := value.([]any); isList {
		return slices.ContainsFunc(list, holdsCall)
	}
	members, _ := value.(map[string]any)
	var hasName, hasArguments bool
	for key, member := range members {
		if holdsCall(member) {
			return true
		}
		hasName = hasName || nameKey().MatchString(key)
		hasArguments = hasArguments || argumentsKey().MatchString(key)
	}
	return hasName && hasArguments
}
