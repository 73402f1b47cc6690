package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/authoring/recording"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/outside"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// Tester runs tests against one policy, and notes which checks they reach.
type Tester struct {
	Policy *policy.Policy
	Config gate.Config
	Live   bool // the sources, hook rules and classifiers that a test does not stub are asked
	// Compare, if set, has the real judge asked too, and hears of each verdict with its step's line.
	Compare func(line int, c Comparison)

	seen map[event.Check]bool
}

// Failure is the first step of a test that did not go as it says.
type Failure struct {
	Line    int      `json:"line"`
	Message string   `json:"message"`
	Details []string `json:"details,omitempty"`
}

// trial is one run of a test.
type trial struct {
	*Tester
	gate     *gate.Instance
	now      time.Time
	session  string
	stubs    stubs
	line     int // of the current step
	calls    int
	approval string   // the latest request
	notes    []string // why a result gave no fact, which may explain a later failure
}

// Run runs a test, and returns nil if it passes. An error means that it could not run.
func (t *Tester) Run(ctx context.Context, test Test) (_ *Failure, err error) {
	r := &trial{Tester: t}
	if err := r.open(ctx, test, r.connect); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.gate.Close()) }()
	for _, s := range test.steps {
		r.line = s.line
		for turn := 1; turn <= s.repeat; turn++ {
			if f := r.take(ctx, s); f != nil {
				f.Line = s.line
				if s.repeat > 1 {
					f.Message += fmt.Sprintf(", on turn %d of %d", turn, s.repeat)
				}
				f.Details = append(f.Details, r.notes...)
				return f, ctx.Err()
			}
		}
	}
	return nil, nil
}

// open starts a test's gate, on an empty state.
func (r *trial) open(
	ctx context.Context, test Test, connect func(*policy.Policy) (*outside.Services, error),
) (err error) {
	r.now, r.session = test.now, "test"
	r.stubs = stubs{tables: map[string]map[string]any{}, verdicts: map[string]event.Verdict{}}
	p, config := *r.Policy, r.Config
	if test.mode != "" {
		p.DryRun = test.mode == policy.DryRun
	}
	config.State, config.Rehearsal, config.Connect = store.InMemory, true, connect
	config.Clock = func() time.Time { return r.now }
	r.gate, err = gate.Open(ctx, &p, config)
	return err
}

