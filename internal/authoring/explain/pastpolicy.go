package explain

import (
	"fmt"
	"path"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/ledger"
)

// pastPolicy is the policy that made a record.
type pastPolicy struct {
	text       *policy.Text // nil if the ledger has none
	hasChanged bool
}

// quote returns where a rule or a limit stood, and its lines. Today is where it stands now.
func (p pastPolicy) quote(id string, today policy.Place) (policy.Place, string) {
	var then policy.Place
	var written string
	if p.text != nil {
		then = p.text.Checks[id].Place
		written = p.text.Excerpt(then)
	}
	if p.hasChanged {
		return then, written
	}
	return today, written
}

// passedThen returns the checks of a record that held, as they were written.
func (x *Explainer) passedThen(checked []event.Check, then pastPolicy) (all []Passed) {
	for _, c := range checked {
		for _, p := range x.passed([]event.Check{c}) {
			p.Place, p.Written = then.quote(c.ID, p.Place)
			if p.Written != "" {
				p.Rule = path.Base(c.ID)
			}
			all = append(all, p)
		}
	}
	return all
}

// noteOnChange says what is known of a policy that is not today's.
func noteOnChange(kept ledger.KeptPolicy, unread error) string {
	var text string
	switch {
	case unread != nil:
		text = fmt.Sprintf("Its text cannot be read: %v.", unread)
	case kept.Text != nil:
		text = fmt.Sprintf("Rules are shown as they were then, from record %d.", kept.Record)
	case kept.Record > 0:
		text = fmt.Sprintf("The ledger has no text of it: the body of record %d is gone.", kept.Record)
	default:
		text = "The ledger has no text of it, since earlier versions of Tollbar kept none."
	}
	return "The policy has changed since this was decided. " + text +
		" Changes are to today's policy; `tollbar replay --ledger` shows which calls it would decide otherwise."
}
