package gate

import (
	"context"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/session"
	"github.com/tollbar/tollbar/internal/state/store"
)

// OpenAsRun returns a gate for a recording of events, on an empty state in memory. It charges every call and awaits
// its result, whatever the decision. It makes no request for approval and no permit. With config.RemembersAsks, it
// takes each ask as approved and remembered for its session.
func OpenAsRun(ctx context.Context, p *policy.Policy, config Config) (*Instance, error) {
	config.State, config.Rehearsal = store.InMemory, true
	g, err := Open(ctx, p, config)
	if err != nil {
		return nil, err
	}
	g.calls = asRun{}
	return g, nil
}

// asRun is the mode for calls that have already run.
type asRun struct{}

// judge goes on past a deny, to learn what the call is charged. Only arguments that cannot be read stop it.
func (asRun) judge(c *call) error {
	return c.runStages(stages, func() bool { return c.arguments == nil && c.isDenied() })
}

func (asRun) settle(c *call, tx store.Tx, current *session.Session) (d event.Decision, err error) {
	if err := c.checkState(tx, current); err != nil {
		return d, err
	}
	if c.gate.config.RemembersAsks && !c.isDenied() {
		if err := c.recallAnswers(tx); err != nil {
			return d, err
		}
	}
	d = c.decision()
	err = c.persist(tx, current, &d, nil, c.arguments != nil)
	if err == nil && c.gate.config.RemembersAsks && d.Verdict == event.Ask {
		err = approval.RememberForSession(tx, c.event, c.asks(), d.Record, c.policy.SessionExpiry)
	}
	return d, err
}

// committed leaves the detectors to the replay, which reports their findings.
func (asRun) committed(context.Context, *Gate) {}
