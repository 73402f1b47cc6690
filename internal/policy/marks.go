package policy

import (
	"maps"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

var markKeys = yamldoc.Keys{"per", "for"}

// Mark is a note that an allowed call leaves for later calls, which read it with marked().
type Mark struct {
	Check // names the objection if its key cannot be evaluated
	Per   []*expr.Expr
	For   time.Duration

	node *yamldoc.Node
}

// marks reads the marks that an entry's tools set.
func (r checkReader) marks() (all []*Mark) {
	for _, f := range r.entry.fields["marks"].Pairs() {
		fields := f.Value.Fields(markKeys)
		if fields["for"] == nil {
			f.Key.Fail("a mark needs `for`, how long it stands, such as {per: args.id, for: 48h}")
		}
		r.checkPer(fields["per"], "the mark would never be found again")
		all = append(all, &Mark{
			Check: Check{
				Name: f.Name, ID: r.entry.pattern + "/marks/" + f.Name, Else: event.Deny, File: f.Key.File(),
				Line: f.Key.Line(),
			},
			Per:  r.compileEach(fields["per"]),
			For:  fields["for"].Duration(0),
			node: f.Key,
		})
	}
	return all
}

// checkMarks reports each place that sets or reads a mark in a way that could never match another.
func (l *loader) checkMarks() {
	keys := map[string]int{}
	for _, e := range l.entries {
		for _, m := range e.marks {
			count, isKnown := keys[m.Name]
			if !isKnown {
				keys[m.Name] = len(m.Per)
			} else if count != len(m.Per) {
				m.node.Fail("the mark `%s` has %d parts in its `per` elsewhere, and %d here; make them alike",
					m.Name, count, len(m.Per))
			}
		}
	}
	names := slices.Sorted(maps.Keys(keys))
	for e, n := range l.nodes {
		for _, use := range e.Marks {
			count, isKnown := keys[use.Name]
			if !isKnown {
				n.Report(n.Problem(use.Offset, "no tool has `%s` under its `marks`%s",
					use.Name, hint.Choices(use.Name, names)))
			} else if count != use.Keys {
				const format = "give the mark `%s` as many keys as its `per` has: %d, and not %d"
				n.Report(n.Problem(use.Offset, format, use.Name, count, use.Keys))
			}
		}
	}
}
