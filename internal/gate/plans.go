package gate

import (
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/findings"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/limit"
	"github.com/tollbar/tollbar/internal/state/repeat"
	"github.com/tollbar/tollbar/internal/state/session"
	"github.com/tollbar/tollbar/internal/state/store"
)

// This file has a store.Plan for each frequent transaction. A read that a plan lacks costs a round trip to PostgreSQL
// while every other caller waits, so roundtrips_test.go counts them.

// planEvent makes the reads that recording any event may need.
func (g *Gate) planEvent(e *event.Event) store.Plan {
	return func(tx store.Tx) {
		_, _ = session.Load(tx, e)
		if e.Host.Once != nil {
			_, _, _ = repeat.Find(tx, e)
		}
		if e.Type == event.Prompt {
			_ = session.NoteUserWords(tx, e, "")
			_ = session.NoteMark(tx, e)
		}
		if g.tracksFiles() {
			_, _ = session.ReadActivity(tx, e)
		}
		if g.Policy.UsesJudge {
			_, _ = session.ReadTranscript(tx, e)
		}
	}
}

// plan makes the reads of a call's commit, beyond those of planEvent.
func (c *call) plan(tx store.Tx) {
	c.sent.Plan(tx)
	_ = repeat.UseNonce(tx, c.event, false)
	c.running.Plan(tx)
	if current, err := session.Load(tx, c.event); err == nil {
		_ = c.inputs.checkFresh(tx, current)
		_ = current.AddCall(tx, c.event, 0, nil)
		for _, hold := range current.Holds {
			_, _, _ = findings.Get(tx, hold.Finding)
		}
	}
	_ = c.inputs.checkMarksFresh(tx)
	_ = c.setMarks(tx, 0)
	c.planRemembered(tx)
	tags, _ := limit.Tags(tx, c.maskedDigests)
	for _, ch := range c.charges {
		ch.Plan(tx, c.taggedKey(ch, tags))
	}
	if !c.isDenied() && c.tool != nil && c.tool.MayAsk {
		_, _ = approval.Latest(tx, c.approvalKey())
		if c.isMasked() {
			_, _ = c.gate.keys.Encrypt(tx, nil)
		}
	}
}

// plan makes the reads of a result's commit, beyond those of planEvent.
func (r *result) plan(tx store.Tx) {
	r.pairing.Plan(tx)
	if r.noted != nil {
		session.PlanNote(tx, r.event)
	}
	if current, err := session.Load(tx, r.event); err == nil && len(r.facts) > 0 {
		_ = current.Learn(tx, r.event, r.facts, r.call.Record)
	}
	_ = session.KeepTrust(tx, r.event, r.decision.Tool, r.call, r.vouched, nil)
	_, _ = limit.Release(tx, r.call.Releasable...)
}

// planListing makes the reads of pinning a list of tools.
func (g *Gate) planListing(e *event.Event, tools tooldef.Set) store.Plan {
	return func(tx store.Tx) {
		for name, offered := range tools { // PinListing stops at the first definition that has not been fetched
			_, _ = g.catalog().Compare(tx, e.Caller.Agent, name, offered)
		}
		_, _ = g.catalog().PinListing(tx, e, tools)
	}
}
