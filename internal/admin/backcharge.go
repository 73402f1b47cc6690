package admin

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sort"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/findings/watch"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/limit"
	"github.com/tollbar/tollbar/internal/state/store"
)

const chargeBatch = 500

// eachOfType visits a range of records. It does not open those of other types, which would take long.
func eachOfType(
	ctx context.Context, state store.View, after, last int64, kind string, visit func(*ledger.Record) error,
) error {
	mark := []byte(`"type":"` + kind + `"`)
	return ledger.EachStored(ctx, state, after, func(stored store.Record) error {
		if stored.Number > last {
			return ledger.ErrStop
		} else if !bytes.Contains(stored.Header, mark) {
			return nil
		}
		r, err := ledger.Open(stored)
		if err != nil {
			return err
		}
		return visit(&r)
	})
}

// eachRan visits a tool's calls that ran, or with no tool all. One that failed counts, as it does toward any limit.
func (o Operator) eachRan(ctx context.Context, tool string, after, last int64, visit func(*ledger.Record) error) error {
	state, voided := o.store.View(ctx), map[int64]bool{}
	err := eachOfType(ctx, state, after, last, ledger.Voided, func(r *ledger.Record) error {
		voided[r.About] = true
		return nil
	})
	if err != nil {
		return err
	}
	return eachOfType(ctx, state, after, last, string(event.Call), func(r *ledger.Record) error {
		if voided[r.Number] || r.IsErased || r.Decision != event.Allow && !r.DelegatedToHost ||
			tool != "" && r.Tool != tool {
			return nil
		}
		return visit(r)
	})
}

// lastBefore returns the last record that is older than a time.
// A pruned one counts as older, and a damaged one as newer.
func lastBefore(state store.View, t time.Time, last int64) int64 {
	return int64(sort.Search(int(last), func(i int) bool {
		stored, err := ledger.Stored(state, int64(i)+1)
		if errors.Is(err, ledger.ErrPruned) {
			return false
		}
		r, err := ledger.Open(stored)
		return err != nil || !r.Time.Before(t)
	}))
}

// pastCharge is what a recorded call would have been charged.
type pastCharge struct {
	*limit.Charge
	record int64
	time   time.Time
	user   string
}

// chargePast charges a suggested limit for the calls that ran without it, and are still in its window.
func (o Operator) chargePast(ctx context.Context, s watch.Suggestion, after, last int64) (err error) {
	h, err := gate.OpenSuggestion(ctx, s)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, h.Close()) }()
	if len(h.Policy.Limits) == 0 {
		return nil
	}
	var batch []pastCharge
	commit := func() error {
		defer func() { batch = nil }()
		return o.store.Update(ctx, store.Synced, func(tx store.Tx) (err error) {
			for _, ch := range batch {
				err = errors.Join(err, ch.ApplyPast(tx, ch.record, ch.time, ch.user))
			}
			return err
		})
	}
	state := o.store.View(ctx)
	after = max(after, lastBefore(state, state.Now().Add(-h.Policy.Limits[0].Window), last))
	err = o.eachRan(ctx, s.Tool, after, last, func(r *ledger.Record) error {
		charges, err := h.Charges(ctx, r)
		if err != nil {
			return err
		}
		for _, ch := range charges {
			if !slices.ContainsFunc(r.Charges, func(paid ledger.Charge) bool { return paid.Limit == ch.Limit.ID }) {
				batch = append(batch, pastCharge{ch, r.Number, r.Time, r.User})
			}
		}
		if len(batch) < chargeBatch {
			return nil
		}
		return commit()
	})
	if err != nil || batch == nil {
		return err
	}
	return commit()
}
