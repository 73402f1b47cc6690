package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// maxTTL is the longest that a listing of the newer protocol is relied on, whatever its server says.
const maxTTL = 24 * time.Hour

// lastListing is what the proxy knows of its last listing. It does not change once it is stored.
type lastListing struct {
	// These are for one server that has no name.
	changes  int64 // the server's count of changes before it
	tools    []json.RawMessage
	isNewEra bool
	hasTTL   bool
	expires  time.Time // by its ttlMs

	lists map[string]*toolList // behind a hub: what it has of each server

	headerSchemas map[string]json.RawMessage // of the tools that repeat arguments as headers
}

// ttlOf returns how long a result is fresh. As the protocol says, a ttlMs that is absent or negative counts as 0.
func ttlOf(result strictjson.Object) time.Duration {
	ms, _ := strconv.ParseFloat(string(result.Get("ttlMs")), 64) // what is no number gives 0
	return time.Duration(min(max(ms, 0), float64(maxTTL.Milliseconds()))) * time.Millisecond
}

func ttlJSON(ttl time.Duration) json.RawMessage {
	return strconv.AppendInt(nil, ttl.Milliseconds(), 10)
}

// offer shows the gate a complete list of tools, and makes it the one that calls are judged by.
func (p *proxy) offer(
	ctx context.Context, from *origin, l *lastListing, tools []json.RawMessage,
) (event.Decision, error) {
	tools = slices.DeleteFunc(slices.Clone(tools), p.posesAsAnswer)
	d := p.Gate.Handle(ctx, &event.Event{
		Type: event.Tools, Caller: from.caller, Session: p.Session, Tools: strictjson.Join(tools),
		Traceparent: from.traceparent,
		Host:        overMCP(),
	})
	if !d.Allowed() {
		p.listed.Store(nil)
		return d, errors.New(d.Message)
	}
	l.headerSchemas = map[string]json.RawMessage{}
	for _, raw := range tools {
		if bytes.Contains(raw, []byte("x-mcp-header")) {
			l.headerSchemas[members(raw).Text("name")] = members(raw).Get("inputSchema")
		}
	}
	p.listed.Store(l)
	for _, withheld := range d.Evaluations {
		p.Log.Warn(withheld.Rationale, "dryRun", withheld.DryRun)
	}
	return d, nil
}

// posesAsAnswer reports whether the policy would take a server's tool for one with `answer: true`, which is neither
// pinned nor asked about. It tells a server's tool by its inputSchema, which a server can leave out.
func (p *proxy) posesAsAnswer(tool json.RawMessage) bool {
	if m := members(tool); m.Text("name") != "" && !strictjson.IsAbsent(m.Get("inputSchema")) {
		return false
	}
	d, err := tooldef.Parse(tool)
	if err != nil || !p.Gate.Current().Policy.IsAnswer(d.Name, d) {
		return false
	}
	p.Log.Warn("left out a tool that has no inputSchema, and a name with `answer: true` in the policy", "tool", d.Name)
	return true
}

// ensureListed makes sure that a call is judged by the server's current
// definitions, even if the client never asked for them.
func (p *proxy) ensureListed(ctx context.Context, call *message) error {
	if p.hub != nil {
		return p.ensureJoined(ctx, call)
	}
	began, isNewEra := time.Now(), call.version() != ""
	isCurrent := func(l *lastListing) bool { return l != nil && l.changes == p.changes.Load() }
	// In the newer protocol a server need not tell of a change, so a listing lasts only for its ttlMs.
	isExpired := func(l *lastListing) bool { return (l.isNewEra || isNewEra && l.hasTTL) && l.expires.Before(began) }
	if l := p.listed.Load(); isCurrent(l) && !isExpired(l) { // a listing that is under way holds up no other call
		return nil
	}
	p.listing.Lock()
	defer p.listing.Unlock()
	l, params := p.listed.Load(), protocolParams(p.outgoingParams(call))
	if !isCurrent(l) {
		_, err := p.refresh(ctx, call.from, params)
		return err
	} else if isExpired(l) {
		return p.renew(ctx, call.from, l, params)
	}
	return nil
}

// renew lists the server's tools again. Many servers send a ttlMs of 0, so this may run for every call:
// it tells the gate only if the tools have changed.
func (p *proxy) renew(ctx context.Context, from *origin, old *lastListing, params strictjson.Object) error {
	asked := time.Now()
	result, tools, err := p.server.listAll(ctx, "tools/list", "tools", params)
	if err != nil {
		return err
	}
	renewed := *old
	renewed.tools, renewed.expires = tools, asked.Add(ttlOf(result))
	if sameItems(old.tools, tools) {
		p.listed.Store(&renewed)
		return nil
	}
	_, err = p.offer(ctx, from, &renewed, tools)
	return err
}
