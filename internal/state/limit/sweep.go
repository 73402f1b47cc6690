package limit

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/tollbar/tollbar/internal/state/clock"
	"github.com/tollbar/tollbar/internal/state/store"
)

// forever is how long the charges of a limit with no window are kept.
const forever = 100 * 365 * 24 * time.Hour

// The most charges that a transaction deletes of each of many counters, and of one counter alone.
const (
	fewCharges  = 16
	manyCharges = 1000
)

// sweeper deletes charges that can no longer count.
type sweeper struct {
	now     time.Time
	grace   time.Duration
	longest map[string]time.Duration // window, by the name that a limit is counted under
	hasMore map[string]bool          // by counter
}

// Sweep deletes the charges that left the longest window that their limit has had over a grace period ago, and the
// counters that then have none. Until then a charge counts again if the clock or the window moves back over it.
func Sweep(ctx context.Context, s store.Store, grace time.Duration) error {
	state := s.View(ctx)
	mark, err := clock.Read(state)
	if err != nil {
		return err
	}
	w := sweeper{mark.WithoutLeap(), grace, map[string]time.Duration{}, map[string]bool{}}
	err = knownLimits.Each(state, "", "", func(_ string, limit knownLimit) bool {
		w.longest[limit.CountedAs] = max(w.longest[limit.CountedAs], limit.Longest)
		return true
	})
	if err == nil {
		err = counters.ChangeDue(ctx, s, w.now, w.deleting(fewCharges))
	}
	for id := range w.hasMore {
		for err == nil && w.hasMore[id] {
			w.hasMore[id] = false
			err = counters.ChangeEach(ctx, s, []string{id}, w.deleting(manyCharges))
		}
	}
	return err
}

// deleting returns the change that deletes up to so many of a counter's charges.
func (w sweeper) deleting(most int) func(store.Tx, string, counter) error {
	return func(tx store.Tx, id string, c counter) error {
		kept := max(cmp.Or(c.Window, forever), w.longest[c.name()]) + w.grace
		// Sliding takes the old charges out of the total.
		if _, err := c.slide(tx, id, tx.Now()); err != nil {
			return err
		}
		var old []string
		c.SweepAt = time.Time{}
		err := charges.Each(tx, id, "", func(name string, ch storedCharge) bool {
			isOld := name < c.Horizon && ch.Time.Add(kept).Before(w.now)
			if isOld && len(old) < most {
				old = append(old, name)
				return true
			}
			c.SweepAt, w.hasMore[id] = ch.Time.Add(kept), isOld
			return false
		})
		if err != nil {
			return err
		}
		if c.SweepAt.IsZero() {
			return deleteCounter(tx, id, c)
		}
		for _, name := range old {
			c.Others = nil // one that has not slid lately may still have the charge in its total
			err = errors.Join(err, charges.Delete(tx, id, name))
		}
		return errors.Join(err, putCounter(tx, id, c))
	}
}

func deleteCounter(tx store.Tx, id string, c counter) (err error) {
	if c.Alias != "" {
		err = mergedInto.Delete(tx, "", c.Alias)
	}
	return errors.Join(err, counters.Delete(tx, "", id))
}
