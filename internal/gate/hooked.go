package gate

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/session"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// This file holds what differs for a call that a host's hook reports, where the gate does not carry the call itself.

// deliveryTime is how long after a call the host may deliver it again, to a second hook.
const deliveryTime = time.Minute

// cannotRewrite reports that the gate has changed the arguments, for a host that passes on only its own.
func (c *call) cannotRewrite() bool {
	return c.event.Host.CannotRewrite && !strictjson.Equal(c.arguments, c.event.Arguments)
}

// checkRewrite denies a call whose host cannot take the changed arguments. A dry run never softens it: the host would
// run what was not judged.
func (c *call) checkRewrite() error {
	if !c.cannotRewrite() {
		return nil
	}
	message := fmt.Sprintf("This host cannot change a call's arguments. Repeat the call with these: %s", c.arguments)
	if !bytes.Equal(c.gate.newMask().JSON(c.arguments), c.arguments) {
		// The model would repeat the mask in place of the secret.
		message = fmt.Sprintf("This host cannot change a call's arguments. Repeat the call, and set these: %s",
			c.changedArguments())
	}
	c.object(objection{verdict: event.Deny, reason: event.RequestInvalid, message: message})
	return nil
}

// changedArguments returns those that the gate has bound or redacted.
func (c *call) changedArguments() json.RawMessage {
	sent, _ := c.policy.Sizes.Object(c.event.Arguments) // there may be none
	judged, _ := c.policy.Sizes.Object(c.arguments)
	return slices.DeleteFunc(judged, func(m strictjson.Member) bool {
		return bytes.Equal(m.Value, sent.Get(m.Name))
	}).JSON()
}

// mayDelegateToHost reports whether the host's own prompt can stand for every approver. It is one person's answer,
// and it shows no values, since a host may hand its question to the model.
func (c *call) mayDelegateToHost(asks []approval.Ask) bool {
	needsOthers := func(ask approval.Ask) bool {
		return !slices.Contains(ask.Approvers, approval.OwnUser) || ask.Needs() > 1 || len(ask.Shown) > 0
	}
	return c.event.Host.CanAsk && c.tool.Permit == nil && !slices.ContainsFunc(asks, needsOthers)
}

// delegateToHost leaves the decision to the host's prompt, as one question for all the asks.
func (c *call) delegateToHost(d *event.Decision) {
	d.DelegatedToHost, d.Arguments, d.Question = true, c.arguments, c.question()
}

// digestOfDelivery returns what a second delivery of the call would have in common with it, or "" if none can be told.
func (c *call) digestOfDelivery() string {
	e := c.event
	if e.Host.Hook == "" || e.ID == nil || c.cannotRewrite() {
		return ""
	}
	grants, _ := json.Marshal(e.Caller.Grants) // strings always encode
	return store.Digest([]any{c.policy.Digest, string(grants), e.Host.CanAsk, e.Tool, e.Cwd, c.sentArgs, c.scope.Args})
}

// answerDuplicate gives a call that is already open its first answer, and reports whether it is one.
func (c *call) answerDuplicate(tx store.Tx) (d event.Decision, is bool, err error) {
	if c.deliveryDigest == "" {
		return d, false, nil
	}
	o, _, err := session.FindCall(tx, c.sent)
	first := o.Delivery
	if err != nil || first == nil || o.Shared || first.Digest != c.deliveryDigest ||
		tx.Now().Sub(first.Time).Abs() > deliveryTime {
		return d, false, err
	}
	d = passing(c.event)
	d.Record, d.Tool, d.Arguments = o.Record, c.event.Tool, c.arguments
	if first.Message != "" {
		d.Verdict, d.Reason, d.DelegatedToHost, d.Message = event.Ask, event.RuleFailed, true, first.Message
		d.Question = first.Message
	}
	return d, true, nil
}
