// Package control keeps what operators set for every gate on a state: freezes, the pins of tools' definitions with
// what each caller was listed, and applied suggestions.
package control

import (
	"fmt"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/store"
)

// freezes is one list, so that a call pays one read while nobody is frozen.
const freezes store.Single[[]Freeze] = "freezes"

const (
	maxFreezes = 1000
	// maxLaterNotes keeps the list small. The ledger has every note.
	maxLaterNotes = 10
)

// Freeze stops an agent, a user, or with both set, that agent when it acts for that user.
type Freeze struct {
	ID    string    `json:"id"`
	Agent string    `json:"agent,omitempty"`
	User  string    `json:"user,omitempty"`
	By    string    `json:"by"`
	Note  string    `json:"note,omitempty"`
	Since time.Time `json:"since"`

	LaterNotes []Note `json:"laterNotes,omitempty"` // oldest first
}

// Note is what somebody wrote on freezing a caller who was frozen already.
type Note struct {
	By   string    `json:"by"`
	Note string    `json:"note"`
	Time time.Time `json:"time"`
}

// Stops reports whether the freeze stops an agent that acts for a person. Give them with their aliases.
func (f Freeze) Stops(agent string, person event.Person) bool {
	return (f.Agent == "" || f.Agent == agent) && (f.User == "" || person.HasID(f.User))
}

// isNewNote reports whether freezing again says anything that the last time did not.
func (f Freeze) isNewNote(by, note string) bool {
	last := Note{By: f.By, Note: f.Note}
	if len(f.LaterNotes) > 0 {
		last = f.LaterNotes[len(f.LaterNotes)-1]
	}
	return note != "" && (note != last.Note || by != last.By)
}

// IsFrozen reports whether a freeze names the caller's agent, or its user by any id that the issuer gives them.
func IsFrozen(r store.Reader, c *event.Caller) (bool, error) {
	all, err := FreezesOf(r, c)
	return len(all) > 0, err
}

// IsPersonFrozen reports whether a freeze stops a person, whichever agent they use.
func IsPersonFrozen(r store.Reader, person event.Person) (bool, error) {
	all, _, err := freezes.Get(r)
	if err != nil || len(all) == 0 {
		return false, err
	}
	person, err = WithAliases(r, person)
	return slices.ContainsFunc(all, func(f Freeze) bool { return f.Agent == "" && person.HasID(f.User) }), err
}

// FreezesOf returns the freezes that stop a caller.
func FreezesOf(r store.Reader, c *event.Caller) ([]Freeze, error) {
	all, _, err := freezes.Get(r)
	if err != nil || len(all) == 0 {
		return nil, err
	}
	person, err := WithAliases(r, c.Person())
	return slices.DeleteFunc(all, func(f Freeze) bool { return !f.Stops(c.Agent, person) }), err
}

// Freezes lists who is stopped, oldest first.
func Freezes(state store.Reader) ([]Freeze, error) {
	all, _, err := freezes.Get(state)
	return all, err
}

// SetFrozen adds a freeze or a note on one, or takes a freeze away. It returns the freeze as it is or was stored, and
// whether anything changed.
func SetFrozen(tx store.Tx, f Freeze, frozen bool) (stored Freeze, changed bool, err error) {
	f.ID = "fz_" + store.Digest([]any{f.Agent, f.User})[:12]
	all, err := Freezes(tx)
	i := slices.IndexFunc(all, func(other Freeze) bool { return other.ID == f.ID })
	switch {
	case err != nil:
		return f, false, err
	case frozen && i >= 0 && !all[i].isNewNote(f.By, f.Note):
		return all[i], false, nil
	case frozen && i >= 0:
		all[i].LaterNotes = append(all[i].LaterNotes, Note{f.By, f.Note, tx.Now().UTC()})
		all[i].LaterNotes = all[i].LaterNotes[max(len(all[i].LaterNotes)-maxLaterNotes, 0):]
		f = all[i]
	case frozen && len(all) >= maxFreezes:
		return f, false, store.Refusal(
			fmt.Sprintf("%d callers are frozen, which is the most; unfreeze some, or revoke their tokens", maxFreezes))
	case frozen:
		f.Since = tx.Now().UTC()
		all = append(all, f)
	case i < 0:
		return f, false, store.Refusal("there is no such freeze; `tollbar freeze --list` shows them")
	default:
		f = all[i]
		all = slices.Delete(all, i, i+1)
	}
	return f, true, freezes.Put(tx, all)
}
