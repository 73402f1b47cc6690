package admin

import (
	"context"
	"math"

	"github.com/tollbar/tollbar/internal/findings"
	"github.com/tollbar/tollbar/internal/state/session"
	"github.com/tollbar/tollbar/internal/state/store"
)

// HeldSession is a session whose calls are denied, or must be approved, until findings are dismissed.
type HeldSession struct {
	Agent   string         `json:"agent,omitempty"`
	User    string         `json:"user,omitempty"`
	Session string         `json:"session,omitempty"`
	First   int64          `json:"record,omitempty"` // of its first allowed call
	Holds   []session.Hold `json:"holds"`
}

// HeldSessions returns a page of the sessions that findings hold now.
func (o Operator) HeldSessions(ctx context.Context, after string, most int) (store.Page[HeldSession], error) {
	state := o.store.View(ctx)
	isHolding := map[string]bool{} // by finding
	search := store.Search{After: after, Items: most, Reads: math.MaxInt}
	return session.WithHolds(state, search, func(s *session.Session) (HeldSession, bool, error) {
		held := HeldSession{Agent: s.Agent, User: s.User, Session: s.ID, First: s.First}
		for _, hold := range s.Holds {
			if _, isKnown := isHolding[hold.Finding]; !isKnown {
				f, _, err := findings.Get(state, hold.Finding)
				if err != nil {
					return held, false, err
				}
				isHolding[hold.Finding] = f.Holds
			}
			if isHolding[hold.Finding] {
				held.Holds = append(held.Holds, hold)
			}
		}
		return held, held.Holds != nil, nil
	})
}
