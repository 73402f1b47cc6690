package mcpsession

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/state/keys"
	"github.com/tollbar/tollbar/internal/state/store"
)

// calls is by the key of a session, a slash, and the digest of a name.
var calls = store.Table[call]{Name: "mcp_calls", Expires: func(c call) time.Time { return c.Expires }}

// maxCallsRead bounds what one request can make a replica read and decrypt.
const maxCallsRead = 2048

// ErrNoCall says that a call is not in the state any more.
var ErrNoCall = errors.New("the call has expired or been erased")

// call is a task, or a call that waits for input.
type call struct {
	User    string          `json:"user,omitempty"`
	Expires time.Time       `json:"expires"`
	Data    keys.Ciphertext `json:"data"`
	Ending  string          `json:"ending,omitempty"` // how it ended, once a replica has seen that
}

func callID(key, name string) string { return key + "/" + store.Digest(name) }

// PutCall stores a session's call for a time, under a name.
func (s Store) PutCall(ctx context.Context, key, name, user string, value any, life time.Duration) error {
	data, err := s.Encrypt(ctx, key, value)
	if err != nil {
		return err
	}
	return s.ring.Store.Update(ctx, store.Written, func(tx store.Tx) error {
		return calls.Put(tx, "", callID(key, name), call{User: user, Expires: tx.Now().Add(life).UTC(), Data: data})
	})
}

// GetCall reads a call into value, and reports whether there is one.
func (s Store) GetCall(ctx context.Context, key, name string, value any) (found bool, err error) {
	state := s.ring.Store.View(ctx)
	c, found, err := calls.Get(state, "", callID(key, name))
	if !found || state.Now().After(c.Expires) {
		return false, err
	}
	err = s.Decrypt(ctx, key, c.Data, value)
	return err == nil, err
}

// Calls returns a session's calls, for Decrypt. It leaves out those beyond maxCallsRead.
func (s Store) Calls(ctx context.Context, key string) (all []keys.Ciphertext, err error) {
	state := s.ring.Store.View(ctx)
	now := state.Now()
	prefix := key + "/"
	err = calls.Each(state, "", prefix, func(id string, c call) bool {
		isOurs := strings.HasPrefix(id, prefix)
		if isOurs && now.Before(c.Expires) {
			all = append(all, c.Data)
		}
		return isOurs && len(all) < maxCallsRead
	})
	return all, err
}

// EndCall notes how a call has ended, unless it has an ending. It returns that earlier one, or else "".
func (s Store) EndCall(ctx context.Context, key, name, ending string) (earlier string, err error) {
	id := callID(key, name)
	err = s.ring.Store.Update(ctx, store.Synced, func(tx store.Tx) error {
		c, found, err := calls.Get(tx, "", id)
		earlier = c.Ending
		switch {
		case err != nil, earlier != "":
			return err
		case !found:
			return ErrNoCall
		}
		c.Ending = ending
		return calls.Put(tx, "", id, c)
	}, func(tx store.Tx) { _, _, _ = calls.Get(tx, "", id) })
	return earlier, err
}
