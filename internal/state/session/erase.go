package session

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/tollbar/tollbar/internal/state/store"
)

// Delete removes a session, by its key, with all that belongs to it.
func Delete(tx store.Tx, key string) error { return sessions.Delete(tx, "", key) }

// OfUser returns the keys of a user's sessions.
func OfUser(r store.Reader, user string) ([]string, error) {
	return sessions.IDsWhere(r, func(_ string, s Session) bool { return s.User == user })
}

// EraseMemosOf deletes the notes on a user's conversations.
func EraseMemosOf(ctx context.Context, s store.Store, user string) error {
	return memos.DeleteWhere(ctx, s, func(m memo) bool { return m.User == user })
}

// EraseMemosBefore deletes the notes that were last written before a time.
func EraseMemosBefore(ctx context.Context, s store.Store, t time.Time) error {
	return memos.DeleteWhere(ctx, s, func(m memo) bool { return m.Time.Before(t) })
}

// Sweep deletes the sessions, default sessions and notes that are idle. Each has the expiry of the policy that wrote
// it, since policies may share a state. One that has none gets the given one.
func Sweep(ctx context.Context, s store.Store, expiry time.Duration) error {
	return errors.Join(
		sessions.Sweep(ctx, s, func(s *Session) { s.Expiry = cmp.Or(s.Expiry, expiry) }),
		defaultSessions.Sweep(ctx, s, func(s *defaultSession) { s.Expiry = cmp.Or(s.Expiry, expiry) }),
		memos.Sweep(ctx, s, func(m *memo) { m.Expiry = cmp.Or(m.Expiry, expiry) }))
}
