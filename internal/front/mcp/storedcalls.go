package mcp

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/state/mcpsession"
)

// taskTime is how long another replica can take over a task.
const taskTime = 24 * time.Hour

// The prefixes of the names under which calls are stored.
const (
	taskName         = "task/"
	continuationName = "state/"
)

// storedCall is a running call, as another replica needs it. It is encrypted in the state.
type storedCall struct {
	Name        string            `json:"name"`
	Task        string            `json:"task,omitempty"`
	Server      string            `json:"server,omitempty"`
	ID          json.RawMessage   `json:"id,omitempty"`
	Tool        string            `json:"tool,omitempty"`
	Arguments   []byte            `json:"arguments,omitempty"`
	Judged      []byte            `json:"judged,omitempty"`
	Permit      string            `json:"permit,omitempty"`
	Traceparent string            `json:"traceparent,omitempty"`
	Ticket      gate.StoredTicket `json:"ticket"`
	IsNewEra    bool              `json:"newEra,omitempty"`
	ServerState []byte            `json:"serverState,omitempty"`
	OwnStatus   []byte            `json:"ownStatus,omitempty"`
	Final       []byte            `json:"final,omitempty"`
}

// storeCall stores a call that outlives its request. If that fails, the call can go on only here.
func (p *proxy) storeCall(name string, r *running, life time.Duration) {
	k := p.who.stored
	if !k.isPortable() {
		return
	}
	c := storedCall{
		Name: name, Task: r.task, Server: r.server, Judged: r.judged, Permit: r.permit, IsNewEra: r.isNewEra,
		ServerState: r.serverState, OwnStatus: r.ownStatus, Final: r.final,
	}
	if e := r.call; e != nil {
		c.ID, c.Tool, c.Arguments, c.Traceparent = e.ID, e.Tool, e.Arguments, e.Traceparent
		c.Ticket = gate.StoreTicket(e.Host.Ticket)
	}
	ctx, cancel := context.WithTimeout(context.Background(), stateTimeout)
	defer cancel()
	if err := k.state.PutCall(ctx, k.key, name, p.Caller.User, c, life); err != nil {
		p.Log.Error("a call can go on only on this replica", "tool", c.Tool, "cause", err)
		return
	}
	r.storedAs = name
}

// loadCall returns a call that another process has stored for this session, or nil.
func (p *proxy) loadCall(name string) *running {
	k := p.who.stored
	if k == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), stateTimeout)
	defer cancel()
	var c storedCall
	found, err := k.state.GetCall(ctx, k.key, name, &c)
	if err != nil {
		p.Log.Error("a stored call cannot be read", "cause", err)
	}
	if !found {
		return nil
	}
	return p.restore(&c)
}

// loadTasks takes over all the tasks that other processes have stored for this session.
func (p *proxy) loadTasks(ctx context.Context) error {
	k := p.who.stored
	if k == nil {
		return nil
	}
	all, err := k.state.Calls(ctx, k.key)
	for _, encrypted := range all {
		var c storedCall
		if err := k.state.Decrypt(ctx, k.key, encrypted, &c); err != nil {
			return err
		}
		if c.Task != "" && !p.hasTask(c.Task) {
			p.adoptTask(p.restore(&c))
		}
	}
	return err
}

// restore undoes storeCall, or returns nil.
func (p *proxy) restore(c *storedCall) *running {
	ticket, err := c.Ticket.Ticket()
	if err != nil {
		p.Log.Error("a stored call cannot be read", "cause", err)
		return nil
	}
	call := &event.Event{
		Type: event.Call, ID: c.ID, Caller: p.who.latest.Load().caller, Session: p.Session, Tool: c.Tool,
		Arguments: c.Arguments, Traceparent: c.Traceparent,
		Host: event.Host{Ticket: ticket, SeesNoPrompt: true, MCP: new(event.MCPRequest)},
	}
	return &running{
		call: call, judged: c.Judged, permit: c.Permit, isNewEra: c.IsNewEra, hasBegun: true, storedAs: c.Name,
		task: c.Task, server: c.Server, serverState: c.ServerState, suspended: time.Now(),
		ownStatus: c.OwnStatus, final: c.Final,
	}
}

// claimEnding reports whether this replica may act on the end of a call: it is the first to see one, or sees the same
// result as the first did. The result is given by a digest, and is "" for any other end.
func (p *proxy) claimEnding(r *running, result string) bool {
	if r.storedAs == "" {
		return true
	}
	if result == "" {
		result = rand.Text() // equal to no other
	}
	ctx, cancel := context.WithTimeout(context.Background(), stateTimeout)
	defer cancel()
	k := p.who.stored
	earlier, err := k.state.EndCall(ctx, k.key, r.storedAs, result)
	if r.task != "" && errors.Is(err, mcpsession.ErrNoCall) { // it has outlasted taskTime, and goes on here
		return true
	}
	if err != nil {
		p.Log.Error("the end of a call cannot be stored", "tool", r.call.Tool, "cause", err)
	}
	return err == nil && (earlier == "" || earlier == result)
}
