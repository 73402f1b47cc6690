// Package nonce remembers the signed requests that have been acted on, so that none counts twice on any replica.
package nonce

import (
	"context"
	"time"

	"github.com/tollbar/tollbar/internal/state/store"
)

// used holds when each may be forgotten, by its digest.
var used = store.Table[time.Time]{Name: "nonces", Expires: func(until time.Time) time.Time { return until }}

// Use remembers a text for at least so long, and reports whether it is new.
func Use(ctx context.Context, s store.Store, text string, keep time.Duration) (isNew bool, err error) {
	id := store.Digest(text)
	err = s.Update(ctx, store.Written, func(tx store.Tx) error {
		_, found, err := used.Get(tx, "", id)
		isNew = !found
		if found || err != nil {
			return err
		}
		return used.Put(tx, "", id, tx.Now().Add(keep))
	})
	return isNew, err
}

// Sweep deletes those whose time is over.
func Sweep(ctx context.Context, s store.Store) error { return used.Sweep(ctx, s, nil) }
