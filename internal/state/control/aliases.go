package control

import (
	"context"
	"errors"
	"slices"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/store"
)

// aliases holds, under the digest of each id that an issuer gives one person, the digests of all of them. No single
// token has them all: Entra ID gives the API and the console each another `sub`, and only `oid` links the two.
var aliases = store.Table[[]string]{Name: "person_aliases"}

// WithAliases returns a person with every id that has been linked to one of theirs.
func WithAliases(r store.Reader, person event.Person) (event.Person, error) {
	linked := person
	for _, id := range person.IDs {
		others, _, err := aliases.Get(r, "", id)
		if err != nil {
			return person, err
		}
		linked = linked.Join(event.Person{IDs: others})
	}
	return linked, nil
}

// IsLinked reports whether a token has had this id beside others, one of which its records may have instead.
func IsLinked(r store.Reader, user string) (bool, error) {
	caller := event.Caller{User: user}
	alone := caller.Person()
	linked, err := WithAliases(r, alone)
	return len(linked.IDs) > len(alone.IDs), err
}

// ForgetAliases deletes the links between a user's ids, unless a freeze depends on them.
func ForgetAliases(tx store.Tx, user string) error {
	caller := event.Caller{User: user}
	person, err := WithAliases(tx, caller.Person())
	if err != nil {
		return err
	}
	all, _, err := freezes.Get(tx)
	if err != nil || slices.ContainsFunc(all, func(f Freeze) bool { return person.HasID(f.User) }) {
		return err
	}
	for _, id := range person.IDs {
		err = errors.Join(err, aliases.Delete(tx, "", id))
	}
	return err
}

// LinkIDs records that a verified token's ids are one person's, so that a freeze of any of them stops that person.
// It writes only if one of them is new.
func LinkIDs(ctx context.Context, s store.Store, person event.Person) error {
	if len(person.IDs) < 2 {
		return nil
	}
	known, _, err := aliases.Get(s.View(ctx), "", person.IDs[0])
	isNew := func(id string) bool { return !slices.Contains(known, id) }
	if err != nil || !slices.ContainsFunc(person.IDs, isNew) {
		return err
	}
	return s.Update(ctx, store.Synced, func(tx store.Tx) error {
		linked, err := WithAliases(tx, person)
		for _, id := range linked.IDs {
			err = errors.Join(err, aliases.Put(tx, "", id, linked.IDs))
		}
		return err
	})
}
