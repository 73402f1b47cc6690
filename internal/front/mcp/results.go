package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/event/wire"
	"github.com/tollbar/tollbar/internal/logging"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// This file reports to the gate what a server says, and builds the results that a client gets.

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
		return p.screenedLine(errorLine(id, internalError,
			"the call may have run, but there is no usable answer: "+err.Error()))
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
		Whole: raw, Unpack: unpack, Result: result.Get("structuredContent"), Text: textOf(result),
		Failed:  string(result.Get("isError")) == "true",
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
	return members(toolResult(d.Explain(), true, isNewEra)).With("_meta",
		strictjson.Encode(map[string]any{"tollbar/decision": summary})).JSON()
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
