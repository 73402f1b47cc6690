package session

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/lazymap"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// FactUpdate is what one result does to its session's facts.
type FactUpdate []FactChange

// FactChange is what one result does to one fact.
type FactChange struct {
	Name     string
	ByLookup bool
	// AmendsLookups says that the tool changes things, and that the fact also comes from a lookup.
	AmendsLookups bool
	Items         []FactItem
	// UnknownKeys says that the result might have replaced any key.
	UnknownKeys bool
	// List identifies the tool and the arguments, if the items are a whole list.
	List string
	// ListsAll says that the list comes from a lookup with no arguments, which nothing narrows.
	ListsAll bool
	// IsUnread says that nothing is known of the result.
	IsUnread bool

	earlier map[string]Fact // for a list: what the session had of this fact, without the values
}

// FactItem is a key that a result has, or might have had.
type FactItem struct {
	Key       string
	Value     any
	Certainty Certainty

	// Set by Prepare.
	name    string
	encoded json.RawMessage // the value
}

// Certainty says how much is known of an item.
type Certainty int

const (
	ValueRead   Certainty = iota
	KeyInResult           // the result has the key, and the value is not known
	KeyInCall             // the call has the key, and the result is not known
	KeyGuessed            // the key cannot be read, and this is one of the values in the call's arguments
)

// maxGuessedKeys bounds the arguments that are taken for possible keys.
const maxGuessedKeys = 1000

// AddUnread notes that the result does not say what became of a range of keys.
func (c *FactChange) AddUnread(r FactRange, args map[string]any) {
	if r.Key != nil {
		c.Items = append(c.Items, FactItem{Key: *r.Key, Certainty: KeyInCall})
		return
	}
	if !c.UnknownKeys && !c.ByLookup { // a key that the call added is most likely among its arguments
		values := scalarsIn(args)
		for _, key := range values[:min(len(values), maxGuessedKeys)] {
			c.Items = append(c.Items, FactItem{Key: key, Certainty: KeyGuessed})
		}
	}
	c.UnknownKeys = true
}

// scalarsIn returns the strings and numbers of a decoded JSON value, each in the form of a fact's key.
func scalarsIn(value any) (keys []string) {
	switch v := value.(type) {
	case string:
		return []string{v}
	case json.Number:
		return []string{string(strictjson.Canonical(v))}
	case []any:
		for _, item := range v {
			keys = append(keys, scalarsIn(item)...)
		}
	case map[string]any:
		for _, member := range v {
			keys = append(keys, scalarsIn(member)...)
		}
	}
	return keys
}

// WithoutValues keeps only which keys the result has, for one that must give no fact.
func (u FactUpdate) WithoutValues() FactUpdate {
	for _, change := range u {
		for i, item := range change.Items {
			change.Items[i] = FactItem{Key: item.Key, Certainty: max(item.Certainty, KeyInResult)}
		}
	}
	return u
}

