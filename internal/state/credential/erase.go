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

// TakeAccounts deletes a user's accounts at every server, and returns them. One that cannot be decrypted has no tokens.
func (v Vault) TakeAccounts(ctx context.Context, user string) ([]Account, error) {
	ids, err := accounts.IDsWhere(v.Ring.Store.View(ctx), func(_ string, a Account) bool { return a.User == user })
	if err != nil {
		return nil, err
	}
	taken := map[string]Account{}
	err = accounts.ChangeEach(ctx, v.Ring.Store, ids, func(tx store.Tx, id string, a Account) error {
		taken[id] = a
		return accounts.Delete(tx, "", id)
	})
	return v.withTokens(ctx, taken), err
}
