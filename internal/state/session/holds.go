package session

import (
	"slices"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/store"
)

// heldSessions lists the sessions that have had a hold. Each has one row, with its own key, which is deleted with it.
var heldSessions = store.Table[string]{
	Name: "held_sessions", Parent: "sessions", Position: func(key string) string { return key },
}

// Hold is a finding's response to its session.
type Hold struct {
	Finding  string `json:"finding"`
	Response string `json:"response"`
}

// AddHold gives a session a finding's response, and reports whether that is new.
func AddHold(tx store.Tx, e *event.Event, h Hold) (isNew bool, err error) {
	const maxHolds = 1000
	s, err := Load(tx, e)
	if err != nil || slices.Contains(s.Holds, h) || len(s.Holds) >= maxHolds {
		return false, err
	}
	s.Holds = append(s.Holds, h)
	if err := s.Save(tx, e); err != nil {
		return false, err
	}
	return true, heldSessions.Put(tx, s.key, "held", s.key)
}

// WithHolds returns a page of the sessions that have had a hold. Load says whether a session gives an item.
func WithHolds[T any](
	state store.View, search store.Search, load func(*Session) (T, bool, error),
) (store.Page[T], error) {
	return store.ReadPage(state, heldSessions, search, func(_, key string) (item T, isChosen bool, err error) {
		s, found, err := sessions.Get(state, "", key)
		if !found {
			return item, false, err
		}
		return load(&s)
	})
}
