package hook

import (
	"strings"

	"github.com/tollbar/tollbar/internal/check/strictjson"
)

// geminiCLI is never handed an ask, which would override a deny of its own policy.
type geminiCLI struct{}

var geminiMoments = map[string]moment{"BeforeTool": beforeTool, "AfterTool": afterTool, "BeforeAgent": beforePrompt}

func (geminiCLI) read(o strictjson.Object) message {
	m := readCommon(o, geminiMoments)
	mcp, response := members(o.Get("mcp_context")), members(m.output)
	m.tool = toolName{asSent: m.tool.asSent, server: mcp.Text("server_name"), tool: mcp.Text("tool_name")}
	if joined, isMCP := strings.CutPrefix(m.tool.asSent, "mcp_"); isMCP && mcp == nil {
		m.tool.joined, m.tool.joint = joined, "_"
	}
	m.output, m.failed = response.Get("llmContent"), !strictjson.IsAbsent(response.Get("error"))
	return m
}

// write never prints nothing, or the host would read its answer from standard error.
func (geminiCLI) write(_ *message, a answer) object {
	if text := a.instead(); text != "" {
		return object{"decision": "deny", "reason": text}
	} else if a.arguments != nil {
		return object{"hookSpecificOutput": object{"hookEventName": "BeforeTool", "tool_input": a.arguments}}
	}
	return object{}
}

// geminiAPI has no prompt of its own to skip. Its events before and after a tool look alike, unless the tool failed.
type geminiAPI struct{}

func (geminiAPI) read(o strictjson.Object) message {
	call := members(o.Get("tool_call"))
	m := message{moment: beforeTool, session: o.Text("environment_id"), tool: toolName{asSent: call.Text("name")}, arguments: call.Get("args")}
	if m.Fixed = true; o.Text("error") != "" {
		m.moment = afterFailure
	}
	return m
}

func (geminiAPI) write(m *message, a answer) object {
	switch {
	case a.refusal != "":
		return object{"decision": "deny", "reason": a.refusal}
	case m.moment == afterFailure:
		return object{}
	}
	return object{"decision": "allow"}
}
