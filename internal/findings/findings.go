package findings

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/tollbar/tollbar/internal/findings/watch"
	"github.com/tollbar/tollbar/internal/state/control"
	"github.com/tollbar/tollbar/internal/state/store"
)

// position lists the findings newest first.
func position(f watch.Finding) string { return fmt.Sprintf("%016x%s", math.MaxInt64-f.Record, f.ID) }

func statusOf(f watch.Finding) string { return f.Status }

// ErrNotFound is the refusal for an id that names none.
var ErrNotFound = store.Refusal("there is no such finding; `tollbar findings list` shows them")

// Get returns a finding, if there is one with that id.
func Get(r store.Reader, id string) (f watch.Finding, found bool, err error) {
	return findings.Get(r, "", id)
}

// List returns every finding, oldest first.
func List(r store.Reader) (all []watch.Finding, err error) {
	err = findings.Each(r, "", "", func(_ string, f watch.Finding) bool {
		all = append(all, f)
		return true
	})
	slices.SortFunc(all, func(a, b watch.Finding) int {
		return cmp.Or(cmp.Compare(a.Record, b.Record), cmp.Compare(a.Detector, b.Detector))
	})
	return all, err
}

// Newest returns those with a status, or with any for "". It does not wait for the detectors.
func Newest(state store.View, s store.Search, status string) (store.Page[watch.Finding], error) {
	s.Status = status
	return store.ReadPage(state, findings, s, func(_ string, f watch.Finding) (watch.Finding, bool, error) {
		return f, true, nil
	})
}

// CountOpen counts the open findings, however old they are, up to a bound.
func CountOpen(state store.View, most int) (int, error) {
	open, err := state.Select(store.Query{
		Table: findings.Name, Column: "status", From: watch.Open, To: watch.Open, OrderBy: "position", Limit: most,
	})
	return len(open), err
}

// isInForce reports that a finding changes decisions, so that only an operator may end it.
func isInForce(f watch.Finding) bool {
	return f.Status == watch.Applied || f.Holds
}

// SetStatus applies, reverts or dismisses a finding, and reports whether that changed anything.
func SetStatus(tx store.Tx, id, status string) (f watch.Finding, changed bool, err error) {
	f, found, err := Get(tx, id)
	switch {
	case !found:
		return f, false, cmp.Or[error](err, ErrNotFound)
	case f.Status == status:
		return f, false, nil
	case status == watch.Dismissed && f.Holds:
		f.Holds = false
	case status == watch.Reverted && f.Status != watch.Applied:
		return f, false, store.Refusal(fmt.Sprintf("finding %s is %s, and not applied", id, f.Status))
	case status == watch.Dismissed && f.Status == watch.Applied:
		return f, false, store.Refusal(fmt.Sprintf("finding %s is applied; revert it instead", id))
	}
	if status != watch.Dismissed || f.Status != watch.Applied {
		f.Status = status
	}
	if status != watch.Dismissed {
		err = control.SetApplied(tx, id, f.Suggestion, status == watch.Applied)
	}
	return f, true, errors.Join(err, findings.Put(tx, "", id, f))
}
