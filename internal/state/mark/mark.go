// Package mark keeps the marks that allowed calls set. A mark has a name and a key, and stands until a time, for every
// session and caller of the state.
//
// Marks follow the clock, as the charges of limits do: one that has ended stands again if the clock goes back over it.
package mark

import (
	"crypto/rand"
	"reflect"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/spelling"
)

// marks is by Digest.
var marks = store.Table[Mark]{Name: "marks", Expires: func(m Mark) time.Time { return m.Until }}

// Mark is one name and key, as the call that makes it last longest has set it.
type Mark struct {
	ID     string    `json:"id"` // for operators. It is random, since a masked key could be guessed from the digest
	Name   string    `json:"name"`
	Per    []any     `json:"per"`
	Masked bool      `json:"masked,omitempty"` // the call had secrets, which Per does not show
	Erased bool      `json:"erased,omitempty"` // Per and User have been emptied
	User   string    `json:"user,omitempty"`
	Record int64     `json:"record"`
	Set    time.Time `json:"set"`
	Until  time.Time `json:"until"`
	// Otherwise is how the mark would stand without the call of Record, in case that call does not run.
	Otherwise setting `json:"otherwise,omitzero"`
}

// setting is one call's part in a mark.
type setting struct {
	Record int64     `json:"record"`
	Set    time.Time `json:"set"`
	Until  time.Time `json:"until"`
}

// Digest returns what a mark is stored under. All spellings of a key share it.
func Digest(name string, key []any) string { return store.Digest([]any{name, spelling.Fold(key)}) }

// Standing returns the mark that has a digest, and whether it stands now.
func Standing(r store.Reader, digest string) (m Mark, stands bool, err error) {
	m, _, err = marks.Get(r, "", digest)
	return m, r.Now().Before(m.Until), err
}

// Change is a mark that a call sets if it runs.
type Change struct {
	name, digest string
	length       time.Duration
	key, shown   []any
	isMasked     bool
}

// NewChange returns the change that makes a mark stand for a length of time. It reads no state.
func NewChange(name string, key []any, length time.Duration) *Change {
	return &Change{name: name, digest: Digest(name, key), length: length, key: key, shown: key}
}

// Mask takes secrets out of the key that operators will see. With hasSecrets, no record gets the digest either, since
// the key may be made from a secret without looking like one.
func (c *Change) Mask(mask func([]any) []any, hasSecrets bool) {
	c.shown = mask(c.key)
	c.isMasked = hasSecrets || !reflect.DeepEqual(c.shown, c.key)
}

// Recorded returns the change in the form that its call's record has.
func (c *Change) Recorded(now time.Time) ledger.Mark {
	recorded := ledger.Mark{Name: c.name, Until: now.Add(c.length).UTC()}
	if !c.isMasked {
		recorded.Digest = c.digest
	}
	return recorded
}

// Apply sets the mark for the call that has this record. It does not shorten one that stands longer.
func (c *Change) Apply(tx store.Tx, user string, record int64) error {
	old, _, err := marks.Get(tx, "", c.digest)
	now := tx.Now().UTC()
	until := now.Add(c.length)
	if err != nil || old.Otherwise.Until.After(until) {
		return err
	}
	if old.Until.After(until) {
		old.Otherwise = setting{record, now, until}
		return marks.Put(tx, "", c.digest, old)
	}
	id := old.ID
	if id == "" {
		id = "mk_" + strings.ToLower(rand.Text()[:12])
	}
	return marks.Put(tx, "", c.digest, Mark{
		ID: id, Name: c.name, Per: c.shown, Masked: c.isMasked, User: user, Record: record, Set: now, Until: until,
		Otherwise: setting{old.Record, old.Set, old.Until},
	})
}

// Undo takes back the part that the call with this record had in the mark. It never ends a mark that another
// call set, so of several calls that are open at once and then undone, one may keep its mark.
func (c *Change) Undo(tx store.Tx, record int64) error {
	m, _, err := marks.Get(tx, "", c.digest)
	if err != nil || m.Record != record || m.Otherwise.Record == record {
		return err
	}
	if m.Otherwise.Until.IsZero() {
		return Delete(tx, c.digest)
	}
	m.Record, m.Set, m.Until = m.Otherwise.Record, m.Otherwise.Set, m.Otherwise.Until
	return marks.Put(tx, "", c.digest, m)
}

// Delete removes the mark that has a digest, if there is one.
func Delete(tx store.Tx, digest string) error { return marks.Delete(tx, "", digest) }
