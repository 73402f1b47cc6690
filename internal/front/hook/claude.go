package hook

import (
	"slices"

	"github.com/tollbar/tollbar/internal/text/strictjson"
)

var claudeMoments = map[string]moment{
	"PreToolUse": beforeTool, "PostToolUse": afterTool, "PostToolUseFailure": afterFailure,
	"UserPromptSubmit": beforePrompt,
}

// readCommon reads the fields that several hosts took from Claude Code.
func readCommon(o strictjson.Object, moments map[string]moment) message {
	m := message{
		name: o.Text("hook_event_name"), session: o.Text("session_id"), cwd: o.Text("cwd"), id: o.Text("tool_use_id"),
		tool: claudeName(o.Text("tool_name")), arguments: o.Get("tool_input"), output: o.Get("tool_response"),
		prompt: o.Get("prompt"),
	}
	m.moment = moments[m.name]
	if m.moment == afterFailure {
		m.output = o.Get("error")
	}
	return m
}

type claude struct{}

// callerOfClaudeHook returns the dialect of the host that ran a hook from Claude Code's settings, which other hosts
// read too.
func callerOfClaudeHook(o strictjson.Object) dialect {
	switch {
	case o.Get("cursor_version") != nil:
		return cursor{}
	case o.Get("turn_id") != nil:
		return ambiguousHost{codex{}}
	case o.Get("timestamp") != nil && o.Get("transcript_path") == nil, o.Get("sessionId") != nil:
		return ambiguousHost{copilot{}}
	}
	return claude{}
}

// ambiguousHost is the dialect of a host that may be Claude Code after all. It is told only what both understand alike.
type ambiguousHost struct{ dialect }

func (g ambiguousHost) read(o strictjson.Object) message {
	m := g.dialect.read(o)
	m.CanAsk, m.CannotRewrite = false, true
	return m
}

func (g ambiguousHost) write(m *message, a answer) object {
	reply := g.dialect.write(m, a)
	if g.dialect == (copilot{}) && reply != nil {
		reply["hookSpecificOutput"] = claude{}.write(m, a)["hookSpecificOutput"]
	}
	return reply
}

func (claude) read(o strictjson.Object) message {
	m := readCommon(o, claudeMoments)
	// In the other modes, a person may not be the one who answers. Older versions send none.
	m.CanAsk = slices.Contains([]string{"", "default", "plan", "acceptEdits"}, o.Text("permission_mode"))
	m.unclear = string(o.Get("is_interrupt")) == "true"
	if m.moment == afterTool && !m.tool.isMCP() {
		response := members(m.output)
		m.unclear = m.unclear || string(response.Get("interrupted")) == "true" ||
			response.Text("backgroundTaskId") != ""
	}
	if m.moment == beforePrompt && !slices.Contains([]string{"", "user", "sdk"}, o.Text("source")) {
		m.prompt, m.attached = nil, m.prompt
	}
	return m
}

func (claude) write(m *message, a answer) object {
	switch m.moment {
	case afterFailure:
		return claudeFailure(a)
	case beforePrompt:
		return block(a.refusal)
	case afterTool:
		return claudeOutput(m, a)
	}
	// Never "allow", which would skip the user's own prompt.
	return preToolUse(permission(a, "updatedInput"))
}

// claudeFailure warns the model and the user. After a failure, Claude Code ignores both a new output and a request to
// stop.
func claudeFailure(a answer) object {
	if !a.needsWarning() {
		return nil
	}
	return object{
		"hookSpecificOutput": object{"hookEventName": "PostToolUseFailure", "additionalContext": warning},
		"systemMessage": "Tollbar could not mask or withhold the output of a failed tool, so the model sees it. " +
			"If it has a secret, replace that secret.",
	}
}

func claudeOutput(m *message, a answer) object {
	var output any = a.output
	reply := block(a.refusal)
	switch {
	case reply == nil && a.output == nil:
		return nil
	case reply == nil:
		reply = object{}
	case m.tool.isMCP() || m.output == nil:
		output = textBlocks(a.refusal)
	default:
		output = blanked(m.output, shapeDepth)
	}
	specific := object{"hookEventName": "PostToolUse", "updatedToolOutput": output}
	reply["hookSpecificOutput"] = specific
	if m.tool.isMCP() {
		specific["updatedMCPToolOutput"] = output
	}
	return reply
}

func block(reason string) object {
	if reason == "" {
		return nil
	}
	return object{"decision": "block", "reason": reason}
}

// permission returns the answer before a tool. Claude Code, Codex and Copilot share it, but for the name of new
// arguments.
func permission(a answer, rewrite string) object {
	reply := object{}
	if a.refusal != "" {
		reply["permissionDecision"], reply["permissionDecisionReason"] = "deny", a.refusal
	} else if a.question != "" {
		reply["permissionDecision"], reply["permissionDecisionReason"] = "ask", a.question
	}
	if a.arguments != nil {
		reply[rewrite] = a.arguments
	}
	if len(reply) == 0 {
		return nil
	}
	return reply
}

func preToolUse(specific object) object {
	if specific == nil {
		return nil
	}
	specific["hookEventName"] = "PreToolUse"
	return object{"hookSpecificOutput": specific}
}
