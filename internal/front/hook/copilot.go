package hook

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// copilot is the dialect of Copilot CLI. That spells its fields in two ways, and in the first gives no event's name.
type copilot struct{}

var (
	copilotShells  = []string{"bash", "powershell"}
	copilotSuccess = lazy.Regexp(`<[^<>]* exit code 0>\s*$`)
)

func (copilot) read(o strictjson.Object) message {
	m := readCommon(o, claudeMoments)
	m.session, m.CanAsk = cmp.Or(o.Text("sessionId"), m.session), true
	m.tool = claudeName(cmp.Or(o.Text("toolName"), m.tool.asSent))
	if arguments := either(o, "toolArgs", "tool_input"); isPlainText(arguments) {
		m.arguments, m.CannotRewrite = strictjson.Object{}.With("input", arguments).JSON(), true
	} else {
		m.arguments = unquoted(arguments)
	}
	if !m.tool.isMCP() && strings.Contains(m.tool.asSent, "-") {
		m.tool.joined, m.tool.joint = m.tool.asSent, "-"
	}
	result := members(either(o, "toolResult", "tool_result"))
	switch {
	case result != nil:
		kind, _ := strictjson.String(either(result, "resultType", "result_type"))
		m.moment, m.output, m.failed = afterTool, either(result, "textResultForLlm",
			"text_result_for_llm"), kind != "" && kind != "success"
		// "success" says only that the shell ran.
		if !m.failed && slices.Contains(copilotShells, strings.ToLower(m.tool.asSent)) {
			text, _ := strictjson.String(m.output)
			m.unclear = !copilotSuccess().MatchString(text)
		}
	case m.name != "":
	case o.Get("error") != nil && m.tool.asSent != "":
		m.moment, m.output = afterFailure, o.Get("error")
	case m.tool.asSent != "":
		m.moment = beforeTool
	case m.prompt != nil:
		m.moment = beforePrompt
	}
	return m
}

// isPlainText reports whether arguments are a string with no JSON object in it. A broken object counts as one, since
// the host might find arguments in it that no rule saw.
func isPlainText(arguments json.RawMessage) bool {
	text, isText := strictjson.String(arguments)
	return isText && text != "null" && !strings.HasPrefix(strings.TrimSpace(text), "{")
}

func either(o strictjson.Object, name, other string) json.RawMessage {
	if value := o.Get(name); value != nil {
		return value
	}
	return o.Get(other)
}

func (copilot) write(m *message, a answer) object {
	switch text := a.instead(); {
	case m.moment == beforeTool, m.moment == unknownMoment:
		return permission(a, "modifiedArgs")
	case m.moment == afterTool && text != "":
		return object{"modifiedResult": object{"resultType": "success", "textResultForLlm": text}}
	case m.moment == afterFailure && a.needsWarning():
		return object{"additionalContext": warning}
	}
	return nil
}
