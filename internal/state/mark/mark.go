// Package mark keeps the marks that allowed calls set. A mark has a name and a key, and stands until a time, for every
// session and caller of the state.
//
// Marks follow the clock, as the charges of limits do: one that has ended stands again if the clock goes back over it.
package mark

import (
	"crypto/rand"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/spelling"
)

// marks is by Digest.
var marks = store.Table[row]{Name: "marks", Expires: func(m row) time.Time { return m.Until }}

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
}

// Digest returns what a mark is stored under. All spellings of a key share it.
func Digest(name string, key []any) string { return store.Digest([]any{name, spelling.Fold(key)}) }

// Standing returns the mark that has a digest, and whether it stands now.
func Standing(r store.Reader, digest string) (m Mark, stands bool, err error) {
	stored, _, err := marks.Get(r, "", digest)
	return stored.Mark, r.Now().Before(stored.Until), err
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

// Applied returns a change that an earlier call has applied, by its digest. It can only be undone.
func Applied(digest string) *Change { return &Change{digest: digest} }

// Digest identifies the mark.
func (c *Change) Digest() string { return c.digest }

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
	m, found, err := marks.Get(tx, "", c.digest)
	if err != nil {
		return err
	}
	var all []setting
	if found {
		all = m.settings()
	} else {
		m.ID, m.Name = "mk_"+strings.ToLower(rand.Text()[:12]), c.name
	}
	now := tx.Now().UTC()
	all = withSetting(all, setting{User: user, Record: record, Set: now, Until: now.Add(c.length)})
	if all[0].Record == record {
		m.Per, m.Masked = c.shown, c.isMasked
	}
	m.standBy(all)
	return marks.Put(tx, "", c.digest, m)
}

// Undo takes back the part that the call with this record had in the mark. The mark stands as long as the other calls
// have set it.
func (c *Change) Undo(tx store.Tx, record int64) error {
	m, found, err := marks.Get(tx, "", c.digest)
	if !found {
		return err
	}
	left := slices.DeleteFunc(m.settings(), func(s setting) bool { return s.Record == record && !s.IsFixed })
	if len(left) == 0 {
		return Delete(tx, c.digest)
	}
	if m.Erased { // its key has gone
		left[0].User, left[0].Erased = "", true
	}
	m.standBy(left)
	return marks.Put(tx, "", c.digest, m)
}

// Delete removes the mark that has a digest, if there is one.
func Delete(tx store.Tx, digest string) error { return marks.Delete(tx, "", digest) }
