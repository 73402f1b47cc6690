package policy

import (
	"maps"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/text/glob"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

// lackingRead is a place where a check reads an argument that some of its tools cannot be given.
type lackingRead struct {
	in       *expr.Expr
	offset   int
	argument string
}

// lintLackingArguments finds each rule or limit for several tools that would end in an error for some of them.
func (p *Policy) lintLackingArguments() (problems yamldoc.Problems) {
	lacking := map[lackingRead][]string{}
	for _, name := range p.knownTools() {
		t := p.Tool(name, p.Definitions[name])
		if t.Arguments == nil {
			continue
		}
		for _, c := range checksOf(t.Rules, t.Limits) {
			for _, read := range t.lackingReads(name, c) {
				lacking[read] = append(lacking[read], name)
			}
		}
	}
	for read, tools := range lacking {
		tools = slices.Compact(tools)
		listed := "`" + strings.Join(tools[:min(len(tools), 5)], "`, `") + "`"
		if len(tools) > 5 {
			listed += " and more"
		}
		problems = append(problems, p.nodes[read.in].Problem(read.offset,
			"`%s` is not an argument of %s, whose calls this would deny; "+
				"narrow `tools`, or add `when: has(args.%[1]s)`",
			read.argument, listed))
	}
	return problems
}

// knownTools returns the listed tools whose names are known, sorted.
func (p *Policy) knownTools() []string {
	names := slices.AppendSeq(p.Definitions.Names(), maps.Keys(p.exact))
	names = slices.DeleteFunc(names, func(name string) bool { return !p.Lists(name) || glob.IsPattern(name) })
	slices.Sort(names)
	return slices.Compact(names)
}

// lackingReads returns the unguarded reads of one check, whose other expressions are reached only if `when` holds.
func (t *Tool) lackingReads(name string, c *Check) []lackingRead {
	reads := t.unguardedReads(c.When)
	if c.When != nil && t.mayRuleOut(name, c.When) {
		return reads
	}
	for _, e := range c.body {
		reads = append(reads, t.unguardedReads(e)...)
	}
	return reads
}

// unguardedReads returns where an expression reads arguments that the tool lacks. It returns none if the expression
// tests for such an argument, or tells tools apart.
func (t *Tool) unguardedReads(e *expr.Expr) (reads []lackingRead) {
	parts := withLets(t.Lets, e)
	if slices.ContainsFunc(parts, func(part *expr.Expr) bool { return part.ReadsTool || t.lacksAny(part.Probes) }) {
		return nil
	}
	for _, part := range parts {
		for _, use := range part.Reads {
			if !t.Arguments.Accepts(use.Path[0]) {
				reads = append(reads, lackingRead{part, use.Offset, use.Path[0]})
			}
		}
	}
	return reads
}

// mayRuleOut reports whether a `when` could keep a check from a tool: by its name, by an argument that it lacks,
// or by the value of one that it has.
func (t *Tool) mayRuleOut(name string, when *expr.Expr) bool {
	parts := withLets(t.Lets, when)
	if slices.ContainsFunc(parts,
		func(part *expr.Expr) bool { return t.lacksAny(part.Probes) || len(part.Reads) > 0 }) {
		return true
	}
	return slices.ContainsFunc(parts, func(part *expr.Expr) bool { return part.ReadsTool }) &&
		!when.HoldsForTool(name, t.Lets)
}

func (t *Tool) lacksAny(arguments []string) bool {
	return slices.ContainsFunc(arguments, func(argument string) bool { return !t.Arguments.Accepts(argument) })
}
