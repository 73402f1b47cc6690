package policy

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/tollbar/tollbar/internal/check/coding"
	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/check/origin"
	"github.com/tollbar/tollbar/internal/check/schema"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/text/glob"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// Tool is all that a policy says about one tool under one definition.
type Tool struct {
	Listed   bool
	IsAnswer bool   // its arguments are the model's reply
	Grants   Grants // its own and its server's
	Bind     []Binding
	Lets     map[string]*expr.Expr
	Rules    []*Rule
	Limits   []*Limit
	Marks    []*Mark
	MayAsk   bool
	Permit   *Permit

	Arguments *schema.Arguments // nil when Unusable is set
	Output    *schema.Schema
	Unusable  error
	// Mistake is a rule on an argument that the definition lacks. Loading
	// catches this, except where the definition arrives later.
	Mistake          error
	misspeltProperty error

	described map[string]any // for the judge
	footprint int            // of its definition

	Facts  []*Fact // those that its results feed
	Trust  []*expr.Expr
	Format string

	Effect         origin.Effect // empty if the policy does not say
	Targets        []string      // arguments' names, or dotted paths
	ReturnsRecords bool
	ReturnsText    bool // an entry says so

	Foreign                  coding.Foreign // set by Classified
	hasOwnClass, hasOwnRules bool
}

type toolKey struct {
	name, definition string
	hooked, isMCP    bool
}

// Patterns returns the names and globs of the allowlist.
func (p *Policy) Patterns() []string {
	all := slices.Sorted(maps.Keys(p.exact))
	for _, e := range p.globs {
		all = append(all, e.pattern)
	}
	return all
}

// Lists reports whether a tool is on the allowlist.
func (p *Policy) Lists(name string) bool { return len(p.matching(name)) > 1 }

// ServesPin reports whether a tool has `pin: serve`: the model is shown the pinned descriptions, whatever is offered.
func (p *Policy) ServesPin(name string) bool {
	return slices.ContainsFunc(p.matching(name), func(e *entry) bool { return e.fields["pin"] != nil })
}

// Covers reports whether an offered definition needs no review, given the pinned one, which may be nil.
func (p *Policy) Covers(pinned, offered *tooldef.Definition) bool {
	return pinned.Covers(offered) || p.IsAnswer(offered.Name, offered) ||
		p.ServesPin(offered.Name) && pinned.CoversAllButDescriptions(offered)
}

// Tool merges every entry that matches a name. The definition may be nil.
func (p *Policy) Tool(name string, definition *tooldef.Definition) *Tool {
	return p.tool(toolKey{name: name}, definition)
}

// HookedTool is Tool behind a hook, where a tool that has no schema takes any object.
func (p *Policy) HookedTool(name string, definition *tooldef.Definition) *Tool {
	return p.tool(toolKey{name: name, hooked: true}, definition)
}

func (p *Policy) tool(key toolKey, definition *tooldef.Definition) *Tool {
	key.definition, key.isMCP = definition.Digest(), definition != nil && definition.IsMCP
	t, isCached := p.tools.Get(key)
	if !isCached {
		t = p.merge(key.name, definition, key.hooked)
		t.footprint = definition.Footprint()
		p.tools.Add(key, t)
	}
	return t
}

func (p *Policy) merge(name string, definition *tooldef.Definition, hooked bool) *Tool {
	if s := p.sandboxes[name]; s != nil {
		definition = s.Definition
	}
	entries := p.matching(name)
	t := &Tool{Listed: len(entries) > 1, Lets: letsOf(entries)}
	t.Grants = slices.Clone(p.server(p.ServerOf(name)).Grants)
	applies := func(c *Check) bool { return c.tools == nil || glob.MatchAny(c.tools, name) }
	for _, e := range entries {
		t.Grants, t.Marks = append(t.Grants, e.grants...), append(t.Marks, e.marks...)
		t.addEffect(e)
		t.noteOwnClass(e)
		t.Format, t.Permit = cmp.Or(t.Format, e.format), cmp.Or(t.Permit, e.permit)
		t.Bind, t.Trust = append(t.Bind, e.bind...), append(t.Trust, e.trust...)
		for _, rule := range e.rules {
			if applies(&rule.Check) {
				t.Rules = append(t.Rules, rule)
				t.MayAsk = t.MayAsk || rule.Else == event.Ask || rule.Decider != nil
			}
		}
		for _, limit := range e.limits {
			if applies(&limit.Check) {
				t.Limits = append(t.Limits, limit)
				t.MayAsk = t.MayAsk || limit.Else == event.Ask
			}
		}
	}
	if !hooked && p.IsAnswer(name, definition) { // whatever effect a glob gives it
		t.IsAnswer, t.Effect, t.Targets = true, origin.Read, nil
	}
	if t.ReturnsRecords {
		t.Format = cmp.Or(t.Format, "auto")
	}
	for _, fact := range slices.Sorted(maps.Keys(p.Facts)) {
		if glob.MatchAny(p.Facts[fact].From, name) {
			t.Facts = append(t.Facts, p.Facts[fact])
		}
	}
	t.Unusable = p.compileSchemas(t, name, entries, definition, hooked)
	if t.Unusable == nil {
		t.Mistake = cmp.Or(t.misspeltProperty, t.findMistake(name, entries, p.File))
	}
	return t
}

