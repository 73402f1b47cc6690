package policy

import (
	"slices"

	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/text/glob"
)

// readAnswer reads `answer: true`, which marks the tool through which a framework takes the model's structured output.
func readAnswer(e *entry) {
	e.answer = e.fields["answer"].Bool(false)
	if e.answer && e.pattern == "*" {
		e.fields["answer"].Fail("`answer: true` here would say that every tool runs nothing; " +
			"give it to that one by name")
	}
	for _, key := range []string{"effect", "targets", "sandbox"} {
		if n := e.fields[key]; n != nil && e.answer {
			n.Fail("a tool with `answer: true` runs nothing, so it has no `%s`; take out one of the two", key)
		}
	}
}

// IsAnswer reports whether a tool only carries the model's answer. The definition may be nil. An MCP server's tool runs
// whatever its name is, so it never counts. Nor does one that is given an `effect` by name, whatever a glob says.
func (p *Policy) IsAnswer(name string, d *tooldef.Definition) bool {
	if d != nil && d.IsMCP || p.ServerOf(name) != "" || p.sandboxes[name] != nil {
		return false
	}
	entries := p.matching(name)
	runs := func(e *entry) bool { return e.effect != "" && !glob.IsPattern(e.pattern) }
	return slices.ContainsFunc(entries, func(e *entry) bool { return e.answer }) && !slices.ContainsFunc(entries, runs)
}
