package gate

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/state/session"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/glob"
)

// This file works out which facts a call or its result may put out of date.

// isLookup guesses that a tool only reads. A lookup whose result never comes makes nothing stale.
// A tool of which nothing is known is taken to change things.
func isLookup(p *policy.Policy, tool string) bool {
	return !glob.MatchAny(p.Watch.Writes, tool) &&
		(glob.MatchAny(p.Watch.Reads, tool) || tooldef.SoundsLikeLookup(tool))
}

// lookupFor returns the tool that the model is told to call for a fact.
func lookupFor(p *policy.Policy, fact *policy.Fact) string {
	i := slices.IndexFunc(fact.From, func(tool string) bool { return isLookup(p, tool) })
	return fact.From[max(i, 0)]
}

// newChange starts the change that a tool's result makes to a fact.
func newChange(p *policy.Policy, fact *policy.Fact, tool string) session.FactChange {
	byLookup := isLookup(p, tool)
	return session.FactChange{
		Name: fact.Name, ByLookup: byLookup, AmendsLookups: !byLookup && isLookup(p, lookupFor(p, fact)),
	}
}

// rangeOf returns the facts that a call's result might replace, as far as the call alone can tell.
func rangeOf(fact *policy.Fact, scope *expr.Scope) session.FactRange {
	if fact.KeyIsInCall && scope.Args != nil {
		if key, err := keyOf(fact, scope); err == nil {
			return session.FactRange{Fact: fact.Name, Key: &key}
		}
	}
	return session.FactRange{Fact: fact.Name}
}

// findChanges works out which facts the call may change if it runs.
func (c *call) findChanges() error {
	if len(c.tool.Facts) == 0 || isLookup(c.policy, c.event.Tool) {
		return nil
	}
	for _, fact := range c.tool.Facts {
		c.changes = append(c.changes, rangeOf(fact, &c.scope))
	}
	return nil
}

// staleError tells the model how to refresh a stale fact. The subject names the key, if that is known. It never
// advises a tool that may change things.
func (w *evalInputs) staleError(fact *policy.Fact, subject string) error {
	advice := "look it up again" + subject + " if a tool can, without repeating a change"
	if tool := lookupFor(w.policy, fact); isLookup(w.policy, tool) {
		advice = "call " + tool + subject
	}
	const format = "a call whose result is not known may have changed the answer; " +
		"%s, and if that does not help, tell the user"
	return &factError{advice: fmt.Sprintf(format, advice)}
}

// updateForUnread returns what follows for the facts when a call's result cannot be read.
func (g *Gate) updateForUnread(e *event.Event, call session.OpenCall) (update session.FactUpdate) {
	budget := new(expr.Budget)
	for _, tool := range call.Tools {
		scope := &expr.Scope{Tool: tool, Caller: &e.Caller, Machine: g.machine, Budget: budget}
		if !call.Shared { // or the arguments may be another call's
			args, _ := g.Policy.Sizes.Loose().Parse(call.Arguments) // absent if the policy did not need them then
			scope.Args, _ = args.(map[string]any)
		}
		for _, name := range slices.Sorted(maps.Keys(g.Policy.Facts)) {
			if fact := g.Policy.Facts[name]; glob.MatchAny(fact.From, tool) {
				change := newChange(g.Policy, fact, tool)
				change.IsUnread = true
				change.AddUnread(rangeOf(fact, scope), scope.Args)
				update = append(update, change)
			}
		}
	}
	return update
}

// prepareRefusedResult returns the change that makes facts stale for a result that is refused before it is read.
// Its call stays open. For any other event the change does nothing.
func (g *Gate) prepareRefusedResult(ctx context.Context, e session.Pairing) (change func(store.Tx) error, err error) {
	var call session.OpenCall
	if e.Type == event.Result {
		call, _, err = session.FindCall(g.store.View(ctx), e)
	}
	update := g.updateForUnread(e.Event, call)
	return func(tx store.Tx) error {
		if len(update) == 0 {
			return nil
		}
		s, err := session.Load(tx, e.Event)
		if err != nil || !s.Made(call) {
			return err
		}
		return s.Learn(tx, e.Event, update, call.Record)
	}, err
}
