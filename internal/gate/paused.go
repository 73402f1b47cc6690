package gate

import (
	"errors"
	"strings"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/mark"
	"github.com/tollbar/tollbar/internal/state/session"
	"github.com/tollbar/tollbar/internal/state/store"
)

// This file handles a tool that pauses itself, and is then called again from its start. It may have acted before the
// pause, so its call stands until the same invocation is allowed in its place. Any other call is charged anew, even if
// it is identical, so a model never gets two calls for one charge. The session holds what a replacement takes, since
// another process may get the repeat.

// restarted names the note on the result of a call whose tool has paused.
const restarted = "restarted"

// maxRestarts bounds how often one charge and one approval are taken over, since the tool may act each time.
const maxRestarts = 3

// pausedTryError ends the first attempt at a call that repeats a paused one. The call's transaction reads the session
// in any case, so looking there costs other calls no read.
type pausedTryError struct{ paused *session.Spent }

func (*pausedTryError) Error() string { return "the call repeats one that has paused" }

// isRestartable reports whether the call may replace a paused call, or be replaced after its own pause. A permit rules
// that out, since it stays usable. So do masked arguments, whose stored digest would let their secret be guessed.
func (c *call) isRestartable() bool {
	e := c.event
	isReported := e.Host.Ticket == nil && !e.Host.IsObserver() && !e.Run
	return e.Invocation != "" && isReported && c.argumentsValid && c.tool.Permit == nil && !c.isMasked()
}

// spent returns what an allowed call has used up, or nil if no repeat may take that over.
func (c *call) spent(record int64) *session.Spent {
	if c.restartKey == "" {
		return nil
	}
	spent := &session.Spent{Invocation: c.event.Invocation, Call: c.restartKey, Record: record}
	spent.Charges, spent.Cost, spent.Restarts = c.chargeKeys(), c.costDigest(), c.restarts
	for _, change := range c.marks {
		spent.Marks = append(spent.Marks, change.Digest())
	}
	if c.request != nil && c.request.Status == approval.Used {
		spent.Approval = c.request.ID
	}
	return spent
}

// costDigest returns a digest of what an allowed call charges and marks. Equal arguments can differ in that, if a
// limit or a mark reads a fact.
func (c *call) costDigest() string {
	var parts []string
	for _, ch := range c.charges {
		parts = append(parts, ch.Key().Counter, ch.Amount.RatString())
	}
	for _, change := range c.marks {
		parts = append(parts, change.Digest())
	}
	return store.Digest(strings.Join(parts, "\n"))
}

// isPause reports whether the result says that its tool has paused.
func (r *result) isPause() bool { return r.event.Restarted && r.outcome == ledger.Failed }

// notePause makes the facts stale that a paused call may have changed, and keeps the call for its repeat. Its approval
// was used in time, so it then lasts as long as an idle session does.
func (r *result) notePause(tx store.Tx, s *session.Session) (err error) {
	s.SuspendChanges(r.call.Record)
	spent := r.call.Spent
	if spent != nil && spent.Restarts < maxRestarts && !r.call.Shared {
		s.AddPaused(*spent)
		err = approval.Prolong(tx, spent.Approval, r.gate.Policy.SessionExpiry)
	}
	return errors.Join(err, s.Save(tx, r.event))
}

// resumption returns the replacement of a paused call by its repeat.
func (g *Gate) resumption(repeat *event.Event, paused *session.Spent) *replacement {
	// The first call has had its result, and its nonce stays used. An empty ticket pairs it with no open call.
	first := *repeat
	first.ID, first.Nonce, first.Host.Once, first.Host.Ticket = nil, "", nil, new(event.Ticket)
	a := &allowance{pairing: session.PairingOf(&first), record: paused.Record, charges: paused.Charges}
	for _, digest := range paused.Marks {
		a.marks = append(a.marks, mark.Applied(digest))
	}
	if paused.Approval != "" {
		a.approval = approval.UsedBy(paused.Approval, paused.Call)
	}
	const message = "The call's tool paused itself, and a repeat of the call has taken its place."
	d := denial(&first, event.Unavailable, message)
	return &replacement{gate: g, call: &first, allowance: a, denial: d, paused: paused}
}

// claim takes a paused call out of its session, so that only one repeat replaces it.
func (r *replacement) claim(tx store.Tx) error {
	if r.paused == nil {
		return nil
	}
	s, err := session.Load(tx, r.call)
	if err != nil {
		return err
	}
	if !s.RemovePaused(r.allowance.record) {
		return errNotReplaced
	}
	return s.Save(tx, r.call)
}
