package approval

import (
	"errors"

	"github.com/tollbar/tollbar/internal/state/store"
)

// Outcome returns what people made of a request that has been refreshed. One that they approved counts as Approved,
// whether it was then used, expired or was superseded.
func (a *Request) Outcome() Status {
	if a.Status == Used || a.By != "" && a.Status != Denied {
		return Approved
	}
	return a.Status
}

// GetEach returns requests as they stand now. It leaves out those that have been erased, or are too old to be kept.
func GetEach(state store.View, ids []string) (found []Request, err error) {
	err = state.ReadTogether(func(r store.Reader) (failure error) {
		found = nil
		for _, id := range ids { // it goes on after an error, so that all its reads can be batched
			a, err := Get(r, id)
			if err == nil {
				found = append(found, a)
			} else if !errors.Is(err, ErrNoRequest) {
				failure = err
			}
		}
		return failure
	})
	return found, err
}
