package policy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/check/origin"
)

// readEffect reads what an entry says for the built-in rule: `effect`, `targets` and `returns`.
func (l *loader) readEffect(e *entry) {
	e.effect = origin.Effect(e.fields["effect"].Choice("read", "fetch", "write", "critical"))
	e.returnsRecords = e.fields["returns"].Choice("text", "records") == "records"
	for _, item := range e.fields["targets"].OneOrMany() {
		path := strings.Split(item.Text(), ".")
		if slices.Contains(path, "") {
			item.Fail("a target is an argument's name, or a path such as `message.to`")
			continue
		}
		e.targets = append(e.targets, item.Text())
		e.reads = append(e.reads, argumentRead{expr.Use{Path: path}, item, []string{e.pattern}})
	}
	l.UsesOrigins = l.UsesOrigins || e.effect.IsJudged()
}

// checkTargets refuses targets that no rule would look at.
func (l *loader) checkTargets(e *entry) {
	isJudged := func(outer *entry) bool { return outer.effect.IsJudged() }
	if len(e.targets) > 0 && !slices.ContainsFunc(l.applying(e), isJudged) {
		e.fields["targets"].Fail("`targets` are checked only with `effect: fetch`, `write` or `critical`; " +
			"add one, or take them out")
	}
}

// addEffect merges what an entry says for the built-in rule into a tool.
func (t *Tool) addEffect(e *entry) {
	t.Effect = cmp.Or(t.Effect, e.effect)
	t.ReturnsRecords = t.ReturnsRecords || e.returnsRecords
	t.ReturnsText = t.ReturnsText || e.fields["returns"] != nil && !e.returnsRecords
	t.MayAsk = t.MayAsk || e.effect.IsJudged()
	for _, target := range e.targets {
		if !slices.Contains(t.Targets, target) {
			t.Targets = append(t.Targets, target)
		}
	}
}

// TracesValues reports whether a rule asks where values came from, so that sessions must keep the user's words.
func (p *Policy) TracesValues() bool { return p.UsesTrust || p.UsesOrigins }
