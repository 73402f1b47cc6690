package gate

import (
	"context"
	"math/big"
	"time"

	"github.com/tollbar/tollbar/internal/clock"
	"github.com/tollbar/tollbar/internal/store"
)

// idleMark is how often a gate with nothing to decide stores the time.
const idleMark = time.Minute

func (g *Gate) tendClock(ctx context.Context, off time.Duration) {
	if keeper, isKept := g.keys.Store.(*clock.Keeper); isKept {
		_ = keeper.Tend(ctx, off) // the other chores say so if the state is down
	}
}

// ageIn is age, by the latest time that the state has seen since the request was made.
func (a *Approval) ageIn(r store.Reader) (stands bool, err error) {
	if !a.age(r.Now()) {
		return false, nil
	}
	mark, err := clock.Read(r)
	return err == nil && a.age(mark.Latest(a.Record)), err
}

// overdue sums the charges that are in the window only because the clock has
// gone back, a window or more ago, to before their date. Or a clock that was a
// year ahead would use up a limit for a year.
func (c *counter) overdue(r store.Reader, id string, now time.Time) (sum *big.Rat, isBehind bool, err error) {
	if sum = new(big.Rat); c.Window == 0 {
		return sum, false, nil
	}
	mark, err := clock.Read(r)
	setback, since := mark.Behind()
	if err != nil || setback == 0 || now.Sub(since) < c.Window {
		return sum, setback != 0, err
	}
	return sum, true, charges.Each(r, id, c.Horizon, func(_ string, ch storedCharge) bool {
		if ch.Record < setback {
			sum.Add(sum, ch.Amount.rat())
		}
		return true
	})
}
