package mcp

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/tollbar/tollbar/internal/check/strictjson"
	"github.com/tollbar/tollbar/internal/event"
)

const (
	maxRemembered    = 1024
	continuationTime = time.Hour
	permitKey        = "tollbar/permit" // in a call's _meta
)

// running is an allowed call. It outlives its request when the server asks for
// input, or answers with a task.
type running struct {
	output   json.RawMessage // if the gate has run it itself
	call     *event.Event    // with the client's arguments
	judged   json.RawMessage // and the gate's
	permit   string
	isNewEra bool

	serverState json.RawMessage
	suspended   time.Time

	finish sync.Once
	final  json.RawMessage // a task's result, as the client may see it
}

// suspend swaps the server's requestState for a token that works once. Only
// that token marks a repeated request as the same call, to be charged once.
func (p *proxy) suspend(r *running, result strictjson.Object) json.RawMessage {
	token := rand.Text()
	r.serverState, r.suspended = result.Get("requestState"), time.Now()
	p.continuations.put(token, r)
	return result.With("requestState", quote(token)).JSON()
}

func hasState(params strictjson.Object) bool {
	return !slices.Contains([]string{"", `""`, "null"}, string(params.Get("requestState")))
}

// resume returns the call that a request continues.
func (p *proxy) resume(repeated *event.Event, token string) (*running, error) {
	r := p.continuations.take(token)
	if r == nil || time.Since(r.suspended) > continuationTime {
		return nil, errors.New("its requestState is unknown, used or expired; make the call again without it")
	}
	if repeated.Run || repeated.Tool != r.call.Tool || !sameArguments(repeated.Arguments, r.call.Arguments) {
		return nil, errors.New("its requestState belongs to another call; make the call again without it")
	}
	return r, nil
}

// request returns the line for the server: the client's own, unless the gate
// has bound an argument, holds the server's state, or has a say on the permit.
func (r *running) request(m *message, params strictjson.Object) []byte {
	asked := cmp.Or(string(params.Get("arguments")), "{}")
	meta, isOwn := r.meta(members(params.Get("_meta")))
	if !isOwn {
		params = params.With("_meta", meta.JSON())
	} else if !hasState(params) && asked == string(r.judged) {
		return m.line
	}
	if params = params.With("arguments", r.judged).Without("requestState"); r.serverState != nil {
		params = params.With("requestState", r.serverState)
	}
	return m.With("params", params.JSON()).JSON()
}

// meta adds the call's permit. One from the client is dropped, so that the
// server sees only the permit of the call that it is given.
func (r *running) meta(sent strictjson.Object) (meta strictjson.Object, unchanged bool) {
	meta = slices.DeleteFunc(slices.Clone(sent), func(m strictjson.Member) bool { return strictjson.Fold(m.Name) == permitKey })
	if r.permit != "" {
		return meta.With(permitKey, quote(r.permit)), false
	}
	return meta, len(meta) == len(sent)
}

func sameArguments(a, b json.RawMessage) bool {
	x, _ := checked.Parse(a) // absent reads as nil; what runs is the judged copy in any case
	y, _ := checked.Parse(b)
	return strictjson.Digest(x) == strictjson.Digest(y)
}

// taskAnswer guards the requests by which a task's result arrives.
func (p *proxy) taskAnswer(request, reply *message) []byte {
	if request.method != "tasks/result" {
		return checked.Edit(reply.line, p.checkTask, "result")
	}
	id := members(request.Get("params")).Text("taskId")
	return checked.Edit(reply.line, func(result json.RawMessage) json.RawMessage { return p.taskResult(id, result) }, "result")
}

// checkTask guards the result inside a task's status, if it has one.
func (p *proxy) checkTask(status json.RawMessage) json.RawMessage {
	status = slices.DeleteFunc(members(status), func(m strictjson.Member) bool {
		return m.Name != "result" && strictjson.Fold(m.Name) == "result"
	}).JSON()
	id := members(status).Text("taskId")
	return checked.Edit(status, func(result json.RawMessage) json.RawMessage { return p.taskResult(id, result) }, "result")
}

// taskResult checks a task's result once, and gives the same answer from then on.
func (p *proxy) taskResult(id string, result json.RawMessage) json.RawMessage {
	if string(result) == "null" { // there is none yet
		return result
	}
	r := p.tasks.get(id)
	if r == nil {
		return refusalResult(&event.Decision{Verdict: event.Deny, Reason: event.RequestInvalid, Message: "This task did not start through this gate, so its result is withheld."}, true)
	}
	r.finish.Do(func() { r.final = p.checkResult(r, result) })
	return r.final
}
