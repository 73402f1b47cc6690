package limit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/spelling"
)

// This file gives each limit of a policy the counters that it had under an earlier policy, even if it has been renamed.

// knownLimits has each limit that a gate has loaded on this state, by its id.
var knownLimits = store.Table[knownLimit]{Name: "limits"}

type knownLimit struct {
	CountedAs string `json:"countedAs"` // the name in its counters' ids, which is the first one that it had
	Measure   string `json:"measure"`   // a digest of its tools, `sum` and `per`
	Terms     string `json:"terms"`     // a digest of its `when` and `window`
	Folded    bool   `json:"folded"`    // counters that differ only in spelling have been merged
	// FoldedUntil is the last record at the time when the limit became exact.
	FoldedUntil int64 `json:"foldedUntil,omitempty"`
	// Longest is the longest window that it has had, for which its charges are kept.
	Longest time.Duration `json:"longest,omitempty"`
	Loaded  int64         `json:"loaded"` // highest for the limits of the latest policy
}

// Known is what the state knows of a policy's limits, by id. With a nil one, each is counted under its own id.
type Known map[string]knownLimit

// Adopt matches a policy's limits with the counters that they had under earlier policies, and notes that they are in
// force. It writes only if the limits differ from those of the latest policy.
func Adopt(ctx context.Context, s store.Store, limits []*policy.Limit) (matched Known, err error) {
	if len(limits) > 0 {
		matched, err = adoptCounters(ctx, s, limits)
	}
	if err == nil {
		err = saveLatest(ctx, s, matched.InForce(limits))
	}
	if err != nil {
		return nil, fmt.Errorf("the limits cannot be matched with their counters: %w", err)
	}
	return matched, nil
}

func adoptCounters(ctx context.Context, s store.Store, limits []*policy.Limit) (Known, error) {
	known, matched, err := matchLimits(s.View(ctx), limits)
	if err != nil || isSubset(matched, known) {
		return matched, err
	}
	if err := foldCounters(ctx, s, known, matched); err != nil {
		return nil, err
	}
	return saveLimits(ctx, s, limits)
}

func isSubset(part, whole map[string]knownLimit) bool {
	for id, limit := range part {
		if whole[id] != limit {
			return false
		}
	}
	return true
}

// saveLimits stores what is known of the limits. It matches again in the transaction, so that gates which start
// together agree.
func saveLimits(ctx context.Context, s store.Store, limits []*policy.Limit) (matched map[string]knownLimit, err error) {
	err = s.Update(ctx, store.Synced, func(tx store.Tx) (err error) {
		_, matched, err = matchLimits(tx, limits)
		for id, limit := range matched {
			err = errors.Join(err, knownLimits.Put(tx, "", id, limit))
		}
		return err
	})
	return matched, err
}

// matchLimits returns the limits that the state knows, and the entries that it should have for these.
func matchLimits(r store.Reader, limits []*policy.Limit) (known, matched map[string]knownLimit, err error) {
	known, matched = map[string]knownLimit{}, map[string]knownLimit{}
	used, latest := map[string]bool{}, int64(0)
	err = knownLimits.Each(r, "", "", func(id string, limit knownLimit) bool {
		known[id], used[limit.CountedAs], latest = limit, true, max(latest, limit.Loaded)
		return true
	})
	last, unread := r.LastRecord()
	inherited := inheritLimits(known, limits)
	for _, limit := range limits {
		entry, isInherited := inherited[limit.ID]
		if !isInherited {
			entry.CountedAs = limit.ID
			for used[entry.CountedAs] { // a renamed limit has taken this name's counters along
				entry.CountedAs += "/" // no limit's name ends so
			}
		}
		if entry.Folded && limit.Exact {
			entry.FoldedUntil = last
		}
		entry.Measure, entry.Terms, entry.Folded, entry.Loaded = measureOf(limit), termsOf(limit), !limit.Exact, latest
		entry.Longest = max(entry.Longest, cmp.Or(limit.Window, forever))
		matched[limit.ID] = entry
	}
	if !isSubset(matched, known) {
		for id, limit := range matched {
			limit.Loaded = latest + 1
			matched[id] = limit
		}
	}
	return known, matched, errors.Join(err, unread)
}

// inheritLimits returns the known limit that each one goes on from, by id. No two get the same counters.
// The closest matches are made first, and of equal ones those with the most recently loaded limits.
func inheritLimits(known map[string]knownLimit, limits []*policy.Limit) map[string]knownLimit {
	type match struct {
		id        string
		closeness int
		old       knownLimit
	}
	var matches []match
	for _, limit := range limits {
		measure, terms := measureOf(limit), termsOf(limit)
		for _, oldID := range slices.Sorted(maps.Keys(known)) {
			old := known[oldID]
			closeness := slices.Index([]bool{
				old.Measure == measure && oldID == limit.ID,
				old.Measure == measure && old.Terms == terms,
				oldID == limit.ID,
				old.Measure == measure,
			}, true)
			if closeness >= 0 {
				matches = append(matches, match{limit.ID, closeness, old})
			}
		}
	}
	slices.SortStableFunc(matches, func(a, b match) int {
		return cmp.Or(cmp.Compare(a.closeness, b.closeness), cmp.Compare(b.old.Loaded, a.old.Loaded))
	})
	inherited, taken := map[string]knownLimit{}, map[string]bool{}
	for _, m := range matches {
		if _, isMatched := inherited[m.id]; !isMatched && !taken[m.old.CountedAs] {
			inherited[m.id], taken[m.old.CountedAs] = m.old, true
		}
	}
	return inherited
}

func measureOf(limit *policy.Limit) string { return store.Digest(limit.Measure())[:16] }

func termsOf(limit *policy.Limit) string {
	return store.Digest([]any{limit.Condition(), limit.Window.String()})[:16]
}

// foldCounters merges the counters that were kept by exact keys, for the limits that now fold them.
// One whose key is masked or erased cannot be folded here, and is merged when a call next has that key.
func foldCounters(ctx context.Context, s store.Store, known, matched map[string]knownLimit) error {
	var names []string
	for id, limit := range matched {
		if old := known[id]; limit.Folded && (!old.Folded || old.CountedAs != limit.CountedAs) {
			names = append(names, limit.CountedAs)
		}
	}
	if names == nil {
		return nil
	}
	var merges [][2]string
	err := counters.Each(s.View(ctx), "", "", func(id string, c counter) bool {
		for _, name := range names {
			if counterID(name, c.Per) != id {
				continue
			}
			if folded := counterID(name, spelling.Fold(c.Per)); folded != id {
				merges = append(merges, [2]string{id, folded})
			}
		}
		return true
	})
	if err != nil {
		return err
	}
	for batch := range slices.Chunk(merges, store.BatchSize) {
		err := s.Update(ctx, store.Synced, func(tx store.Tx) (err error) {
			for _, merge := range batch {
				err = errors.Join(err, mergeCounter(tx, merge[0], merge[1]))
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
