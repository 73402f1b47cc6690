// Package watch finds, in a ledger's calls, the patterns that no rule foresaw. It decides nothing.
package watch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/lazymap"
	"github.com/tollbar/tollbar/internal/policy/settings"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
)

// Settings are what the detectors need of a policy.
type Settings = settings.Watch

// The responses, beyond recording a finding.
const (
	Notify = settings.Notify
	Ask    = settings.Ask
	Freeze = settings.Freeze
)

// memories holds what the detectors remember, by a digest of what each is about. Each is of bounded size.
var memories = store.Table[Memory]{
	Name: "detector_memories", Expires: func(m Memory) time.Time { return time.Unix(m.Expires+1, 0) },
}

// Memory is about one object, session or agent.
type Memory struct {
	User    string  `json:"user,omitempty"`
	Expires int64   `json:"expires"` // Unix seconds
	Steps   []step  `json:"steps,omitempty"`
	Habits  *habits `json:"habits,omitempty"`
	// Splits has a part for each threshold, so that a write costs one entry.
	Splits map[string]*Memory `json:"splits,omitempty"`
	// Raised has the first record of each finding that is still going on, so that it is raised once.
	Raised map[string]int64 `json:"raised,omitempty"`
}

// step is one call.
type step struct {
	Record  int64    `json:"r"`
	Time    int64    `json:"t"` // Unix seconds
	Tool    string   `json:"tool,omitempty"`
	Digest  string   `json:"d,omitempty"` // of the arguments
	Stopped string   `json:"stopped,omitempty"`
	Amount  string   `json:"amount,omitempty"`
	In      []string `json:"in,omitempty"` // the other memories that count it
}

// add forgets what has left the window. If that is all, any finding here is over.
func (m *Memory) add(s step, window time.Duration) {
	seconds := int64(window.Seconds())
	m.Steps = slices.DeleteFunc(m.Steps, func(old step) bool { return s.Time-old.Time >= seconds })
	if len(m.Steps) == 0 {
		m.Raised = nil
	}
	surplus := max(len(m.Steps)+1-settings.MaxSteps, 0)
	m.Steps = append(slices.Delete(m.Steps, 0, surplus), s)
	m.Expires = max(m.Expires, s.Time+seconds)
}

// split adds a step to a threshold's part, and returns that.
func (m *Memory) split(t settings.Threshold, s step, window time.Duration) *Memory {
	name := t.Argument + " " + t.Value
	if m.Splits == nil {
		m.Splits = map[string]*Memory{}
	}
	part := cmp.Or(m.Splits[name], new(Memory))
	part.add(s, window)
	m.Splits[name], m.Expires = part, max(m.Expires, part.Expires)
	return part
}

// Watcher takes a run of records in order.
type Watcher struct {
	*Settings // of the policy that decided the next record
	State     store.Reader
	// Found has each finding that these records raise or add to.
	Found []Sighting

	latest  map[string]int    // each finding's place in Found
	fetched map[string]Memory // by SeeAll, ahead of their use
	touched map[string]*Memory
	err     error

	sessionKeys map[sessionID]string
	agentKeys   map[string]string
}

// Sighting is a finding as one call shows it, with the settings that say how to respond.
type Sighting struct {
	Finding
	*Settings
}

// Entry is a record, with the settings of the policy that decided it.
type Entry struct {
	Record   *ledger.Record
	Settings *Settings
}

// SeeAll shows a run of records to a new watcher. It finds what See would, but reads the calls' memories together.
func SeeAll(state store.View, entries []Entry) (*Watcher, error) {
	w := &Watcher{State: state}
	calls := make([]*call, len(entries))
	var keys []string
	for i, e := range entries {
		w.Settings = e.Settings
		calls[i] = w.readCall(e.Record)
		if calls[i] != nil {
			keys = append(keys, calls[i].memoryKeys()...)
		}
	}
	if err := w.fetch(state, keys); err != nil {
		return nil, err
	}
	for i, e := range entries {
		w.Settings = e.Settings
		w.see(e.Record, calls[i])
	}
	return w, nil
}

// fetch reads memories ahead of their use. One that is not stored is empty.
func (w *Watcher) fetch(state store.View, keys []string) error {
	stored, err := memories.GetAll(state, keys)
	w.fetched = make(map[string]Memory, len(stored))
	for _, key := range keys {
		w.fetched[key] = stored[key]
	}
	return err
}

// See takes the next record.
func (w *Watcher) See(r *ledger.Record) { w.see(r, w.readCall(r)) }

// see takes the next record, and what readCall made of it.
func (w *Watcher) see(r *ledger.Record, c *call) {
	switch {
	case c != nil:
		w.watchSession(c, w.watchWrite(c))
		w.watchHabits(c)
	case r.IsErased, w.Detectors == nil:
	case r.Type == ledger.Voided, r.Type == string(event.Result) && r.Outcome == ledger.Failed:
		w.forget(r)
	}
}

// forget takes a call that did nothing out of the counts, so that a retry is no repeat.
func (w *Watcher) forget(r *ledger.Record) {
	isIt := func(s step) bool { return s.Record == r.About }
	steps := w.memory(w.sessionKey(r), r.User).Steps
	if i := slices.IndexFunc(steps, isIt); i >= 0 {
		for _, key := range steps[i].In {
			m := w.memory(key, r.User)
			m.Steps = slices.DeleteFunc(m.Steps, isIt)
			for _, part := range m.Splits {
				part.Steps = slices.DeleteFunc(part.Steps, isIt)
			}
		}
		steps[i].In = nil
	}
}

// memory returns a memory that is about to change, and so will be saved.
func (w *Watcher) memory(key, user string) *Memory {
	m := w.touched[key]
	if m == nil {
		m = lazymap.Set(&w.touched, key, new(w.stored(key)))
	}
	m.User = user
	return m
}

// stored returns a memory as the state has it. The watcher keeps an error until it is saved.
func (w *Watcher) stored(key string) Memory {
	if m, ok := w.fetched[key]; ok {
		return m
	}
	m, _, err := memories.Get(w.State, "", key)
	w.err = cmp.Or(w.err, err)
	return m
}

// Save stores what the records so far have changed.
func (w *Watcher) Save(tx store.Tx) error {
	err := w.err
	for key, m := range w.touched {
		err = errors.Join(err, memories.Put(tx, "", key, *m))
	}
	return err
}

// Sweep deletes the memories that have expired.
func Sweep(ctx context.Context, s store.Store) error { return memories.Sweep(ctx, s, nil) }

// ForgetUser deletes what the detectors remember of a user.
func ForgetUser(ctx context.Context, s store.Store, user string) error {
	return memories.DeleteWhere(ctx, s, func(m Memory) bool { return m.User == user })
}
