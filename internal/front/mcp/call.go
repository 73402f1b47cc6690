package mcp

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	"github.com/tollbar/tollbar/internal/check/strictjson"
	"github.com/tollbar/tollbar/internal/event"
)

// call answers tools/call. It returns nil if the client has cancelled.
func (p *proxy) call(ctx context.Context, m *message, x *exchange) []byte {
	r, params, refusal := p.admit(ctx, m)
	if refusal != nil {
		p.log.Info("refused a call", "tool", refusal.Tool, "decision", refusal.Verdict, "reason", refusal.Reason, "rule", refusal.Rule, "approval", refusal.Approval)
		return resultLine(m.id, refusalResult(refusal, r.isNewEra))
	}
	if len(x.cancelled) > 0 {
		p.report(r, event.Event{Failed: true}) // it never ran
		return nil
	}
	if params != nil {
		m.line = m.With("params", params.JSON()).JSON()
	}
	replies := make(chan *message, 1)
	p.server.forward(m.id, p.outgoing(m), func(reply *message) { replies <- reply })
	select {
	case reply := <-replies:
		return p.answer(m.id, r, reply)
	case notification := <-x.cancelled:
		p.server.forget(m.id)
		p.toServer(notification)
		p.report(r, event.Event{Timeout: true})
		return nil
	}
}

// admit asks the gate. It returns params only if they differ from the client's.
func (p *proxy) admit(ctx context.Context, m *message) (r *running, changed strictjson.Object, refusal *event.Decision) {
	params := members(m.Get("params"))
	// A client's ids repeat from one process to the next, so the gate gets its own.
	e := &event.Event{
		Type: event.Call, ID: event.StringID(rand.Text()), Caller: p.caller, Session: p.session,
		Tool: params.Text("name"), Arguments: params.Get("arguments"), Invalid: m.invalid,
	}
	r = &running{id: e.ID, tool: e.Tool, asked: e.Arguments, isNewEra: members(params.Get("_meta")).Get(metaPrefix+"protocolVersion") != nil}
	if m.invalid != nil {
		r.isNewEra = true // its era is unknown, and the older one ignores the extra field
	} else {
		e.Invalid = params.ExactKeys("name", "arguments", "_meta", "task", "requestState", "inputResponses")
	}
	if state := string(params.Get("requestState")); e.Invalid == nil && state != "" && state != `""` && state != "null" {
		earlier, resumed, err := p.resume(r, params)
		if e.Invalid = err; err == nil {
			return earlier, resumed, nil
		}
	}
	var d event.Decision
	if err := p.listedFor(ctx, e, params); err != nil {
		d = p.gate.Unavailable(ctx, e, "The server's tools cannot be listed: "+err.Error()+".")
	} else {
		d = p.gate.Handle(ctx, e)
	}
	if !d.Allowed() {
		return r, nil, &d
	}
	if r.judged = d.Arguments; string(d.Arguments) != string(e.Arguments) && (e.Arguments != nil || string(d.Arguments) != "{}") {
		changed = params.With("arguments", d.Arguments)
	}
	return r, changed, nil
}

func (p *proxy) listedFor(ctx context.Context, e *event.Event, params strictjson.Object) error {
	if e.Invalid != nil {
		return nil
	}
	return p.ensureListed(ctx, params)
}

// answer turns the server's reply to a call into the client's.
func (p *proxy) answer(id json.RawMessage, r *running, reply *message) []byte {
	result := members(reply.Get("result"))
	err := errors.Join(reply.invalid, p.checkInputRequests(reply), result.ExactKeys("resultType", "requestState", "task"))
	switch kind := result.Text("resultType"); {
	case err != nil:
		p.report(r, event.Event{Timeout: true})
		return errorLine(id, internalError, "the call may have run, but there is no usable answer: "+err.Error())
	case reply.failure() != nil:
		p.report(r, failedOutcome(reply.failure()))
		return reply.line
	case kind == "input_required":
		return resultLine(id, p.suspend(r, result))
	case kind == "task":
		p.tasks.put(result.Text("taskId"), r)
		return checked.Edit(reply.line, p.checkTask, "result")
	case members(result.Get("task")).Text("taskId") != "" && result.Get("structuredContent") == nil && !hasContent(result):
		p.tasks.put(members(result.Get("task")).Text("taskId"), r)
		return reply.line
	}
	if withheld := p.checkResult(r, result); withheld != nil {
		return resultLine(id, withheld)
	}
	return reply.line
}

func hasContent(result strictjson.Object) bool {
	blocks, _ := checked.Array(result.Get("content"))
	return len(blocks) > 0
}

// failedOutcome counts a JSON-RPC error as a failure only if it says that the
// request was turned down. Any other, a timeout too, may come after the work.
func failedOutcome(failure json.RawMessage) event.Event {
	switch code, _ := strconv.Atoi(string(members(failure).Get("code"))); code {
	case invalidRequest, methodNotFound, invalidParams:
		return event.Event{Failed: true}
	}
	return event.Event{Timeout: true}
}

// checkResult reports a tool's result. If the client may not see it, it
// returns what to send instead.
func (p *proxy) checkResult(r *running, result strictjson.Object) (withheld json.RawMessage) {
	outcome := event.Event{
		Result: result.Get("structuredContent"), Text: textOf(result), Failed: string(result.Get("isError")) == "true",
		Invalid: result.ExactKeys("content", "structuredContent", "isError"),
	}
	if result == nil {
		outcome.Invalid = errors.New("the server's result is not an object")
	}
	if outcome.Invalid != nil {
		p.report(r, event.Event{Timeout: true})
	}
	d := p.report(r, outcome)
	if d.Allowed() {
		return nil
	}
	p.log.Warn("withheld a result", "tool", r.tool, "reason", d.Reason, "cause", d.Message)
	return refusalResult(&d, r.isNewEra)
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

// report goes on during a shutdown: the tool has run, and the record should say so.
func (p *proxy) report(r *running, outcome event.Event) event.Decision {
	outcome.Type, outcome.ID, outcome.Caller, outcome.Session = event.Result, r.id, p.caller, p.session
	return p.gate.Handle(context.Background(), &outcome)
}

// refusalResult is a tool error, which a client shows to the model. The
// evaluations are the operator's, and stay out of it.
func refusalResult(d *event.Decision, isNewEra bool) json.RawMessage {
	summary := map[string]any{"decision": string(d.Verdict), "reason": string(d.Reason)}
	for key, value := range map[string]string{"rule": d.Rule, "approval": d.Approval} {
		if value != "" {
			summary[key] = value
		}
	}
	result := map[string]any{
		"content": []any{map[string]any{"type": "text", "text": d.Explain()}},
		"isError": true,
		"_meta":   map[string]any{"tollbar/decision": summary},
	}
	if isNewEra {
		result["resultType"] = "complete"
	}
	return strictjson.Encode(result)
}
