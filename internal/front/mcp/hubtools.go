package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/front/sse"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// toolList is one member's tools, under the server's own names. It does not change once it is stored.
type toolList struct {
	items []json.RawMessage

	// from is the connection that listed them. It is nil if they are from memory or from the pins. A call goes only
	// to this connection, since a server may have other tools after a restart.
	from    *connection
	changes int64 // the member's count before the request
	asked   time.Time
	params  strictjson.Object
	ttl     json.RawMessage
}

func (l *toolList) isFrom(c *connection) bool { return l != nil && c != nil && l.from == c }

// isExpired reports whether a list's ttlMs had passed at some time. In the newer protocol a server need not tell of
// a change, so a list lasts only that long.
func (l *toolList) isExpired(at time.Time, isNewEra bool) bool {
	applies := protocolParams(l.params) != nil || isNewEra && l.ttl != nil
	return applies && l.asked.Add(ttlOf(strictjson.Object{}.With("ttlMs", l.ttl))).Before(at)
}

// noteListed stores a connection's own list. It tells the client if that replaces another's, and differs.
func (h *hub) noteListed(p part, l *toolList) {
	m := p.from
	if p.err != nil {
		m.tools.Store(nil)
		return
	}
	l.items, l.ttl = p.items, p.result.Get("ttlMs")
	m.mu.Lock()
	before, isWatched := m.tools.Swap(l), m.isWatched["tools/list"]
	m.mu.Unlock()
	if before != nil && before.from != l.from && !isWatched && !sameItems(before.items, l.items) {
		go h.announce("tools")
	}
}

// noteRecalled stores a list from memory, unless the member has been reached meanwhile.
func (m *member) noteRecalled(p part) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.current.Load() != nil:
	case p.err != nil:
		m.tools.Store(nil)
	default:
		m.tools.Store(&toolList{items: p.items})
	}
}

// noteChange notes that a server's tools have changed. If other sessions rely on its list, it is listed again.
func (h *hub) noteChange(m *member, c *connection) {
	m.changes.Add(1)
	l := m.tools.Load()
	if !l.isFrom(c) || m.isUsed() || m.isShared() || h.memoryKey(m, "tools/list", l.params) == "" {
		return
	}
	m.mu.Lock()
	isIdle := len(m.attempts) == 0
	m.mu.Unlock()
	if isIdle {
		h.begin(m, "tools/list", l.params, time.Now())
	}
}

// pinnedTools returns the definitions that the policy has for a server, under the server's own names.
func pinnedTools(p *policy.Policy, server string) (items []json.RawMessage) {
	for _, name := range p.Definitions.Names() {
		own, isServers := strings.CutPrefix(name, server+policy.Separator)
		if d := p.Definitions[name]; isServers && d.IsMCP {
			items = append(items, members(sse.OneLine(slices.Clone(d.Raw))).With("name", quote(own)).JSON())
		}
	}
	return items
}

// listJoined is the proxy's refresh behind a hub. It holds no lock while it waits for the servers.
func (p *proxy) listJoined(ctx context.Context, from *origin, params strictjson.Object) (json.RawMessage, error) {
	_, missing, err := p.hub.sortParts("tools/list", p.hub.gather("tools/list", params))
	if err != nil {
		return nil, err
	}
	p.listing.Lock()
	defer p.listing.Unlock()
	lists, tools := p.hub.toolLists()
	d, err := p.offer(ctx, from, &lastListing{lists: lists}, tools)
	if err != nil {
		return nil, err
	}
	isOwn := func(tool json.RawMessage) bool { return p.policy().Sandbox(members(tool).Text("name")) != nil }
	shown := p.withSandboxTools(withClientNames(slices.DeleteFunc(d.Tools, isOwn)), &from.caller)
	shown = append(shown, withClientNames(p.signInTools(missing))...)
	return mergedResult(params, missing).With("tools", strictjson.Join(shown)).JSON(), nil
}

// toolLists returns the latest list of each member that has one.
func (h *hub) toolLists() (lists map[string]*toolList, tools []json.RawMessage) {
	lists = map[string]*toolList{}
	for _, m := range h.members() {
		if l := m.tools.Load(); l != nil {
			lists[m.Name], tools = l, append(tools, prefixed(m.Name, l.items)...)
		}
	}
	return lists, tools
}

// ensureListed makes sure that a member runs, and that its list is its own and current. It asks no other server.
func (h *hub) ensureListed(ctx context.Context, m *member, params strictjson.Object) error {
	began, isNewEra := time.Now(), params != nil
	if isNewEra {
		h.isNewEra.Store(true)
	}
	ctx, cancel := context.WithTimeout(ctx, memberTimeout)
	defer cancel()
	isCurrent := func(c *connection) bool {
		l := m.tools.Load()
		return l.isFrom(c) && l.changes == m.changes.Load() && !l.isExpired(began, isNewEra)
	}
	if isCurrent(h.inUse(m)) {
		return nil
	}
	c, err := h.use(ctx, m)
	if err != nil || isCurrent(c) {
		return err
	}
	a := h.begin(m, "tools/list", params, began)
	select {
	case <-a.done:
		return a.answer.err
	case <-ctx.Done():
		return errLate
	}
}

// ensureJoined is the proxy's ensureListed behind a hub. The gate hears of the tools only if they have changed, since
// many servers send a ttlMs of 0, and so are listed before every call.
func (p *proxy) ensureJoined(ctx context.Context, call *message) error {
	m, _ := p.hub.named(call.params.Text("name"))
	if m != nil {
		if err := p.ensureMember(ctx, m, call); err != nil {
			return err
		}
	}
	if p.isOffered(m) {
		return nil
	}
	p.listing.Lock()
	defer p.listing.Unlock()
	if p.isOffered(m) {
		return nil
	}
	lists, tools := p.hub.toolLists()
	if m != nil && !lists[m.Name].isFrom(m.current.Load()) {
		return serverDown(m, errServerGone)
	}
	_, err := p.offer(ctx, call.from, &lastListing{lists: lists}, tools)
	return err
}

func (p *proxy) ensureMember(ctx context.Context, m *member, call *message) error {
	if err := p.hub.ensureListed(ctx, m, protocolParams(p.outgoingParams(call))); err != nil {
		return serverDown(m, err)
	}
	return nil
}

// isOffered reports whether the gate judges calls by a member's latest tools. For a tool of no member, the gate must
// have been offered some list, and only of the present members.
func (p *proxy) isOffered(m *member) bool {
	offered := p.listed.Load()
	if offered == nil {
		return false
	}
	if m == nil {
		for name := range offered.lists {
			if !slices.ContainsFunc(p.hub.members(), func(present *member) bool { return present.Name == name }) {
				return false
			}
		}
		return true
	}
	before, now := offered.lists[m.Name], m.tools.Load()
	return before != nil && now.isFrom(m.current.Load()) && (before == now || sameItems(before.items, now.items))
}

// serverDown returns the error for a call whose server cannot be listed.
func serverDown(m *member, cause error) error {
	if isAboutCredentials(cause) {
		return cause
	}
	return fmt.Errorf("the server %s is down (%w)", m.Name, cause)
}
