package policy

import (
	"fmt"
	"maps"
	"slices"

	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

// Place is a line of a policy. It is zero if there is none.
type Place struct {
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
}

func (p Place) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

func placeOf(n *yamldoc.Node) Place {
	if n == nil {
		return Place{}
	}
	return Place{n.File(), n.Line()}
}

// PlaceOfKey returns where the value of a key at the top of the policy starts.
func (p *Policy) PlaceOfKey(key string) Place { return placeOf(p.global.fields[key]) }

// PlaceOfTool returns the entry that names a tool, or else the last whose glob matches it.
func (p *Policy) PlaceOfTool(tool string) Place {
	if e := p.exact[tool]; e != nil {
		return placeOf(e.key)
	}
	entries := p.matching(tool)
	return placeOf(entries[len(entries)-1].key)
}

// PlaceInTool returns the value of a key in the first of a tool's entries that has it.
func (p *Policy) PlaceInTool(tool, key string) Place {
	for _, e := range p.matching(tool)[1:] {
		if e.fields[key] != nil {
			return placeOf(e.fields[key])
		}
	}
	return Place{}
}

// PlaceOfGrant returns where a tool, or else its server, is said to need one of some grants.
func (p *Policy) PlaceOfGrant(tool string, choices []string) Place {
	for _, e := range p.matching(tool) {
		if slices.ContainsFunc(e.grants, func(own []string) bool { return slices.Equal(own, choices) }) {
			return placeOf(e.fields["grants"])
		}
	}
	return placeOf(p.global.fields["servers"].Get(p.ServerOf(tool)).Get("grants"))
}

// PlaceOfMark returns the first place where a tool is said to set a mark.
func (p *Policy) PlaceOfMark(name string) Place {
	entries := slices.AppendSeq(slices.Clone(p.globs), maps.Values(p.exact))
	slices.SortFunc(entries, func(a, b *entry) int { return a.order - b.order })
	for _, e := range entries {
		for _, m := range e.marks {
			if m.Name == name {
				return placeOf(m.node)
			}
		}
	}
	return Place{}
}

// PlaceOfVar returns where a var is last set, or the top file if only a preset sets it.
func (p *Policy) PlaceOfVar(name string) Place {
	n := p.global.fields["vars"].Get(name)
	if n == nil || isPreset(n.File()) {
		return Place{File: p.File}
	}
	return placeOf(n)
}

// PlaceIn returns the line of a character of one of the policy's expressions.
func (p *Policy) PlaceIn(e *expr.Expr, offset int) Place {
	n := p.nodes[e]
	if n == nil {
		return Place{}
	}
	at := n.Problem(offset, "")
	return Place{at.File, at.Line}
}

// ShellArgument returns the argument that a tool's expressions hand straight to shell(), or "".
func (t *Tool) ShellArgument() string {
	for _, e := range t.expressions() {
		if name := e.ShellArgument(); name != "" {
			return name
		}
	}
	return ""
}
