package learn

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/origin"
	"github.com/tollbar/tollbar/internal/text/glob"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/yamledit"
)

// This file has what the traffic suggests, and only a person can decide.

// noteUnusedTools names the entries that no call matched. A sample cannot show that a tool is never needed.
func (r *round) noteUnusedTools() {
	used := r.usedTools()
	unused := slices.DeleteFunc(r.policy.Patterns(), func(pattern string) bool {
		return slices.ContainsFunc(used, func(name string) bool { return glob.Match(pattern, name) })
	})
	if len(unused) > 0 {
		r.note("Not used in this traffic, so take out any that the agent never needs: %s.", firstFew(unused, 30))
	}
	if slices.Contains(r.policy.Patterns(), "*") {
		r.note(`The entry "*" lets any tool through. This traffic used only: %s.`, firstFew(used, 30))
	}
}

// noteGrants names the grants that a tool could ask for, and those that callers held and did not need.
func (r *round) noteGrants() {
	isNeeded := map[string]bool{}
	for _, name := range r.usedTools() {
		u, tool := r.tools[name], r.tool(name)
		for grant := range u.tally(func(c *call) []string { return c.grants }) {
			isNeeded[grant] = isNeeded[grant] || tool.Grants.Mentions(grant)
		}
		if !tool.Listed || len(tool.Grants) > 0 || len(u.sessions) < minSessions {
			continue
		}
		if grants := r.tellingGrants(u); len(grants) > 0 {
			r.note("Only some callers used %s, so it could have `grants: %s`.", quote(name), yamledit.FlowList(grants))
		}
	}
	maps.DeleteFunc(isNeeded, func(_ string, needed bool) bool { return needed })
	if len(isNeeded) > 0 {
		r.note("Callers held grants that no tool they used lists: %s.",
			firstFew(slices.Sorted(maps.Keys(isNeeded)), 30))
	}
}

// noteFrequentValues lists the addresses, accounts and hosts that several sessions gave to a tool.
func (r *round) noteFrequentValues() {
	for _, name := range r.usedTools() {
		u := r.tools[name]
		if r.tool(name).Effect == origin.Read {
			continue
		}
		for _, argument := range u.argumentNames() {
			counts := u.tally(func(c *call) []string { return c.arguments[argument].addresses })
			maps.DeleteFunc(counts, func(_ string, sessions int) bool { return sessions < minSessions })
			values := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
				return cmp.Or(counts[b]-counts[a], strings.Compare(a, b))
			})
			for i, value := range values {
				values[i] = fmt.Sprintf("%s (%d sessions)", hint.Clip(value, 100), counts[value])
			}
			if len(values) > 0 {
				r.note("Frequent in %s of %s, and not trusted for that: %s.",
					quote(argument), quote(name), firstFew(values, 5))
			}
		}
	}
}

func firstFew(items []string, most int) string {
	if len(items) > most {
		return fmt.Sprintf("%s, and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}
