package session

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/lazymap"
	"github.com/tollbar/tollbar/internal/state/store"
)

// defaultSessions are kept by the digest of the caller and a name.
var defaultSessions = store.Table[defaultSession]{
	Name: "default_sessions", Expires: func(s defaultSession) time.Time { return IdleAt(s.Seen, s.Expiry) },
}

// defaultSession is the session of a caller who names none.
type defaultSession struct {
	ID     string        `json:"id"`
	Seen   time.Time     `json:"seen"`
	Expiry time.Duration `json:"expiry,omitempty"` // as a session's
}

// Defaults finds the sessions of callers who name none, and remembers them for a while. Its zero value is ready.
type Defaults struct {
	mu    sync.Mutex
	known map[[3]string]defaultSession // Seen is on this process's clock
}

// Get returns the session that a caller has under a name, such as
// its token's. After it has been idle for so long, a new one takes its place.
func (cache *Defaults) Get(
	ctx context.Context, state store.Store, c *event.Caller, name string, idle, expiry time.Duration,
) (string, error) {
	key := [3]string{c.Agent, c.User, name}
	cache.mu.Lock()
	s := cache.known[key]
	cache.mu.Unlock()
	if time.Since(s.Seen) < min(idle, expiry)/10 { // no replica can have ended it since
		return s.ID, nil
	}
	entry := store.Digest([]any{c.Agent, c.User, name})
	err := state.Update(ctx, store.Written, func(tx store.Tx) (err error) {
		s, _, err = defaultSessions.Get(tx, "", entry)
		if s.ID == "" || tx.Now().Sub(s.Seen) > idle+idle/10 {
			s.ID = strings.ToLower(rand.Text())
		}
		s.Seen, s.Expiry = tx.Now().UTC(), max(s.Expiry, expiry)
		return errors.Join(err, defaultSessions.Put(tx, "", entry, s))
	})
	if err != nil {
		return "", err
	}
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if len(cache.known) >= 10_000 {
		clear(cache.known)
	}
	lazymap.Set(&cache.known, key, defaultSession{ID: s.ID, Seen: time.Now()})
	return s.ID, nil
}
