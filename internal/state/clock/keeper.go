package clock

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
)

const (
	// Grain is how far the clock moves before a transaction writes the mark again.
	Grain = time.Second
	// jump is how far the clock must outrun this process's own count of time to be logged.
	jump = time.Minute
)

// started is a fixed point on the monotonic clock.
var started = time.Now()

// Keeper is a store whose transactions keep the mark.
type Keeper struct {
	store.Store
	log *slog.Logger

	mu      sync.Mutex
	stored  Mark      // as this process last saw it in the store
	fetched time.Time // when that was, on the monotonic clock
	origin  time.Time // the last reading less the time since started, which is constant until the clock jumps
	peak    time.Time // the highest reading, which may not be stored yet
	setback int64     // the record of the last setback that the peak comes after
}

// Keep returns a Keeper that takes over a store.
func Keep(s store.Store, log *slog.Logger) *Keeper { return &Keeper{Store: s, log: log} }

// Unwrap returns the store itself.
func (k *Keeper) Unwrap() store.Store { return k.Store }

// view lets Read answer from memory.
type view struct {
	store.View
	keeper *Keeper
}

// View returns a view through which Read answers from memory.
func (k *Keeper) View(ctx context.Context) store.View { return view{k.Store.View(ctx), k} }

// Update runs a transaction, and writes the mark first if the clock has moved.
func (k *Keeper) Update(
	ctx context.Context, durability store.Durability, change func(store.Tx) error, plans ...store.Plan,
) error {
	plans = append(plans, marks.Plan)
	var before, after Mark
	err := k.Store.Update(ctx, durability, func(tx store.Tx) (err error) {
		if k.observe(tx.Now()) >= Grain {
			if before, after, err = k.write(tx); err != nil {
				return err
			}
		}
		return change(tx)
	}, plans...)
	if err == nil && !after.Time.IsZero() {
		k.committed(before, after)
	}
	return err
}

// Tend reads the clock for a process that may be idle.
// It writes the mark if that is off by so much, or the clock has gone back.
func (k *Keeper) Tend(ctx context.Context, off time.Duration) error {
	if k.observe(k.Store.View(ctx).Now()) < off {
		return nil
	}
	return k.Update(ctx, store.Written, func(store.Tx) error { return nil })
}

// observe notes a reading of the clock, and returns how far the stored mark lags.
// After a setback that is without bound.
func (k *Keeper) observe(now time.Time) (lag time.Duration) {
	k.mu.Lock()
	defer k.mu.Unlock()
	now = now.UTC() // this drops its monotonic reading
	origin := now.Add(-time.Since(started))
	if ahead := origin.Sub(k.origin); !k.origin.IsZero() && ahead > jump {
		k.log.Warn("the clock has jumped ahead, or this machine has slept", "by", ahead.Round(time.Second), "to", now)
	}
	k.origin = origin
	if now.After(k.peak) {
		k.peak = now
	}
	if k.peak.Sub(now) > jitter || k.stored.Time.Sub(now) > jitter {
		return math.MaxInt64
	}
	return k.peak.Sub(k.stored.Time)
}

// write brings the stored mark up to date, and records a setback.
func (k *Keeper) write(tx store.Tx) (before, after Mark, err error) {
	if before, _, err = marks.Get(tx); err != nil {
		return before, after, err
	}
	k.resetPeak(before)
	after = k.withPeak(before)
	after.move(tx.Now()) // read after the peak, or a pause would look like a setback
	if after.lastSetback() == unrecorded {
		back := &after.Setbacks[len(after.Setbacks)-1]
		body := ledger.Body{Message: fmt.Sprintf("The clock went back from %s.", back.From.Format(time.RFC3339))}
		if back.Record, err = ledger.Append(tx, ledger.Header{Type: ledger.SetBack}, body); err != nil {
			return before, after, err
		}
	} else if after.Time.Sub(before.Time) < Grain { // another process has just written it
		return before, before, nil
	}
	return before, after, marks.Put(tx, after)
}

// committed remembers and logs what write has stored.
func (k *Keeper) committed(before, after Mark) {
	k.resetPeak(after)
	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case after.lastSetback() != before.lastSetback():
		back := after.Setbacks[len(after.Setbacks)-1]
		k.log.Warn("the clock has gone back", "by", back.From.Sub(back.To).Round(time.Second), "to", back.To)
	case k.stored.Time.IsZero() && after.Leap.To.After(before.Time):
		gap := after.Time.Sub(before.Time).Round(time.Second)
		k.log.Warn("the clock has jumped ahead, or this state has lain unused", "by", gap, "to", after.Time)
	}
	k.stored, k.fetched = after, time.Now()
}

// resetPeak drops a peak that may be from before a stored setback, and must not count as one more.
// Only transactions call it, since until one a replica may still show the old time.
func (k *Keeper) resetPeak(m Mark) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if m.lastSetback() != k.setback {
		k.setback, k.peak = m.lastSetback(), m.Time
	}
}

// withPeak moves a mark on to the highest reading that this process has seen.
func (k *Keeper) withPeak(m Mark) Mark {
	k.mu.Lock()
	defer k.mu.Unlock()
	if m.lastSetback() <= k.setback && k.peak.After(m.Time) {
		m.move(k.peak)
	}
	return m
}

// recall returns the mark, and reads it from the store at most once in a Grain.
func (k *Keeper) recall(r store.Reader) (m Mark, err error) {
	k.observe(r.Now())
	k.mu.Lock()
	m, isFresh := k.stored, time.Since(k.fetched) < Grain
	k.mu.Unlock()
	if !isFresh {
		if m, _, err = marks.Get(r); err != nil {
			return m, err
		}
		k.mu.Lock()
		k.stored, k.fetched = m, time.Now()
		k.mu.Unlock()
	}
	return k.withPeak(m), nil
}