// connect returns the test's stubs, in front of the real services that the tester is to ask.
func (r *trial) connect(p *policy.Policy) (*outside.Services, error) {
	s, err := outside.Offline(p)
	if err == nil && r.Live {
		err = s.Connect(p, r.Config.Postgres)
	}
	if err == nil && r.Compare != nil {
		r.stubs.compare = func(c Comparison) { r.Compare(r.line, c) }
		err = s.ConnectJudge(p)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	r.stubs.wrap(s)
	return s, nil
}

// take runs one step.
func (r *trial) take(ctx context.Context, s step) *Failure {
	var err error
	switch s.action {
	case "advance":
		r.now = r.now.Add(s.advance)
	case "session":
		r.session = s.session
	case "approve", "deny":
		err = r.answer(ctx, s.answer)
	case "facts":
		for name, value := range s.facts {
			err = errors.Join(err, r.stub(name, value, false))
		}
	case "down":
		for _, name := range s.down {
			err = errors.Join(err, r.stub(name, nil, true))
		}
	case "hook", "judge":
		for name, verdict := range s.verdicts {
			r.stubs.verdicts[name] = verdict
			if !slices.ContainsFunc(r.Policy.Rules, func(rule *policy.Rule) bool {
				return rule.Name == name && rule.IsOutside() && (rule.Decider != nil) == (s.action == "hook")
			}) {
				err = fmt.Errorf("the policy has no %s rule named `%s`", s.action, name)
			}
		}
	default:
		return r.send(ctx, s)
	}
	if err != nil {
		return &Failure{Message: err.Error()}
	}
	return nil
}

func (r *trial) stub(name string, value any, down bool) error {
	kind, ok := r.Policy.FactKinds[name]
	if !ok {
		return fmt.Errorf("the policy has no fact `%s`%s",
			name, hint.Choices(name, slices.Sorted(maps.Keys(r.Policy.Facts))))
	}
	table, isMap := value.(map[string]any)
	switch {
	case down:
		table = nil
	case !kind.Keyed:
		table = map[string]any{"": value}
	case !isMap:
		return fmt.Errorf("the fact `%s` has keys, so give a map of them to their values", name)
	}
	r.stubs.tables[name] = table
	return nil
}

func (r *trial) send(ctx context.Context, s step) *Failure {
	r.calls++
	e := s.event
	e.ID, e.Session = event.StringID(strconv.Itoa(r.calls)), r.session
	if e.Type == event.Call && !filepath.IsAbs(e.Cwd) {
		e.Cwd = filepath.Join(r.Policy.Dir, e.Cwd)
	}
	d := r.gate.Handle(ctx, &e)
	for _, check := range d.Checked {
		if r.seen == nil {
			r.seen = map[event.Check]bool{}
		}
		r.seen[check] = true
	}
	r.approval = cmp.Or(d.Approval, r.approval)
	expect := s.expect
	if expect == nil {
		expect = map[string]any{"decision": string(event.Allow)}
	}
	wrong := append(mismatches(expect, d), r.shownMismatches(ctx, s.shown, d)...)
	if len(wrong) > 0 {
		details := append(explain(d), r.describeRequest(ctx, d)...)
		return &Failure{Message: cmp.Or(e.Tool, s.action) + ": " + strings.Join(wrong, "; "), Details: details}
	}
	if s.outcome == nil || d.Verdict != event.Allow {
		return nil
	}
	outcome := *s.outcome
	outcome.ID, outcome.Session = e.ID, e.Session
	d = r.gate.Handle(ctx, &outcome)
	if !d.Allowed() {
		return &Failure{Message: e.Tool + ": its result was withheld", Details: explain(d)}
	}
	for _, note := range d.Evaluations {
		r.notes = append(r.notes, fmt.Sprintf("line %d: %s: %s", s.line, note.Rule, note.Rationale))
	}
	return nil
}

func mismatches(expect map[string]any, d event.Decision) (wrong []string) {
	arguments, _ := recording.Limits.Parse(d.Arguments) // nil unless the call is allowed
	got := map[string]any{
		"decision": string(d.Verdict), "reason": string(d.Reason), "rule": d.Rule, "message": d.Message,
		"dryRun": cmp.Or(string(d.DryRun), "none"), "argumentsValid": d.ArgumentsValid, "toolAllowed": d.ToolAllowed,
		"arguments": arguments,
	}
	got["detected"] = []any{}
	for _, name := range d.Detected {
		got["detected"] = append(got["detected"].([]any), name)
	}
	if d.Text != nil {
		got["text"] = *d.Text
	}
	for _, key := range expectKeys {
		want, ok := expect[key]
		if part, isText := want.(string); !ok || key == "message" && isText && strings.Contains(d.Message, part) {
			continue
		}
		if strictjson.Digest(want) != strictjson.Digest(got[key]) {
			wrong = append(wrong,
				fmt.Sprintf("expected %s %s, got %s", key, strictjson.Encode(want), strictjson.Encode(got[key])))
		}
	}
	return wrong
}

// explain shows why the gate decided as it did, with the values that the rules saw.
func explain(d event.Decision) (lines []string) {
	if !d.Allowed() {
		lines = append(lines, string(d.Reason)+": "+d.Message)
	}
	for _, e := range d.Evaluations {
		lines = append(lines, fmt.Sprintf("%s (%s): %s", e.Rule, e.Verdict, e.Rationale))
		for _, name := range slices.Sorted(maps.Keys(e.Values)) {
			lines = append(lines, "  "+name+" = "+e.Values[name])
		}
	}
	if d.Verdict == event.Unknown {
		lines = append(lines, "stub the answer with a `facts` or `hook` step, or run with --live")
	}
	for _, check := range d.Checked {
		if check.Held {
			lines = append(lines, check.ID+" held")
		}
	}
	return lines
}

// Gap is a rule or limit that the tests leave unproven.
type Gap struct {
	Check *policy.Check
	// Reached means that it applied to a call, but never stopped one.
	Reached bool
}

// Gaps returns each check that no test so far has seen stop a call.
func (t *Tester) Gaps() (gaps []Gap) {
	add := func(c *policy.Check) {
		if !t.seen[event.Check{ID: c.ID}] {
			gaps = append(gaps, Gap{c, t.seen[event.Check{ID: c.ID, Held: true}]})
		}
	}
	for _, rule := range t.Policy.Rules {
		if rule.File != "preset:coding" { // some of its rules can stop nothing until a list has an entry
			add(&rule.Check)
		}
	}
	for _, limit := range t.Policy.Limits {
		add(&limit.Check)
	}
	slices.SortStableFunc(gaps, func(a, b Gap) int {
		return cmp.Or(cmp.Compare(a.Check.File, b.Check.File), a.Check.Line-b.Check.Line)
	})
	return gaps
}
