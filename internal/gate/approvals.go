package gate

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/policy/settings"
	"github.com/tollbar/tollbar/internal/state/announcement"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/session"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// settleApproval applies what a person has answered to the call's asks, or makes a new request. It returns nil if no
// approval is involved.
func (c *call) settleApproval(tx store.Tx) (*approval.Bound, error) {
	if o := c.worst(false); o != nil && o.verdict != event.Ask || c.tool == nil || !c.tool.MayAsk && !c.held {
		return nil, nil
	}
	if c.lacksShown() {
		c.showsLimits = true
		return nil, session.ErrStale
	}
	r, err := approval.Latest(tx, c.approvalKey())
	if err != nil {
		return nil, err
	}
	stands, err := r.Refresh(tx)
	if err != nil {
		return nil, err
	}
	isRefused := stands && r.Status == approval.Denied
	if !isRefused {
		err = c.recallAnswers(tx)
	} else if len(c.remembered) > 0 { // the refusal is of this very call, so it beats the answer for a value
		c.hold(rememberedRule, "", "a remembered value does not undo a refusal")
	}
	asks := c.asks()
	covered, unread := c.isCoveredBy(tx, &r.Request, asks)
	unchecked := c.unreadShown()
	switch {
	case err != nil || unread != nil:
		return nil, cmp.Or(err, unread)
	case len(asks) == 0 && r.Session != c.event.Session && c.restsOnlyOnOthers(&r.Request):
		return nil, nil // another session waits for that request
	case stands && r.Status == approval.Approved && covered:
		// This also spends an approval that the call did not need in the end,
		// or the approved call could run twice.
		c.answerWith(event.Allow, r)
		r.Status = approval.Used
	case len(asks) == 0 && stands && r.Status == approval.Pending:
		r.Supersede()
	case len(asks) == 0:
		return nil, nil
	case isRefused:
		c.answerWith(event.Deny, r)
	case stands && !covered && unchecked != nil: // the value may not have changed, so the answers are kept
		if r.Status == approval.Approved {
			c.object(*unchecked)
			return nil, nil
		}
	case c.mayDelegateToHost(asks):
		c.delegatedToHost = true
		if !stands {
			return nil, nil
		}
		r.Supersede() // or the call could run a second time on it
	case !stands || !covered:
		return r, c.askAnew(tx, r, asks)
	}
	return r, nil
}

// noteRequest adds to the call's record what it did with a request, if it has one.
func (r *draft) noteRequest(request *approval.Bound) {
	r.body.AsksAgain, r.body.ExpiresIn, r.body.Supersedes = false, 0, 0 // the transaction may be a retry
	if request == nil {
		return
	}
	r.body.Supersedes = request.Superseded
	if request.Record == 0 { // it is new
		r.body.ExpiresIn = int64(math.Ceil(request.Expires.Sub(request.Created).Seconds()))
	} else {
		r.body.AsksAgain = request.Status == approval.Pending
	}
}

// isCoveredBy reports whether the approvals of a request count for the call as it asks now.
func (c *call) isCoveredBy(tx store.Tx, a *approval.Request, asks []approval.Ask) (bool, error) {
	if a.Status != approval.Pending && a.Status != approval.Approved {
		return false, nil
	}
	covers, err := a.Covers(tx, asks)
	if !covers || !c.wasShownBy(a) {
		return false, err
	}
	if a.Status == approval.Pending || len(asks) == 0 {
		return true, nil
	}
	isFrozen, err := a.HasFrozenApprover(tx)
	return !isFrozen, err
}

// expiry returns the shortest `expiry` of the checks that ask, or else the policy's.
func (c *call) expiry() time.Duration {
	var stated []time.Duration
	for _, o := range c.objections {
		if o.isAsk() && o.check.Expiry > 0 {
			stated = append(stated, o.check.Expiry)
		}
	}
	if len(stated) == 0 {
		return c.policy.ApprovalExpiry
	}
	return slices.Min(stated)
}

