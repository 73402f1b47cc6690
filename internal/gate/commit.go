package gate

import (
	"cmp"
	"context"
	"errors"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/limit"
	"github.com/tollbar/tollbar/internal/state/repeat"
	"github.com/tollbar/tollbar/internal/state/session"
	"github.com/tollbar/tollbar/internal/state/store"
)

// callMode is what differs between calls that are yet to run, and calls that are replayed.
type callMode interface {
	// judge runs the stages.
	judge(*call) error
	// settle makes the decision and stores it, in a transaction in which all that the call was judged by still holds.
	settle(*call, store.Tx, *session.Session) (event.Decision, error)
	// committed follows that transaction.
	committed(context.Context, *Gate)
}

// commit checks that all which the call was judged by still holds, and then settles it. It runs in the transaction, so
// nothing slow may happen in it.
func (c *call) commit(tx store.Tx, controls *store.ReadSet) (d event.Decision, err error) {
	current, err := session.Load(tx, c.event)
	if err != nil {
		return d, err
	}
	if paused := current.FindPaused(c.event.Invocation, c.restartKey); paused != nil && c.seeksPaused {
		return d, &pausedTryError{paused}
	}
	if holds, err := controls.Validate(tx); !holds {
		return d, cmp.Or(err, session.ErrStale)
	}
	if err := c.inputs.checkFresh(tx, current); err != nil {
		return d, err
	}
	if err := c.inputs.checkMarksFresh(tx); err != nil {
		return d, err
	}
	if d, isDuplicate, err := c.answerDuplicate(tx); isDuplicate && !c.frozen || err != nil {
		return d, err
	}
	if err := c.confirmValues(tx); err != nil {
		return d, err
	}
	return c.gate.calls.settle(c, tx, current)
}

// live is the mode in which a call runs only if it is allowed.
type live struct{}

func (live) judge(c *call) error { return c.judge() }

func (live) settle(c *call, tx store.Tx, current *session.Session) (d event.Decision, err error) {
	if c.settled {
		c.charges = nil
	}
	if err := c.checkState(tx, current); err != nil {
		return d, err
	}
	if c.request, err = c.settleApproval(tx); err != nil {
		return d, err
	}
	c.record.noteRequest(c.request)
	d = c.decision()
	if c.delegatedToHost {
		c.delegateToHost(&d)
	}
	if c.request != nil && c.request.Status != approval.Superseded {
		d.Approval, d.Confirmable = c.request.ID, d.Verdict == event.Ask && c.request.IsConfirmable()
	}
	var permit *ledger.Permit
	if d.Verdict == event.Allow && c.tool.Permit != nil {
		permit = c.namePermit()
	}
	err = c.persist(tx, current, &d, permit, d.Verdict == event.Allow || c.delegatedToHost)
	return d, err
}

// committed runs the detectors if they can hold a session, so that its next call meets their response.
func (live) committed(ctx context.Context, g *Gate) {
	if !g.Policy.Watch.Holds() {
		return
	}
	if err := g.watchBriefly(context.WithoutCancel(ctx)); err != nil {
		g.config.Log.Warn(err.Error())
	}
}

// checkState makes the checks that need the transaction: redacted values, the session's holds, and the limits.
func (c *call) checkState(tx store.Tx, current *session.Session) (err error) {
	c.checkRedactions(current)
	if c.tags, err = limit.Tags(tx, c.maskedDigests); err != nil {
		return err
	}
	return errors.Join(c.checkHolds(tx, current), c.checkLimits(tx), c.adviseRetry(tx))
}

// persist records a decision. If the call runs, it also charges it and awaits its result.
func (c *call) persist(
	tx store.Tx, current *session.Session, d *event.Decision, permit *ledger.Permit, runs bool,
) (err error) {
	if err := repeat.UseNonce(tx, c.event, runs); err != nil {
		return err
	}
	lastsLonger := current.KeepFor(c.policy.SessionExpiry)
	c.record.header.Permit, c.record.body.Tags = permit, c.tags
	c.record.body.Remembered, c.record.body.Exceeded = c.remembered, limit.Recorded(c.exceeded())
	if permit == nil {
		c.record.body.Write = nil
	}
	if runs {
		c.record.body.Charges, c.record.body.Marks = limit.Recorded(c.charges), c.recordedMarks(tx)
	}
	if err := c.record.append(tx, d); err != nil {
		return err
	}
	if permit != nil {
		c.claims = c.claimsOf(permit.ID, d.Record, tx.Now())
	}

	if err := c.keepProject(tx, current, d.Record, runs); err != nil {
		return err
	}
	if err := errors.Join(keepAnswer(tx, c.event, d, c.claims), c.request.Save(tx, d.Record)); err != nil {
		return err
	}
	if !runs {
		// Or a caller could outlast a rule on its session by being denied.
		if current.ID != "" && (lastsLonger || tx.Now().Sub(current.Seen) > c.policy.SessionExpiry/10) {
			err = current.Save(tx, c.event)
		}
		return errors.Join(err, session.NoteRefused(tx, c.sent))
	}
	if err := c.count(tx, current, d.Record); err != nil {
		return err
	}
	if ticket := c.event.Host.Ticket; ticket != nil {
		ticket.Allowance = c.allowance(d.Record)
	}
	return c.awaitResult(tx, d, current.LastCall())
}

// count charges a call that runs to its limits and its session, and sets its marks.
func (c *call) count(tx store.Tx, s *session.Session, record int64) error {
	for _, ch := range c.charges {
		if err := ch.Apply(tx, record); err != nil {
			return err
		}
	}
	if err := c.setMarks(tx, record); err != nil {
		return err
	}
	if c.note != nil {
		c.note.Call = s.LastCall() + 1
	}
	return errors.Join(s.AddNote(tx, c.event, c.note), s.AddCall(tx, c.event, record, c.changes),
		c.transcriptEntry.add(tx, c.event, record))
}
