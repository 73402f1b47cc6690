package gate

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/lazymap"
	"github.com/tollbar/tollbar/internal/outside"
	"github.com/tollbar/tollbar/internal/outside/decider"
	"github.com/tollbar/tollbar/internal/policy"
)

// cachedOpinion is a hook rule's answer, which a second attempt keeps unless it binds the arguments otherwise.
type cachedOpinion struct {
	outside.Opinion
	arguments json.RawMessage
}

// askDeciders asks the hook rules. It comes late, since they are slow and show the call to someone else.
func (c *call) askDeciders() error {
	for _, rule := range c.tool.Rules {
		if rule.Decider == nil || c.isDenied() || !c.applies(&rule.Check) {
			continue
		}
		o, asked := c.opinions[rule]
		if !asked || !bytes.Equal(o.arguments, c.arguments) {
			question := decider.Call{Event: c.event, Arguments: c.arguments, Needs: c.tool.Grants}
			o = cachedOpinion{c.gate.services.Hooks.AskHook(c.ctx, rule, question), c.arguments}
			lazymap.Set(&c.opinions, rule, o)
		}
		c.applyOpinion(rule, o.Opinion)
	}
	return nil
}

// applyOpinion passes or objects, as a hook rule or the judge said. No answer is a deny.
func (c *call) applyOpinion(rule *policy.Rule, o outside.Opinion) {
	check := &rule.Check
	switch {
	case o.Err != nil:
		message := fmt.Sprintf("%q could not be checked: it got no valid answer.", check.Name)
		c.object(objection{
			verdict: verdictOn(o.Err), reason: event.RuleError, check: check, message: message,
			rationale: o.Err.Error(),
		})
	case o.Verdict == event.Allow:
		c.pass(check)
	default:
		said := *check
		if rule.Decider != nil { // a judge's words would teach the model how to get past it
			said.Message = cmp.Or(check.Message, o.Reason)
		}
		if o.Verdict == event.Ask {
			said.Else = event.Ask
		}
		c.fail(&said, cmp.Or(o.Reason, "the answer is "+string(o.Verdict)))
	}
}