// askAnew closes the request that r holds, and puts a new one in its place.
func (c *call) askAnew(tx store.Tx, r *approval.Bound, asks []approval.Ask) (err error) {
	e := c.event
	err = r.Replace(tx, approval.Request{
		Agent: e.Caller.Agent, User: e.Caller.User, Session: e.Session, Tool: e.Tool,
		Arguments: c.record.body.Arguments, Cwd: c.record.body.Cwd, Asks: asks,
	}, c.expiry())
	err = errors.Join(err, r.KeepSubjects(tx, c.policy.SessionExpiry))
	for _, answer := range c.recalled {
		err = errors.Join(err, r.NoteRecalled(tx, answer))
	}
	if len(e.Caller.Claims) > 0 {
		r.Person = e.Caller.Person()
	}
	r.Masked = c.isMasked()
	if r.Masked {
		err = errors.Join(err, r.KeepExact(tx, c.gate.keys, c.arguments, e.Cwd))
	}
	return errors.Join(err,
		announcement.Queue(tx, settings.WebhookIDs(c.gate.webhooks), announcement.Subject{Approval: r.ID}))
}

// asks returns the enforced objections that a person could approve.
func (c *call) asks() (asks []approval.Ask) {
	for _, o := range c.objections {
		if o.isAsk() {
			asks = append(asks, c.askOf(&o))
		}
	}
	return asks
}

func (o *objection) isAsk() bool { return o.verdict == event.Ask && !o.dry }

// askOf returns an objection as an approver sees it.
func (c *call) askOf(o *objection) approval.Ask {
	ask := approval.Ask{
		Rule: o.check.Name, Check: o.check.ID, Approvers: o.check.Approvers, Message: o.message,
		Rationale: cmp.Or(o.withoutFacts, o.rationale), Why: c.rationaleForCaller(o),
		Quorum: o.check.Quorum, Shown: c.shown[o.check.ID].values, ShownDigest: c.shown[o.check.ID].digest,
	}
	if len(ask.Approvers) == 0 {
		ask.Approvers = c.policy.Approvers
	}
	if o.isRememberable() {
		ask.Rememberable, ask.Values, ask.Subjects = true, o.doubted, c.subjectsOf(o, ask.Approvers)
	}
	return ask
}

// answerWith gives every ask the answer that a request has.
func (c *call) answerWith(verdict event.Verdict, r *approval.Bound) {
	m := c.record.mask
	c.answerAsks(verdict, m.Text(string(r.Status)+" by "+r.By), m.Text(r.Note))
}

// answerAsks gives every ask a verdict, and says how it was answered.
func (c *call) answerAsks(verdict event.Verdict, how, note string) {
	for i, o := range c.objections {
		if o.isAsk() {
			o.verdict = verdict
			o.rationale += "; " + how
			o.message = strings.TrimSpace("An approver refused this call; do not repeat it. " + note)
			c.objections[i] = o
		}
	}
}

// isMasked reports that an approver would not see the call exactly as it would run.
func (c *call) isMasked() bool {
	return !bytes.Equal(c.record.body.Arguments, c.arguments) || c.record.body.Cwd != c.event.Cwd
}

// wasShownBy reports whether a request shows the call's arguments. One that was stored under a wider mask may not.
func (c *call) wasShownBy(a *approval.Request) bool {
	if len(c.arguments) > largeArguments { // comparing their values would hold up every other caller
		return a.Masked || !bytes.Contains(a.Arguments, []byte("[redacted")) ||
			bytes.Equal(a.Arguments, compact(c.arguments))
	}
	shown := c.withoutLabel(a.Arguments)
	return a.Masked || strictjson.Equal(shown, c.withoutLabel(c.arguments)) ||
		strictjson.Equal(shown, c.withoutLabel(c.record.body.Arguments))
}

// withoutLabel returns the arguments that an approval binds.
func (c *call) withoutLabel(arguments json.RawMessage) json.RawMessage {
	if !c.event.HasLabel() {
		return arguments
	}
	return strictjson.Members(arguments).Without(event.Label).JSON()
}

// compact returns checked JSON as the state stores it.
func compact(value json.RawMessage) json.RawMessage {
	stored, _ := strictjson.Marshal(value)
	return stored
}
