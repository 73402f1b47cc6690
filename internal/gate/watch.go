package gate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/ledger"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/store"
	"github.com/tollbar/tollbar/internal/watch"
)

// The detectors follow the ledger, so a decision does not wait for them, and any process can take over from another.
const (
	watchSettings store.Table[watch.Settings] = "watch-settings" // those of the latest policy
	watchedUpTo   store.Table[int64]          = "watched-up-to"  // a record's number
	findings      store.Table[watch.Finding]  = "finding"        // by id
)

const (
	watchEvery  = 250 * time.Millisecond
	watchBatch  = 512
	maxFindings = 1000
)

// hold is a finding's response to its session.
type hold struct {
	Finding  string `json:"finding"`
	Response string `json:"response"`
}

// Watch shows the detectors every record that they have not seen, and returns the findings that this raised.
func (g *Gate) Watch(ctx context.Context) ([]watch.Finding, error) {
	g.watching.Lock()
	defer g.watching.Unlock()
	return follow(ctx, g.keys.Store, &g.Current().Policy.Watch)
}

func follow(ctx context.Context, s store.Store, settings *watch.Settings) (raised []watch.Finding, err error) {
	state := s.View(ctx)
	end, err := state.LastRecord()
	for err == nil && ctx.Err() == nil {
		var from int64
		if from, _, err = watchedUpTo.Get(state, "", onlyEntry); from >= end || err != nil {
			break
		}
		w, to := &watch.Watcher{Settings: *settings, State: state}, end
		if settings.Detectors != nil {
			to, err = showPage(state, w, from)
		}
		if err == nil {
			var batch []watch.Finding
			if batch, err = commitWatched(ctx, s, w, from, to); err == nil {
				raised = append(raised, batch...)
			}
		}
	}
	if err != nil {
		return raised, fmt.Errorf("the newest records have not been watched: %w", err)
	}
	return raised, nil
}

func showPage(state store.View, w *watch.Watcher, after int64) (last int64, err error) {
	page, err := state.Records(after, watchBatch)
	if len(page) == 0 {
		return 0, errors.Join(err, errors.New("the ledger has a gap; run `tollbar ledger verify`"))
	}
	for _, stored := range page {
		if r, err := ledger.Open(stored); err == nil { // damage is for `ledger verify` to report
			w.See(&r)
		}
	}
	return page[len(page)-1].Number, nil
}

func commitWatched(ctx context.Context, s store.Store, w *watch.Watcher, from, to int64) (raised []watch.Finding, err error) {
	err = s.Update(ctx, store.Written, func(tx store.Tx) error {
		if now, _, err := watchedUpTo.Get(tx, "", onlyEntry); now != from || err != nil {
			return err // another process was quicker
		}
		for _, f := range w.Found {
			if isNew, err := keepFinding(tx, f, &w.Settings); err != nil {
				return err
			} else if isNew {
				raised = append(raised, f)
			}
		}
		return errors.Join(w.Save(tx), watchedUpTo.Put(tx, "", onlyEntry, to))
	})
	return raised, err
}

// keepFinding adds to a finding's evidence, or raises it. Either way the session that is at it now gets the response.
func keepFinding(tx store.Tx, f watch.Finding, settings *watch.Settings) (isNew bool, err error) {
	kept, known, err := findings.Get(tx, "", f.ID)
	if err != nil {
		return false, err
	}
	if !known {
		kept = f
		if err := findingOrder.Put(tx, "", orderName(&f), f.ID); err != nil {
			return false, err
		}
	}
	kept.Explanation, kept.Records, kept.Severity = f.Explanation, f.Records, watch.MoreSevere(kept.Severity, f.Severity)
	err = findings.Put(tx, "", f.ID, kept)
	for _, response := range settings.Detectors[f.Detector].Responses {
		if response == watch.Notify && !known {
			err = errors.Join(err, queueAnnouncements(tx, settings.Hooks, announcement{Finding: f.ID}))
		} else if (response == watch.Ask || response == watch.Freeze) && kept.Status == watch.Open {
			err = errors.Join(err, holdSession(tx, &f, response))
		}
	}
	return !known, err
}

func holdSession(tx store.Tx, f *watch.Finding, response string) error {
	e := &event.Event{Caller: event.Caller{Agent: f.Agent, User: f.User}, Session: f.Session}
	s, err := loadSession(tx, e)
	if h := (hold{f.ID, response}); err == nil && !slices.Contains(s.Holds, h) && len(s.Holds) < maxFindings {
		s.Holds = append(s.Holds, h)
		_, err = ledger.Append(tx, ledger.Header{Type: ledger.Held, Agent: f.Agent, Rule: f.Detector, About: f.Record},
			ledger.Body{User: f.User, Session: f.Session, Finding: f.ID, Message: response})
		err = errors.Join(err, s.save(tx, e))
	}
	return err
}

// checkHolds is part of the transaction. A hold lasts while its finding is open.
func (c *call) checkHolds(tx store.Tx, s *session) error {
	for _, h := range s.Holds {
		f, found, err := findings.Get(tx, "", h.Finding)
		switch {
		case err != nil:
			return err
		case found && f.Status != watch.Open:
		case h.Response == watch.Freeze:
			c.object(objection{verdict: event.Deny, reason: event.Frozen, dry: c.isDry(""), detector: h.Finding, message: "This session has been stopped. Make no more calls, and tell the user."})
		default:
			check := &policy.Check{Name: h.Finding, ID: h.Finding, Else: event.Ask, Message: "This session has behaved unusually, so its calls need approval."}
			c.held = true
			c.fail(check, event.RuleFailed, f.Explanation, nil)
		}
	}
	return nil
}

// trimFindings keeps those that are in force, and of the others the newest that matter most.
func trimFindings(ctx context.Context, s store.Store) error {
	all, err := listFindings(s.View(ctx))
	if len(all) <= maxFindings {
		return err
	}
	rank := func(f watch.Finding) int {
		if f.Status != watch.Open {
			return 0
		}
		return 1 + slices.Index([]string{watch.Low, watch.Medium, watch.High}, f.Severity)
	}
	slices.SortStableFunc(all, func(a, b watch.Finding) int { return rank(a) - rank(b) })
	old := map[string]bool{}
	for _, f := range all[:len(all)-maxFindings] {
		old[f.ID] = true
	}
	return deleteWhere(ctx, s, findings, func(f watch.Finding) bool { return old[f.ID] && f.Status != watch.Applied }, nil)
}
