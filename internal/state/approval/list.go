package approval

import (
	"cmp"
	"slices"

	"github.com/tollbar/tollbar/internal/state/clock"
	"github.com/tollbar/tollbar/internal/state/store"
)

// position lists the pending requests, soonest to expire first, so that a page takes as long in any state.
func (a Request) position() string {
	if a.Status != Pending {
		return ""
	}
	return store.Instant(a.Expires) + a.ID
}

// Get returns a request as it stands now.
func Get(state store.Reader, id string) (Request, error) {
	a, found, err := approvals.Get(state, "", id)
	if !found {
		return a, cmp.Or(err, error(ErrNoRequest))
	}
	_, err = a.Refresh(state)
	return a, err
}

// IfPending returns a request, and whether it still waits for an answer.
func IfPending(r store.Reader, id string) (a Request, isPending bool, err error) {
	a, _, err = approvals.Get(r, "", id)
	a.age(r.Now())
	return a, a.Status == Pending, err
}

// List lists the requests, oldest first. Without all, only those that wait for an answer.
func List(state store.Reader, all bool) (list []Request, err error) {
	mark, err := clock.Read(state)
	if err != nil {
		return nil, err
	}
	err = approvals.Each(state, "", "", func(_ string, a Request) bool {
		a.age(mark.Latest(a.Record))
		if all || a.Status == Pending {
			list = append(list, a)
		}
		return true
	})
	slices.SortFunc(list, func(a, b Request) int { return cmp.Compare(a.Record, b.Record) })
	return list, err
}

// Waiting returns chosen requests that wait for an answer, soonest to expire first.
func Waiting(state store.View, s store.Search, chosen func(*Request) bool) (store.Page[Request], error) {
	s.After = max(s.After, store.Instant(state.Now()))
	return store.ReadPage(state, approvals, s, func(_ string, a Request) (Request, bool, error) {
		_, err := a.Refresh(state)
		return a, a.Status == Pending && chosen(&a), err
	})
}

// CountWaiting counts the requests that wait, up to a most.
func CountWaiting(state store.View, most int) (int, error) {
	positions, err := state.Select(store.Query{
		Table: approvals.Name, OrderBy: "position", After: store.Instant(state.Now()), Limit: most,
	})
	return len(positions), err
}
