package findings

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/findings/watch"
	"github.com/tollbar/tollbar/internal/state/store"
)

// maxFindings is how many findings are kept, besides those in force.
const maxFindings = 1000

// Sweep deletes the detectors' expired memories, and the findings that are beyond the bound.
func Sweep(ctx context.Context, s store.Store) error {
	return errors.Join(watch.Sweep(ctx, s), trimFindings(ctx, s))
}

// trimFindings keeps those that are in force, and of the others the newest that matter most.
func trimFindings(ctx context.Context, s store.Store) error {
	all, err := List(s.View(ctx))
	all = slices.DeleteFunc(all, isInForce)
	if len(all) <= maxFindings {
		return err
	}
	rank := func(f watch.Finding) int {
		if f.Status != watch.Open {
			return 0
		}
		return 1 + slices.Index([]string{watch.Low, watch.Medium, watch.High}, f.Severity)
	}
	slices.SortStableFunc(all, func(a, b watch.Finding) int { return rank(a) - rank(b) })
	old := map[string]bool{}
	for _, f := range all[:len(all)-maxFindings] {
		old[f.ID] = true
	}
	return findings.DeleteWhere(ctx, s, func(f watch.Finding) bool { return old[f.ID] && !isInForce(f) })
}

// EraseBefore erases the findings that were raised before a time.
func EraseBefore(ctx context.Context, s store.Store, t time.Time) error {
	return erase(ctx, s, func(f watch.Finding) bool { return f.Time.Before(t) })
}

// EraseUser erases the findings about a user, and what the detectors remember of them.
func EraseUser(ctx context.Context, s store.Store, user string) error {
	err := erase(ctx, s, func(f watch.Finding) bool { return f.User == user })
	return errors.Join(err, watch.ForgetUser(ctx, s, user))
}

// erase deletes the chosen findings. Of one that is in force, it leaves only what an operator needs to end it.
func erase(ctx context.Context, s store.Store, chosen func(watch.Finding) bool) error {
	unwatched := CatchUp(ctx, s)
	ids, err := findings.IDsWhere(s.View(ctx), func(_ string, f watch.Finding) bool { return chosen(f) })
	return errors.Join(unwatched, err,
		findings.ChangeEach(ctx, s, ids, func(tx store.Tx, id string, f watch.Finding) error {
			if !isInForce(f) {
				return findings.Delete(tx, "", id)
			}
			f.Session, f.Explanation, f.Records = "", "Its evidence has been erased.", []int64{}
			if !f.Suggestion.NamesUser() {
				f.User = ""
			}
			return findings.Put(tx, "", id, f)
		}))
}
