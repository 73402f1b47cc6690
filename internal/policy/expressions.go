package policy

import (
	"maps"
	"slices"

	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/text/glob"
)

// ReadsResultField reports whether a tool's rules or limits read this field of a function's result, directly or
// through a `let`. Those in dry-run mode stop nothing, so they do not count.
func (p *Policy) ReadsResultField(tool, field string) bool {
	entries := p.matching(tool)
	var enforced []*expr.Expr
	for _, e := range entries {
		for _, c := range checksOf(e.rules, e.limits) {
			if c.Mode != DryRun && (c.tools == nil || glob.MatchAny(c.tools, tool)) {
				enforced = append(append(enforced, c.When), c.body...)
			}
		}
	}
	reads := func(e *expr.Expr) bool { return slices.Contains(e.ResultFields, field) }
	return slices.ContainsFunc(withLets(letsOf(entries), enforced...), reads)
}

// expressions returns those of a tool's rules and limits, with every `let` value that they depend on.
func (t *Tool) expressions() []*expr.Expr {
	var own []*expr.Expr
	for _, c := range checksOf(t.Rules, t.Limits) {
		own = append(append(own, c.When), c.body...)
	}
	return withLets(t.Lets, own...)
}

// checksOf returns what some rules and limits have in common.
func checksOf(rules []*Rule, limits []*Limit) (all []*Check) {
	for _, rule := range rules {
		all = append(all, &rule.Check)
	}
	for _, limit := range limits {
		all = append(all, &limit.Check)
	}
	return all
}

// letsOf returns the `let` values of some entries, by name.
func letsOf(entries []*entry) map[string]*expr.Expr {
	lets := map[string]*expr.Expr{}
	for _, e := range entries {
		maps.Copy(lets, e.lets)
	}
	return lets
}

// withLets returns some expressions and every `let` value that they depend on, each once. It leaves out nil.
func withLets(lets map[string]*expr.Expr, roots ...*expr.Expr) (parts []*expr.Expr) {
	for queue := slices.Clone(roots); len(queue) > 0; queue = queue[1:] {
		part := queue[0]
		if part == nil || slices.Contains(parts, part) {
			continue
		}
		parts = append(parts, part)
		for _, use := range part.Lets {
			queue = append(queue, lets[use.Path[0]])
		}
	}
	return parts
}
