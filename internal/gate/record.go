package gate

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/tollbar/tollbar/internal/check/mask"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/lazymap"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/hint"
)

// shortestToken is the least length of a tool's name that is worth searching for a secret.
const shortestToken = 16

// draft is a record that lacks only its decision. Masking can take long, so a draft is made before its transaction.
type draft struct {
	header ledger.Header
	body   ledger.Body
	denied ledger.Body // the body if the event is denied, with its oversized fields cut

	prepared ledger.Prepared // the start of body

	event  *event.Event
	policy *policy.Policy
	mask   *mask.Mask // knows the event's secrets, and so finds them in messages too

	allowedTool, stoppedTool string // the tool's name, masked for each outcome
}

func (g *Gate) newMask() *mask.Mask { return &mask.Mask{Pass: g.screen.Masking()} }

// newDraft masks what an event was judged on, and adds who sent it.
func (g *Gate) newDraft(e *event.Event, tool string, body ledger.Body) *draft {
	m := g.newMask()
	maskInputs(m, e, &body)
	body.User, body.Grants, body.MoreClaims = e.Caller.User, e.Caller.Grants, len(e.Caller.Claims) > len(body.Claims)
	body.Session, body.ID, body.Host = e.Session, e.ID, e.Host.Hook
	r := &draft{
		body: body, denied: body, event: e, policy: g.Policy, mask: m, allowedTool: tool, stoppedTool: m.Text(tool),
	}
	if len(tool) >= shortestToken { // under a glob, the model chooses the name
		r.allowedTool = g.newMask().Text(tool)
	}
	r.denied.Cut = maps.Clone(body.Cut)
	r.denied.CutInputs(r.isMasked())
	return r
}

// draftOf is newDraft for a decision that is already made. It masks that too.
func (g *Gate) draftOf(e *event.Event, d *event.Decision, body ledger.Body) *draft {
	r := g.newDraft(e, d.Tool, body)
	if d.Allowed() {
		r.encodeAhead()
	}
	d.Message, d.Evaluations = r.mask.Text(d.Message), slices.Clone(d.Evaluations)
	for i, e := range d.Evaluations {
		d.Evaluations[i].Rationale, d.Evaluations[i].Values = r.mask.Text(e.Rationale), maskValues(r.mask, e.Values)
	}
	return r
}

// encodeAhead encodes and hashes a large body. If that fails, so will the append, which reports it.
func (r *draft) encodeAhead() { r.prepared, _ = ledger.Prepare(r.body) }

func (r *draft) isMasked() bool { return r.mask.Changed || len(r.mask.Hidden()) > 0 }

// append adds the record of a decision whose messages are masked, and gives the decision the record's number.
func (r *draft) append(tx store.Tx, d *event.Decision) (err error) {
	h, body, prepared := r.header, r.body, r.prepared
	r.prepared = ledger.Prepared{}
	if d.Verdict == event.Deny {
		body, prepared = r.denied, ledger.Prepared{}
		body.Cut, body.Write = maps.Clone(body.Cut), nil
		body.Tags, body.Charges, body.Released = r.body.Tags, r.body.Charges, r.body.Released // set in the transaction
		body.Exceeded, body.Supersedes = r.body.Exceeded, r.body.Supersedes
	}
	body.Message, body.Evaluations, body.Checked = d.Message, d.Evaluations, d.Checked
	body.Approval, body.Detected, body.DelegatedToHost = d.Approval, d.Detected, d.DelegatedToHost
	if d.Verdict == event.Deny {
		body.CutDecision(r.isMasked())
	}
	h.Tool = r.allowedTool
	if !d.Allowed() {
		h.Tool, d.Tool = r.stoppedTool, r.stoppedTool
	}
	if !r.policy.Lists(d.Tool) {
		h.Tool, body.Unlisted = "", h.Tool
	}
	h.Type, h.Agent, h.Policy = cmp.Or(h.Type, string(r.event.Type)), r.event.Caller.Agent, r.policy.Digest
	h.Decision, h.Reason, h.Rule, h.DryRun = d.Verdict, d.Reason, d.Rule, d.DryRun
	d.Record, err = prepared.Append(tx, h, body)
	return err
}

// appendAnswer is append, and also keeps the decision for a repeat of its event.
func (r *draft) appendAnswer(tx store.Tx, d *event.Decision) error {
	if err := r.append(tx, d); err != nil {
		return err
	}
	return keepAnswer(tx, r.event, d, nil)
}

// maskInputs masks what an event was judged on. It reads the arguments as they were sent first, so that a secret
// which screening took out of them is still known in the messages.
func maskInputs(m *mask.Mask, e *event.Event, body *ledger.Body) {
	switch {
	case e.Type != event.Call, bytes.Equal(e.Arguments, body.Arguments):
	case body.Arguments == nil && len(e.Arguments) > largeArguments: // they were refused unread
		body.Cut = map[string]ledger.Cut{"arguments": {Bytes: len(e.Arguments)}}
	case json.Valid(e.Arguments):
		m.JSON(e.Arguments)
	}
	body.Arguments, body.Read, body.Write = m.JSON(body.Arguments), mask.Value(m, body.Read), mask.Value(m, body.Write)
	if body.Claims != nil {
		body.Claims = *mask.Value(m, &body.Claims)
	}
	body.Masked, body.Text, body.Cwd = m.Changed, m.Text(body.Text), m.Text(e.Cwd)
	body.Judge = mask.Value(m, body.Judge)
	if body.Masked && body.Read != nil {
		body.Read = withoutDigests(*body.Read)
	}
}

// withoutDigests returns what a call read, without the digests from which a masked value could be guessed.
func withoutDigests(read ledger.Read) *ledger.Read {
	var numbered map[string]bool
	for _, isTrusted := range read.Trusted {
		lazymap.Set(&numbered, strconv.Itoa(len(numbered)), isTrusted)
	}
	read.Trusted, read.Origins, read.Marked = numbered, slices.Clone(read.Origins), ledger.WithoutDigests(read.Marked)
	for i := range read.Origins {
		read.Origins[i].Key = ""
	}
	return &read
}

func maskValues(m *mask.Mask, values map[string]string) (masked map[string]string) {
	for name, value := range values {
		lazymap.Set(&masked, name, m.Text(value))
	}
	return masked
}

// prepare does the slow part of a call's commit, before the transaction: it masks and hashes.
func (c *call) prepare() error {
	body := ledger.Body{
		Arguments: c.arguments, Read: c.inputs.read, Judge: c.ruling, Write: c.write, Claims: c.inputs.claimsRead,
	}
	c.record = c.gate.newDraft(c.event, hint.Clip(c.event.Tool, tooldef.MaxName), body)
	if !bytes.Equal(c.record.body.Arguments, c.arguments) {
		c.maskedDigests = maskedDigests(c.scope.Args, c.record.body.Arguments)
	}
	for _, ch := range c.charges {
		ch.Shown = c.record.mask.Key(ch.Per)
	}
	for _, change := range c.marks {
		change.Mask(c.record.mask.Key, c.record.body.Masked)
	}
	c.findMaskedParts()
	c.pair()
	c.approvalKey = sync.OnceValue(func() string { return approval.CallKey(c.event, c.scope.Args) })
	if c.isRestartable() {
		c.restartKey = c.approvalKey()
	}
	if !c.isDenied() {
		c.record.encodeAhead()
		if c.tool != nil && c.tool.MayAsk {
			c.approvalKey()
		}
	}
	for i := range c.objections {
		c.objections[i].mask(c.record.mask)
	}
	c.deliveryDigest = c.digestOfDelivery()
	return c.prepareTranscript()
}
