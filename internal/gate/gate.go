// Package gate decides events. Every front hands them to Gate.Handle, and
// pipeline.go shows from top to bottom what happens to a call.
package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/tollbar/tollbar/internal/admission"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/state/control"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/session"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/hint"
)

// Handle decides and records one event. Whatever goes wrong, it answers, and
// the answer is then a deny.
func (g *Gate) Handle(ctx context.Context, e *event.Event) (d event.Decision) {
	g = g.Current()
	defer g.observe(ctx, e)(&d)
	defer func() {
		if cause := recover(); cause != nil {
			d = g.unavailable(e, fmt.Errorf("internal error: %v", cause))
		}
	}()
	defer admission.Release(ctx)
	if err := admission.Run(ctx); err != nil {
		return g.unavailable(e, err)
	}
	decide := g.dispatch
	if e.Host.Once != nil {
		decide = g.once
	}
	d, err := decide(ctx, e)
	if err != nil {
		return g.unavailable(e, err)
	}
	return d
}

// observe tells the observer, if there is one, of an event. What it returns takes the decision.
func (g *Gate) observe(ctx context.Context, e *event.Event) func(*event.Decision) {
	if g.config.Observe == nil {
		return func(*event.Decision) {}
	}
	return g.config.Observe(ctx, e)
}

// observed tells the observer of a decision that Handle did not make, and returns that decision.
func (g *Gate) observed(ctx context.Context, e *event.Event, d event.Decision) event.Decision {
	g.observe(ctx, e)(&d)
	return d
}

func (g *Gate) dispatch(ctx context.Context, e *event.Event) (event.Decision, error) {
	sizes := g.Policy.Sizes
	invalid := cmp.Or(e.Invalid, sizes.CheckValues(e.Result), sizes.CheckValues(e.Tools))
	switch {
	case invalid != nil:
		return g.refuse(ctx, e, event.RequestInvalid, invalidMessage(invalid))
	case e.Type == event.Call && e.Run:
		return g.run(ctx, e)
	case e.Type == event.Call:
		return g.decideUnlessReplayed(ctx, e)
	case e.Type == event.Result:
		return g.report(ctx, e)
	case e.Type == event.Prompt, e.Type == event.Reply:
		return g.decideText(ctx, e)
	case e.Type == event.Tools:
		return g.offer(ctx, e)
	case e.Type == event.Confirm:
		return g.confirm(ctx, e)
	}
	return g.refuse(ctx, e, event.RequestInvalid, fmt.Sprintf("There is no event of type %.40q.", e.Type))
}

// Unavailable denies and records an event that its front cannot carry out.
func (g *Gate) Unavailable(ctx context.Context, e *event.Event, message string) event.Decision {
	g = g.Current()
	return g.observed(ctx, e, g.denyAndRecord(ctx, e, event.Unavailable, message))
}

// Continue checks that an allowed call may go on after a pause, and returns nil if so. It is not charged again, but
// its caller must not be frozen, or its tool changed.
func (g *Gate) Continue(ctx context.Context, e *event.Event) (refusal *event.Decision) {
	g = g.Current()
	frozen, frozenErr := control.IsFrozen(g.store.View(ctx), &e.Caller)
	_, withheld, err := g.catalog().DefinitionOf(g.store.View(ctx), e, e.Tool)
	var d event.Decision
	switch {
	case err != nil || frozenErr != nil:
		d = g.unavailable(e, cmp.Or(err, frozenErr))
	case frozen:
		d = g.denyAndRecord(ctx, e, event.Frozen, frozenMessage)
	case withheld != "" && !g.isDry(""):
		d = g.denyAndRecord(ctx, e, event.ToolChanged, fmt.Sprintf(withheldFormat, e.Tool, withheld))
	default:
		return nil
	}
	return new(g.observed(ctx, e, d))
}

// denyAndRecord denies e and records it. If the write fails, the reason is `unavailable`.
func (g *Gate) denyAndRecord(ctx context.Context, e *event.Event, reason event.Reason, message string) event.Decision {
	d, err := g.refuse(ctx, e, reason, message)
	if err != nil {
		return g.unavailable(e, err)
	}
	return d
}

func invalidMessage(err error) string { return "The request cannot be read: " + err.Error() + "." }

// refuse denies an event without judging it.
func (g *Gate) refuse(
	ctx context.Context, e *event.Event, reason event.Reason, message string,
) (event.Decision, error) {
	d := denial(e, reason, message)
	record, pairing := g.draftOf(e, &d, ledger.Body{}), session.PairingOf(e)
	noteResult, err := g.prepareRefusedResult(ctx, pairing)
	if err != nil {
		return d, err
	}
	err = g.store.Update(ctx, store.Synced, func(tx store.Tx) error {
		if e.Type == event.Call {
			if err := session.NoteRefused(tx, pairing); err != nil {
				return err
			}
		}
		if err := noteResult(tx); err != nil {
			return err
		}
		return record.appendAnswer(tx, &d)
	}, g.planEvent(e), pairing.Plan)
	return d, err
}

// unavailable denies an event because the gate has failed, and logs the cause. It is the one answer that has no
// record.
func (g *Gate) unavailable(e *event.Event, cause error) event.Decision {
	if refusal, ok := errors.AsType[*admission.Refusal](cause); ok {
		return outage(e, "The gate is busy: "+refusal.Error()+".", cause)
	}
	g.config.Log.Error("denied without a record", "cause", cause)
	return outage(e, "The gate cannot decide just now.", cause)
}

// outage returns a deny for a failure of the gate. Only the evaluation has the cause, so the model does not see it.
func outage(e *event.Event, message string, cause error) event.Decision {
	d := denial(e, event.Unavailable, message)
	d.Evaluations = []event.Evaluation{{Rule: string(event.Unavailable), Verdict: event.Deny, Rationale: cause.Error()}}
	return d
}

// denial returns a deny of an event.
func denial(e *event.Event, reason event.Reason, message string) event.Decision {
	d := event.Decision{Type: e.Type, ID: e.ID, Verdict: event.Deny, Reason: reason, Message: message}
	d.Tool = hint.Clip(e.Tool, tooldef.MaxName)
	if e.Type == event.Call {
		d.Grant, d.Evaluations = append([]string{}, e.Caller.Grants...), []event.Evaluation{}
	}
	return d
}

// passing allows an event that is not a call. It sets the two flags, so that
// one test of consistency serves every decision.
func passing(e *event.Event) event.Decision {
	return event.Decision{
		Type: e.Type, ID: e.ID, Verdict: event.Allow, Reason: event.OK, ArgumentsValid: true, ToolAllowed: true,
		Detected: []string{},
	}
}

// isDry reports whether a check in this mode only notes what it would stop.
func (g *Gate) isDry(mode policy.Mode) bool {
	return mode == policy.DryRun || mode == "" && g.Policy.DryRun
}
