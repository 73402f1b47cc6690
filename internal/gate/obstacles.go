package gate

import (
	"context"
	"errors"
	"slices"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/findings"
	"github.com/tollbar/tollbar/internal/findings/watch"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/session"
)

// Obstacles are what would deny the call of a request now, even if it were approved.
type Obstacles struct {
	IsFrozen  bool               // its agent or its user
	StoppedBy string             // the finding that has stopped the session that asked
	IsDropped bool               // the policy no longer allows its tool
	Limits    []event.Evaluation // that have no room for it
}

// Any reports whether there is an obstacle.
func (o Obstacles) Any() bool {
	return o.IsFrozen || o.StoppedBy != "" || o.IsDropped || len(o.Limits) > 0
}

// ObstaclesTo finds the obstacles to an open request, given the record of the call that asked. It changes nothing and
// asks no outside service, so it leaves out a limit that needs a lookup which the record lacks.
func (g *Gate) ObstaclesTo(ctx context.Context, a *approval.Request, asked *ledger.Record) (o Obstacles, err error) {
	g = g.Current()
	e := eventOf(asked)
	e.Type, e.Session, e.Caller.Agent, e.Caller.User = event.Call, a.Session, a.Agent, a.User
	e.Tool, e.Arguments, e.Cwd = a.Tool, a.Arguments, a.Cwd
	c := g.newCall(ctx, e)
	if err := c.checkFrozen(); err != nil {
		return o, err
	}
	o.IsFrozen = c.frozen
	if o.StoppedBy, err = c.stoppingFinding(); err != nil {
		return o, err
	}
	c.findTool(nil)
	o.IsDropped = !c.tool.Listed && !g.isDry("")
	if err := c.addApplied(); err != nil || len(c.tool.Limits) == 0 {
		return o, err
	}
	e.Arguments, e.Cwd = a.ExactOrMasked(c.inputs.state, g.keys) // counters are kept by the exact values
	o.Limits, err = c.fullLimits(asked)
	return o, err
}

// stoppingFinding returns the id of the finding that has frozen the call's session, or "".
func (c *call) stoppingFinding() (string, error) {
	s, err := session.Load(c.inputs.state, c.event)
	if err != nil || c.gate.isDry("") {
		return "", err
	}
	for _, h := range s.Holds {
		f, _, err := findings.Get(c.inputs.state, h.Finding)
		if err != nil {
			return "", err
		}
		if f.Holds && h.Response == watch.Freeze {
			return h.Finding, nil
		}
	}
	return "", nil
}

// fullLimits returns the enforced limits that would deny the call, by the facts in its record and the counters now.
func (c *call) fullLimits(asked *ledger.Record) (full []event.Evaluation, err error) {
	c.inputs.project.isPast = true
	c.readFrom(asked, nil)
	c.scope.Inputs = withoutLookups{c.scope.Inputs.(recordedInputs)}
	c.scope.Budget = &c.budget
	if err := errors.Join(c.findRoot(), c.parse(), c.classify()); err != nil {
		return nil, err
	}
	for _, l := range c.tool.Limits {
		if l.Else == event.Deny && !c.gate.isDry(l.Mode) && c.applies(&l.Check) {
			c.measure(l)
		}
	}
	for _, ch := range c.charges {
		total, err := ch.Peek(c.inputs.state)
		if err != nil {
			return nil, err
		}
		if excessOf(ch, total).Sign() > 0 {
			why := c.overBy(ch, total)
			full = append(full, event.Evaluation{Rule: ch.Limit.Name, Verdict: event.Deny, Rationale: why})
		}
	}
	return full, c.inputs.stateErr
}

// withoutLookups answers a fact with a live source only from the record.
type withoutLookups struct{ recordedInputs }

func (in withoutLookups) Fact(name, key string) (any, bool, error) {
	isRecorded := slices.ContainsFunc(in.past.Facts, func(f ledger.Fact) bool { return f.Name == name && f.Key == key })
	if !isRecorded && in.policy.Facts[name].IsLive() {
		return nil, false, sourceError(name, errNotRecorded)
	}
	return in.recordedInputs.Fact(name, key)
}
