package mcp

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/tollbar/tollbar/internal/admission"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/logging"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// call answers tools/call. It returns nil if there is nothing more to say.
func (p *proxy) call(ctx context.Context, m *message, x *exchange) []byte {
	linkAnswer := m.linkAnswer
	if linkAnswer == "accept" {
		p.awaitSignIn(ctx, m, x)
	}
	m, listingErr := p.withFullName(ctx, m)
	m.linkAnswer = linkAnswer
	params := m.params
	// A client's ids repeat from one process to the next, so the gate gets its own.
	e := &event.Event{
		Type: event.Call, ID: event.StringID(rand.Text()), Caller: m.from.caller, Session: p.Session,
		Host:        event.Host{Ticket: new(event.Ticket), SeesNoPrompt: true, MCP: m.described()},
		Traceparent: cmp.Or(m.meta().Text("traceparent"), m.from.traceparent),
		Tool:        params.Text("name"), Arguments: params.Get("arguments"),
		Invalid: cmp.Or(m.invalid,
			params.ExactKeys("name", "arguments", "_meta", "task", "requestState", "inputResponses")),
	}
	if strictjson.IsAbsent(e.Arguments) {
		e.Arguments = json.RawMessage("{}")
	}
	// The era of a broken message is unknown, and the older one ignores an extra field.
	isNewEra := m.invalid != nil || m.meta().Get(metaPrefix+"protocolVersion") != nil
	e.Run = p.policy().Sandbox(e.Tool) != nil
	if e.Run {
		var stop context.CancelFunc
		ctx, stop = context.WithCancel(ctx)
		defer stop()
		defer context.AfterFunc(x.abandoned, stop)() // a cancellation ends the script
	} else if e.Invalid == nil {
		if listingErr == nil {
			listingErr = p.ensureListed(ctx, m)
		}
		if answer := p.checkCredentials(ctx, m, e, listingErr); answer != nil {
			return answer
		}
		if listingErr != nil {
			return p.cannotList(ctx, m, e, listingErr, isNewEra)
		}
	}
	if len(x.cancelled) > 0 {
		return nil
	}
	if name := p.paramMismatch(m); name != "" && e.Invalid == nil {
		e.Invalid = fmt.Errorf("the header %s disagrees with the arguments", name)
		return errorLine(m.id, headerMismatch, p.Gate.Handle(ctx, e).Message)
	}
	isAnswer := e.Invalid == nil && strings.HasPrefix(params.Text("requestState"), ownPrefix)
	if isAnswer {
		e.Invalid = p.takeAnswer(ctx, e, params)
		params = params.Without("requestState").Without("inputResponses")
		m.replace(params.JSON(), "params")
	}
	r, d := p.admit(ctx, e, params)
	if d != nil && d.Verdict == event.Ask {
		asking := p.askInResult(ctx, m, e, d)
		if asking != nil && !isAnswer {
			return resultLine(m.id, asking)
		}
		p.Log.Info("a call waits; to allow it, run: tollbar approvals approve "+d.Approval, "state", p.Gate.Location,
			"tool", d.Tool, "rule", d.Rule)
		r, d = admitted(e, p.settle(ctx, m, x, e, *d))
	}
	isCancelled := len(x.cancelled) > 0
	switch {
	case isCancelled && (d != nil || e.Run):
		return nil
	case isCancelled && r.hasBegun:
		p.endUnanswered(r, false)
		return nil
	case isCancelled:
		p.void(r, "it was cancelled before it was sent")
		return nil
	case d != nil:
		return p.refuseCall(m, d, isNewEra)
	case e.Run:
		return p.ownResult(m, sandboxResult(r.output, isNewEra))
	}
	r.isNewEra, r.progress = isNewEra, x.progress
	return p.run(ctx, m, x, r, p.outgoing(m.method, r.request(m, params)))
}

// cannotList answers a call whose server's tools cannot be listed. It passes on a refusal of the client's protocol
// version, so that the client can try another.
func (p *proxy) cannotList(ctx context.Context, m *message, e *event.Event, err error, isNewEra bool) []byte {
	cause := "its error is withheld"
	passed := p.screen(ctx, e.Caller, quote(err.Error()))
	if passed.Allowed() {
		cause, _ = strictjson.String(passed.Whole)
	}
	d := p.Gate.Unavailable(ctx, e, "The server's tools cannot be listed: "+cause+".")
	if refused, ok := errors.AsType[*serverError](err); ok && refused.isAboutVersion() {
		return p.screenedLine(refused.line(m.id))
	}
	return p.refuseCall(m, &d, isNewEra)
}

// admit asks the gate, and returns the call that may run or why it may not.
func (p *proxy) admit(
	ctx context.Context, e *event.Event, params strictjson.Object,
) (r *running, refusal *event.Decision) {
	if e.Invalid == nil && hasState(params) {
		r, e.Invalid = p.resume(e, params.Text("requestState"))
		if e.Invalid == nil {
			refusal = p.Gate.Continue(ctx, e)
			if refusal != nil {
				p.endUnanswered(r, false)
			}
			return r, refusal
		}
	}
	return admitted(e, p.decideCall(ctx, e))
}

func admitted(e *event.Event, d event.Decision) (r *running, refusal *event.Decision) {
	if !d.Allowed() {
		return nil, &d
	}
	return &running{call: e, judged: d.Arguments, permit: d.Permit, output: d.Result}, nil
}

func (p *proxy) refuseCall(m *message, d *event.Decision, isNewEra bool) []byte {
	if d.Verdict != event.Ask {
		p.Log.Info("refused a call", "tool", d.Tool, "reason", d.Reason, logging.QuoteKey, d.Message)
	}
	return p.ownResult(m, refusalResult(d, isNewEra))
}

// run sends an allowed call, and waits for its reply, its cancellation or its timeout.
func (p *proxy) run(ctx context.Context, call *message, x *exchange, r *running, request []byte) []byte {
	var reply *message // nil if the call became a task, which is answered at once
	var result strictjson.Object
	replied := make(chan struct{})
	p.server.forward(x.id, request, func(m *message) {
		defer close(replied)
		m.takeUnsent()
		if m.invalid == nil {
			m.invalid = admission.Reserve(ctx, len(m.line)) // meanwhile no more is read from the server
		}
		result = members(m.Get("result"))
		if m.invalid == nil {
			m.invalid = p.checkInputRequests(call.from, p.hub.serverFor(call), result)
		}
		if id := createdTask(result); id != "" && m.invalid == nil {
			// The server's next message may already be about this task.
			p.startTask(r, id, p.hub.serverFor(call))
			p.end(x, p.screenedLine(resultLine(x.id, p.checkTask(withoutOutput(result).JSON()))))
		} else {
			reply = m
		}
	})
	timeout := p.timeoutOf(r.call.Tool)
	if notification, isTimedOut := x.await(replied, timeout); notification != nil {
		p.cancelled.put(idKey(x.id), true)
		if p.server.forget(x.id) != nil {
			p.server.send(notification)
			p.report(r, event.Event{Timeout: true})
			if isTimedOut {
				return p.timedOut(call, r, timeout)
			}
			return nil
		}
		<-replied // the reply was quicker
	}
	if reply == nil {
		return nil
	}
	if why := r.whyNotRun(reply); why != "" {
		p.takeBack(r, reply, why)
		return p.answerNotRun(call, reply)
	}
	return p.answer(x, r, reply, result)
}
