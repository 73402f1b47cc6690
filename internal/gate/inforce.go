package gate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/control"
	"github.com/tollbar/tollbar/internal/state/limit"
	"github.com/tollbar/tollbar/internal/state/store"
)

const rerankEvery = 15 * time.Second

// LimitsInForce returns the limits that the gate's next call meets: its policy's, and those of applied suggestions.
func (g *Gate) LimitsInForce(ctx context.Context) (limit.InForce, error) {
	g = g.Current()
	return withSuggested(g.View(ctx), g.limits.InForce(g.Policy.Limits), &g.suggestions)
}

// LimitsOn is LimitsInForce for a gate that would load a policy on a state. With no policy, it is for the latest gate.
func LimitsOn(state store.Reader, p *policy.Policy) (limit.InForce, error) {
	if p == nil {
		return latestLimits(state, new(sync.Map))
	}
	known, err := limit.Match(state, p.Limits)
	if err != nil {
		return nil, err
	}
	return withSuggested(state, known.InForce(p.Limits), new(sync.Map))
}

func latestLimits(state store.Reader, compiled *sync.Map) (limit.InForce, error) {
	inForce, err := limit.Latest(state)
	if inForce == nil || err != nil {
		return nil, err
	}
	return withSuggested(state, inForce, compiled)
}

func withSuggested(state store.Reader, inForce limit.InForce, compiled *sync.Map) (limit.InForce, error) {
	applied, err := control.Applied(state)
	if err != nil {
		return nil, err
	}
	for finding, s := range applied {
		p, err := compileOnce(compiled, s)
		if err != nil {
			return nil, err
		}
		for _, l := range p.Limits {
			inForce.AddSuggested(l, finding)
		}
	}
	return inForce, nil
}

// rerank keeps counters quick to find, by key and by fullness. It goes by the state's latest policy, so that replicas
// with two policies do not undo each other's work.
func (g *Gate) rerank(ctx context.Context) error {
	if !g.isDurable() {
		return nil
	}
	inForce, err := latestLimits(g.View(ctx), &g.suggestions)
	if err == nil {
		err = errors.Join(limit.IndexKeys(ctx, g.keys.Store), limit.Rerank(ctx, g.keys.Store, inForce))
	}
	if err != nil {
		return fmt.Errorf("the counters are not all in order: %w", err)
	}
	return nil
}

// exceeded returns the charges that did not fit their limits.
func (c *call) exceeded() []*limit.Charge {
	return slices.DeleteFunc(slices.Clone(c.charges), func(ch *limit.Charge) bool {
		return !slices.Contains(c.checked, event.Check{ID: ch.Limit.ID})
	})
}
