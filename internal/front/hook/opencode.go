package hook

import (
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// openCode is the dialect of the plugin that `hook install opencode` writes, since OpenCode runs no commands as hooks.
// A plugin cannot open OpenCode's prompt, so it is never sent an ask.
type openCode struct{}

var openCodeMoments = map[string]moment{
	"tool.execute.before": beforeTool, "tool.execute.after": afterTool, "tool.error": afterFailure,
	"chat.message": beforePrompt,
}

// openCodeJoined lists OpenCode's own tools that look like SERVER_TOOL, its name for an MCP tool.
var openCodeJoined = []string{"apply_patch", "plan_enter", "plan_exit"}

func (openCode) read(o strictjson.Object) message {
	m := readCommon(o, openCodeMoments)
	m.tool, m.attached = toolName{asSent: m.tool.asSent}, o.Get("attached")
	if strings.Contains(m.tool.asSent, "_") && !slices.Contains(openCodeJoined, m.tool.asSent) {
		m.tool.joined, m.tool.joint = m.tool.asSent, "_"
	}
	if m.moment == afterTool && m.tool.asSent == "bash" {
		m.readExitCode(o.Get("exit_code"))
	}
	m.unclear = m.unclear || string(o.Get("is_interrupt")) == "true"
	return m
}

// write returns the answer. That is never empty, since the plugin takes silence for a refusal.
func (openCode) write(_ *message, a answer) object {
	switch {
	case a.refusal != "":
		return object{"decision": "deny", "reason": a.refusal}
	case a.arguments != nil:
		return object{"tool_input": a.arguments}
	case a.output != nil:
		return object{"tool_response": a.output}
	}
	return object{}
}
