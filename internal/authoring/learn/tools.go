package learn

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/authoring/starter"
	"github.com/tollbar/tollbar/internal/check/shape"
	"github.com/tollbar/tollbar/internal/policy/classify"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/text/glob"
	"github.com/tollbar/tollbar/internal/text/yamledit"
)

// proposeEntry lists a tool that the policy lacks, or has only under a bare "*". It reports whether it proposed that.
func (r *round) proposeEntry(name string, u *usage) bool {
	tool := r.tool(name)
	isOwn := func(pattern string) bool { return pattern != "*" && glob.Match(pattern, name) }
	if tool.Listed && (tool.Effect != "" || len(tool.Rules) > 0 || slices.ContainsFunc(r.policy.Patterns(), isOwn)) {
		return false
	}
	definition := r.definition(name)
	// A guessed definition says too little to take results for records, and the user's own word goes before any.
	staysText := r.pinned(name) == nil || tool.ReturnsText || r.anyUserExpression(usesOrigins)
	lines, problem := starter.Entry(definition, staysText, r.text)
	isHooked := !slices.ContainsFunc(u.calls(), func(c *call) bool { return !c.isHooked })
	switch {
	case problem != "":
	case r.policy.IsHiddenByPreset(name):
		problem = "its preset does not list it; to offer it, write its entry and run `tollbar pin`"
	case len(u.sessions) < minSessions:
		problem = fmt.Sprintf("a tool needs %d, since one could be an attack", minSessions)
	case tool.Listed && classify.Tool(definition).AlwaysAsks():
		problem = `it would always ask, where "*" lets it run`
	case r.policy.Definitions != nil && r.pinned(name) == nil && !isHooked && !tool.Listed:
		problem = "it has no pinned definition; if it is a real tool, `tollbar init` adds and pins it"
	}
	if problem != "" {
		r.note("%s was used in %s, and gets no entry: %s.", quote(name), count(len(u.sessions), "session"), problem)
		return false
	}
	evidence := fmt.Sprintf("%s in %s", count(len(u.calls()), "call"), count(len(u.sessions), "session"))
	c := change{summary: "list " + quote(name), evidence: evidence, lists: name}
	c.edits = []edit{{[]string{"tools"}, "# learned: " + evidence + "\n" + lines}}
	if !tool.Listed {
		c.test = entryTest(name)
	}
	if tool.Unusable != nil && r.pinned(name) == nil && !isHooked {
		c.edits = append(c.edits, edit{[]string{"tools", name}, "schema: " + namesOnlySchema(u)})
	}
	if grants := r.tellingGrants(u); len(grants) > 0 && !tool.Listed {
		c.edits = append(c.edits, edit{[]string{"tools", name}, "grants: " + yamledit.FlowList(grants)})
		c.evidence += ", each by a caller with " + yamledit.FlowList(grants)
	}
	r.changes = append(r.changes, c)
	return true
}

// namesOnlySchema returns a schema that takes the arguments that were seen. It refuses others, which could be targets.
func namesOnlySchema(u *usage) string {
	var properties []string
	for _, name := range u.argumentNames() {
		properties = append(properties, yamledit.Scalar(name)+": {}")
	}
	return "{type: object, properties: {" + strings.Join(properties, ", ") + "}}"
}

// pinned returns a tool's definition, or nil.
func (r *round) pinned(name string) *tooldef.Definition {
	if r.policy.Definitions != nil {
		return r.policy.Definitions[name]
	}
	return r.definitions[name]
}

// definition returns a tool's definition, or else one that its calls suggest.
func (r *round) definition(name string) *tooldef.Definition {
	if d := r.pinned(name); d != nil {
		return d
	}
	return &tooldef.Definition{Name: name, Parts: map[string]any{"inputSchema": r.tools[name].inputSchema()}}
}

// inputSchema returns a schema with the names and types of the arguments, and none of their values.
func (u *usage) inputSchema() map[string]any {
	types := map[shape.Kind]string{
		shape.List: "array", shape.Map: "object", shape.Number: "number", shape.Bool: "boolean",
	}
	properties, required, calls := map[string]any{}, []any{}, u.calls()
	for _, name := range u.argumentNames() {
		given := slices.DeleteFunc(slices.Clone(calls), func(c *call) bool { return c.arguments[name].kind == "" })
		kind, isTyped := types[given[0].arguments[name].kind]
		if !isTyped {
			kind = "string"
		}
		properties[name] = map[string]any{"type": kind}
		if len(given) == len(calls) {
			required = append(required, name)
		}
	}
	return map[string]any{"type": "object", "properties": properties, "required": required}
}

// tellingGrants returns the grants that every caller of a tool had, and that some other caller lacked.
func (r *round) tellingGrants(u *usage) (grants []string) {
	calls := u.calls()
	for _, grant := range calls[0].grants {
		lacks := func(c *call) bool { return !slices.Contains(c.grants, grant) }
		anyLacks := func(other *usage) bool { return slices.ContainsFunc(other.calls(), lacks) }
		if !slices.ContainsFunc(calls, lacks) && slices.ContainsFunc(slices.Collect(maps.Values(r.tools)), anyLacks) {
			grants = append(grants, grant)
		}
	}
	return grants
}

func quote(name string) string { return "`" + name + "`" }
