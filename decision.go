package tollbar

import (
	"encoding/json"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// Verdict is the gate's answer.
type Verdict string

// The verdicts.
const (
	Allow Verdict = "allow" // go on
	Deny  Verdict = "deny"  // do not
	Ask   Verdict = "ask"   // a person must approve first; repeat the call afterwards
)

// Decision is the gate's answer and its reasons. The zero value allows nothing.
type Decision struct {
	// Verdict is for telling a Deny from an Ask. To go on, test [Decision.Allowed].
	Verdict Verdict
	// Reason is "ok", or names the stage that stopped the call, such as
	// "rule_failed". Later versions may add reasons.
	Reason string
	// Rule is the rule or limit that stopped the call, or in a dry run would have.
	Rule string
	// Message is for the model, and helps it to recover.
	Message string
	// DryRun is Deny or Ask if only a dry run let the call through.
	DryRun Verdict
	// Approval is the id to give to `tollbar approvals approve`.
	Approval string
	// Record is the decision's number in the state, or 0 if it could not be recorded.
	Record int64

	// Arguments are what an allowed call must run with. They include bound ones.
	Arguments json.RawMessage
	// Permit is a signed token for an allowed call of a tool that has `permit`
	// in the policy. Give it to the tool, and not to the model.
	Permit string
	// Result is what the model may see of a reported result.
	Result json.RawMessage
	// Text is what may be passed on of a prompt, a reply or a tool's error.
	Text string
	// Detected names the detectors that matched.
	Detected []string

	whole   event.Decision
	pending *event.Event // what Report sends
}

func newDecision(d event.Decision) Decision {
	permit := d.Permit
	d.Permit = ""
	public := Decision{
		Verdict: Verdict(d.Verdict), Reason: string(d.Reason), Rule: d.Rule, Message: d.Message,
		DryRun:   Verdict(d.DryRun),
		Approval: d.Approval, Record: d.Record, Arguments: d.Arguments, Permit: permit, Result: d.Result,
		Detected: d.Detected, whole: d,
	}
	if d.Text != nil {
		public.Text = *d.Text
	}
	return public
}

// Allowed reports whether to go on. Only a decision that the gate made can be allowed.
func (d Decision) Allowed() bool {
	return d.Verdict == Allow && d.whole.Allowed()
}

// Err returns nil if the decision is allowed, and a [*Refusal] otherwise.
func (d Decision) Err() error {
	if d.Allowed() {
		return nil
	}
	return &Refusal{d}
}

// MarshalJSON gives the decision as `tollbar check` prints it, but without
// the permit. It has the values that rules saw, so it is for logs, and not for the model.
func (d Decision) MarshalJSON() ([]byte, error) { return strictjson.Marshal(d.whole) }

// Refusal is the error for a call that may not run, or a result that is
// withheld. Its text is safe to give to the model.
type Refusal struct {
	Decision Decision // what was refused, and why
}

// Error tells the model what was stopped, and what it can do next.
func (r *Refusal) Error() string { return r.Decision.whole.Explain() }
