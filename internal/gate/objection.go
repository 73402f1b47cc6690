package gate

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/check/mask"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/outside"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/limit"
	"github.com/tollbar/tollbar/internal/text/hint"
)

// objection is one reason not to run a call.
type objection struct {
	verdict   event.Verdict // Allow once a person has approved it
	reason    event.Reason
	check     *policy.Check // nil for a stage
	detector  string
	dry       bool
	isHold    bool // it is about the session, and not the call
	message   string
	rationale string
	values    map[string]string
	doubted   []string // the values that the rule `origin` tells the approver of
	doubtKeys []string // digests of those, and of the others that it has in doubt

	// Of a rule whose `require` is false.
	expression   string
	withoutFacts string      // the rationale for a request, which goes to webhooks and to its own caller
	cause        *expr.Cause // nil if it has no words

	// Of a limit that will have room again.
	charge     *limit.Charge
	excess     *big.Rat
	retryAfter time.Duration
}

// severity orders verdicts. An unknown input might have denied, so it beats ask.
func severity(v event.Verdict) int {
	return slices.Index([]event.Verdict{event.Allow, event.Ask, event.Unknown, event.Deny}, v)
}

// verdictOn returns the verdict for a check that ended in an error.
func verdictOn(err error) event.Verdict {
	if errors.Is(err, outside.ErrUnknown) {
		return event.Unknown
	}
	return event.Deny
}

// object adds an objection, unless an earlier stage has denied.
func (c *call) object(o objection) {
	if c.settled {
		return
	}
	if o.check != nil {
		o.dry = c.gate.isDry(o.check.Mode)
		c.checked = append(c.checked, event.Check{ID: o.check.ID})
	}
	if c.record != nil { // the transaction raised it, after the others were masked
		o.mask(c.record.mask)
	}
	c.objections = append(c.objections, o)
}

func (o *objection) mask(m *mask.Mask) {
	for label, value := range o.values { // so that it knows a value that only its name shows to be a secret
		m.Text(label + ": " + value)
	}
	o.message, o.rationale, o.values = m.Text(o.message), m.Text(o.rationale), maskValues(m, o.values)
	o.expression, o.withoutFacts = m.Text(o.expression), m.Text(o.withoutFacts)
	if o.cause != nil {
		o.cause.Text, o.cause.WithoutFacts = m.Text(o.cause.Text), m.Text(o.cause.WithoutFacts)
		o.cause.Value, o.cause.Remedy.Text = m.Text(o.cause.Value), m.Text(o.cause.Remedy.Text)
	}
}

// deny objects for a stage that a dry run softens.
func (c *call) deny(reason event.Reason, format string, args ...any) {
	c.object(objection{
		verdict: event.Deny, reason: reason, dry: c.gate.isDry(""), message: fmt.Sprintf(format, args...),
	})
}

func (c *call) pass(check *policy.Check) {
	c.checked = append(c.checked, event.Check{ID: check.ID, Held: true})
}

// fail objects for a rule that does not hold.
func (c *call) fail(check *policy.Check, rationale string) {
	c.object(objection{
		verdict: check.Else, reason: event.RuleFailed, check: check, message: messageOf(check, "rule"),
		rationale: rationale,
	})
}

// hold asks because of the call's session, whatever the rules of its tool.
func (c *call) hold(rule, message, rationale string) {
	c.held = true
	check := &policy.Check{Name: rule, ID: rule, Else: event.Ask}
	c.object(objection{
		verdict: event.Ask, reason: event.RuleFailed, check: check, isHold: true, message: message,
		rationale: rationale,
	})
}

func messageOf(check *policy.Check, kind string) string {
	if check.Else == event.Ask {
		return cmp.Or(check.Message, fmt.Sprintf("The %s %q needs approval for this call.", kind, check.Name))
	}
	return cmp.Or(check.Message, fmt.Sprintf("The %s %q does not allow this call.", kind, check.Name))
}

// cannotCheck objects for a check that could not be evaluated. That denies whatever the check's `else`: a model
// chooses its arguments, and could otherwise provoke an error to get a softer answer.
func (c *call) cannotCheck(check *policy.Check, culprit *expr.Expr, err error) {
	if c.inputs.unlistable != nil && strings.Contains(err.Error(), c.inputs.unlistable.Error()) {
		err = c.inputs.unlistable
	}
	o := objection{verdict: verdictOn(err), reason: event.RuleError, check: check}
	o.rationale, o.values = hint.Clip(err.Error(), 500), culprit.Values(&c.scope)
	cause := o.rationale
	if missing, ok := errors.AsType[*factError](err); ok {
		cause = missing.advice
		if missing.cause != nil {
			o.rationale += ": " + hint.Clip(missing.cause.Error(), 500)
		}
	}
	o.message = fmt.Sprintf("%q could not be checked: %s.", check.Name, cause)
	c.object(o)
}

// worst returns the first of the most severe objections, enforced or dry, or nil.
func (c *call) worst(dry bool) (worst *objection) {
	for i := range c.objections {
		o := &c.objections[i]
		if o.dry == dry && o.verdict != event.Allow && (worst == nil || severity(o.verdict) > severity(worst.verdict)) {
			worst = o
		}
	}
	return worst
}

func (c *call) isDenied() bool {
	o := c.worst(false)
	return o != nil && o.verdict == event.Deny
}

// decision sums up the objections.
func (c *call) decision() event.Decision {
	d := denial(c.event, event.OK, "")
	d.ToolAllowed, d.ArgumentsValid, d.Checked, d.Detected = c.toolAllowed, c.argumentsValid, c.checked, c.detected
	for _, o := range c.objections {
		if o.check != nil || o.dry || o.detector != "" || o.rationale != "" {
			d.Evaluations = append(d.Evaluations, o.evaluation())
		}
	}
	if o := c.worst(false); o != nil {
		d.Verdict, d.Reason, d.Rule, d.Message = o.verdict, o.reason, o.rule(), o.message
		d.RetryAfter = int64(o.retryAfter / time.Second)
		if o.verdict == event.Ask {
			d.Message = c.messageOfAsks()
		}
		return d
	}
	d.Verdict, d.Arguments = event.Allow, c.arguments
	if o := c.worst(true); o != nil {
		d.DryRun, d.Rule = o.verdict, o.rule()
	}
	return d
}

// messageOfAsks joins the messages of all that asks, since a host may show only this, and one yes answers them all.
// A waiting request may hold an ask that the call no longer raises, and the yes answers that too.
func (c *call) messageOfAsks() string {
	var messages []string
	add := func(message string) {
		if !slices.Contains(messages, message) {
			messages = append(messages, message)
		}
	}
	for _, o := range c.objections {
		if o.isAsk() {
			add(o.message)
		}
	}
	if c.request != nil && c.request.Status == approval.Pending {
		for _, ask := range c.request.Asks {
			add(ask.Message)
		}
	}
	return strings.Join(messages, " ")
}

func (o *objection) rule() string {
	if o.check == nil {
		return o.detector
	}
	return o.check.Name
}

func (o *objection) evaluation() event.Evaluation {
	return event.Evaluation{
		Rule: cmp.Or(o.rule(), string(o.reason)), Verdict: o.verdict,
		Rationale: cmp.Or(o.rationale, o.message), Expression: o.expression, Values: o.values, DryRun: o.dry,
	}
}
