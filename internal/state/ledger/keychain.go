package ledger

import (
	"math"
	"slices"
)

// keyChain works out which keys a verifier may trust. Beside those that it was
// given, that is each key whose record a trusted key has signed. So one key
// is enough to check a ledger, from before a rotation or after it.
type keyChain struct {
	known   []NoteKey
	uses    []*keyUse // in the same order
	current *keyUse
}

type keyUse struct {
	added int64 // its record, or 0 if it was given
	// until is its successor's record. It vouches for nothing later, so a
	// thief of an old key cannot add to the ledger.
	until  int64
	signed int64 // its largest checkpoint
	// isRecorded says that its record has been read. Until then its checkpoints count for
	// nothing, or an outline could hide that record, and with it the end of the key before.
	isRecorded bool
}

// learn returns what is known of a key, and notes it if it is new.
func (k *keyChain) learn(key NoteKey, record int64) *keyUse {
	i := slices.IndexFunc(k.known, func(known NoteKey) bool { return known.String() == key.String() })
	if i < 0 {
		i, k.known, k.uses = len(k.known), append(k.known, key), append(k.uses,
			&keyUse{added: record, until: math.MaxInt64})
	}
	return k.uses[i]
}

func (k *keyChain) follow(h Header) {
	if h.Type != KeyAdded || h.Key == nil || h.Number < 1 {
		return
	}
	if key, err := ParseNoteKey(h.Key.Verifier); err == nil { // an agent's key has none
		if k.current != nil {
			k.current.until = min(k.current.until, h.Number)
		}
		k.current = k.learn(key, h.Number)
		k.current.isRecorded = true
	}
}

func (k *keyChain) credit(signers []NoteKey, size int64) {
	for _, key := range signers {
		if use := k.learn(key, 0); use.isRecorded {
			use.signed = size
		}
	}
}

// vouches reports whether a known key is trusted, and may sign for so many records.
func (k *keyChain) vouches(key NoteKey, size int64) bool {
	use := k.learn(key, 0)
	return use.added <= k.signed() && size <= use.until
}

// signed returns how many records the trusted keys cover. One pass is enough,
// since keys are learned in the order of their records.
func (k *keyChain) signed() (size int64) {
	for _, use := range k.uses {
		if use.added <= size {
			size = max(size, min(use.signed, use.until))
		}
	}
	return size
}
