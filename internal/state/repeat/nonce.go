package repeat

import (
	"errors"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/store"
)

// nonceTime is how long a used nonce is remembered, at least. Apps keep paused conversations far longer than retries.
const nonceTime = 365 * 24 * time.Hour

// ErrNonceUsed is what a call gets from UseNonce if an allowed call has had its nonce.
var ErrNonceUsed = errors.New("a call with this nonce has been allowed")

// UseNonce checks that a call's nonce is unused, and uses it up if the call runs. It is part of the transaction that
// decides, so that of two calls with one nonce only one runs, and the other makes no request for approval.
func UseNonce(tx store.Tx, e *event.Event, runs bool) error {
	if e.Nonce == "" {
		return nil
	}
	key := nonceKey(e)
	_, isUsed, err := repeats.Get(tx, "", key)
	switch {
	case err != nil:
		return err
	case isUsed:
		return ErrNonceUsed
	case !runs:
		return nil
	}
	return repeats.Put(tx, "", key, Entry{User: e.Caller.User, Time: tx.Now().UTC(), IsNonce: true})
}

// ReleaseNonce lets a call's nonce be used again, since its allow was taken back before it ran.
func ReleaseNonce(tx store.Tx, e *event.Event) error {
	if e.Nonce == "" {
		return nil
	}
	return repeats.Delete(tx, "", nonceKey(e))
}

func nonceKey(e *event.Event) string {
	return store.Digest([]any{"nonce", e.Caller.Agent, e.Caller.User, e.Nonce})
}
