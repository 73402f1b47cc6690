package mcp

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/text/strictjson"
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
	hasBegun bool // its server has asked for input

	serverState json.RawMessage
	suspended   time.Time

	task, server string          // a task's id, and the name of its server
	progress     string          // the token of a task's progress, by idKey
	ownStatus    json.RawMessage // of a task that the gate has made, which has only this and final

	storedAs string // its name in the state, if another replica can end it

	fetch  sync.Once // of the result of a task that has failed
	finish sync.Once
	final  json.RawMessage // a task's result, as the client may see it
}

// suspend swaps the server's requestState for a token that works once. Only
// that token marks a repeated request as the same call, to be charged once.
func (p *proxy) suspend(r *running, result strictjson.Object) json.RawMessage {
	token := rand.Text()
	r.serverState, r.suspended, r.hasBegun = result.Get("requestState"), time.Now(), true
	p.storeCall(continuationName+token, r, continuationTime)
	p.endUnanswered(p.continuations.put(token, r), false)
	return result.With("requestState", quote(token)).JSON()
}

func hasState(params strictjson.Object) bool {
	return !slices.Contains([]string{"", `""`, "null"}, string(params.Get("requestState")))
}

// resume returns the call that a request continues.
func (p *proxy) resume(repeated *event.Event, token string) (*running, error) {
	r := p.continuations.take(token)
	if r == nil {
		r = p.loadCall(continuationName + token)
	}
	if r != nil && !p.claimEnding(r, "") { // the token has been used on another replica
		r = nil
	} else if r != nil {
		r.storedAs = ""
	}
	if r == nil || time.Since(r.suspended) > continuationTime {
		p.endUnanswered(r, false)
		return nil, errors.New("its requestState is unknown, used or expired; make the call again without it")
	}
	if repeated.Run || repeated.Tool != r.call.Tool || !strictjson.Equal(repeated.Arguments, r.call.Arguments) {
		p.endUnanswered(r, false)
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
	params = params.With("arguments", r.judged).Without("requestState")
	if r.serverState != nil {
		params = params.With("requestState", r.serverState)
	}
	return m.With("params", params.JSON()).JSON()
}

// meta adds the call's permit. One from the client is dropped, so that the
// server sees only the permit of the call that it is given.
func (r *running) meta(sent strictjson.Object) (meta strictjson.Object, unchanged bool) {
	meta = slices.DeleteFunc(slices.Clone(sent), func(m strictjson.Member) bool {
		return strictjson.Fold(m.Name) == permitKey
	})
	if r.permit != "" {
		return meta.With(permitKey, quote(r.permit)), false
	}
	return meta, len(meta) == len(sent)
}

// endUnanswered reports a call that will have no result, unless it has ended already or is nil.
// Unless it clearly failed, nobody knows whether it did its work.
func (p *proxy) endUnanswered(r *running, failed bool) {
	if r != nil {
		r.finish.Do(func() {
			if p.claimEnding(r, "") {
				p.report(r, event.Event{Failed: failed, Timeout: !failed})
			}
		})
	}
}

// endRemaining reports the tasks and the calls that wait for input, once the session is over here.
// It leaves those that can go on elsewhere.
func (p *proxy) endRemaining() {
	for _, r := range p.declined.all() {
		p.endUnanswered(r, false)
	}
	for _, r := range slices.Concat(p.tasks.all(), p.continuations.all()) {
		if r.storedAs == "" || !p.who.stored.isPortable() {
			p.endUnanswered(r, false)
		}
	}
}
