package hook

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/tollbar/tollbar/internal/check/strictjson"
)

// copilot spells its fields in two ways, and in the first gives no event's name.
type copilot struct{}

func (copilot) read(o strictjson.Object) message {
	m := readCommon(o, claudeMoments)
	m.session, m.Prompts = cmp.Or(o.Text("sessionId"), m.session), true
	m.tool, m.arguments = claudeName(cmp.Or(o.Text("toolName"), m.tool.asSent)), unquoted(either(o, "toolArgs", "tool_input"))
	if !m.tool.isMCP() && strings.Contains(m.tool.asSent, "-") {
		m.tool.joined, m.tool.joint = m.tool.asSent, "-"
	}
	result := members(either(o, "toolResult", "tool_result"))
	switch {
	case result != nil:
		kind, _ := strictjson.String(either(result, "resultType", "result_type"))
		m.moment, m.output, m.failed = afterTool, either(result, "textResultForLlm", "text_result_for_llm"), kind != "" && kind != "success"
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

func either(o strictjson.Object, name, other string) json.RawMessage {
	if value := o.Get(name); value != nil {
		return value
	}
	return o.Get(other)
}

func (copilot) write(m *message, a answer) object {
	switch text := a.instead(); {
	case m.moment == beforeTool, m.moment == unplaced:
		return permission(a, "modifiedArgs")
	case m.moment == afterTool && text != "":
		return object{"modifiedResult": object{"resultType": "success", "textResultForLlm": text}}
	}
	return nil
}
