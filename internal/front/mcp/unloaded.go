package mcp

import (
	"context"
	"slices"
	"sync"
	"time"
)

// This file bounds the sessions that a token can leave in the state. Many clients never end theirs.

// maxUnloaded is how many of a token's sessions stay in the state after they have left this process's memory.
const maxUnloaded = 256

// unloadedSession is a session that has left memory, and can be resumed.
type unloadedSession struct {
	key  string    // in the state
	seen time.Time // as its row had it then
}

// unloadedSessions has each owner's unloaded sessions, oldest first.
type unloadedSessions struct {
	mu      sync.Mutex
	byOwner boundedMap[[]unloadedSession]
}

// add notes an owner's session, and returns those that this leaves no room for.
func (u *unloadedSessions) add(owner string, added unloadedSession) (excess []unloadedSession) {
	u.mu.Lock()
	defer u.mu.Unlock()
	all := slices.DeleteFunc(u.byOwner.get(owner), func(s unloadedSession) bool { return s.key == added.key })
	all = append(all, added)
	over := max(len(all)-maxUnloaded, 0)
	u.byOwner.put(owner, all[over:])
	return all[:over]
}

// noteUnloaded notes a session that has stopped here. If its owner has too many of those, it ends the oldest, unless
// some replica has used that since.
func (e *Endpoint) noteUnloaded(s *session) error {
	k := s.stored
	if !k.hasRow || !k.isPortable() || e.Stopping.Err() != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), stateTimeout)
	defer cancel()
	row, err := k.get(ctx, 0)
	if isGone(err) {
		return nil
	} else if err != nil {
		return err
	}
	for _, old := range e.unloaded.add(s.key.owner, unloadedSession{key: k.key, seen: row.Seen}) {
		if err := k.state.EndUnused(ctx, old.key, old.seen); err != nil {
			return err
		}
	}
	return nil
}
