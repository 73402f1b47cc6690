package credential

import (
	"context"
	"time"

	"github.com/tollbar/tollbar/internal/state/keys"
	"github.com/tollbar/tollbar/internal/state/store"
)

// SignInTime is how long a user has to finish a sign-in.
const SignInTime = 10 * time.Minute

var pending = store.Table[pendingRow]{
	Name: "upstream_sign_ins", Expires: func(p pendingRow) time.Time { return p.Expires },
}

type pendingRow struct {
	User    string          `json:"user"`
	Group   string          `json:"group"` // Owner.group
	Expires time.Time       `json:"expires"`
	Sealed  keys.Ciphertext `json:"sealed"` // of a Pending
}

// Pending is a sign-in that waits for its user to come back from the issuer.
type Pending struct {
	Owner Owner `json:"owner"`
	Authorization
	Verifier    string `json:"verifier"`              // PKCE's
	NeedsIssuer bool   `json:"needsIssuer,omitempty"` // the answer must name its issuer (RFC 9207)
}

// Await stores a sign-in under the secrets that can finish it. Only their digest is kept.
func (v Vault) Await(ctx context.Context, state, binding string, p Pending) error {
	id := store.Digest([]any{state, binding})
	sealed, err := v.seal(ctx, id, p)
	if err != nil {
		return err
	}
	return v.Ring.Store.Update(ctx, store.Written, func(tx store.Tx) error {
		return pending.Put(tx, "", id, pendingRow{p.Owner.User, p.Owner.group(), tx.Now().Add(SignInTime), sealed})
	})
}

// Take returns a sign-in once, or nil if there is none or it has expired.
func (v Vault) Take(ctx context.Context, state, binding string) (*Pending, error) {
	id := store.Digest([]any{state, binding})
	if _, found, err := pending.Get(v.Ring.Store.View(ctx), "", id); !found { // a stranger's guess takes no lock
		return nil, err
	}
	var row pendingRow
	err := v.Ring.Store.Update(ctx, store.Written, func(tx store.Tx) (err error) {
		row, _, err = pending.Get(tx, "", id)
		if err != nil {
			return err
		}
		return pending.Delete(tx, "", id)
	})
	if err != nil || !row.Expires.After(v.Now(ctx)) {
		return nil, err
	}
	var p Pending
	if err := v.unseal(ctx, id, row.Sealed, &p); err != nil {
		return nil, err
	}
	return &p, nil
}
