package session

import (
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/limit"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// openCalls holds the allowed calls that await a result, by id.
var openCalls = store.Table[OpenCall]{Name: "open_calls", Parent: sessions.Name}

// maxToolsPerID bounds an entry under a host that never reports results.
const maxToolsPerID = 32

// maxSharedArguments bounds the arguments that are kept of a call whose result can give no fact.
const maxSharedArguments = 64 << 10

// OpenCall is the open calls that have one id. Normally that is one.
type OpenCall struct {
	Count  int      `json:"count"`
	Tools  []string `json:"tools"`
	Record int64    `json:"record"`
	Number int64    `json:"number"` // among its session's allowed calls
	// Shared means that another call used the id meanwhile. A result could
	// belong to either, so it vouches for nothing and releases nothing.
	Shared     bool              `json:"shared,omitempty"`
	Arguments  json.RawMessage   `json:"arguments,omitempty"`
	Releasable []limit.ChargeKey `json:"releasable,omitempty"`
	Spent      *Spent            `json:"spent,omitempty"` // if a repeat may take its place
	Delivery   *Delivery         `json:"delivery,omitempty"`

	Definition *tooldef.Definition `json:"-"` // that it was judged by, if it is kept in a ticket
}

// Pairing is an event with what pairs its call with a result. That may be a digest of its arguments, which is slow to
// make, so it is made before a transaction.
type Pairing struct {
	*event.Event
	session, key string
}

// PairingOf returns the pairing of a call or a result.
func PairingOf(e *event.Event) Pairing {
	if IsNamedByContent(e) {
		args, err := strictjson.Default.Loose().Parse(e.Arguments)
		if err != nil && len(e.Arguments) > 0 { // past a default limit, only the same bytes are the same call
			args = string(e.Arguments)
		}
		return Pairing{e, Key(e), store.Digest([]any{e.Tool, args})}
	}
	id, _ := strictjson.Default.Loose().Parse(e.ID) // no id is an id like any other
	return Pairing{e, Key(e), store.Digest(id)}
}

// Plan makes the read of FindCall.
func (e Pairing) Plan(tx store.Tx) {
	if e.Host.Ticket == nil {
		_, _ = tx.Get(store.Key{
			Table: openCalls.Name, Parent: store.Parent{Table: sessions.Name, ID: e.session}, ID: e.key,
		})
	}
}

// FindCall returns the open calls that have an event's id.
func FindCall(r store.Reader, e Pairing) (o OpenCall, found bool, err error) {
	if e.Host.Ticket != nil {
		o, found = e.Host.Ticket.Call.(OpenCall)
		return o, found, nil
	}
	return openCalls.Get(r, e.session, e.key)
}

// Unopen takes a call out of its session again, since it will not run after all.
func Unopen(tx store.Tx, e Pairing, record int64) error {
	s, err := Load(tx, e.Event)
	if err == nil && s.Made(OpenCall{Record: record}) {
		s.CloseChanges(record)
		s.Voided++
		err = errors.Join(s.countCall(tx, e.Tool, -1), s.Save(tx, e.Event))
	}
	if err != nil {
		return err
	}
	o, found, err := FindCall(tx, e)
	if !found {
		return err
	}
	return CloseCall(tx, e, o)
}

// NoteRefused guards an open call against a refused one with the same id: some
// hosts report the refusal as a failed result.
func NoteRefused(tx store.Tx, e Pairing) error {
	if e.Host.Ticket != nil {
		return nil
	}
	o, found, err := openCalls.Get(tx, e.session, e.key)
	if !found || o.Shared {
		return err
	}
	o.Shared, o.Releasable = !IsNamedByContent(e.Event), nil
	if o.Shared && len(o.Arguments) > maxSharedArguments { // or each small call with this id would read them
		o.Arguments = nil
	}
	return openCalls.Put(tx, e.session, e.key, o)
}

// CloseCall counts a result, unless the calls are not as they were when it was judged.
func CloseCall(tx store.Tx, e Pairing, judged OpenCall) error {
	if e.Host.Ticket != nil {
		e.Host.Ticket.Call = nil
		return nil
	}
	o, found, err := openCalls.Get(tx, e.session, e.key)
	switch {
	case err != nil:
		return err
	case !found || o.Record != judged.Record || o.Shared != judged.Shared:
		return ErrStale
	case e.Host.Interim:
		return nil
	case o.Count == 1:
		return openCalls.Delete(tx, e.session, e.key)
	}
	o.Count--
	return openCalls.Put(tx, e.session, e.key, o)
}

// Delivery is a call that runs, kept while it is open so that the host's id can prove a duplicate.
type Delivery struct {
	Digest  string    `json:"digest"`
	Time    time.Time `json:"time"`
	Message string    `json:"message,omitempty"` // of a call that the host's prompt decides
}

// IsNamedByContent reports that the host gave no id, so only the tool and the arguments pair a call with its result.
func IsNamedByContent(e *event.Event) bool { return e.Host.IsObserver() && e.ID == nil }

// SharedID marks the record of a result that could belong to several calls.
const SharedID = "id"

// IsShared reports that a result could belong to several calls, and so undoes none.
func IsShared(r *ledger.Record) bool {
	return r.Type == string(event.Result) &&
		slices.ContainsFunc(r.Evaluations, func(e event.Evaluation) bool { return e.Rule == SharedID })
}

// Await stores an allowed call until its result comes. The event has the arguments that run.
func Await(tx store.Tx, e Pairing, o OpenCall) error {
	if e.Host.Ticket != nil {
		o.Count, o.Tools = 1, []string{e.Tool}
		e.Host.Ticket.Call = o
		return nil
	}
	earlier, shared, err := openCalls.Get(tx, e.session, e.key)
	if err != nil {
		return err
	}
	o.Count, o.Tools, o.Shared = earlier.Count+1, earlier.Tools, shared
	if shared && IsNamedByContent(e.Event) { // the calls are alike, so a result is true of each
		o.Shared, o.Releasable = false, nil
	}
	if !slices.Contains(o.Tools, e.Tool) {
		o.Tools = append(o.Tools[max(len(o.Tools)-maxToolsPerID, 0):], e.Tool)
	}
	return openCalls.Put(tx, e.session, e.key, o)
}
