package approval

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/state/store"
)

// keptFor is how long a request can still be listed after it expires.
// The ledger has its call and its answers for longer.
const keptFor = 90 * 24 * time.Hour

func (a Request) keptUntil() time.Time { return a.Expires.Add(keptFor) }

// Sweep deletes what only an open request needs, the remembered answers that have ended, and old requests.
func Sweep(ctx context.Context, s store.Store) error {
	err := errors.Join(exactTexts.Sweep(ctx, s, nil), askSubjects.Sweep(ctx, s, nil), sweepMemories(ctx, s))
	return errors.Join(err, sweepRequests(ctx, s))
}

// sweepRequests deletes the old requests, but for those that a remembered answer rests on.
func sweepRequests(ctx context.Context, s store.Store) error {
	state, isOld := s.View(ctx), map[string]bool{}
	err := approvals.ChangeDue(ctx, s, state.Now(), func(tx store.Tx, id string, a Request) error {
		if a.keptUntil().After(tx.Now()) { // it was converted from format 1, and its column `expires` is not yet set
			return approvals.Put(tx, "", id, a)
		}
		isOld[id] = true
		return nil
	})
	if err != nil || len(isOld) == 0 {
		return err
	}
	err = memories.Each(state, "", "", func(_ string, m Memory) bool {
		delete(isOld, m.Approval)
		return true
	})
	if err != nil || len(isOld) == 0 {
		return err
	}
	if err := latestApproval.DeleteWhere(ctx, s, func(id string) bool { return isOld[id] }); err != nil {
		return err
	}
	return approvals.ChangeEach(ctx, s, slices.Sorted(maps.Keys(isOld)), func(tx store.Tx, id string, _ Request) error {
		return Erasable{id: id}.Delete(tx)
	})
}
