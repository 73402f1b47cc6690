package learn

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	"github.com/tollbar/tollbar/internal/authoring/replay"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/control"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
)

// Source is where traffic comes from. It is read once for each version of the policy, which is always in a dry run.
type Source interface {
	read(context.Context, *policy.Policy, gate.Config) (*traffic, error)
}

// outcome is what a policy would have done to a call, were it enforced.
type outcome struct {
	tool    string
	verdict event.Verdict
	rule    string // or the reason, if no rule stopped it
}

// Recordings is a Source that gives each of its recordings to a replayer, and fills in the replayer's decoder.
type Recordings func(context.Context, *replay.Replayer) error

// read replays the recordings, and reads the records that they leave.
func (replayAll Recordings) read(ctx context.Context, p *policy.Policy, config gate.Config) (*traffic, error) {
	t, outcomes := newTraffic(), map[int64]outcome{}
	t.decide = func() (map[int64]outcome, error) { return outcomes, nil }
	r := &replay.Replayer{Policy: p, Config: config}
	r.Finished = func(run string, state store.View) error {
		return t.addLedger(ctx, run, replay.Records{State: state}, func(r *ledger.Record) bool {
			if r.Type == string(event.Call) {
				outcomes[int64(len(outcomes))] = outcomeOf(r.Tool, r.Decision, r.DryRun, r.Rule,
					r.Reason, r.Evaluations)
			}
			return true
		})
	}
	return t, replayAll(ctx, r)
}

// Ledger is a Source that reads a state's records from a moment on. It changes nothing there.
type Ledger struct {
	Store       Viewer
	Since       time.Time
	After, Last int64 // as in replay.Records
}

// Viewer is a store, or a gate.
type Viewer interface {
	View(context.Context) store.View
}

func (l Ledger) read(ctx context.Context, p *policy.Policy, config gate.Config) (*traffic, error) {
	t := newTraffic()
	t.isFromLedger = true
	records := replay.Records{State: l.Store.View(ctx), After: l.After, Last: l.Last}
	t.decide = func() (map[int64]outcome, error) {
		outcomes := map[int64]outcome{}
		err := replay.Ledger(ctx, records, p, config, func(c *replay.Again) error {
			if !c.Time.Before(l.Since) {
				outcomes[c.Record] = outcomeOf(c.Tool, c.Verdict, c.DryRun, c.Rule, c.Reason, c.Evaluations)
			}
			return nil
		})
		return outcomes, err
	}
	// In a ledger, unlike a recording, a call that was stopped did not run.
	return t, t.addLedger(ctx, "", records, func(r *ledger.Record) bool {
		return r.Decision == event.Allow && !r.Time.Before(l.Since)
	})
}

func outcomeOf(
	tool string, verdict, dry event.Verdict, rule string, reason event.Reason, all []event.Evaluation,
) outcome {
	o := outcome{tool, cmp.Or(dry, verdict), rule}
	for _, e := range all { // a stage that a dry run softens is named only here
		if e.Verdict == o.verdict {
			o.rule = cmp.Or(o.rule, e.Rule)
		}
	}
	o.rule = cmp.Or(o.rule, string(reason))
	return o
}

// addLedger adds the records of a state that count, and its pinned definitions.
func (t *traffic) addLedger(
	ctx context.Context, run string, records replay.Records, counts func(*ledger.Record) bool,
) error {
	pins, pinErr := control.ReadPins(records.State)
	for _, own := range pins.Agents {
		maps.Copy(t.definitions, own)
	}
	maps.Copy(t.definitions, pins.Shared)
	r := newReader()
	err := records.Each(ctx, func(record *ledger.Record) error {
		if counts(record) {
			r.add(record)
		}
		return nil
	})
	t.addSessions(run, r.sessions)
	return errors.Join(pinErr, err)
}
