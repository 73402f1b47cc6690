package policy

import (
	"maps"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/text/glob"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

// Grants is what a tool or a server asks of a caller: from each of these lists, at least one grant.
type Grants [][]string

// readGrants reads a name, `{any: NAMES}`, or a list of those.
func readGrants(n *yamldoc.Node) (g Grants) {
	for _, item := range n.OneOrMany() {
		if !item.IsMap() {
			g = append(g, []string{item.Text()})
			continue
		}
		choices := item.Fields(yamldoc.Keys{"any"})["any"].Texts()
		if choices == nil {
			item.Fail("no caller could meet this; name at least one grant, as in {any: [sales, support]}")
			continue
		}
		g = append(g, choices)
	}
	return g
}

// Missing returns the part that a caller's grants do not meet, with no repeats.
func (g Grants) Missing(held []string) (missing Grants) {
	isHeld := func(grant string) bool { return slices.Contains(held, grant) }
	for _, choices := range g {
		isRepeat := slices.ContainsFunc(missing, func(other []string) bool { return slices.Equal(other, choices) })
		if !isRepeat && !slices.ContainsFunc(choices, isHeld) {
			missing = append(missing, choices)
		}
	}
	return missing
}

// Admits reports whether a caller's grants are enough.
func (g Grants) Admits(held []string) bool { return g.Missing(held) == nil }

// Mentions reports whether a grant helps to meet them.
func (g Grants) Mentions(grant string) bool {
	return slices.ContainsFunc(g, func(choices []string) bool { return slices.Contains(choices, grant) })
}

// Example returns some grants that are enough.
func (g Grants) Example() (held []string) {
	for _, choices := range g {
		held = append(held, choices[0])
	}
	return held
}

// String returns them as in "staff, sales or support".
func (g Grants) String() string {
	var parts []string
	for _, choices := range g {
		parts = append(parts, strings.Join(choices, " or "))
	}
	return strings.Join(parts, ", ")
}

// Serves reports whether a caller with these grants could use anything of a server's: a tool on the allowlist, or a
// resource or prompt that is open. If not, the server need not start for them.
func (p *Policy) Serves(s Server, held []string) bool {
	if !s.Grants.Admits(held) {
		return false
	}
	names := s.Name + Separator + "*"
	if p.MCP.IsOpen(Resources) || p.MCP.OpensSome(Prompts, names) {
		return true
	}
	for _, e := range slices.AppendSeq(slices.Clone(p.globs), maps.Values(p.exact)) {
		// The coding preset also knows a tool by its name in a host.
		if !glob.Overlap(names, e.pattern) && (p.Coding == nil || !glob.Overlap("mcp__"+names, e.pattern)) {
			continue
		}
		isBarred := func(other *entry) bool {
			return (other == e || !strings.Contains(other.pattern, "?")) && !other.grants.Admits(held)
		}
		// A glob with no ? that matches a pattern's own text covers all that the pattern does.
		if !slices.ContainsFunc(p.matching(e.pattern), isBarred) && !slices.ContainsFunc(p.matching(names), isBarred) {
			return true
		}
	}
	return false
}

// NeedsGrant reports whether a server or a tool asks for a grant, or an expression favours a caller who has it in
// `caller.grants`. One that counts against its holder, as in `!("suspended" in caller.grants)`, is not needed.
func (p *Policy) NeedsGrant(grant string) bool {
	entries := slices.AppendSeq(append([]*entry{p.global}, p.globs...), maps.Values(p.exact))
	search := grantSearch{grant: grant, entries: entries, seen: map[signedExpr]bool{}}
	inServer := func(s Server) bool { return s.Grants.Mentions(grant) }
	return slices.ContainsFunc(p.servers, inServer) || slices.ContainsFunc(entries, search.inEntry)
}

type grantSearch struct {
	grant   string
	entries []*entry
	seen    map[signedExpr]bool
}

type signedExpr struct {
	*expr.Expr
	isNegated bool // it counts against the caller to make it true
}

// inEntry reports whether an entry needs the grant. A `when` counts as negated, since it restricts those to whom it
// applies.
func (s grantSearch) inEntry(e *entry) bool {
	var all []signedExpr
	for _, rule := range e.rules {
		all = append(all, signedExpr{rule.When, true}, signedExpr{rule.Require, false})
	}
	for _, limit := range e.limits {
		all = append(all, signedExpr{limit.When, true}, signedExpr{limit.Max, false})
	}
	return e.grants.Mentions(s.grant) || slices.ContainsFunc(all, s.inExpr)
}

func (s grantSearch) inExpr(x signedExpr) bool {
	if x.Expr == nil || s.seen[x] {
		return false
	}
	s.seen[x] = true
	for _, use := range x.Lets {
		for _, e := range s.entries {
			if s.inExpr(signedExpr{e.lets[use.Path[0]], x.isNegated != use.IsNegated}) {
				return true
			}
		}
	}
	isFavoured := func(use expr.Use) bool { return use.Path[0] == s.grant && use.IsNegated == x.isNegated }
	return slices.ContainsFunc(x.Grants, isFavoured)
}
