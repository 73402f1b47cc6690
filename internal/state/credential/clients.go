package credential

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/state/keys"
	"github.com/tollbar/tollbar/internal/state/store"
)

const (
	// clientTime is how long new sign-ins use a registered client. An account keeps its own copy for longer.
	clientTime = 90 * 24 * time.Hour
	// MaxUnfinished bounds the sign-ins in a row that a client may begin and not finish. An issuer that has deleted
	// a client tells only the user's browser, so this is the one sign of it.
	MaxUnfinished = 3
)

var clients = store.Table[clientRow]{
	Name: "upstream_clients", Expires: func(c clientRow) time.Time { return c.Expires },
}

type clientRow struct {
	Expires    time.Time       `json:"expires"`
	Unfinished int             `json:"unfinished"`
	Sealed     keys.Ciphertext `json:"sealed"` // of a Client
}

// clientID keeps a client to the endpoint that its secret may go to. Some issuers also hold it to its first scopes.
// Each resource has its own, or a server that names another's issuer would inherit the user's consent to that one.
func (a Authorization) clientID() string {
	return store.Digest([]any{a.Issuer.ID, a.Issuer.TokenURL, a.RedirectURL, a.Resource, strings.Join(a.Scopes, " ")})
}

// UseClient returns the client that is registered for a new sign-in, or nil if one must be registered.
func (v Vault) UseClient(ctx context.Context, a Authorization) (*Client, error) {
	var row clientRow
	isUsable := false
	err := v.Ring.Store.Update(ctx, store.Written, func(tx store.Tx) (err error) {
		row, _, err = clients.Get(tx, "", a.clientID())
		isUsable = row.Expires.After(tx.Now()) && row.Unfinished < MaxUnfinished
		if !isUsable || err != nil {
			return err
		}
		row.Unfinished++
		return clients.Put(tx, "", a.clientID(), row)
	})
	if !isUsable || err != nil {
		return nil, err
	}
	var client Client
	if err := v.unseal(ctx, a.clientID(), row.Sealed, &client); errors.Is(err, ErrUnreadable) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return &client, nil
}

// KeepClient stores a client that was registered for a new sign-in. The expiry of its secret may be zero.
func (v Vault) KeepClient(ctx context.Context, a Authorization, secretExpires time.Time) error {
	sealed, err := v.seal(ctx, a.clientID(), a.Client)
	if err != nil {
		return err
	}
	return v.Ring.Store.Update(ctx, store.Written, func(tx store.Tx) error {
		expires := tx.Now().Add(clientTime)
		if lastUse := secretExpires.Add(-SignInTime); !secretExpires.IsZero() && lastUse.Before(expires) {
			expires = lastUse
		}
		return clients.Put(tx, "", a.clientID(), clientRow{expires, 1, sealed})
	})
}

// ConfirmClient notes that a sign-in with a registered client has finished.
func (v Vault) ConfirmClient(ctx context.Context, a Authorization) error {
	ids := []string{a.clientID()}
	return clients.ChangeEach(ctx, v.Ring.Store, ids, func(tx store.Tx, id string, c clientRow) error {
		c.Unfinished = 0
		return clients.Put(tx, "", id, c)
	})
}

// ForgetClient has the next sign-in register another client.
func (v Vault) ForgetClient(ctx context.Context, a Authorization) error {
	return v.Ring.Store.Update(ctx, store.Written, func(tx store.Tx) error {
		return clients.Delete(tx, "", a.clientID())
	})
}
