package console

import (
	"net/url"
	"slices"

	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
)

// linkCounters gives each limit that a call met a link to its counter, and the record that gave its charge back.
func linkCounters(search *ledger.Search, checks []check, call *ledger.Record, followers []*ledger.Record) error {
	for _, charge := range slices.Concat(call.Charges, call.Exceeded) {
		i := slices.IndexFunc(checks, func(c check) bool { return c.id == charge.Limit })
		if i < 0 {
			continue
		}
		checks[i].Counter = Path + "/limits?" + url.Values{"counter": {charge.Counter}}.Encode()
		if checks[i].Charge == nil {
			continue
		}
		release, err := nextWholeRelease(search, charge.Counter, call.Number)
		if err != nil {
			return err
		}
		for _, later := range slices.Concat(release, followers) {
			if later.GivesBack(call.Number, charge) {
				checks[i].GivenBack = later
			}
		}
	}
	return nil
}

// nextWholeRelease returns the first record after a call in which an operator gave back all of a counter, if any.
// Such a record is about no one call.
func nextWholeRelease(search *ledger.Search, counter string, call int64) (found []*ledger.Record, err error) {
	releases, err := search.Find(ledger.Filter{Type: ledger.Released, Counter: counter})
	if err != nil {
		return nil, err
	}
	err = releases.After(call).EachStored(func(stored store.Record) error {
		r, damage := ledger.Open(stored)
		if damage == nil && r.About == 0 {
			found = append(found, &r)
			return ledger.ErrStop
		}
		return nil
	})
	return found, err
}
