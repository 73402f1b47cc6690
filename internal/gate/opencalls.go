package gate

import (
	"encoding/json"
	"slices"

	"github.com/tollbar/tollbar/internal/check/strictjson"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/store"
)

// openCalls holds the allowed calls that await a result, in their session's scope, by id.
const openCalls store.Table[openCall] = "call"

// maxToolsPerID bounds an entry under a host that never reports results.
const maxToolsPerID = 32

// openCall is the open calls that have one id. Normally that is one.
type openCall struct {
	Count  int      `json:"count"`
	Tools  []string `json:"tools"`
	Record int64    `json:"record"`
	Number int64    `json:"number"` // among its session's allowed calls
	// Shared means that another call used the id meanwhile. A result could
	// belong to either, so it vouches for nothing and releases nothing.
	Shared     bool            `json:"shared,omitempty"`
	Arguments  json.RawMessage `json:"arguments,omitempty"`
	Releasable []chargeKey     `json:"releasable,omitempty"`
	Delivery   *delivery       `json:"delivery,omitempty"`
}

func callKey(e *event.Event) string {
	if isNamedByContent(e) {
		args, _ := strictjson.Default.Loose().Parse(e.Arguments)
		return shortDigest([]any{e.Tool, args})
	}
	id, _ := strictjson.Default.Loose().Parse(e.ID) // no id is an id like any other
	return shortDigest(id)
}

// open awaits an allowed call's result.
func (c *call) open(tx store.Tx, d *event.Decision, number int64) error {
	e := new(*c.event)
	e.Arguments = c.arguments // what the host will report
	scope, key := sessionKey(e), callKey(e)
	o, shared, err := openCalls.Get(tx, scope, key)
	if err != nil {
		return err
	}
	o = openCall{Count: o.Count + 1, Tools: o.Tools, Record: d.Record, Number: number, Shared: shared, Releasable: c.releasable(), Delivery: c.delivery(tx.Now(), d)}
	if shared && isNamedByContent(e) { // the calls are alike, so a result is true of each
		o.Shared, o.Releasable = false, nil
	}
	if !slices.Contains(o.Tools, e.Tool) {
		o.Tools = append(o.Tools[max(len(o.Tools)-maxToolsPerID, 0):], e.Tool)
	}
	if c.tool.ReadsResult() || c.Policy.Error != nil {
		o.Arguments = c.arguments
	}
	return openCalls.Put(tx, scope, key, o)
}

// unopen takes a call out of its session again, since it will not run after all.
func unopen(tx store.Tx, e *event.Event) error {
	s, err := loadSession(tx, e)
	if err == nil && s.Called[e.Tool] > 0 {
		s.Called[e.Tool]--
		err = s.save(tx, e)
	}
	if err != nil {
		return err
	}
	o, found, err := openCalls.Get(tx, sessionKey(e), callKey(e))
	if !found {
		return err
	}
	return closeCall(tx, e, o)
}

// noteRefused guards an open call against a refused one with the same id: some
// hosts report the refusal as a failed result.
func noteRefused(tx store.Tx, e *event.Event) error {
	scope, key := sessionKey(e), callKey(e)
	o, found, err := openCalls.Get(tx, scope, key)
	if !found || o.Shared {
		return err
	}
	o.Shared, o.Releasable = !isNamedByContent(e), nil
	return openCalls.Put(tx, scope, key, o)
}

// closeCall counts a result, unless the calls are not as they were when it was judged.
func closeCall(tx store.Tx, e *event.Event, judged openCall) error {
	scope, key := sessionKey(e), callKey(e)
	o, found, err := openCalls.Get(tx, scope, key)
	switch {
	case err != nil:
		return err
	case !found || o.Record != judged.Record || o.Shared != judged.Shared:
		return errStale
	case o.Count == 1:
		return openCalls.Delete(tx, scope, key)
	}
	o.Count--
	return openCalls.Put(tx, scope, key, o)
}
