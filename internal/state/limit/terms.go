package limit

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"time"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/number"
)

// Terms is what one limit allows now.
type Terms struct {
	ID      string        `json:"id"`
	Max     json.Number   `json:"max,omitempty"` // or "" if it depends on the call
	MaxFrom string        `json:"maxFrom"`       // a digest of the expression
	Window  time.Duration `json:"window,omitempty"`

	Finding string        `json:"-"` // that suggested it, if it is not the policy's own
	Limit   *policy.Limit `json:"-"` // nil if the terms were read from the state
}

// InForce has the terms of each limit in force, by the name that it is counted under. A nil one says that they are
// not known, and then each counter has the terms of its last charge.
type InForce map[string]Terms

// latestTerms has the limits of the policy that a gate last loaded, for commands that are given no policy.
const latestTerms store.Single[InForce] = "limits-in-force"

// InForce returns the terms of a policy's limits.
func (k Known) InForce(limits []*policy.Limit) InForce {
	all := InForce{}
	for _, limit := range limits {
		all[cmp.Or(k[limit.ID].CountedAs, limit.ID)] = termsFor(limit)
	}
	return all
}

func termsFor(limit *policy.Limit) Terms {
	terms := Terms{ID: limit.ID, MaxFrom: limit.MaxDigest(), Window: limit.Window, Limit: limit}
	if most := limit.FixedMax(); most != nil {
		terms.Max = json.Number(number.Format(most))
	}
	return terms
}

// AddSuggested adds a limit of an applied suggestion, unless the policy has taken over its counters.
func (all InForce) AddSuggested(limit *policy.Limit, finding string) {
	if _, isTaken := all[limit.ID]; !isTaken {
		terms := termsFor(limit)
		terms.Finding = finding
		all[limit.ID] = terms
	}
}

// Latest returns the limits of the policy that a gate last loaded on a state.
func Latest(r store.Reader) (InForce, error) {
	all, _, err := latestTerms.Get(r)
	return all, err
}

// Match returns what Adopt would, and changes nothing.
func Match(r store.Reader, limits []*policy.Limit) (Known, error) {
	_, matched, err := matchLimits(r, limits)
	return matched, err
}

// saveLatest stores the terms of a policy that is being loaded, unless the state has them.
func saveLatest(ctx context.Context, s store.Store, all InForce) error {
	stored, err := Latest(s.View(ctx))
	if err != nil || stored != nil && maps.EqualFunc(stored, all, Terms.isStoredAs) {
		return err
	}
	return s.Update(ctx, store.Written, func(tx store.Tx) error { return latestTerms.Put(tx, all) })
}

// isStoredAs reports whether two terms agree in all that the state keeps of them.
func (t Terms) isStoredAs(other Terms) bool {
	return t.ID == other.ID && t.Max == other.Max && t.MaxFrom == other.MaxFrom && t.Window == other.Window
}

// restate brings a counter to the present, under the terms that are in force.
func (all InForce) restate(r store.Reader, id string, c *counter) error {
	all.applyTo(c)
	_, err := c.slide(r, id, r.Now())
	return err
}

// applyTo gives a counter the window and the max of its limit. Only a call can tell a max that varies.
func (all InForce) applyTo(c *counter) {
	terms, isInForce := all[c.name()]
	if !isInForce {
		return
	}
	c.useWindow(terms.Window)
	c.MaxVaries = terms.Max == ""
	if !c.MaxVaries {
		c.Max, c.MaxFrom = terms.Max, terms.MaxFrom
	}
}
