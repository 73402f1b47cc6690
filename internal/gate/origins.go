package gate

import (
	"fmt"
	"slices"

	"github.com/tollbar/tollbar/internal/check/origin"
	"github.com/tollbar/tollbar/internal/check/provenance"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/session"
	"github.com/tollbar/tollbar/internal/text/hint"
)

// originCheck is the built-in rule. It follows the policy's mode, and its approvers are the policy's.
var originCheck = policy.Check{Name: origin.Rule, ID: origin.Rule, Else: event.Ask}

// checkOrigins asks about a call whose targets came from where anyone could have put them.
func (c *call) checkOrigins() error {
	if !c.tool.Effect.IsJudged() {
		return nil
	}
	effect := c.tool.Effect
	verdict := origin.Judge(origin.Call{
		Tool: tooldef.OwnName(c.event.Tool), Effect: effect, Targets: c.tool.Targets, Bound: c.tool.Bound(),
		Args: c.scope.Args,
	}, &c.inputs)
	c.inputs.noteFindings(verdict.Findings)
	if !verdict.Asks() {
		c.pass(&originCheck)
		return nil
	}
	m := c.gate.newMask()
	m.JSON(c.arguments) // so that it knows a value that only its argument's name shows to be a secret
	o := objection{verdict: event.Ask, reason: event.RuleFailed, check: &originCheck, message: verdict.Advice(effect)}
	o.rationale = verdict.Rationale(effect, func(value string) string {
		return fmt.Sprintf("%q", hint.Clip(m.Text(value), maxShownValue))
	})
	doubts := verdict.Doubts()
	o.noteDoubts(doubts, m)
	if slices.ContainsFunc(doubts, func(f origin.Finding) bool { return c.inputs.untraced[f.Value] }) {
		o.verdict, o.reason, o.rationale = event.Unknown, event.RuleError,
			"the results that its targets came from are not in the ledger"
	}
	c.object(o)
	return nil
}

// maxShownValue is how much of a value in doubt an approver is told.
const maxShownValue = 200

// traceKey names a traced value in a record, without the value.
func traceKey(value string) string { return trustKey(value, origin.Rule) }

// Origin answers origin().
func (w *evalInputs) Origin(value string) (origin.Origin, error) {
	if len(w.noted().Origins) >= origin.MaxTargets {
		return "", fmt.Errorf("one call may have at most %d values traced", origin.MaxTargets)
	}
	t := w.Trace(value)
	if w.untraced[value] {
		return "", &factError{"the results that could hold it are not in the ledger", errNotRecorded}
	}
	key := traceKey(value)
	if !slices.ContainsFunc(w.read.Origins, func(o ledger.Origin) bool { return o.Key == key }) {
		w.read.Origins = append(w.read.Origins, ledger.Origin{Key: key, Trace: t})
	}
	return t.Origin, w.stateErr
}

// noteFindings puts the built-in rule's findings into the record.
func (w *evalInputs) noteFindings(findings []origin.Finding) {
	for _, f := range findings {
		w.noted().Origins = append(w.noted().Origins,
			ledger.Origin{
				Key: traceKey(f.Value), Argument: f.Argument, InText: f.InText, Trace: f.Trace, Quote: f.Quote,
			})
	}
}

// Trace returns what the session knows of a value. For a recorded call, that is what its record says.
func (w *evalInputs) Trace(value string) origin.Trace {
	if w.past == nil {
		return w.traceLive(value)
	}
	if past := w.pastOrigin(value); past != nil {
		return past.Trace
	}
	if w.IsUsers(value) {
		return origin.Trace{Origin: origin.User}
	}
	w.untraced[value] = true
	return origin.Trace{Origin: origin.Text, Unknown: true}
}

// traceLive is Trace for a call that is yet to run. The caller's own name is as good as a record.
func (w *evalInputs) traceLive(value string) origin.Trace {
	t := origin.Session{Sources: w}.Trace(value)
	if t.Origin != origin.User && provenance.Normal(value) == provenance.Normal(w.event.Caller.User) {
		return origin.Trace{Origin: origin.Record}
	}
	return t
}

// Quotes finds a result that some texts repeat, and that a person has not seen.
func (w *evalInputs) Quotes(texts []string, person string) *origin.Quote {
	if w.past == nil {
		return origin.Session{Sources: w}.Quotes(texts, person)
	}
	return w.pastOrigin(person).Quote // only a recorded trace says that someone wrote a message
}

func (w *evalInputs) pastOrigin(value string) *ledger.Origin {
	key := traceKey(value)
	for i, o := range slices.Backward(w.past.Origins) { // the built-in rule's come last, and say the most
		if o.Key == key {
			return &w.past.Origins[i]
		}
	}
	return nil
}

// The next four methods are the session's origin.Sources. If the state fails, they leave that in stateErr.

func (w *evalInputs) IsUsers(value string) bool {
	if w.watchSession() != nil {
		return false
	}
	var isUsers bool
	var err error
	switch {
	case w.session.Said == 0:
	case origin.IsSiteKey(value):
		isUsers, err = w.trust.NamesSite(value)
	default:
		isUsers, err = w.trust.Has(value, session.FromUser)
	}
	return w.check(err) == nil && (isUsers || w.isRemembered(value))
}

func (w *evalInputs) UserText() string {
	said, err := w.trust.UserText()
	_ = w.check(err)
	return said
}

func (w *evalInputs) History() *origin.History {
	if w.history == nil && w.watchSession() == nil {
		history, err := w.session.ReadHistory(w.state, w.event)
		w.history, _ = history, w.check(err)
	}
	if w.history == nil {
		return &origin.History{Incomplete: true}
	}
	return w.history
}

func (w *evalInputs) IsOpening() bool { return w.watchSession() == nil && w.session.IsOpening(w.event) }
