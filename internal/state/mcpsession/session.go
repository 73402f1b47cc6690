// Package mcpsession keeps what any replica needs to serve an MCP client: its handshake, its sessions with servers,
// messages that have reached the wrong replica, and the calls that outlive their requests.
package mcpsession

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/tollbar/tollbar/internal/state/keys"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// sessions is by Key.
var sessions = store.Table[Session]{Name: "mcp_sessions", Expires: Session.expires}

// ErrEnded says that a session has ended, or never was.
var ErrEnded = errors.New("the session has ended")

// Key returns what a token's session is stored under. It does not show the session's id.
func Key(owner, id, name string) string { return store.Digest([]any{owner, id, name}) }

// Session is a session of the protocol that has a handshake.
type Session struct {
	User  string          `json:"user,omitempty"`
	Name  string          `json:"name"`  // of the gate's session
	Hello json.RawMessage `json:"hello"` // the params of initialize, with the version that was agreed
	Seen  time.Time       `json:"seen"`
	Idle  time.Duration   `json:"idle"`

	// Home names the only replica that can serve it, since that has started a process for it.
	Home string `json:"home,omitempty"`
	// IsResumed is set once a replica has loaded it, so that several may be serving it.
	IsResumed bool `json:"resumed,omitempty"`
	// ToolChanges counts the times that a replica has heard of a change to the servers' tools.
	ToolChanges int64 `json:"toolChanges,omitempty"`

	Upstreams map[string]keys.Ciphertext `json:"upstreams,omitempty"` // by a digest of the server's settings

	Messages    []Message `json:"messages,omitempty"` // oldest first
	LastMessage int64     `json:"lastMessage,omitempty"`
}

// expires allows for a Seen that is a tenth of Idle behind.
func (s Session) expires() time.Time { return s.Seen.Add(s.Idle).Add(s.Idle / 10) }

// Store reads and changes the sessions and calls of a state.
type Store struct{ ring *keys.Ring }

// Of returns the Store of a state.
func Of(ring *keys.Ring) Store { return Store{ring} }

// Create stores a new session.
func (s Store) Create(ctx context.Context, key string, session Session) error {
	return s.ring.Store.Update(ctx, store.Written, func(tx store.Tx) error {
		session.Seen = tx.Now().UTC()
		return sessions.Put(tx, "", key, session)
	})
}

// Get returns a session, or ErrEnded. It deletes one that has expired, so that no other replica can use it again.
func (s Store) Get(ctx context.Context, key string) (Session, error) {
	state := s.ring.Store.View(ctx)
	session, found, err := sessions.Get(state, "", key)
	if found && state.Now().After(session.expires()) {
		err = s.ring.Store.Update(ctx, store.Written, func(tx store.Tx) (err error) {
			session, found, err = sessions.Get(tx, "", key)
			if !found || !tx.Now().After(session.expires()) {
				return err
			}
			found = false
			return sessions.Delete(tx, "", key)
		})
	}
	if err == nil && !found {
		err = ErrEnded
	}
	return session, err
}

// Change changes a session that is in use, and returns it as it is then. It returns ErrEnded if there is none.
func (s Store) Change(ctx context.Context, key string, change func(*Session) error) (session Session, err error) {
	err = s.ring.Store.Update(ctx, store.Written, func(tx store.Tx) (err error) {
		var found bool
		if session, found, err = sessions.Get(tx, "", key); err != nil {
			return err
		} else if !found {
			return ErrEnded
		}
		session.Seen = tx.Now().UTC()
		session.dropOldMessages()
		if err := change(&session); err != nil {
			return err
		}
		return sessions.Put(tx, "", key, session)
	}, func(tx store.Tx) { _, _, _ = sessions.Get(tx, "", key) })
	return session, err
}

// End deletes a session, and returns it as it was.
func (s Store) End(ctx context.Context, key string) (session Session, err error) {
	err = s.ring.Store.Update(ctx, store.Synced, func(tx store.Tx) (err error) {
		session, _, err = sessions.Get(tx, "", key)
		return errors.Join(err, sessions.Delete(tx, "", key))
	}, func(tx store.Tx) { _, _, _ = sessions.Get(tx, "", key) })
	return session, err
}

// EndUnused deletes a session, unless it has been used since its Seen was this.
func (s Store) EndUnused(ctx context.Context, key string, seen time.Time) error {
	return sessions.ChangeEach(ctx, s.ring.Store, []string{key}, func(tx store.Tx, _ string, session Session) error {
		if !session.Seen.Equal(seen) {
			return nil
		}
		return sessions.Delete(tx, "", key)
	})
}

// Encrypt encodes and encrypts a value for the session that has a key.
func (s Store) Encrypt(ctx context.Context, key string, value any) (keys.Ciphertext, error) {
	data, err := strictjson.Marshal(value)
	if err != nil {
		return keys.Ciphertext{}, err
	}
	sealer, err := s.ring.Sealer(ctx)
	if err != nil {
		return keys.Ciphertext{}, err
	}
	return sealer.Seal(sessions.Name+"/"+key, data), nil
}

// Decrypt undoes Encrypt. It fails for another session's value.
func (s Store) Decrypt(ctx context.Context, key string, encrypted keys.Ciphertext, value any) error {
	data, err := s.ring.Unseal(s.ring.Store.View(ctx), sessions.Name+"/"+key, encrypted)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, value)
}

// Sweep deletes the sessions and calls that have expired.
func Sweep(ctx context.Context, s store.Store) error {
	return errors.Join(sessions.Sweep(ctx, s, nil), calls.Sweep(ctx, s, nil))
}

// EraseUser deletes a user's sessions and calls.
func EraseUser(ctx context.Context, s store.Store, user string) error {
	return errors.Join(
		sessions.DeleteWhere(ctx, s, func(session Session) bool { return session.User == user }),
		calls.DeleteWhere(ctx, s, func(c call) bool { return c.User == user }))
}
