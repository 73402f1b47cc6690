package mcp

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// retryPause is the least time between tries of a server that is down.
const retryPause = time.Second

// member is one of a hub's servers. It is reached when it is first needed, and again after it has ended.
type member struct {
	policy.Server
	current atomic.Pointer[connection]
	// capabilities is nil until the server has told them.
	capabilities atomic.Pointer[strictjson.Object]
	toolsExpire  atomic.Pointer[time.Time] // by the ttlMs of its latest list
	isRemoved    atomic.Bool               // by a reload

	dialing sync.Mutex
	tried   time.Time
	alive   sync.WaitGroup // its connections, until all that they started has ended
}

type connection struct {
	*upstream
	link *link
	// isListed admits calls: a server may have other tools after a restart.
	isListed atomic.Bool
}

// name returns the server's name, or "" for nil.
func (m *member) name() string {
	if m == nil {
		return ""
	}
	return m.Name
}

func (m *member) offers(feature string) bool {
	told := m.capabilities.Load()
	return told == nil || told.Get(feature) != nil
}

// send sends a message, or drops it if the server is down.
func (m *member) send(line []byte) {
	if c := m.current.Load(); c != nil {
		c.send(line)
	}
}

// disconnect ends the connection, so that the next request makes a new one.
func (m *member) disconnect(c *connection) string {
	m.current.CompareAndSwap(c, nil)
	return c.link.stop()
}

// connection returns a member's connection. If it must make one, it repeats the client's handshake on it.
func (h *hub) connection(ctx context.Context, m *member) (*connection, error) {
	m.dialing.Lock()
	defer m.dialing.Unlock()
	if m.isRemoved.Load() {
		return nil, errors.New("the policy no longer has this server")
	}
	if c := m.current.Load(); c != nil {
		return c, nil
	}
	await(ctx, nil, time.Until(m.tried.Add(retryPause)))
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	defer func() { m.tried = time.Now() }()
	l, err := h.dial(m.Server)
	if err != nil {
		return nil, err
	}
	c := &connection{upstream: newUpstream(l.in, h.log), link: l}
	m.alive.Go(func() { h.readFrom(m, c) })
	if hello := h.handshake.Load(); hello != nil {
		result, err := c.request(ctx, "initialize", *hello)
		if err != nil {
			return nil, errors.Join(err, errors.New(l.stop()))
		}
		m.capabilities.Store(new(members(result.Get("capabilities"))))
		c.send(initialized)
	}
	m.current.Store(c)
	select {
	case <-c.gone: // before anyone could notice
		return nil, errors.Join(errServerGone, errors.New(m.disconnect(c)))
	default:
		return c, nil
	}
}

// readFrom passes on what a connection says, and ends it when the server does.
func (h *hub) readFrom(m *member, c *connection) {
	go c.link.stopWhenEnded()
	c.listen(c.link.out, h.sizes, func(said *message) { h.fromMember(m, said) })
	wasInUse := m.current.Load() == c && h.ctx.Err() == nil
	if wasInUse && c.isListed.Load() {
		h.out.send(toolsChanged)
	}
	ending := m.disconnect(c)
	if wasInUse {
		h.log.Warn("a server has ended", "server", m.Name, "how", ending)
	}
}

// leave ends a member for good. The hub's context must be done, or the member removed.
func (m *member) leave() {
	m.dialing.Lock()
	defer m.dialing.Unlock()
	if c := m.current.Load(); c != nil {
		m.disconnect(c)
	}
	m.alive.Wait()
}

// follow makes the members those of the policy in force, and calls changed if they differ. A server whose
// settings are the same keeps its connection. Any other is ended, and its resources are forgotten.
func (h *hub) follow(inForce func() *policy.Policy, changed func()) {
	h.following.Lock()
	defer h.following.Unlock()
	p := inForce()
	if p == h.policy || h.ctx.Err() != nil {
		return
	}
	servers, err := p.Servers()
	if err != nil {
		h.log.Error("a session is left with no server", "cause", err)
	}
	before := h.members()
	var after []*member
	for _, s := range servers {
		m, _ := h.named(s.Name)
		if m == nil || !reflect.DeepEqual(m.Server, s) {
			m = &member{Server: s}
		}
		after = append(after, m)
	}
	h.policy = p
	h.joined.Store(&after)
	for _, m := range before {
		if !slices.Contains(after, m) {
			m.isRemoved.Store(true)
			h.leaving.Go(m.leave)
		}
	}
	h.mu.Lock()
	maps.DeleteFunc(h.owners, func(_ string, m *member) bool { return m.isRemoved.Load() })
	h.mu.Unlock()
	if !slices.Equal(before, after) {
		changed()
	}
}
