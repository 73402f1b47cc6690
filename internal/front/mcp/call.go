package mcp

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/admission"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/event/wire"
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
		Traceparent: cmp.Or(members(params.Get("_meta")).Text("traceparent"), m.from.traceparent),
		Tool:        params.Text("name"), Arguments: params.Get("arguments"),
		Invalid: cmp.Or(m.invalid, params.ExactKeys("name", "arguments", "_meta", "task", "requestState", "inputResponses")),
	}
	if strictjson.IsAbsent(e.Arguments) {
		e.Arguments = json.RawMessage("{}")
	}
	// The era of a broken message is unknown, and the older one ignores an extra field.
	isNewEra := m.invalid != nil || members(params.Get("_meta")).Get(metaPrefix+"protocolVersion") != nil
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
		p.Log.Info("a call waits; to allow it, run: tollbar approvals approve "+d.Approval, "state", p.Gate.Location, "tool", d.Tool, "rule", d.Rule)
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
func (p *proxy) admit(ctx context.Context, e *event.Event, params strictjson.Object) (r *running, refusal *event.Decision) {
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

// answer turns the server's reply to a call into the client's.
func (p *proxy) answer(x *exchange, r *running, reply *message, result strictjson.Object) []byte {
	id, kind := x.id, cmp.Or(result.Text("resultType"), "complete")
	err := cmp.Or(reply.invalid, result.ExactKeys("resultType", "requestState", "task"))
	if err == nil && kind != "complete" && kind != "input_required" {
		err = fmt.Errorf("a result of type %.40q cannot be checked", kind)
	}
	switch {
	case err != nil:
		p.report(r, event.Event{Timeout: true})
		return p.screenedLine(errorLine(id, internalError, "the call may have run, but there is no usable answer: "+err.Error()))
	case reply.failure() != nil:
		failed := isRejection(reply.failure())
		d := p.report(r, event.Event{Whole: reply.failure(), Failed: failed, Timeout: !failed})
		if d.Allowed() {
			return reply.replacing("error", d.Whole)
		}
		return errorLine(id, internalError, "the server answered with an error, which is withheld")
	case kind == "input_required":
		return p.screenedLine(resultLine(id, p.suspend(r, withoutOutput(result))))
	}
	return reply.replacing("result", p.checkResult(r, reply.Get("result")))
}

// withoutOutput removes all that a client could take for the tool's output from a result that is not final, and so is
// not checked.
func withoutOutput(result strictjson.Object) strictjson.Object {
	return slices.DeleteFunc(slices.Clone(result), func(m strictjson.Member) bool {
		name := strictjson.Fold(m.Name)
		return name == "structuredcontent" || name == "content" && string(m.Value) != "[]"
	})
}

// isRejection reports whether a JSON-RPC error says that the request was turned down, so that the call clearly failed.
// Any other error, a timeout too, may come after the work.
func isRejection(failure json.RawMessage) bool {
	return slices.Contains([]int{invalidRequest, methodNotFound, invalidParams}, errorCode(failure))
}

// checkResult reports a tool's result, and returns what the client may see of it.
func (p *proxy) checkResult(r *running, raw json.RawMessage) json.RawMessage {
	result := members(raw)
	outcome := event.Event{
		Whole: raw, Unpack: unpack, Result: result.Get("structuredContent"), Text: textOf(result), Failed: string(result.Get("isError")) == "true",
		Invalid: result.ExactKeys("content", "structuredContent", "isError"),
	}
	if result == nil {
		outcome.Invalid = errors.New("the server's result is not an object")
	}
	d := p.report(r, outcome)
	if d.Allowed() {
		return d.Whole
	}
	p.Log.Warn("withheld a result", "tool", r.call.Tool, "reason", d.Reason, logging.QuoteKey, d.Message)
	return refusalResult(&d, r.isNewEra)
}

func unpack(raw json.RawMessage) (json.RawMessage, string) {
	return members(raw).Get("structuredContent"), textOf(members(raw))
}

// screen has the gate screen a server's JSON that is no call's result.
func (p *proxy) screen(ctx context.Context, caller event.Caller, raw json.RawMessage) (d event.Decision) {
	e := &event.Event{Type: event.Result, Caller: caller, Session: p.Session, Whole: raw, Host: overMCP()}
	p.Share.Compute(ctx, raw, func(ctx context.Context) { d = p.Gate.Pass(ctx, e) })
	return d
}

// screened returns a server's message that is no call's result, as the client may see it. That may be nothing.
func (p *proxy) screened(m *message) []byte {
	m.takeUnsent()
	for _, key := range []string{"result", "error", "params"} {
		if strictjson.IsAbsent(m.Get(key)) {
			continue
		}
		d := p.screen(context.Background(), p.Caller, m.Get(key))
		switch {
		case d.Allowed():
			return m.replacing(key, d.Whole)
		case m.method == "":
			return errorLine(m.id, internalError, "the answer is withheld. "+d.Message)
		case m.id != nil:
			p.server.send(errorLine(m.id, invalidRequest, d.Message))
		}
		return nil
	}
	return m.line
}

// screenedLine screens an answer of our own that holds a server's words.
func (p *proxy) screenedLine(line []byte) []byte {
	return p.screened(parseMessage(wire.Line{Data: line}, checked))
}

func textOf(result strictjson.Object) string {
	blocks, _ := checked.Array(result.Get("content"))
	var texts []string
	for _, raw := range blocks {
		if block := members(raw); block.Text("type") == "text" {
			texts = append(texts, block.Text("text"))
		}
	}
	return strings.Join(texts, "\n")
}

// report tells the gate how a call ended. It does so during a shutdown too: the tool has run, and the record should say
// so.
func (p *proxy) report(r *running, outcome event.Event) (d event.Decision) {
	outcome.Type, outcome.ID, outcome.Caller, outcome.Session = event.Result, r.call.ID, r.call.Caller, p.Session
	outcome.Traceparent, outcome.Host = r.call.Traceparent, r.call.Host
	outcome.Host.MCP = new(event.MCPRequest) // a result is no request
	p.Share.Compute(context.Background(), outcome.Whole, func(ctx context.Context) { d = p.Gate.Handle(ctx, &outcome) })
	return d
}

// refusalResult returns a decision as a tool error, which a client shows to the model. The evaluations are the
// operator's, and stay out of it.
func refusalResult(d *event.Decision, isNewEra bool) json.RawMessage {
	summary := map[string]any{"decision": string(d.Verdict), "reason": string(d.Reason)}
	for key, value := range map[string]string{"rule": d.Rule, "approval": d.Approval} {
		if value != "" {
			summary[key] = value
		}
	}
	return members(toolResult(d.Explain(), true, isNewEra)).With("_meta", strictjson.Encode(map[string]any{"tollbar/decision": summary})).JSON()
}

func sandboxResult(output json.RawMessage, isNewEra bool) json.RawMessage {
	failed := string(members(output).Get("exitCode")) != "0"
	return members(toolResult(string(output), failed, isNewEra)).With("structuredContent", output).JSON()
}

func toolResult(text string, isError, isNewEra bool) json.RawMessage {
	result := map[string]any{"content": []any{map[string]any{"type": "text", "text": text}}, "isError": isError}
	if isNewEra {
		result["resultType"] = "complete"
	}
	return strictjson.Encode(result)
}
