package ledger

import "slices"

// keyChain works out which keys a verifier may trust. Beside those that it was
// given, that is each key whose record a trusted key has signed. So one key
// is enough to check a ledger, from before a rotation or after it.
type keyChain struct {
	known []NoteKey
	uses  []keyUse // in the same order
}

type keyUse struct {
	added   int64 // its record, or 0 if it was given
	signed  int64 // the largest checkpoint that it signed before any revocation
	revoked bool
}

func (k *keyChain) use(key NoteKey) *keyUse {
	if i := slices.IndexFunc(k.known, func(known NoteKey) bool { return known.String() == key.String() }); i >= 0 {
		return &k.uses[i]
	}
	return nil
}

func (k *keyChain) learn(key NoteKey, record int64) {
	if k.use(key) == nil {
		k.known, k.uses = append(k.known, key), append(k.uses, keyUse{added: record})
	}
}

func (k *keyChain) follow(h Header) {
	if h.Key == nil || h.Number < 1 {
		return
	}
	if key, err := ParseNoteKey(h.Key.Verifier); err == nil { // an agent's key has none
		k.learn(key, h.Number)
		k.use(key).revoked = k.use(key).revoked || h.Type == KeyRevoked
	}
}

func (k *keyChain) credit(signers []NoteKey, size int64) {
	for _, key := range signers {
		if use := k.use(key); !use.revoked {
			use.signed = size
		}
	}
}

// signed returns how many records the trusted keys cover. One pass is enough,
// since keys are learned in the order of their records.
func (k *keyChain) signed() (size int64) {
	for _, use := range k.uses {
		if use.added <= size {
			size = max(size, use.signed)
		}
	}
	return size
}