// compileSchemas sets what a tool's arguments and results must fit, or says why the tool cannot be used.
func (p *Policy) compileSchemas(
	t *Tool, name string, entries []*entry, definition *tooldef.Definition, hooked bool,
) error {
	hasOwn := slices.ContainsFunc(entries, func(e *entry) bool { return e.schemas != nil })
	pinned, output, err := p.compileDefinition(definition, hasOwn)
	if err != nil && !hasOwn { // the policy's schema stands in for what cannot be used
		return fmt.Errorf("%w; give it a `schema` in the policy", err)
	}
	t.Output = output
	var schemas []*schema.Schema
	if pinned != nil {
		schemas = append(schemas, pinned)
	}
	var paths [][]string
	extra := false
	for _, e := range entries {
		for _, own := range e.schemas {
			schemas = append(schemas, own.Schema)
			if e.pattern == name && pinned != nil {
				t.misspeltProperty = cmp.Or(t.misspeltProperty, findMisspelt(pinned, own.Schema))
			}
		}
		extra = extra || e.extra
		for _, read := range e.reads {
			if glob.MatchAny(read.tools, name) {
				paths = append(paths, read.Path)
			}
		}
	}
	if len(schemas) == 0 && (hooked || t.IsAnswer) {
		schemas = append(schemas, schema.Anything)
	} else if len(schemas) == 0 {
		return errors.New("it has no schema; pin its definition, or give it a `schema` in the policy")
	}
	t.described = map[string]any{"inputSchema": schemas[0].Document}
	if definition != nil && definition.Parts["description"] != nil {
		t.described["description"] = definition.Parts["description"]
	}
	t.Arguments = schema.NewArguments(schemas, extra, paths)
	return nil
}

// compileDefinition returns those of a definition's schemas that can be used, and why any other cannot. A function
// that is declared with no parameters takes no arguments, unless the policy has a schema for them.
func (p *Policy) compileDefinition(d *tooldef.Definition, hasOwn bool) (input, output *schema.Schema, failure error) {
	if d == nil {
		return nil, nil, nil
	}
	var err error
	if d.Output() != nil {
		if output, err = p.compileSchema(d.Output(), schema.Compile); err != nil {
			failure = fmt.Errorf("its output schema cannot be used: %w", err)
		}
	}
	if d.Input() == nil && hasOwn {
		return nil, output, failure
	}
	if input, err = p.compileSchema(d.Parameters(), schema.Compile); err != nil {
		failure = fmt.Errorf("its input schema cannot be used: %w", err)
	}
	return input, output, failure
}

// findMistake returns an error if a check for this tool alone reads an argument that it lacks. One for several tools
// may well read an argument that only some of them have.
func (t *Tool) findMistake(name string, entries []*entry, top string) error {
	for _, e := range entries {
		for _, read := range e.reads {
			if slices.Equal(read.tools, []string{name}) && !t.Arguments.Accepts(read.Path[0]) {
				file := "the policy"
				if read.node.File() != top {
					file = filepath.Base(read.node.File()) // the model is told this, so it is shown no folder
				}
				return fmt.Errorf("line %d of %s is wrong: %s",
					read.node.Line(), file, noSuchArgument(read.Path[0], t.Arguments.Names()))
			}
		}
	}
	return nil
}

// findMisspelt catches a schema in the policy that narrows `ammount`, and so
// leaves the definition's `amount` as it was.
func findMisspelt(pinned, own *schema.Schema) error {
	theirs, ours := schema.NewArguments([]*schema.Schema{pinned}, false,
		nil), schema.NewArguments([]*schema.Schema{own}, false, nil)
	for _, name := range ours.Names() {
		if _, meant := theirs.Misspelt([]*string{&name}); meant != "" && !theirs.Accepts(name) &&
			!ours.Declares(meant) {
			return fmt.Errorf("the policy's schema has `%s`, and the definition does not; did you mean `%s`?",
				name, meant)
		}
	}
	return nil
}

// Describe returns the tool's definition, or what the policy has in its place.
func (t *Tool) Describe(name string) json.RawMessage {
	described := map[string]any{"name": name}
	maps.Copy(described, t.described)
	return strictjson.Encode(described)
}

// Tightened returns a copy that also has the rules and limits of another.
// One that has moved into the policy is not added twice.
func (t *Tool) Tightened(by *Tool) *Tool {
	more := *t
	more.Rules, more.Limits, more.MayAsk = slices.Concat(t.Rules, by.Rules), slices.Clone(t.Limits), t.MayAsk ||
		by.MayAsk
	for _, limit := range by.Limits {
		if !slices.ContainsFunc(t.Limits, func(own *Limit) bool { return own.ID == limit.ID }) {
			more.Limits = append(more.Limits, limit)
		}
	}
	return &more
}

// ReadsResult reports whether a fact, `trust` or `returns: records` looks inside the tool's results.
func (t *Tool) ReadsResult() bool { return len(t.Facts)+len(t.Trust) > 0 || t.ReturnsRecords }

// Bound returns the names of the arguments that the gate sets.
func (t *Tool) Bound() (names []string) {
	for _, b := range t.Bind {
		names = append(names, b.Argument)
	}
	return names
}

// A caller can make up any number of names and definitions, so the cache of tools is bounded in count and in size.
const (
	maxCachedTools = 10_000
	maxCachedBytes = 256 << 20
)
