package gate

import (
	"errors"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/session"
	"github.com/tollbar/tollbar/internal/state/store"
)

// replacement is the voiding of an earlier call, whose place a repeat of it takes. The repeat is judged as if the first
// call had never run. Both happen in one transaction, and only if the repeat is allowed, so that the charges and marks
// of one of the two calls stand at every moment.
type replacement struct {
	gate      *Gate
	call      *event.Event
	allowance *allowance
	denial    event.Decision
	paused    *session.Spent // set if the call is kept in its session, and not in a ticket
}

// errNotReplaced rolls back the voiding of a call whose repeat is not allowed, or would charge or mark otherwise.
var errNotReplaced = errors.New("the repeat is not allowed")

// replacementBy returns the replacement that a call asks for, or nil.
func (g *Gate) replacementBy(e *event.Event) *replacement {
	if e.Host.Ticket == nil || e.Host.Ticket.Repeats == nil {
		return nil
	}
	first := e.Host.Ticket.Repeats
	a, isOpen := first.Host.Ticket.Allowance.(*allowance)
	if !isOpen || first.Host.Ticket.Call == nil {
		return nil
	}
	const message = "The call was not run: its server declined it, and it has been repeated."
	return &replacement{gate: g, call: first, allowance: a, denial: denial(first, event.Unavailable, message)}
}

// undoable returns a copy of the allowance with a ticket of its own, since a rollback does not put a ticket's call
// back.
func (r *replacement) undoable() *allowance {
	a, e := *r.allowance, *r.allowance.pairing.Event
	e.Host.Ticket = new(*e.Host.Ticket)
	a.pairing.Event = &e
	return &a
}

// preview returns the state as it would be without the first call.
func (r *replacement) preview(state store.Reader) (store.Reader, error) {
	return store.Preview(state, func(tx store.Tx) error {
		if err := r.claim(tx); err != nil {
			return err
		}
		return r.undoable().undo(tx, new(ledger.Body))
	})
}

// commit voids the first call and commits its repeat, or returns errNotReplaced.
func (r *replacement) commit(c *call, controls *store.ReadSet) (d event.Decision, err error) {
	void := r.gate.voiding(r.call, r.undoable(), &r.denial)
	if r.paused != nil {
		c.restarts = r.paused.Restarts + 1
	}
	err = r.gate.store.Update(c.ctx, store.Synced, func(tx store.Tx) (err error) {
		if err := r.claim(tx); err != nil {
			return err
		}
		if err := void(tx); err != nil {
			return err
		}
		d, err = c.commit(tx, controls)
		if err != nil {
			return err
		}
		if !d.Allowed() || r.paused != nil && r.paused.Cost != c.costDigest() {
			return errNotReplaced
		}
		return nil
	}, controls.Plan, r.gate.planEvent(c.event), c.plan)
	if err == nil {
		r.call.Host.Ticket.Call = nil
		r.gate.observeVoided(c.ctx, r.call, r.denial)
	}
	return d, err
}
