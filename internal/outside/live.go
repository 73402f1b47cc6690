package outside

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/admission"
	"github.com/tollbar/tollbar/internal/check/judge"
	"github.com/tollbar/tollbar/internal/check/screen"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/outside/decider"
	"github.com/tollbar/tollbar/internal/outside/source"
	"github.com/tollbar/tollbar/internal/policy"
)

// live asks the sources, hook rules and classifiers that a policy names.
type live struct {
	offline // for files
	sources map[string]source.Live
	hooks   map[*policy.Rule]*policy.Server
}

// Connect replaces all of the offline services but the judge with the real ones. Close s even if it fails.
func (s *Services) Connect(p *policy.Policy, postgres source.Opener) (err error) {
	s.Screen, err = p.Screen(true)
	if err != nil {
		return err
	}
	l := live{sources: map[string]source.Live{}, hooks: map[*policy.Rule]*policy.Server{}}
	for _, rule := range p.Rules {
		if rule.Decider == nil {
			continue
		}
		at, err := rule.Decider.Expanded()
		if err != nil {
			return fmt.Errorf("rule %s: %w", rule.Name, err)
		}
		at.Inherited = p.SharedEnvironment()
		l.hooks[rule] = &at
	}
	for name, fact := range p.Facts {
		switch {
		case !fact.IsLive():
			continue
		case fact.URL != "":
			l.sources[name], err = source.HTTP(fact.URL, fact.Headers, p.Sizes)
		default:
			l.sources[name], err = source.SQL(fact.Query, fact.Database, p.Dir, postgres, p.Sizes)
		}
		if err != nil {
			return fmt.Errorf("fact %s: %w", name, err)
		}
		s.closers = append(s.closers, l.sources[name].Close)
	}
	s.Facts, s.Hooks, s.Classifiers = l, l, l
	s.SendsRequests = s.SendsRequests || len(l.sources)+len(l.hooks)+len(s.Screen.Classifiers) > 0
	return nil
}

func (l live) Fetch(ctx context.Context, fact *policy.Fact, key string) (value any, found bool, err error) {
	err = admission.Wait(ctx, func() (err error) {
		ctx, cancel := context.WithTimeout(ctx, fact.Timeout)
		defer cancel()
		value, found, err = l.sources[fact.Name].Lookup(ctx, key)
		return err
	})
	return value, found, err
}

func (l live) AskHook(ctx context.Context, rule *policy.Rule, call decider.Call) Opinion {
	admission.Pause(ctx)
	ctx, cancel := within(ctx, rule.Timeout)
	defer cancel()
	answer, err := decider.Ask(ctx, l.hooks[rule], call)
	return Opinion{answer, err}
}

func (live) Classify(ctx context.Context, pass *screen.Pass) bool {
	if pass.NeedsClassifier() {
		admission.Pause(ctx)
	}
	pass.Classify(ctx)
	return true
}

type liveJudge struct{ client *judge.Judge }

// ConnectJudge replaces the offline judge with the real one, if the policy has a rule for it.
func (s *Services) ConnectJudge(p *policy.Policy) error {
	if !p.UsesJudge {
		return nil
	}
	endpoint, err := p.Judge()
	if err != nil {
		return err
	}
	client := judge.New(endpoint)
	s.Judge, s.SendsRequests = liveJudge{client}, true
	s.closers = append(s.closers, func() error {
		client.Close()
		return nil
	})
	return nil
}

func (j liveJudge) AskJudge(
	ctx context.Context, rules []*policy.Rule, evidence json.RawMessage,
) ([]Opinion, *judge.Ruling) {
	admission.Pause(ctx)
	ctx, cancel := within(ctx, j.client.Timeout)
	defer cancel()
	ruling, err := j.client.Ask(ctx, constraintsOf(rules), evidence)
	opinions := NoOpinions(rules, err)
	for i, v := range ruling.Verdicts {
		opinions[i].Answer = decider.Answer{Verdict: event.Verdict(v.Verdict), Reason: v.Rationale}
	}
	return opinions, &ruling
}

// within is context.WithTimeout, but ends before ctx does, to leave time to record that there was no answer.
func within(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(timeout, time.Until(deadline)*4/5)
	}
	return context.WithTimeout(ctx, timeout)
}

// constraintsOf names each rule, by its id where two have one name.
func constraintsOf(rules []*policy.Rule) (all []judge.Constraint) {
	for _, rule := range rules {
		name := rule.Name
		if slices.ContainsFunc(rules, func(other *policy.Rule) bool { return other != rule && other.Name == name }) {
			name = rule.ID
		}
		all = append(all, judge.Constraint{Name: name, Text: rule.Judge})
	}
	return all
}