// Prepare does the slow part of Learn before its transaction. It encodes the values, and reads the facts that a list
// may replace. It returns the session as it was then, or nil if it read nothing of it.
func (u FactUpdate) Prepare(r store.Reader, e *event.Event) (s *Session, err error) {
	for i := range u {
		change := &u[i]
		for j, item := range change.Items {
			change.Items[j].name = factName(change.Name, item.Key)
			if change.Items[j].encoded, err = strictjson.Marshal(item.Value); err != nil {
				return nil, err
			}
		}
		if change.List == "" {
			continue
		}
		if s == nil {
			if s, err = Load(r, e); err != nil {
				return nil, err
			}
		}
		err = sessionFacts.EachUnder(r, s.key, change.Name, func(name string, old Fact) {
			old.Value = nil
			lazymap.Set(&change.earlier, name, old)
		})
		if err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Learn stores what a call's result does to the facts, and saves the session.
// Calls that have read them then decide again.
func (s *Session) Learn(tx store.Tx, e *event.Event, update FactUpdate, call int64) error {
	s.Version++
	return errors.Join(update.apply(tx, s, call), s.Save(tx, e))
}

// apply stores the update of a call's result. The caller saves the session.
func (u FactUpdate) apply(tx store.Tx, s *Session, call int64) error {
	last, err := tx.LastRecord()
	if err != nil {
		return err
	}
	for _, change := range u {
		if s.HasTooManyFacts() {
			return nil
		}
		switch {
		case !change.UnknownKeys:
		case change.ByLookup:
			s.outdate(change.Name, call)
		case change.IsUnread || change.AmendsLookups:
			s.outdateAll(change.Name, last+1) // a lookup that ran beside it may have read the old value
		default: // the tool has answered, and may be a lookup that found nothing
			s.outdate(change.Name, last+1)
		}
		fresh := Fact{Time: tx.Now().UTC(), Record: last, Call: call, Changed: !change.ByLookup, List: change.List}
		put, replacedLists, err := change.putItems(tx, s, fresh)
		if err == nil && change.List != "" {
			err = change.dropUnlisted(tx, s, call, put, replacedLists)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// putItems stores each item as a copy of fresh. It returns the names that it stored, and the lists that the replaced
// facts came in.
func (c *FactChange) putItems(tx store.Tx, s *Session, fresh Fact) (put, replacedLists map[string]bool, err error) {
	for _, item := range c.Items {
		name := item.name
		if name == "" {
			name = factName(c.Name, item.Key)
		}
		old, found, err := sessionFacts.Get(tx, s.key, name)
		if err != nil {
			return nil, nil, err
		}
		lazymap.Set(&replacedLists, old.List, true)
		fact := fresh
		fact.Key, fact.Value = item.Key, item.Value
		if item.Certainty != ValueRead {
			// A withheld result's key is not kept, since advice to the model would show it.
			fact.Key, fact.Stale, fact.Guessed = old.Key, true, item.Certainty == KeyGuessed
		}
		// Results need not arrive in the order in which their tools did their work.
		overlapsChange := old.Changed && old.Call != fresh.Call && old.Record >= fresh.Call
		switch {
		case fact.Guessed && found, c.ByLookup && overlapsChange, c.ByLookup && item.Certainty == KeyInCall && !found:
			continue
		case overlapsChange && strictjson.Digest(old.Value) != strictjson.Digest(fact.Value):
			fact.Value, fact.Stale = nil, true
		}
		fact.Bytes = factOverhead + len(fact.Key)
		if fact.Value != nil && item.encoded != nil {
			fact.Value, fact.Bytes = item.encoded, fact.Bytes+len(item.encoded)
		}
		lazymap.Set(&put, name, true)
		s.FactBytes += fact.Bytes - old.Bytes
		if err := sessionFacts.Put(tx, s.key, name, fact); err != nil {
			return nil, nil, err
		}
	}
	return put, replacedLists, nil
}

// dropUnlisted handles the older items that a list lacks. When a lookup is repeated, they are gone. After
// a change they are stale, if they came in a list that this one overlaps, or if this one is empty.
func (c *FactChange) dropUnlisted(tx store.Tx, s *Session, call int64, put, replacedLists map[string]bool) (err error) {
	unlisted, isRepeat := maps.Clone(c.earlier), replacedLists[c.List]
	maps.DeleteFunc(unlisted, func(name string, old Fact) bool { return old.Call >= call || put[name] })
	for _, old := range unlisted {
		isRepeat = isRepeat || old.List == c.List
	}
	// Such a list has each key that an earlier call may have added. One that was withheld has only stale items.
	isComplete := c.ByLookup && (c.ListsAll || isRepeat) &&
		!slices.ContainsFunc(c.Items, func(item FactItem) bool { return item.Certainty != ValueRead })
	if isComplete {
		s.settleAdditions(c.Name, call)
	}
	for name, old := range unlisted {
		switch {
		case c.ByLookup && old.List == c.List, isComplete && old.Stale && old.Key == "":
			s.FactBytes -= old.Bytes
			err = errors.Join(err, sessionFacts.Delete(tx, s.key, name))
		case old.Stale:
		case c.AmendsLookups && (len(c.Items) == 0 || old.List != "" && replacedLists[old.List]):
			old.Value, old.Stale = nil, true
			err = errors.Join(err, sessionFacts.Put(tx, s.key, name, old))
		}
	}
	return err
}
