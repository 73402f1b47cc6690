package credential

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
)

// LeaseTime is how long one process has to refresh an account. If it dies, another takes over after that.
const LeaseTime = 30 * time.Second

// IsLeased reports whether a process is refreshing the account. A lease from a clock that was ahead does not count.
func (a *Account) IsLeased(now time.Time) bool {
	return a.Lease.After(now) && a.Lease.Sub(now) <= 2*LeaseTime
}

// Lease reports whether the caller may refresh the tokens that it has read. It must then call Renew, Release or Drop.
// An issuer that rotates refresh tokens takes a second use of one for theft, and revokes them all.
func (v Vault) Lease(ctx context.Context, o Owner, a *Account) (isTaken bool, err error) {
	_, err = v.change(ctx, o, a, func(tx store.Tx, now Account) error {
		isTaken = !now.IsLeased(tx.Now())
		if !isTaken {
			return nil
		}
		now.Lease = tx.Now().Add(LeaseTime)
		return accounts.Put(tx, "", o.id(), now)
	})
	return isTaken && err == nil, err
}

// Renew ends a lease with new tokens. It reports false if the user has meanwhile signed out, or in again.
func (v Vault) Renew(ctx context.Context, o Owner, a *Account, tokens Tokens) (bool, error) {
	sealed, err := v.seal(ctx, o.id(), tokens)
	if err != nil {
		return false, err
	}
	return v.change(ctx, o, a, func(tx store.Tx, now Account) error {
		now.Version, now.Sealed, now.Lease = rand.Text(), sealed, time.Time{}
		return accounts.Put(tx, "", o.id(), now)
	})
}

// Release ends a lease, and keeps the tokens.
func (v Vault) Release(ctx context.Context, o Owner, a *Account) error {
	_, err := v.change(ctx, o, a, func(tx store.Tx, now Account) error {
		now.Lease = time.Time{}
		return accounts.Put(tx, "", o.id(), now)
	})
	return err
}

// Drop deletes an account that its issuer has revoked, and records that.
func (v Vault) Drop(ctx context.Context, o Owner, a *Account) error {
	_, err := v.change(ctx, o, a, func(tx store.Tx, _ Account) error {
		err := o.record(tx, ledger.SignedOut, "The issuer ended the user's sign-in to %s.")
		return errors.Join(err, accounts.Delete(tx, "", o.id()))
	})
	return err
}
