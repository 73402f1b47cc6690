package gate

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/store"
	"github.com/tollbar/tollbar/internal/watch"
)

const (
	swept            store.Table[time.Time] = "swept"
	standingSessions store.Table[standing]  = "standing" // by the digest of the caller and a name
)

const sweepBatch = 200

func sweepEvery(p *policy.Policy) time.Duration {
	return min(max(p.SessionExpiry/10, 100*time.Millisecond), time.Hour)
}

// sweep deletes idle sessions and old idempotency keys, unless another process just has.
func (g *Gate) sweep(ctx context.Context) error {
	state := g.keys.Store.View(ctx)
	last, _, err := swept.Get(state, "", onlyEntry)
	if err != nil || state.Now().Sub(last).Abs() < sweepEvery(g.Policy)/2 {
		return err
	}
	s, idle := g.keys.Store, state.Now().Add(-g.Policy.SessionExpiry-g.Policy.SessionExpiry/10) // Seen may be a tenth behind
	err = errors.Join(
		deleteWhere(ctx, s, sessions, func(s session) bool { return s.Seen.Before(idle) }, deleteSession),
		deleteWhere(ctx, s, standingSessions, func(s standing) bool { return s.Seen.Before(idle) }, nil),
		deleteWhere(ctx, s, watch.Memories, func(m watch.Memory) bool { return m.Expires < state.Now().Unix() }, nil),
		trimFindings(ctx, s),
		trimIndexes(ctx, s),
		deleteWhere(ctx, s, memos, func(m memo) bool { return m.Time.Before(idle) }, nil),
		deleteWhere(ctx, s, repeats, func(r repeat) bool { return state.Now().Sub(r.Time) > repeatTime }, nil),
	)
	if err != nil {
		return fmt.Errorf("idle sessions were not deleted: %w", err)
	}
	return s.Update(ctx, store.Written, func(tx store.Tx) error { return swept.Put(tx, "", onlyEntry, tx.Now().UTC()) })
}

// deleteWhere searches outside any transaction, and looks again at each entry as it deletes it.
func deleteWhere[T any](ctx context.Context, s store.Store, table store.Table[T], chosen func(T) bool, with func(store.Tx, string) error) error {
	names, err := namesWhere(s.View(ctx), table, func(_ string, value T) bool { return chosen(value) && ctx.Err() == nil })
	for batch := range slices.Chunk(names, sweepBatch) {
		if err != nil {
			break
		}
		err = s.Update(ctx, store.Written, func(tx store.Tx) (all error) {
			for _, name := range batch {
				value, found, err := table.Get(tx, "", name)
				if all = errors.Join(all, err); found && chosen(value) {
					if all = errors.Join(all, table.Delete(tx, "", name)); with != nil {
						all = errors.Join(all, with(tx, name))
					}
				}
			}
			return all
		})
	}
	return err
}

// standing is the session of a caller who names none.
type standing struct {
	ID   string    `json:"id"`
	Seen time.Time `json:"seen"`
}

type standingCache struct {
	mu    sync.Mutex
	known map[[3]string]standing // Seen is on this process's clock
}

// StandingSession returns the session that a caller has under a name, such as
// its token's. After it has been idle for so long, a new one takes its place.
func (g *Gate) StandingSession(ctx context.Context, c *event.Caller, name string, idle time.Duration) (string, error) {
	cache, key := &g.standing, [3]string{c.Agent, c.User, name}
	cache.mu.Lock()
	s := cache.known[key]
	cache.mu.Unlock()
	if time.Since(s.Seen) < min(idle, g.Current().Policy.SessionExpiry)/10 { // no replica can have ended it since
		return s.ID, nil
	}
	entry := shortDigest([]any{c.Agent, c.User, name})
	err := g.store.Update(ctx, store.Written, func(tx store.Tx) (err error) {
		if s, _, err = standingSessions.Get(tx, "", entry); s.ID == "" || tx.Now().Sub(s.Seen) > idle+idle/10 {
			s.ID = strings.ToLower(rand.Text())
		}
		s.Seen = tx.Now().UTC()
		return errors.Join(err, standingSessions.Put(tx, "", entry, s))
	})
	if err != nil {
		return "", err
	}
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if len(cache.known) >= 10_000 {
		clear(cache.known)
	}
	set(&cache.known, key, standing{s.ID, time.Now()})
	return s.ID, nil
}
