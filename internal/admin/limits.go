package admin

import (
	"cmp"
	"context"

	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/limit"
	"github.com/tollbar/tollbar/internal/state/store"
)

// Counters lists every counter as it stands now, under the policy that a gate last loaded.
func (o Operator) Counters(ctx context.Context) ([]limit.Counter, error) {
	state := o.store.View(ctx)
	inForce, err := gate.LimitsOn(state, nil)
	if err != nil {
		return nil, err
	}
	return limit.List(state, inForce)
}

// Release gives back a counter's charges: all of them, or that of one record.
func (o Operator) Release(ctx context.Context, c limit.Counter, record int64) error {
	return o.store.Update(ctx, store.Synced, func(tx store.Tx) error {
		released, err := limit.ReleaseCounter(tx, c.Key, record)
		if len(released) == 0 {
			return cmp.Or[error](err, store.Refusal("there is no such charge on "+c.ID))
		}
		return o.record(tx, ledger.Header{Type: ledger.Released, Rule: c.Limit, About: record},
			ledger.Body{Released: released})
	})
}
