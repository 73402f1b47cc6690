package ledger

import (
	"context"
	"time"

	"github.com/tollbar/tollbar/internal/state/store"
)

// Verification is one finished run of a Verifier over a state.
type Verification struct {
	By      string    `json:"by"`
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended"`
	// UsedKept says that it was given keys or checkpoints that were kept elsewhere, so it could find more.
	UsedKept bool `json:"usedKept,omitempty"`
	Report
}

const lastVerification store.Single[Verification] = "verification"

// LastVerification returns the verification that failed, until another has made up for it, and otherwise the latest.
// It returns nil if there has been none.
func LastVerification(r store.Reader) (*Verification, error) {
	v, found, err := lastVerification.Get(r)
	if !found {
		return nil, err
	}
	return &v, nil
}

// HasFailed reports whether there is a verification, and the ledger did not pass it.
func (v *Verification) HasFailed() bool { return v != nil && !v.Verified }

// Remember stores a verification that has just ended, for every process on the state. Only one that started later and
// could have found the same problem takes the place of a failure.
func Remember(ctx context.Context, s store.Store, v Verification) error {
	return s.Update(ctx, store.Synced, func(tx store.Tx) error {
		v.Ended = tx.Now().UTC()
		last, _ := LastVerification(tx) // a damaged one is replaced
		if last.HasFailed() && (last.UsedKept && !v.UsedKept || v.Verified && v.Started.Before(last.Ended)) {
			return nil
		}
		return lastVerification.Put(tx, v)
	})
}
