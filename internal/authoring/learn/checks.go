package learn

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/lazymap"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/yamledit"
)

// Learned rules and limits go at the top of the policy, so that they stand together and no line of a tool's entry
// changes.

// checkPrefix starts the name of each rule and limit that learn writes.
const checkPrefix = "learned-"

func checkName(tool, about string) string {
	return checkPrefix + strings.ReplaceAll(tool+"-"+about, "/", "-")
}

// claim reports whether a name is free for a new check, and takes it. So learn never writes a check again, or replaces
// one that the user has tuned or an inherited one.
func (r *round) claim(name string) bool {
	isTaken := r.claimed[name] ||
		slices.ContainsFunc(r.policy.Rules, func(rule *policy.Rule) bool { return rule.Name == name }) ||
		slices.ContainsFunc(r.policy.Limits, func(l *policy.Limit) bool { return l.Name == name })
	lazymap.Set(&r.claimed, name, true)
	return !isTaken
}

// checkEdit returns the edit that adds to the list "rules" or "limits" a check that asks.
func checkEdit(list, name, tool, comment string, keys ...string) edit {
	body := strings.ReplaceAll(strings.Join(keys, "\n"), "\n", "\n  ")
	const format = "# learned: %s\n- name: %s\n  tools: %s\n  %s\n  else: ask"
	block := fmt.Sprintf(format, hint.Printable(comment), yamledit.Scalar(name),
		yamledit.FlowList([]string{tool}), body)
	return edit{[]string{list}, block}
}
