package control

import (
	"errors"
	"fmt"

	"github.com/tollbar/tollbar/internal/findings/watch"
	"github.com/tollbar/tollbar/internal/lazymap"
	"github.com/tollbar/tollbar/internal/state/store"
)

// applied has the suggestions that are in force, by their findings' ids.
const applied store.Single[map[string]watch.Suggestion] = "applied"

const maxApplied = 100

// SetApplied puts a finding's suggestion in force, or takes it out.
func SetApplied(tx store.Tx, id string, s watch.Suggestion, inForce bool) error {
	all, _, err := applied.Get(tx)
	delete(all, id)
	if inForce && len(all) >= maxApplied {
		return store.Refusal(fmt.Sprintf("%d suggestions are applied, which is the most; "+
			"move some into the policy, and revert them", maxApplied))
	} else if inForce {
		lazymap.Set(&all, id, s)
	}
	return errors.Join(err, applied.Put(tx, all))
}

// Applied returns the suggestions that are in force, by their findings' ids.
func Applied(r store.Reader) (map[string]watch.Suggestion, error) {
	all, _, err := applied.Get(r)
	return all, err
}
