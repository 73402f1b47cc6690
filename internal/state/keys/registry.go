// Package keys holds a state's signing keys: one for its ledger, and one for
// each agent's permits. The state keeps only their public halves and their URIs.
package keys

import (
	"cmp"
	"crypto"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/permits"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/signing"
	"github.com/tollbar/tollbar/internal/state/store"
)

var (
	registered = store.Table[Key]{Name: "keys"}           // by id
	newest     = store.Table[string]{Name: "latest_keys"} // an id, by owner
)

// Owner is who a key signs for: the ledger, or else an agent, whose name may be empty.
type Owner struct {
	Ledger bool   `json:"ledger"`
	Agent  string `json:"agent"`
}

// Ledger owns the key that signs checkpoints.
var Ledger = Owner{Ledger: true}

func (o Owner) String() string {
	switch {
	case o.Ledger:
		return "the ledger"
	case o.Agent == "":
		return "the agent with no name"
	}
	return fmt.Sprintf("the agent %.100q", o.Agent)
}

func (o Owner) entry() string {
	if o.Ledger {
		return "ledger"
	}
	return "agent-" + digest([]byte(o.Agent), 20)
}

// Status is where a key stands.
type Status string

// The statuses.
const (
	Active  Status = "active"
	Retired Status = "retired" // it signs no more, and what it signed still holds
	Revoked Status = "revoked" // its permits allow no new write
)

// Key is a key as the state knows it.
type Key struct {
	ID string `json:"id"`
	Owner
	Status    Status    `json:"status"`
	Algorithm string    `json:"algorithm"`
	URI       string    `json:"uri"`
	Public    []byte    `json:"public"`           // a DER SubjectPublicKeyInfo
	Origin    string    `json:"origin,omitempty"` // the ledger's name in its checkpoints
	Awaits    []string  `json:"awaits,omitempty"` // older keys of the ledger that have yet to hand over
	Record    int64     `json:"record"`
	Created   time.Time `json:"created"`
}

func digest(data []byte, bytes int) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:bytes])
}

func idOf(public crypto.PublicKey) string { return "k_" + digest(signing.MarshalPublic(public), 10) }

// public is nil for a damaged entry, and then verifies nothing.
func (k *Key) public() crypto.PublicKey {
	public, _ := signing.ParsePublic(k.Public)
	return public
}

// ForCheckpoints returns a ledger's key in the form that checks its checkpoints.
func (k *Key) ForCheckpoints() ledger.NoteKey { return ledger.NewNoteKey(k.Origin, k.public()) }

// ForPermits returns an agent's key in the form that checks its permits.
func (k *Key) ForPermits() permits.Key {
	return permits.Key{ID: k.ID, Agent: k.Agent, Public: k.public()}
}

// List returns every key, oldest first.
func List(r store.Reader) (all []Key, err error) {
	err = registered.Each(r, "", "", func(_ string, k Key) bool {
		all = append(all, k)
		return true
	})
	slices.SortFunc(all, func(a, b Key) int { return cmp.Compare(a.Record, b.Record) })
	return all, err
}

// Find returns the key with an id.
func Find(r store.Reader, id string) (*Key, error) {
	k, found, err := registered.Get(r, "", id)
	if err == nil && !found {
		err = store.Refusal(fmt.Sprintf("there is no key %q in this state; `tollbar keys list` shows them", id))
	}
	return &k, err
}

// JWKS returns the agents' keys that are not revoked.
func JWKS(r store.Reader) ([]byte, error) {
	all, err := List(r)
	if err != nil {
		return nil, err
	}
	var valid []permits.Key
	for _, k := range all {
		if !k.Ledger && k.Status != Revoked {
			valid = append(valid, k.ForPermits())
		}
	}
	return permits.JWKS(valid)
}

// NoteKeys returns every key that the ledger has had.
func NoteKeys(r store.Reader) (found []ledger.NoteKey, err error) {
	all, err := List(r)
	for _, k := range all {
		if k.Ledger {
			found = append(found, k.ForCheckpoints())
		}
	}
	return found, err
}

// latest returns nil if the owner has never had a key.
func latest(r store.Reader, owner Owner) (k *Key, err error) {
	// Outside a transaction, a rotation may come between the two reads.
	for tries := 0; err == nil && (k == nil || k.Status == Retired) && tries < 10; tries++ {
		id, found, failure := newest.Get(r, "", owner.entry())
		if !found {
			return nil, failure
		}
		k, err = Find(r, id)
	}
	return k, err
}

// record saves a key, with the record of what happened to it.
func (k *Key) record(tx store.Tx, kind, replaces, operator string) error {
	named := &ledger.Key{ID: k.ID, Replaces: replaces}
	if k.Ledger {
		named.Verifier = k.ForCheckpoints().String()
	}
	number, err := ledger.Append(tx, ledger.Header{Type: kind, Agent: k.Agent, Key: named},
		ledger.Body{Source: k.URI, Operator: operator})
	if err != nil {
		return err
	}
	k.Record = cmp.Or(k.Record, number)
	return registered.Put(tx, "", k.ID, *k)
}
