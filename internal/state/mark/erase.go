package mark

import (
	"context"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/state/clock"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/state/userkey"
)

// Sweep deletes the marks that ended over a grace period ago. It does not believe a leap of the clock that may yet be
// taken back.
func Sweep(ctx context.Context, s store.Store, grace time.Duration) error {
	reading, err := clock.Read(s.View(ctx))
	if err != nil {
		return err
	}
	before := reading.WithoutLeap().Add(-grace)
	return marks.ChangeDue(ctx, s, before, func(tx store.Tx, digest string, m row) error {
		if m.Until.After(before) {
			return nil
		}
		return Delete(tx, digest)
	})
}

// EraseUser empties the marks that a user's calls set, and those whose keys name the user.
func EraseUser(ctx context.Context, s store.Store, user string) error {
	isTheirs := func(key []any, by setting) bool { return by.User == user || userkey.Names(key, user) }
	return eraseWhere(ctx, s, isTheirs)
}

// EraseBefore empties the marks that were set before a time.
func EraseBefore(ctx context.Context, s store.Store, t time.Time) error {
	return eraseWhere(ctx, s, func(_ []any, by setting) bool { return by.Set.Before(t) })
}

// eraseWhere takes the user out of the chosen settings, and the key out of a mark that stands by one of them.
// They still stand, or an erasure would lift a rule.
func eraseWhere(ctx context.Context, s store.Store, chosen func(key []any, by setting) bool) error {
	digests, err := marks.IDsWhere(s.View(ctx), func(_ string, m row) bool {
		return slices.ContainsFunc(m.settings(), func(by setting) bool { return !by.Erased && chosen(m.Per, by) })
	})
	if err != nil {
		return err
	}
	return marks.ChangeEach(ctx, s, digests, func(tx store.Tx, digest string, m row) error {
		all := m.settings()
		for i, by := range all {
			if chosen(m.Per, by) {
				all[i].User, all[i].Erased = "", true
			}
		}
		m.standBy(all)
		return marks.Put(tx, "", digest, m)
	})
}
