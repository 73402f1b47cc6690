package ledger

import (
	"errors"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/store"
)

// A policy's text is in the body of the first record that loads it, where checkpoints cover it and exports have it.
// A table finds that record by the policy's digest. Its copy of the text serves once the record has been pruned, since
// a gate may go on deciding by a policy for longer than records are kept.
var policyTexts = store.Table[KeptPolicy]{Name: "policy_texts"}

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
