package approval

import (
	"slices"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/store"
)

// Shown is a value of an ask's `show`, as its approvers see it.
type Shown struct {
	Name        string `json:"name"`
	Value       string `json:"value"`                 // a text as it is, and any other value as JSON
	Unavailable bool   `json:"unavailable,omitempty"` // its expression failed, and Value says why
}

// String returns the value with its name.
func (s Shown) String() string {
	if s.Unavailable {
		return s.Name + " is unavailable: " + s.Value
	}
	return s.Name + ": " + s.Value
}

// ForCaller returns the request as its own caller may see it. Shown values may be facts that the model must not learn.
func (a Request) ForCaller() Request {
	a.Asks, a.Votes, a.Recalled = slices.Clone(a.Asks), slices.Clone(a.Votes), nil
	for i := range a.Asks {
		a.Asks[i].Shown = nil
	}
	for i := range a.Votes {
		a.Votes[i].Person = event.Person{}
	}
	return a
}

// Covers reports whether the approvers saw each of the asks: with the same approvers, quorum and shown values.
func (a *Request) Covers(r store.Reader, asks []Ask) (bool, error) {
	if slices.ContainsFunc(a.Asks, Ask.hasShown) {
		if _, err := a.loadSubjects(r); err != nil {
			return false, err
		}
	}
	isUnseen := func(ask Ask) bool {
		return !slices.ContainsFunc(a.Asks, func(seen Ask) bool {
			return seen.Check == ask.Check && slices.Equal(seen.Approvers, ask.Approvers) &&
				seen.Needs() == ask.Needs() && seen.ShownDigest == ask.ShownDigest
		})
	}
	return !slices.ContainsFunc(asks, isUnseen), nil
}

func (ask Ask) hasShown() bool { return len(ask.Shown) > 0 }
