package gate

import (
	"errors"
	"slices"

	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/check/mask"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/lazymap"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// This file evaluates `show`. Its values go into the request alone, and never into a decision.

// maxShownBytes is how much of one value an approver is shown.
const maxShownBytes = 1000

var errShowsSecret = errors.New("it reads a var that holds a secret")

// shownValues is what one check shows.
type shownValues struct {
	values []approval.Shown
	digest string // of the values before they are masked or cut
	advice string // for the model, if a value needs a fact that cannot be read just now
}

// evaluateShown evaluates `show` for each rule that asks. Whether a limit asks is known only in the transaction, which
// then has the call judged again with showsLimits.
func (c *call) evaluateShown() error {
	if c.settled {
		return nil
	}
	c.scope.Budget = new(expr.Budget) // so that a costly value cannot change a verdict
	for _, o := range c.objections {
		if o.isAsk() {
			c.evaluateShownOf(o.check)
		}
	}
	for _, ch := range c.charges {
		if c.showsLimits {
			c.evaluateShownOf(&ch.Limit.Check)
		}
	}
	return nil
}

func (c *call) evaluateShownOf(check *policy.Check) {
	if len(check.Show) == 0 {
		return
	}
	var values []approval.Shown
	var exact []any
	var advice string
	for _, show := range check.Show {
		value, err := show.Value.JSON(&c.scope)
		if show.Value.ReadsSecret(&c.scope) {
			value, err = nil, errShowsSecret
		}
		shown := approval.Shown{Name: show.Name, Value: textOf(value)}
		if err != nil {
			shown.Value, shown.Unavailable = err.Error(), true
		}
		if unknown, ok := errors.AsType[*factError](err); ok && !errors.As(err, new(noEntryError)) {
			advice = unknown.advice
		}
		values, exact = append(values, shown), append(exact, show.Name, shown.Unavailable, value)
	}
	lazymap.Set(&c.shown, check.ID, shownValues{values, store.Digest(exact), advice})
}

// textOf returns a text as it is, and any other value as JSON. An empty text is quoted, so that it can be seen.
func textOf(value any) string {
	if text, isText := value.(string); isText && text != "" {
		return text
	}
	return string(strictjson.Encode(value))
}

// mask takes the secrets out of the values, and then cuts them.
func (s shownValues) mask(m *mask.Mask) {
	for i, shown := range s.values {
		m.Text(shown.Name + ": " + shown.Value) // so that it knows a value that only its name shows to be a secret
		s.values[i].Value = hint.Clip(m.Text(shown.Value), maxShownBytes)
	}
}

// lacksShown reports whether a check asks whose `show` has not been evaluated.
func (c *call) lacksShown() bool {
	return slices.ContainsFunc(c.objections, func(o objection) bool {
		return o.isAsk() && len(o.check.Show) > 0 && c.shown[o.check.ID].digest == ""
	})
}

// unreadShown returns a denial if an ask shows a value that cannot be read just now, or else nil.
func (c *call) unreadShown() *objection {
	for _, o := range c.objections {
		if !o.isAsk() || c.shown[o.check.ID].advice == "" {
			continue
		}
		advice := c.shown[o.check.ID].advice
		return &objection{
			verdict: event.Deny, reason: event.RuleError, check: o.check, rationale: advice,
			message: "The approval still stands, but what its approvers saw could not be checked: " + advice + ".",
		}
	}
	return nil
}
