package hook

import (
	"cmp"
	"strings"

	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// cursor is the dialect of Cursor. That takes an empty answer for a failure, so no objection is {}.
type cursor struct{}

var cursorMoments = map[string]moment{
	"preToolUse": beforeTool, "beforeShellExecution": beforeTool, "beforeMCPExecution": beforeTool,
	"beforeReadFile": beforeTool,
	"postToolUse":    afterTool, "postToolUseFailure": afterFailure, "beforeSubmitPrompt": beforePrompt,
}

func (cursor) read(o strictjson.Object) message {
	m := readCommon(o, cursorMoments)
	m.moment = cmp.Or(m.moment, claudeMoments[m.name])
	m.session, m.arguments, m.output = cmp.Or(o.Text("conversation_id"), m.session), unquoted(m.arguments),
		unquoted(o.Get("tool_output"))
	if roots, _ := strictjson.Checked.Array(o.Get("workspace_roots")); m.cwd == "" && len(roots) > 0 {
		m.cwd, _ = strictjson.String(roots[0])
	}
	if tool, isMCP := strings.CutPrefix(m.tool.asSent, "MCP:"); isMCP || m.name == "beforeMCPExecution" {
		m.tool = toolName{asSent: "MCP:" + tool, tool: tool}
	}
	only := func(tool, argument string) {
		m.tool, m.CannotRewrite = (toolName{asSent: tool}), true
		if o.Get(argument) != nil {
			m.arguments = strictjson.Object{}.With(argument, o.Get(argument)).JSON()
		}
	}
	switch m.name { // only the events for one kind of tool enforce an ask
	case "beforeShellExecution":
		only("Shell", "command")
		m.CanAsk = true
	case "beforeReadFile":
		only("Read", "file_path")
	case "beforeMCPExecution":
		m.CanAsk, m.CannotRewrite = true, true
	}
	m.CannotWithhold = m.moment == afterTool && !m.tool.isMCP()
	if m.CannotWithhold && m.tool.asSent == "Shell" {
		m.readExitCode(members(m.output).Get("exitCode"))
	}
	if m.moment == afterFailure {
		m.output, m.unclear = o.Get("error_message"), o.Text("failure_type") == "timeout" ||
			string(o.Get("is_interrupt")) == "true"
	}
	return m
}

func (cursor) write(m *message, a answer) object {
	reply := object{}
	switch {
	case m.moment == afterFailure: // Cursor reads no answer to this
	case m.moment == beforePrompt:
		reply["continue"] = a.refusal == ""
		if a.refusal != "" {
			reply["user_message"] = a.refusal
		}
	case m.moment == afterTool && a.output != nil && m.tool.isMCP():
		reply["updated_mcp_tool_output"] = a.output
	case m.moment == afterTool && a.refusal != "" && m.tool.isMCP():
		reply["updated_mcp_tool_output"] = object{"content": textBlocks(a.refusal), "isError": true}
	case m.moment == afterTool && a.needsWarning():
		reply["additional_context"] = warning
	case a.refusal != "":
		reply["permission"], reply["user_message"], reply["agent_message"] = "deny", a.refusal, a.refusal
	case a.question != "":
		reply["permission"], reply["user_message"] = "ask", a.question
	case a.arguments != nil:
		reply["updated_input"] = a.arguments
	}
	return reply
}
