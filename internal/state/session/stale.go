package session

import (
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/lazymap"
)

// This file tracks which facts from results may be out of date. Reading a stale fact is an
// error and not an absence, because a rule may also allow a call for the absence of a fact.

// maxOpenChanges bounds a session's entry under a host that never reports results.
const maxOpenChanges = 32

// maxChangeKey is the length past which a change is taken to concern every key, since each call reads the session.
const maxChangeKey = 1000

// FactRange names the facts that a result might replace: one key, or with no Key all of them.
type FactRange struct {
	Fact string  `json:"fact"`
	Key  *string `json:"key,omitempty"`
}

// openChange is an allowed call that may be changing what some facts say, and has no result yet.
// Once it is overdue those facts are stale, so a result that never comes leaves none standing.
type openChange struct {
	FactRange
	Call int64     `json:"call"` // its record
	Due  time.Time `json:"due"`
	// Listed says that a later list has any key that the call added.
	Listed bool `json:"listed,omitempty"`
}

// batchTime is how long an open change holds up no other call. Models send several writes in one
// batch, each decided before any has a result, and the gate takes those to happen at the same time.
const batchTime = 5 * time.Second

// covers reports whether the change is overdue, and may concern a key of a fact. With a nil key it asks about any.
func (c *openChange) covers(fact string, key *string, now time.Time) bool {
	return c.Fact == fact && !now.Before(c.Due) && (key == nil || c.Key == nil || *c.Key == *key)
}

// openChanges notes the facts that an allowed call may change.
// Past the bound, the oldest call is taken to have timed out.
func (s *Session) openChanges(changes []FactRange, record int64, now time.Time) {
	for _, change := range changes {
		if change.Key != nil && len(*change.Key) > maxChangeKey {
			change.Key = nil
		}
		s.Changes = append(s.Changes, openChange{FactRange: change, Call: record, Due: now.UTC().Add(batchTime)})
	}
	for len(s.Changes) > maxOpenChanges {
		s.outdateAll(s.Changes[0].Fact, s.Changes[0].Call)
		s.Changes = s.Changes[1:]
		s.Version++
	}
}

// endBatch makes every open change overdue, since the conversation has gone on without its result.
func (s *Session) endBatch() {
	for i := range s.Changes {
		s.Changes[i].Due = time.Time{}
	}
}

// SuspendChanges makes a paused call's open changes overdue. They stay open, so that its repeat can take them over.
func (s *Session) SuspendChanges(record int64) {
	for i := range s.Changes {
		if s.Changes[i].Call == record {
			s.Changes[i].Due = time.Time{}
			s.Version++
		}
	}
}

// CloseChanges forgets a call's open changes, and reports whether it had any.
func (s *Session) CloseChanges(record int64) bool {
	before := len(s.Changes)
	s.Changes = slices.DeleteFunc(s.Changes, func(change openChange) bool { return change.Call == record })
	return len(s.Changes) < before
}

// outdate makes every key of a fact stale that came from a call before a record.
func (s *Session) outdate(fact string, before int64) {
	lazymap.Set(&s.StaleBefore, fact, max(s.StaleBefore[fact], before))
}

// outdateAll is outdate for a tool that changes things, which may also have added a key.
func (s *Session) outdateAll(fact string, before int64) {
	s.outdate(fact, before)
	lazymap.Set(&s.MayHaveMore, fact, s.StaleBefore[fact])
}

// IsStale reports whether a later call may have changed what a stored fact says.
func (s *Session) IsStale(name string, stored *Fact, now time.Time) bool {
	if stored.Stale || stored.Call < s.StaleBefore[name] {
		return true
	}
	return slices.ContainsFunc(s.Changes, func(change openChange) bool {
		return stored.Call < change.Call && change.covers(name, &stored.Key, now)
	})
}

// MayHaveAdded reports whether a call may have added a key that is not stored. With a nil key it asks about any.
// Once a call has ended, the keys that it may have added are stored as stale, so only a question about all keys stays
// open.
func (s *Session) MayHaveAdded(name string, key *string, now time.Time) bool {
	if key == nil && s.MayHaveMore[name] > 0 {
		return true
	}
	return slices.ContainsFunc(s.Changes, func(change openChange) bool {
		return !change.Listed && change.covers(name, key, now)
	})
}

// settleAdditions notes that a call has listed every key that earlier calls may have added to a fact.
func (s *Session) settleAdditions(name string, call int64) {
	if s.MayHaveMore[name] <= call {
		delete(s.MayHaveMore, name)
	}
	for i, change := range s.Changes {
		if change.Fact == name && change.Call < call {
			s.Changes[i].Listed = true
		}
	}
}
