package session

import (
	"errors"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/lazymap"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/glob"
)

// A session's row is rewritten by each call, so it counts only its first tools.
// Later ones have a row each in moreCalled.
const maxToolsInSession = 16

var moreCalled = store.Table[int64]{Name: "tool_counts", Parent: sessions.Name}

// countCall adds to a tool's allowed calls, or with -1 takes one back.
func (s *Session) countCall(tx store.Tx, tool string, change int64) error {
	s.Calls = max(s.Calls+change, 0)
	if calls, isOwn := s.Called[tool]; isOwn || len(s.Called) < maxToolsInSession {
		lazymap.Set(&s.Called, tool, max(calls+change, 0))
		return nil
	}
	calls, _, err := moreCalled.Get(tx, s.key, tool)
	return errors.Join(err, moreCalled.Put(tx, s.key, tool, max(calls+change, 0)))
}

// CallsOf counts the allowed calls of the tools that match a pattern.
func (s *Session) CallsOf(r store.Reader, pattern string) (count int64, err error) {
	if pattern == "*" {
		return s.Calls, nil
	}
	add := func(tool string, calls int64) bool {
		if glob.Match(pattern, tool) {
			count += calls
		}
		return true
	}
	for tool, calls := range s.Called {
		add(tool, calls)
	}
	if len(s.Called) < maxToolsInSession {
		return count, nil
	} else if glob.IsPattern(pattern) {
		err = moreCalled.Each(r, s.key, "", add)
		return count, err
	}
	more, _, err := moreCalled.Get(r, s.key, pattern)
	return count + more, err
}

// AddCall counts an allowed call, notes the facts that it may change, and saves the session.
func (s *Session) AddCall(tx store.Tx, e *event.Event, record int64, changes []FactRange) error {
	if s.Calls == 0 {
		s.First = record
	}
	s.openChanges(changes, record, tx.Now())
	return errors.Join(s.countCall(tx, e.Tool, +1), s.Save(tx, e))
}
