// Package findings shows the ledger to the detectors, and keeps what they find. They follow the ledger, so a decision
// does not wait for them, and any process can take over from another.
package findings

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/findings/watch"
	"github.com/tollbar/tollbar/internal/state/announcement"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/session"
	"github.com/tollbar/tollbar/internal/state/store"
)

var (
	watchSettings = store.Table[watch.Settings]{Name: "watch_settings"} // by policy digest, and under latestPolicy

	findings = store.Table[watch.Finding]{Name: "findings", Position: position, Status: statusOf} // by id
)

const latestPolicy = "latest"

// watchedUpTo is the number of the last record that the detectors have seen.
const watchedUpTo store.Single[int64] = "watched-up-to"

// watchBatch is large, since each memory that a batch touches is read and written once.
const watchBatch = 1024

// KeepSettings stores the settings by which a policy's records are watched, as the latest too.
func KeepSettings(tx store.Tx, policyDigest string, settings watch.Settings) error {
	return errors.Join(watchSettings.Put(tx, "", latestPolicy, settings),
		watchSettings.Put(tx, "", policyDigest, settings))
}

// HasSettings reports whether KeepSettings has seen a policy's digest, in any format of the state.
func HasSettings(r store.Reader, policyDigest string) (bool, error) {
	row, err := r.Get(store.Key{Table: watchSettings.Name, ID: policyDigest})
	return row != nil, err
}

// CatchUp watches what no gate has yet.
func CatchUp(ctx context.Context, s store.Store) error {
	settings, found, err := watchSettings.Get(s.View(ctx), "", latestPolicy)
	if found {
		_, err = Follower{s, &settings, new(sync.Mutex)}.Follow(ctx, ctx)
	}
	return err
}

// WatchedUpTo returns the last record that the detectors have seen.
func WatchedUpTo(r store.Reader) (int64, error) {
	number, _, err := watchedUpTo.Get(r)
	return number, err
}

// Follower watches each record by the settings of the policy that decided it.
type Follower struct {
	store.Store
	Fallback *watch.Settings // for a policy that the state does not know
	Turn     *sync.Mutex
}

// Follow takes one batch, and more until enough is done.
func (f Follower) Follow(ctx, enough context.Context) (raised []watch.Finding, err error) {
	end, err := f.View(ctx).LastRecord()
	for more := true; more && err == nil; more = more && enough.Err() == nil {
		var batch []watch.Finding
		batch, more, err = f.step(ctx, end)
		raised = append(raised, batch...)
	}
	if err != nil {
		return raised, fmt.Errorf("the newest records have not been watched: %w", err)
	}
	return raised, nil
}

func (f Follower) step(ctx context.Context, end int64) (raised []watch.Finding, more bool, err error) {
	f.Turn.Lock()
	defer f.Turn.Unlock()
	state := f.View(ctx)
	from, _, err := watchedUpTo.Get(state)
	if from >= end || err != nil {
		return nil, false, err
	}
	w, to, err := f.watchPage(state, from)
	if err != nil {
		return nil, false, err
	}
	err = f.Update(ctx, store.Written, func(tx store.Tx) error {
		now, _, err := watchedUpTo.Get(tx)
		if now != from || err != nil { // another process was quicker
			to = now
			return err
		}
		raised, err = keepWatched(tx, w)
		return errors.Join(err, watchedUpTo.Put(tx, to))
	}, watchedUpTo.Plan, func(tx store.Tx) { planFindings(tx, w) })
	if err != nil {
		return nil, false, err
	}
	return raised, to < end, nil
}

