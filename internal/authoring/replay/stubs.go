package replay

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"github.com/tollbar/tollbar/internal/check/judge"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/outside"
	"github.com/tollbar/tollbar/internal/outside/decider"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/policy/factfile"
)

// Down is a test's word for a hook rule or a judge that gives no answer.
const Down event.Verdict = "down"

// Comparison is a test's verdict beside the real judge's.
type Comparison struct {
	Rule      string
	Want, Got event.Verdict // Got is Down if the judge gave none
	Rationale string
}

// stubs answers as a test's steps say, and leaves the rest to the services that it wraps.
type stubs struct {
	wrapped  outside.Services
	tables   map[string]map[string]any // by fact; nil for one whose source is down
	verdicts map[string]event.Verdict  // by rule
	compare  func(Comparison)          // if set, the wrapped judge is asked too
}

// wrap puts the stubs in front of s.
func (st *stubs) wrap(s *outside.Services) {
	st.wrapped = *s
	s.Facts, s.Hooks, s.Judge = st, st, st
}

func (st *stubs) Table(fact *policy.Fact) (factfile.Table, error) {
	table, isStubbed := st.tables[fact.Name]
	if !isStubbed {
		return st.wrapped.Facts.Table(fact)
	}
	if table == nil {
		return nil, errors.New("the test has its source down")
	}
	return factfile.Map(table), nil
}

func (st *stubs) Fetch(ctx context.Context, fact *policy.Fact, key string) (any, bool, error) {
	if _, isStubbed := st.tables[fact.Name]; !isStubbed {
		return st.wrapped.Facts.Fetch(ctx, fact, key)
	}
	table, err := st.Table(fact)
	if err != nil {
		return nil, false, err
	}
	value, found := table.Find(key)
	return value, found, nil
}

func (st *stubs) AskHook(ctx context.Context, rule *policy.Rule, call decider.Call) outside.Opinion {
	if verdict, ok := st.verdicts[rule.Name]; ok {
		return opinionOf(verdict)
	}
	return st.wrapped.Hooks.AskHook(ctx, rule, call)
}

// AskJudge allows under each rule that the test gives no verdict for.
func (st *stubs) AskJudge(
	ctx context.Context, rules []*policy.Rule, evidence json.RawMessage,
) ([]outside.Opinion, *judge.Ruling) {
	var actual, opinions []outside.Opinion
	if st.compare != nil {
		actual, _ = st.wrapped.Judge.AskJudge(ctx, rules, evidence)
	}
	for i, rule := range rules {
		want := cmp.Or(st.verdicts[rule.Name], event.Allow)
		opinions = append(opinions, opinionOf(want))
		switch {
		case actual == nil || want == Down:
		case actual[i].Err != nil:
			st.compare(Comparison{rule.Name, want, Down, actual[i].Err.Error()})
		default:
			st.compare(Comparison{rule.Name, want, actual[i].Verdict, actual[i].Reason})
		}
	}
	return opinions, nil
}

func opinionOf(verdict event.Verdict) outside.Opinion {
	if verdict == Down {
		return outside.Opinion{Err: errors.New("the test has it down")}
	}
	return outside.Opinion{Answer: decider.Answer{Verdict: verdict}}
}
