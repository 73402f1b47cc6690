package credential

import (
	"context"
	"errors"

	"github.com/tollbar/tollbar/internal/state/store"
)

// Sweep deletes the unfinished sign-ins and the registered clients that have expired.
func Sweep(ctx context.Context, s store.Store) error {
	return errors.Join(pending.Sweep(ctx, s, nil), clients.Sweep(ctx, s, nil))
}

// EraseUser deletes a user's tokens and unfinished sign-ins.
func EraseUser(ctx context.Context, s store.Store, user string) error {
	return errors.Join(
		pending.DeleteWhere(ctx, s, func(p pendingRow) bool { return p.User == user }),
		accounts.DeleteWhere(ctx, s, func(a Account) bool { return a.User == user }),
	)
}
