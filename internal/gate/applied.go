package gate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/ledger"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/store"
	"github.com/tollbar/tollbar/internal/watch"
)

// applied has one entry, with the suggestions that are in force by their findings' ids.
const applied store.Table[map[string]watch.Suggestion] = "applied"

const (
	maxApplied  = 100
	chargeBatch = 500
)

func setApplied(tx store.Tx, id string, s watch.Suggestion, inForce bool) error {
	all, _, err := applied.Get(tx, "", onlyEntry)
	if delete(all, id); inForce && len(all) >= maxApplied {
		return store.Refusal(fmt.Sprintf("%d suggestions are applied, which is the most; move some into the policy, and revert them", maxApplied))
	} else if inForce {
		set(&all, id, s)
	}
	return errors.Join(err, applied.Put(tx, "", onlyEntry, all))
}

func compileSuggestion(s watch.Suggestion) (*policy.Policy, error) {
	return policy.Load("suggestion", policy.Options{Text: s.Policy()})
}

// addApplied can only tighten, since it adds rules and limits and takes nothing else.
func (c *call) addApplied() {
	if c.applied, _, c.broken = applied.Get(c.state, "", onlyEntry); c.applied == nil {
		c.applied = map[string]watch.Suggestion{}
	}
	for _, id := range slices.Sorted(maps.Keys(c.applied)) {
		s := c.applied[id]
		if s.Tool != "" && s.Tool != c.event.Tool {
			continue
		}
		p, known := c.suggestions.Load(s.YAML)
		if !known {
			if p, c.broken = compileSuggestion(s); c.broken != nil {
				return
			}
			c.suggestions.Store(s.YAML, p)
		}
		c.tool = c.tool.Tightened(p.(*policy.Policy).Tool(c.event.Tool, nil))
	}
}

// appliedHasChanged keeps a call that was judged before `apply` from slipping past the count.
func (c *call) appliedHasChanged(tx store.Tx) (bool, error) {
	if c.applied == nil {
		return false, nil
	}
	now, _, err := applied.Get(tx, "", onlyEntry)
	return !maps.Equal(now, c.applied), err
}

// eachRan visits the calls in a range of records that ran and that a suggestion is for, with a gate that has only that.
func (o Operator) eachRan(ctx context.Context, s watch.Suggestion, after, last int64, visit func(*History, *ledger.Record) error) (err error) {
	p, err := compileSuggestion(s)
	if err != nil {
		return err
	}
	h, err := OpenHistory(ctx, p, Config{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, h.Close()) }()
	errEnd := errors.New("the end")
	err = ledger.EachStored(ctx, o.Store.View(ctx), after, func(stored store.Record) error {
		if stored.Number > last {
			return errEnd
		} else if !bytes.Contains(stored.Header, []byte(`"type":"call"`)) {
			return nil
		}
		r, err := ledger.Open(stored)
		if err != nil || r.IsErased || r.Decision != event.Allow && !r.Handed || s.Tool != "" && r.Tool != s.Tool {
			return err
		}
		return visit(h, &r)
	})
	if errors.Is(err, errEnd) {
		return nil
	}
	return err
}

// pastCharge is what a recorded call would have been charged.
type pastCharge struct {
	*charge
	record int64
}

// chargePast charges a suggested limit for the calls that ran without it, and are still in its window.
func (o Operator) chargePast(ctx context.Context, s watch.Suggestion, after, last int64) error {
	var batch []pastCharge
	commit := func() error {
		defer func() { batch = nil }()
		return o.Store.Update(ctx, store.Synced, func(tx store.Tx) (err error) {
			for _, ch := range batch {
				err = errors.Join(err, ch.applyOnce(tx))
			}
			return err
		})
	}
	now := o.Store.View(ctx).Now()
	err := o.eachRan(ctx, s, after, last, func(h *History, r *ledger.Record) error {
		if len(h.Policy.Limits) == 0 || now.Sub(r.Time) >= h.Policy.Limits[0].Window {
			return nil
		}
		c := h.newCall(ctx, eventOf(r))
		c.judge()
		for _, ch := range c.charges {
			if ch.now = r.Time; !slices.ContainsFunc(r.Charges, func(paid ledger.Charge) bool { return paid.Limit == ch.limit.ID }) {
				batch = append(batch, pastCharge{ch, r.Number})
			}
		}
		if len(batch) >= chargeBatch {
			return commit()
		}
		return c.broken
	})
	if err != nil || batch == nil {
		return err
	}
	return commit()
}

func (ch pastCharge) applyOnce(tx store.Tx) error {
	id, name := ch.key.Counter, chargeName(ch.now, ch.record)
	if _, paid, err := charges.Get(tx, id, name); paid || err != nil {
		return err
	}
	if err := ch.loadCounter(tx, ch.per); err != nil || name <= ch.counter.Horizon { // it has left the window since
		return err
	}
	return ch.apply(tx, ch.record)
}
