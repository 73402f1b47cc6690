package mcp

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"slices"
	"sync"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// urlElicitationRequired is the code with which a server says that its user must open a link before a call can run.
const urlElicitationRequired = -32042

// unsentKey is the member by which an error says that this process never sent the request. Its value is unsentProof,
// which no server is ever shown.
const unsentKey = "tollbar/unsent"

var unsentProof = sync.OnceValue(rand.Text)

// unsentLine returns the error for a request that has certainly not reached its server. A call that gets it is voided.
func unsentLine(id json.RawMessage, code int, text string) []byte {
	failure := members(errorObject(code, text)).With(unsentKey, quote(unsentProof()))
	return envelope(id).With("error", failure.JSON()).JSON()
}

// takeUnsent marks a reply that is an unsentLine, and removes the proof from it.
func (m *message) takeUnsent() {
	failure := members(m.failure())
	if failure.Text(unsentKey) == unsentProof() {
		m.isUnsent = true
		m.replace(failure.Without(unsentKey).JSON(), "error")
	}
}

// saysNotRun reports whether an error says that the request cannot run until its user has done something.
func saysNotRun(failure json.RawMessage) bool {
	return slices.Contains([]int{urlElicitationRequired, signInNeeded, credentialsRefused}, errorCode(failure))
}

// whyNotRun returns why a reply means that a call did not run, or "" if the call may have.
//
// A permit that a server was sent can still be used, and a call that is being continued has begun.
func (r *running) whyNotRun(reply *message) string {
	switch {
	case r.hasBegun:
		return ""
	case reply.isUnsent:
		return "it was never sent to its server"
	case reply.invalid == nil && saysNotRun(reply.failure()) && r.permit == "":
		return "its server needs the user to sign in or to open a link, or refused the credentials"
	}
	return ""
}

// takeBack voids a call that was never sent. One that its server has declined is voided only when a repeat is allowed,
// since the server may have done the work: until then its charges, marks and count hold for every other call.
func (p *proxy) takeBack(r *running, reply *message, why string) {
	if reply.isUnsent {
		p.void(r, why)
		return
	}
	p.keepDeclined(r)
}

// decideCall has the gate decide a call, in the place of a declined call if it repeats one.
func (p *proxy) decideCall(ctx context.Context, e *event.Event) event.Decision {
	first := p.takeEarlierTry(e)
	if first == nil {
		return p.Gate.Handle(ctx, e)
	}
	e.Host.Ticket.Repeats = first.call
	d := p.Gate.Handle(ctx, e)
	e.Host.Ticket.Repeats = nil
	if first.call.Host.Ticket.Call != nil { // the gate has not voided it
		p.keepDeclined(first)
	}
	return d
}

func (p *proxy) keepDeclined(r *running) {
	p.endUnanswered(p.declined.put(string(r.call.ID), r), false)
}

// takeEarlierTry removes and returns a declined call that e repeats, or nil.
func (p *proxy) takeEarlierTry(e *event.Event) *running {
	for _, r := range p.declined.all() {
		if e.Invalid == nil && isRepeat(e, r.call) && p.declined.take(string(r.call.ID)) != nil {
			return r
		}
	}
	return nil
}

func isRepeat(e, earlier *event.Event) bool {
	isSameCaller := e.Caller.Agent == earlier.Caller.Agent && e.Caller.User == earlier.Caller.User
	return isSameCaller && e.Tool == earlier.Tool && strictjson.Equal(e.Arguments, earlier.Arguments)
}

// void tells the gate that an allowed call did not run, so that it keeps no charge, mark or approval.
func (p *proxy) void(r *running, why string) {
	r.finish.Do(func() {
		if err := p.Gate.Void(context.Background(), r.call, why); err != nil {
			p.Log.Error("a call that did not run stays charged", "tool", r.call.Tool, "cause", err)
		}
	})
}

// answerNotRun returns the client's answer to a call that did not run.
func (p *proxy) answerNotRun(call, reply *message) []byte {
	if answer := p.answerSignIn(call, reply); answer != nil {
		return answer
	}
	switch {
	case reply.isUnsent && reply.invalid != nil:
		return errorLine(call.id, internalError, "the call was not sent: "+reply.invalid.Error())
	case reply.isUnsent:
		return p.screened(reply)
	}
	return p.noteRead(call, p.screened(reply))
}
