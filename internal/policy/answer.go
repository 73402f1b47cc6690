package policy

import (
	"slices"

	"github.com/tollbar/tollbar/internal/policy/tooldef"
)

// readAnswer reads `answer: true`, which marks the tool through which a framework takes the model's structured output.
func readAnswer(e *entry) {
	e.answer = e.fields["answer"].Bool(false)
	for _, key := range []string{"effect", "targets", "sandbox"} {
		if n := e.fields[key]; n != nil && e.answer {
			n.Fail("a tool with `answer: true` runs nothing, so it has no `%s`; take out one of the two", key)
		}
	}
}

// IsAnswer reports whether a tool only carries the model's answer. The definition may be nil. An MCP server's tool runs
// whatever its name is, so it never counts.
func (p *Policy) IsAnswer(name string, d *tooldef.Definition) bool {
	if d != nil && d.IsMCP || p.ServerOf(name) != "" || p.sandboxes[name] != nil {
		return false
	}
	return slices.ContainsFunc(p.matching(name), func(e *entry) bool { return e.answer })
}
