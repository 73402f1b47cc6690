package learn

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/check/origin"
	"github.com/tollbar/tollbar/internal/check/shape"
	"github.com/tollbar/tollbar/internal/policy/classify"
)

// results sums up the shapes of one tool's results.
type results struct {
	all, structured int // neither counts an empty list or map
	formats         map[string]bool
	kinds           map[string][]shape.Kind // by path
	had             map[string]int          // how many results had each path
}

func (u *usage) results() results {
	rs := results{formats: map[string]bool{}, kinds: map[string][]shape.Kind{}, had: map[string]int{}}
	for _, c := range u.calls() {
		if c.result == nil || c.result.Format == shape.Unread || isEmpty(c.result) {
			continue
		}
		rs.all++
		if c.result.IsStructured() {
			rs.structured++
			rs.formats[c.result.Format] = true
		}
		for path, kinds := range c.result.Fields {
			rs.had[path]++
			rs.kinds[path] = slices.Compact(slices.Sorted(slices.Values(slices.Concat(rs.kinds[path], kinds))))
		}
	}
	return rs
}

func isEmpty(s *shape.Shape) bool {
	return s.Format != shape.Text && len(s.Fields) == 1 && len(s.Fields[""]) == 1
}

// areRecords reports whether most results were built alike, with a field that holds a value and no sentence. A
// tool that passes on what others wrote has results of many shapes, or with only words in them.
func (rs results) areRecords() bool {
	if 5*rs.structured < 3*rs.all { // not all, since a recording does not mark the results that are errors
		return false
	}
	notValues := []shape.Kind{shape.List, shape.Map, shape.Bool, shape.Phrase}
	isValue := func(kind shape.Kind) bool { return !slices.Contains(notValues, kind) }
	for path, kinds := range rs.kinds {
		isNamed := !strings.HasSuffix(path, shape.AnyKey) || rs.hasNamedSibling(path)
		if path == "" {
			isNamed = len(rs.kinds) == 1 // a bare value, or a list of them
		}
		isUsual := 5*rs.had[path] >= 4*rs.structured
		if isNamed && isUsual && slices.ContainsFunc(kinds, isValue) && !slices.Contains(kinds, shape.Prose) {
			return true
		}
	}
	return false
}

// hasNamedSibling reports whether the map that has the last key of a path also has a key that is surely a field's name.
func (rs results) hasNamedSibling(path string) bool {
	for other := range rs.kinds {
		if other != "" && parentOf(other) == parentOf(path) && !strings.HasSuffix(other, shape.AnyKey) {
			return true
		}
	}
	return false
}

func parentOf(path string) string { return path[:max(strings.LastIndexByte(path, '.'), 0)] }

// find returns the kinds of a field that a trace names. It returns nil if a key on the way may be data, such as a
// person's name, which must not get into the policy.
func (rs results) find(field string) []shape.Kind {
	if field == "" || strings.Contains(field, shape.AnyKey) {
		return nil
	}
	return rs.kinds[field]
}

// sample returns a made-up result with the named fields of these, and a value at one path.
func (rs results) sample(field string, value any) any {
	root := map[string]any{}
	for _, path := range append(slices.Sorted(maps.Keys(rs.kinds)), field) {
		if path == "" || path != field && (parentOf(path) != parentOf(field) || strings.HasSuffix(path, shape.AnyKey)) {
			continue
		}
		at, keys := root, strings.Split(strings.ReplaceAll(path, shape.AnyKey, "key-1"), ".")
		for _, key := range keys[:len(keys)-1] {
			if _, isMap := at[key].(map[string]any); !isMap {
				at[key] = map[string]any{}
			}
			at = at[key].(map[string]any)
		}
		at[keys[len(keys)-1]] = "other"
		if path == field {
			at[keys[len(keys)-1]] = value
		}
	}
	if slices.Contains(rs.kinds[""], shape.List) {
		return []any{root}
	}
	return root
}

// proposeRecords proposes `returns: records` for a tool whose results are. It reports whether it proposed that.
func (r *round) proposeRecords(name string, u *usage) bool {
	tool, rs := r.tool(name), u.results()
	sessions := u.tally(func(c *call) []string {
		if c.result == nil || !c.result.IsStructured() || isEmpty(c.result) {
			return nil
		}
		return []string{name}
	})[name]
	switch {
	case tool.ReturnsRecords, tool.ReturnsText, !r.policy.UsesOrigins, sessions < minSessions, !rs.areRecords():
		return false
	case len(rs.kinds) == 1 && tool.Effect != origin.Read: // it only says "done"
		return false
	case tool.Effect == origin.Fetch, asksAlways(tool) && tool.Effect == "",
		classify.MayReturnContent(r.definition(name)):
		return false
	case r.anyUserExpression(usesOrigins):
		r.note("%s returns records. Saying so would loosen your rules that call origin().", quote(name))
		return false
	case tool.Format == "" && (tool.ReadsResult() || r.policy.Error != nil) &&
		(rs.formats[shape.YAML] || rs.formats[shape.Python]):
		r.note("%s returns records. Saying so would change the `result` that your expressions read.", quote(name))
		return false
	}
	formats := strings.Join(slices.Sorted(maps.Keys(rs.formats)), " or ")
	const evidence = "%d of %s, in %d sessions, were records in %s form"
	r.changes = append(r.changes, change{
		summary:  "take the results of " + quote(name) + " for records",
		evidence: fmt.Sprintf(evidence, rs.structured, count(rs.all, "result"), sessions, formats),
		entry:    name,
		eases:    true,
		edits:    []edit{{[]string{"tools", name}, "returns: records"}},
		test:     recordsTest(name),
	})
	return true
}

func usesOrigins(e *expr.Expr) bool { return e.UsesOrigins }

// anyUserExpression reports whether an expression passes a test, among those of rules and limits that learn did not
// write.
func (r *round) anyUserExpression(test func(*expr.Expr) bool) bool {
	var all []*expr.Expr
	for _, rule := range r.policy.Rules {
		if !strings.HasPrefix(rule.Name, checkPrefix) {
			all = slices.AppendSeq(append(all, rule.When, rule.Require), maps.Values(rule.Shown))
		}
	}
	for _, l := range r.policy.Limits {
		all = append(append(all, l.When, l.Sum, l.Max), l.Per...)
	}
	for _, pattern := range r.policy.Patterns() {
		all = slices.AppendSeq(all, maps.Values(r.tool(pattern).Lets))
	}
	return slices.ContainsFunc(all, func(e *expr.Expr) bool { return e != nil && test(e) })
}
