// Package explain says in plain words what a gate decided or would decide, why, and what would change that.
// It changes no state, and runs no tool.
package explain

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
)

// Explanation is one decision, with its causes. Its texts are masked.
type Explanation struct {
	Record    int64           `json:"record,omitempty"` // 0 for a call that has not been made
	Time      time.Time       `json:"time,omitzero"`
	Tool      string          `json:"tool,omitempty"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
	Verdict   event.Verdict   `json:"decision"`
	Reason    event.Reason    `json:"reason"`
	Rule      string          `json:"rule,omitempty"`
	DryRun    event.Verdict   `json:"dryRun,omitempty"`
	Approval  string          `json:"approval,omitempty"`

	Summary       string   `json:"summary"`
	Causes        []Cause  `json:"causes"`
	Passed        []Passed `json:"passed,omitempty"`
	PolicyChanged bool     `json:"policyChanged,omitempty"` // since the record
	PolicyRecord  int64    `json:"policyRecord,omitempty"`  // that has the text of the policy that decided
	Notes         []string `json:"notes,omitempty"`
}

// Cause is one objection to a call.
type Cause struct {
	Rule    string        `json:"rule"` // or, for a stage, its reason
	Verdict event.Verdict `json:"verdict"`
	DryRun  bool          `json:"dryRun,omitempty"`
	policy.Place

	Why        string   `json:"why"`
	Message    string   `json:"message,omitempty"` // what the model is told
	Expression string   `json:"expression,omitempty"`
	Written    string   `json:"written,omitempty"` // the rule of a record, as it was then
	Command    string   `json:"command,omitempty"` // of a shell line
	Words      []string `json:"words,omitempty"`   // of that command
	Changes    []Change `json:"changes,omitempty"`

	isError bool // the check could not be made
}

// Change is one way to remove a cause.
type Change struct {
	policy.Place
	Text  string `json:"text"`
	Write string `json:"write,omitempty"` // YAML to put there
	Run   string `json:"run,omitempty"`   // a command
}

// Passed is a rule or limit that applied, and held.
type Passed struct {
	Rule string `json:"rule"`
	policy.Place
	Written string `json:"written,omitempty"` // as in a Cause
}

// Explainer explains the decisions of one policy on one state.
type Explainer struct {
	policy *policy.Policy
	config gate.Config
	gate   *gate.Forecaster
	prompt *event.Event
}

// Open returns an Explainer. It asks outside services only if config connects to them.
func Open(ctx context.Context, p *policy.Policy, config gate.Config) (*Explainer, error) {
	g, err := gate.OpenForecaster(ctx, p, config)
	return &Explainer{policy: p, config: config, gate: g}, err
}

// Close releases the state.
func (x *Explainer) Close() error { return x.gate.Close() }

// Assume makes the later calls of a session follow a prompt of its user.
func (x *Explainer) Assume(ctx context.Context, prompt *event.Event) error {
	x.prompt = prompt
	if d := x.gate.Handle(ctx, prompt); !d.Allowed() {
		return fmt.Errorf("the prompt itself would not pass (%s): %s", d.Reason, d.Message)
	}
	return nil
}

// Call explains what would be decided about a call now.
func (x *Explainer) Call(ctx context.Context, call *event.Event) (*Explanation, error) {
	f, err := x.gate.Foresee(ctx, call)
	if err != nil {
		return nil, err
	}
	e := x.explain(ctx, call, f)
	e.dropRepeats()
	return e, nil
}

func (x *Explainer) explain(ctx context.Context, call *event.Event, f *gate.Forecast) *Explanation {
	d := f.Decision
	e := &Explanation{
		Tool: d.Tool, Arguments: f.Arguments, Verdict: d.Verdict, Reason: d.Reason, Rule: d.Rule, DryRun: d.DryRun,
		Approval: d.Approval, Causes: []Cause{}, Passed: x.passed(d.Checked),
	}
	e.Summary = summary(e, wouldBe)
	advice := adviser{x.policy, x.gate.View(ctx), d.Tool, f.Tool, call.Caller, f.Read}
	for _, o := range f.Objections {
		e.Causes = append(e.Causes, advice.cause(o))
	}
	if d.Verdict == event.Ask && d.Approval != "" {
		e.Notes = append(e.Notes, "Request "+d.Approval+" is already waiting for this call.")
	}
	if d.Verdict == event.Unknown {
		e.Notes = append(e.Notes, "A check needs an outside service. --live asks it.")
	}
	e.noteEntry(x.policy)
	return e
}

// dropRepeats keeps one of the causes in a row that say the same, as when a line that does not parse fails every rule.
func (e *Explanation) dropRepeats() {
	e.Causes = slices.CompactFunc(e.Causes, func(a, b Cause) bool {
		return a.isError && b.isError && a.Why == b.Why && a.Verdict == b.Verdict && a.DryRun == b.DryRun
	})
}

// noteEntry says, of a call that nothing objected to, which line lets it run.
func (e *Explanation) noteEntry(p *policy.Policy) {
	place := p.PlaceOfTool(e.Tool)
	switch {
	case e.Verdict != event.Allow || len(e.Causes) > 0 || place.Line == 0:
	case place.File == "preset:coding":
		e.Notes = append(e.Notes,
			"To stop such calls, add a command to vars.ask or vars.deny, or a path to vars.protected or vars.secret.")
	default:
		e.Notes = append(e.Notes,
			fmt.Sprintf("The entry at %s allows the tool. With `ask: true` there, every call would ask.", place))
	}
}

// passed returns the checks that held.
func (x *Explainer) passed(checked []event.Check) (all []Passed) {
	for _, c := range checked {
		if !c.Held {
			continue
		}
		if check := checkByID(x.policy, c.ID); check != nil {
			all = append(all, Passed{Rule: check.Name, Place: policy.Place{File: check.File, Line: check.Line}})
		} else {
			all = append(all, Passed{Rule: c.ID})
		}
	}
	return all
}

// checkByID returns one of a policy's rules or limits, or nil.
func checkByID(p *policy.Policy, id string) *policy.Check {
	if i := slices.IndexFunc(p.Rules, func(r *policy.Rule) bool { return r.ID == id }); i >= 0 {
		return &p.Rules[i].Check
	}
	if l := limitByID(p, id); l != nil {
		return &l.Check
	}
	return nil
}

func limitByID(p *policy.Policy, id string) *policy.Limit {
	if i := slices.IndexFunc(p.Limits, func(l *policy.Limit) bool { return l.ID == id }); i >= 0 {
		return p.Limits[i]
	}
	return nil
}

// The words for each verdict, before a call and after it.
var (
	wouldBe = map[event.Verdict]string{
		event.Allow: "would be allowed", event.Ask: "would wait for a person's approval", event.Deny: "would be denied",
		event.Unknown: "cannot be decided here",
	}
	was = map[event.Verdict]string{
		event.Allow: "was allowed", event.Ask: "was held for a person's approval", event.Deny: "was denied",
	}
)

func summary(e *Explanation, words map[event.Verdict]string) string {
	text := fmt.Sprintf("The call of %s %s", cmp.Or(e.Tool, "a tool"), words[e.Verdict])
	if e.DryRun != "" {
		text += ", but only because of a dry run. Otherwise it " + wouldBe[e.DryRun]
	}
	return text + "."
}
