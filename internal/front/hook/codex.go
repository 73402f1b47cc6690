package hook

import "github.com/tollbar/tollbar/internal/text/strictjson"

// codex is the dialect of Codex. That runs the call if an answer asks, or has any key that it does not know.
type codex struct{}

func (codex) read(o strictjson.Object) message {
	m := readCommon(o, claudeMoments)
	if m.moment == afterTool && m.tool.asSent == "Bash" {
		// A result that is only text is the command's own, whatever it says.
		m.readExitCode(members(m.output).Get("exit_code"))
	}
	return m
}

func (codex) write(m *message, a answer) object {
	if m.moment != beforeTool && m.moment != unknownMoment {
		return block(a.instead())
	}
	specific := permission(a, "updatedInput")
	if a.arguments != nil { // it takes them only with this, and still shows its own prompt
		specific["permissionDecision"] = "allow"
	}
	return preToolUse(specific)
}
