package policy

import (
	"maps"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/coding"
	"github.com/tollbar/tollbar/internal/check/origin"
	"github.com/tollbar/tollbar/internal/policy/classify"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/text/glob"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

// This file has what a policy gains if its rules call concerns(), as the coding preset's do.

// readCoding reads the lists under `vars`. A var that nothing reads is a mistake here, since a misspelt `protected`
// would protect nothing.
func (l *loader) readCoding(vars *yamldoc.Node, passedOn []string) {
	usesConcerns := false
	for e := range l.nodes {
		usesConcerns = usesConcerns || e.UsesConcerns
	}
	if !usesConcerns {
		return
	}
	l.Coding = coding.ReadLists(l.expandedVars)
	l.UsesOrigins = true // for MCP tools
	read := l.readVarNames(passedOn)
	for _, f := range vars.Pairs() {
		if !read[f.Name] && !isPreset(f.Key.File()) {
			f.Key.Fail("there is no list `%s`, and no rule reads it%s",
				f.Name, hint.Choices(f.Name, slices.Sorted(maps.Keys(read))))
		}
	}
}

// spellings returns the names by which entries may match a tool. The coding preset lists every tool, so an entry that
// spells one as Claude Code does would otherwise be passed over without a word.
func (p *Policy) spellings(name string) []string {
	if p.Coding == nil || !strings.Contains(name, Separator) || strings.HasPrefix(name, "mcp__") {
		return []string{name}
	}
	return []string{name, "mcp__" + name}
}

// noteOwnClass notes what an entry says in place of a class. One that only adds limits or the like must loosen nothing,
// so it counts only with `effect` or `ask`, or with no keys but a schema. The rules of a tool's own entry bound a tool
// that cannot be classified.
func (t *Tool) noteOwnClass(e *entry) {
	isBare := len(e.fields) == 0 || len(e.fields) == 1 && e.fields["schema"] != nil
	t.hasOwnClass = t.hasOwnClass || e.fields["effect"] != nil || e.fields["ask"] != nil || isBare && e.pattern != "*"
	t.hasOwnRules = t.hasOwnRules || !glob.IsPattern(e.pattern) && e.fields["rules"] != nil
}

// Classifies reports whether Classified has anything to say of a tool.
func (p *Policy) Classifies(name string) bool { return p.Coding != nil && !coding.IsHostTool(name) }

// Classified returns a tool as it is for one call, which a host's hook sends with no definition. Under the coding
// preset, an MCP tool gets the class that `init` would give it, unless an entry says what it does.
func (p *Policy) Classified(t *Tool, name, hook string, definition *tooldef.Definition, args map[string]any) *Tool {
	if !p.Classifies(name) {
		return t
	}
	classed := *t
	class := classify.Class{Ask: true, Reason: "it is neither a host's own tool nor named like an MCP tool"}
	if own := tooldef.MCPName(name, hook); own != "" && definition != nil {
		class = classify.Tool(definition)
	} else if own != "" {
		class = classify.Call(own, args)
	}
	classed.Foreign.Changes = class.Ask || class.Effect.Changes()
	if t.Effect != "" {
		classed.Foreign.Changes = t.Effect.Changes()
	}
	// `init` would bound a payment by limits, and here there are none.
	isUnbounded := class.AlwaysAsks() || class.Harm == classify.Pays
	switch {
	case t.hasOwnClass, isUnbounded && t.hasOwnRules:
	case isUnbounded:
		classed.Foreign.Unknown = whyUnbounded(class)
	default:
		classed.Effect, classed.Targets = class.Effect, class.Targets
		classed.ReturnsRecords = t.ReturnsRecords || class.ReturnsRecords && !t.ReturnsText
	}
	if classed.ReturnsRecords && classed.Format == "" {
		classed.Format = "auto"
	}
	return &classed
}

func whyUnbounded(c classify.Class) string {
	switch {
	case c.Harm == classify.Pays:
		return "it pays"
	case c.Effect == origin.Critical:
		return "it may do what cannot be undone, and names no target"
	case strings.HasPrefix(c.Reason, "it"), strings.HasPrefix(c.Reason, "one of"):
		return c.Reason
	}
	return "it " + c.Reason
}