// watchPage shows a new watcher the records after a number, and returns it with the number of the last.
func (f Follower) watchPage(state store.View, after int64) (w *watch.Watcher, last int64, err error) {
	page, err := state.Records(after, watchBatch)
	if len(page) == 0 {
		return nil, 0, errors.Join(err, errors.New("the ledger has a gap; run `tollbar ledger verify`"))
	}
	var entries []watch.Entry
	byPolicy := map[string]*watch.Settings{"": f.Fallback}
	for _, stored := range page {
		r, err := ledger.Open(stored)
		if err != nil || session.IsShared(&r) { // damage is for `ledger verify` to report
			continue
		}
		if byPolicy[r.Policy] == nil {
			byPolicy[r.Policy], err = f.settingsOf(state, r.Policy)
			if err != nil {
				return nil, 0, err
			}
		}
		entries = append(entries, watch.Entry{Record: &r, Settings: byPolicy[r.Policy]})
	}
	w, err = watch.SeeAll(state, entries)
	return w, page[len(page)-1].Number, err
}

// settingsOf returns the settings that the state has for a policy's digest, or else the fallback.
func (f Follower) settingsOf(state store.Reader, policyDigest string) (*watch.Settings, error) {
	settings, found, err := watchSettings.Get(state, "", policyDigest)
	if !found {
		return f.Fallback, err
	}
	return &settings, nil
}

// planFindings makes the reads of keepWatched.
func planFindings(tx store.Tx, w *watch.Watcher) {
	for _, seen := range w.Found {
		_, _ = keepFinding(tx, seen.Finding, seen.Settings)
	}
}

// See shows the detectors one record, and returns the findings that this raised.
func See(tx store.Tx, settings *watch.Settings, r *ledger.Record) ([]watch.Finding, error) {
	if session.IsShared(r) {
		return nil, nil
	}
	w := &watch.Watcher{Settings: settings, State: tx}
	w.See(r)
	return keepWatched(tx, w)
}

// keepWatched stores what a watcher found and remembers, and returns the findings that are new.
func keepWatched(tx store.Tx, w *watch.Watcher) (raised []watch.Finding, err error) {
	for _, seen := range w.Found {
		if isNew, err := keepFinding(tx, seen.Finding, seen.Settings); err != nil {
			return nil, err
		} else if isNew {
			raised = append(raised, seen.Finding)
		}
	}
	return raised, w.Save(tx)
}

// keepFinding adds to a finding's evidence, or raises it. Either way the session that is at it now gets the response.
func keepFinding(tx store.Tx, f watch.Finding, settings *watch.Settings) (isNew bool, err error) {
	kept, known, err := findings.Get(tx, "", f.ID)
	if err != nil {
		return false, err
	}
	if !known {
		kept = f
	} else if len(kept.Records) == 0 { // it was erased, and now has evidence to erase again
		kept.Time, kept.User = f.Time, cmp.Or(kept.User, f.User)
	}
	kept.Explanation, kept.Records, kept.Severity = f.Explanation, f.Records, watch.MoreSevere(kept.Severity,
		f.Severity)
	for _, response := range settings.Detectors[f.Detector].Responses {
		if response == watch.Notify && !known {
			err = errors.Join(err, announcement.Queue(tx, settings.Webhooks, announcement.Subject{Finding: f.ID}))
		} else if (response == watch.Ask || response == watch.Freeze) && kept.Status == watch.Open {
			kept.Holds, err = true, errors.Join(err, holdSession(tx, &f, response))
		}
	}
	return !known, errors.Join(err, findings.Put(tx, "", f.ID, kept))
}

func holdSession(tx store.Tx, f *watch.Finding, response string) error {
	e := &event.Event{Caller: event.Caller{Agent: f.Agent, User: f.User}, Session: f.Session}
	isNew, err := session.AddHold(tx, e, session.Hold{Finding: f.ID, Response: response})
	if !isNew || err != nil {
		return err
	}
	_, err = ledger.Append(tx, ledger.Header{Type: ledger.Held, Agent: f.Agent, Rule: f.Detector, About: f.Record},
		ledger.Body{User: f.User, Session: f.Session, Finding: f.ID, Message: response})
	return err
}
