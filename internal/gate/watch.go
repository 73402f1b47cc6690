package gate

import (
	"context"
	"errors"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/findings"
	"github.com/tollbar/tollbar/internal/findings/watch"
	"github.com/tollbar/tollbar/internal/state/session"
	"github.com/tollbar/tollbar/internal/state/store"
)

const (
	watchEvery = time.Second
	// watchPatience bounds how long a decision or a hook works on a backlog.
	watchPatience = time.Second
	// watchBacklog is how many records a hook lets gather, if nothing waits for the detectors.
	watchBacklog = 32
)

// Watch shows the detectors every record that they have not seen, and returns the findings that this raised.
func (g *Gate) Watch(ctx context.Context) ([]watch.Finding, error) { return g.watchUntil(ctx, ctx) }

// watchUntil is Watch, but starts no new page of records once enough is done.
func (g *Gate) watchUntil(ctx, enough context.Context) ([]watch.Finding, error) {
	settings := &g.Current().Policy.Watch
	if settings.Detectors == nil { // the records of other policies are left to their gates
		return nil, nil
	}
	raised, err := findings.Follower{Store: g.keys.Store, Fallback: settings, Turn: &g.watching}.Follow(ctx, enough)
	for _, f := range raised {
		if !g.config.Rehearsal {
			g.config.Log.Info("a finding; see: tollbar findings show "+f.ID, "detector", f.Detector,
				"severity", f.Severity)
		}
		g.HurryAnnouncements()
	}
	return raised, err
}

// watchBriefly runs the detectors for at most watchPatience, since somebody is waiting.
func (g *Gate) watchBriefly(ctx context.Context) error {
	enough, cancel := context.WithTimeout(ctx, watchPatience)
	defer cancel()
	_, err := g.watchUntil(ctx, enough)
	return err
}

// watchIfDue runs the detectors for a brief gate. Holds, webhooks and pruning wait for them. Otherwise their findings
// are only listed, and whatever lists them first watches the newest records.
func (g *Gate) watchIfDue(ctx context.Context) error {
	isAwaited := g.Policy.Watch.Holds() || g.webhooks != nil || g.Policy.Ledger.Keep > 0
	if !isAwaited {
		state := g.View(ctx)
		watched, watchedErr := findings.WatchedUpTo(state)
		last, lastErr := state.LastRecord()
		if err := errors.Join(watchedErr, lastErr); err != nil || last-watched < watchBacklog {
			return err
		}
	}
	return g.watchBriefly(ctx)
}

// checkHolds objects for each finding that holds the session. A hold lasts until its finding is dismissed: applying it
// must only tighten.
func (c *call) checkHolds(tx store.Tx, s *session.Session) error {
	for _, h := range s.Holds {
		f, _, err := findings.Get(tx, h.Finding)
		switch {
		case err != nil:
			return err
		case !f.Holds:
		case h.Response == watch.Freeze:
			const message = "This session has been stopped. Make no more calls, and tell the user."
			c.object(objection{
				verdict: event.Deny, reason: event.Frozen, dry: c.gate.isDry(""), detector: h.Finding, message: message,
			})
		default:
			c.hold(h.Finding, "This session has behaved unusually, so its calls need approval.", f.Explanation)
		}
	}
	return nil
}
