package ledger

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/store"
)

// A policy's text is in the body of the first record that loads it, where checkpoints cover it and exports have it.
// A table finds that record by the policy's digest. Its copy of the text serves once the record has been pruned, since
// a gate may go on deciding by a policy for longer than records are kept.
var policyTexts = store.Table[KeptPolicy]{Name: "policy_texts"}

// digestKey holds the state's key for the digests of policies with secrets. No record or export has it.
const digestKey store.Single[string] = "policy-digest-key"

// KeyedDigest returns the digest that stands for a policy's fingerprint, or "" if the state has no key yet.
func KeyedDigest(r store.Reader, fingerprint string) (string, error) {
	key, found, err := digestKey.Get(r)
	if !found || err != nil {
		return "", err
	}
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(fingerprint))
	return hex.EncodeToString(mac.Sum(nil)), nil
}

// MakeDigestKey gives the state its key, unless it has one.
func MakeDigestKey(tx store.Tx) error {
	if _, found, err := digestKey.Get(tx); found || err != nil {
		return err
	}
	return digestKey.Put(tx, rand.Text())
}

// KeptPolicy is the text of a policy, and the record that has it.
type KeptPolicy struct {
	Record int64        `json:"record"`
	Text   *policy.Text `json:"text"` // nil if the ledger has none, as for a policy that only format 1 saw
}

// HasPolicyText reports whether the state has a policy's text. It decodes nothing, since every start of a gate asks.
func HasPolicyText(r store.Reader, digest string) (bool, error) {
	row, err := r.Get(store.Key{Table: policyTexts.Name, ID: digest})
	return row != nil, err
}

// NeedsPolicyText reports whether the next record that loads a policy should have its text.
func NeedsPolicyText(r store.Reader, digest string) (bool, error) {
	kept, _, err1 := policyTexts.Get(r, "", digest)
	pruning, err2 := ReadPruning(r)
	return kept.Record <= pruning.Through, errors.Join(err1, err2)
}

// AppendPolicy records that a policy comes into force. Text is nil if an earlier record has it.
func AppendPolicy(tx store.Tx, digest, file string, text *policy.Text) error {
	number, err := Append(tx, Header{Type: PolicyLoaded, Policy: digest}, Body{Source: file, PolicyText: text})
	if err != nil || text == nil {
		return err
	}
	return policyTexts.Put(tx, "", digest, KeptPolicy{number, text})
}

// ReadPolicy returns the text of the policy that has a digest.
func ReadPolicy(r store.View, digest string) (KeptPolicy, error) {
	kept, found, err := policyTexts.Get(r, "", digest)
	if !found {
		return kept, err
	}
	page, err := r.Records(kept.Record-1, 1)
	if err != nil || len(page) == 0 || page[0].Number != kept.Record {
		return kept, err
	}
	record, err := Open(page[0])
	kept.Text = nil
	if err == nil && record.Policy == digest {
		kept.Text = record.PolicyText
	}
	return kept, err
}
