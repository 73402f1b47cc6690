package gate

import (
	"context"
	"errors"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/limit"
	"github.com/tollbar/tollbar/internal/state/mark"
	"github.com/tollbar/tollbar/internal/state/repeat"
	"github.com/tollbar/tollbar/internal/state/session"
	"github.com/tollbar/tollbar/internal/state/store"
)

// allowance is what an allow did to the state, which is undone if its call does not run after all.
type allowance struct {
	pairing  session.Pairing
	record   int64
	charges  []limit.ChargeKey
	marks    []*mark.Change
	approval *approval.Bound
}

func (c *call) allowance(record int64) *allowance {
	return &allowance{pairing: c.running, record: record, charges: c.chargeKeys(), marks: c.marks, approval: c.request}
}

// undo gives back the charges, the marks, the approval and the call's place in its session. It notes in a body
// what it changed.
func (a *allowance) undo(tx store.Tx, body *ledger.Body) (err error) {
	body.Released, err = limit.Release(tx, a.charges...)
	for _, change := range a.marks {
		err = errors.Join(err, change.Undo(tx, a.record))
	}
	superseded, approvalErr := a.approval.GiveBack(tx)
	body.Supersedes = superseded
	return errors.Join(err, approvalErr, session.Unopen(tx, a.pairing, a.record))
}

// Void takes back the allow of a call that has a ticket, and that did not run. It stands in for the call's result.
// The caller must be sure that nobody else has the call's permit. If it fails, all stays spent.
func (g *Gate) Void(ctx context.Context, e *event.Event, why string) error {
	a, isOpen := e.Host.Ticket.Allowance.(*allowance)
	if !isOpen || e.Host.Ticket.Call == nil {
		return errors.New("the call has ended already")
	}
	d := denial(e, event.Unavailable, "The call was not run: "+why+".")
	err := g.Current().void(ctx, e, a, &d)
	if err == nil {
		g.observeVoided(ctx, e, d)
	}
	return err
}

func (g *Gate) observeVoided(ctx context.Context, e *event.Event, d event.Decision) {
	voided := *e
	voided.Type = ledger.Voided
	g.observed(ctx, &voided, d)
}

// void undoes an allow, and records that with a denial. If the process dies first, all stays spent, which is the safe
// side.
func (g *Gate) void(ctx context.Context, e *event.Event, a *allowance, d *event.Decision) error {
	planRelease := func(tx store.Tx) { _, _ = limit.Release(tx, a.charges...) }
	return g.store.Update(context.WithoutCancel(ctx), store.Synced, g.voiding(e, a, d), g.planEvent(e), planRelease)
}

// voiding returns the change that void makes.
func (g *Gate) voiding(e *event.Event, a *allowance, d *event.Decision) func(store.Tx) error {
	voided := g.draftOf(e, d, ledger.Body{})
	voided.header = ledger.Header{Type: ledger.Voided, About: a.record}
	return func(tx store.Tx) (err error) {
		if mayVoid, err := repeat.Forget(tx, e); !mayVoid {
			return err
		}
		err = a.undo(tx, &voided.body)
		if err := errors.Join(err, repeat.ReleaseNonce(tx, e),
			g.endInTranscript(tx, e, a.record, ledger.Failed)); err != nil {
			return err
		}
		return voided.append(tx, d)
	}
}
