package mcp

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

const (
	// retryPause is the least time between tries of a server that is down.
	retryPause = time.Second
	// startTimeout bounds a server's handshake. It is long, since npx may be downloading the server.
	startTimeout = 2 * time.Minute
	// unusedTime is how long, under serve, a command runs that has only been listed.
	unusedTime = time.Minute
)

var errRemoved = errors.New("this session no longer has the server")

// member is one of a hub's servers. It is reached when it is first needed, and again after it has ended.
type member struct {
	policy.Server
	pooled *pooled         // nil over stdio
	ctx    context.Context // done once it is removed, or the hub has ended
	remove context.CancelCauseFunc

	current atomic.Pointer[connection]
	// capabilities is nil until the server has told them.
	capabilities atomic.Pointer[strictjson.Object]
	tools        atomic.Pointer[toolList] // nil while it is down, or has not been listed
	changes      atomic.Int64             // how often it has said that its tools changed
	alive        sync.WaitGroup           // its connections, until all that they started has ended

	mu         sync.Mutex
	starting   *startup
	failed     time.Time // when it last ended, or could not start
	attempts   map[attemptKey]*attempt
	isWatched  map[string]bool        // by method
	stopAlerts map[string]func() bool // by method; see announceOnChange
}

// startup is one try at making a member's connection.
type startup struct {
	done chan struct{}
	err  error
}

type connection struct {
	*upstream
	link *link
	// handshake is the client's initialize, once the server has answered it with hello.
	handshake atomic.Pointer[strictjson.Object]
	hello     atomic.Pointer[strictjson.Object]
	// isUsed is set before it gets anything but a list, or asks the user or the model anything. From then on the server
	// may hold state of this session's.
	isUsed atomic.Bool

	greeting   sync.Once
	subscribed boundedMap[bool] // the subscriptions that it was sent
}

func (h *hub) newMember(s policy.Server) *member {
	m := &member{
		Server: s, pooled: h.pool.of(s),
		attempts: map[attemptKey]*attempt{}, isWatched: map[string]bool{}, stopAlerts: map[string]func() bool{},
	}
	m.ctx, m.remove = context.WithCancelCause(h.ctx)
	return m
}

// name returns the server's name, or "" for nil.
func (m *member) name() string {
	if m == nil {
		return ""
	}
	return m.Name
}

func (m *member) isRemoved() bool { return m.ctx.Err() != nil }

// isShared reports whether other sessions use the same connection to the server.
func (m *member) isShared() bool { return m.IsShared && m.pooled != nil }

// isUsed reports whether the server may hold state of this session's.
func (m *member) isUsed() bool {
	c := m.current.Load()
	return c != nil && c.isUsed.Load() && !m.isShared()
}

func (m *member) offers(feature string) bool {
	told := m.capabilities.Load()
	return feature == "" || told == nil || told.Get(feature) != nil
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

// inUse returns a member's connection if it has one that is ready, and keeps it from ending as unused.
func (h *hub) inUse(m *member) *connection {
	m.mu.Lock()
	c := m.current.Load()
	isReady := c != nil && c.handshake.Load() == h.handshake.Load()
	if isReady {
		c.isUsed.Store(true)
	}
	m.mu.Unlock()
	if !isReady {
		return nil
	}
	h.greet(c)
	return c
}

// use is inUse, but waits for a connection to be made.
func (h *hub) use(ctx context.Context, m *member) (*connection, error) {
	if _, err := h.connection(ctx, m); err != nil {
		return nil, err
	}
	if c := h.inUse(m); c != nil {
		return c, nil
	}
	return nil, errServerGone
}

// connection returns a member's connection, and waits for one to be made if it must. That goes on if ctx ends.
func (h *hub) connection(ctx context.Context, m *member) (*connection, error) {
	for {
		m.mu.Lock()
		c := m.current.Load()
		switch {
		case m.isRemoved():
			m.mu.Unlock()
			return nil, context.Cause(m.ctx)
		case c != nil && c.handshake.Load() == h.handshake.Load():
			m.mu.Unlock()
			return c, nil
		case m.starting == nil:
			m.starting = h.startInBackground(m)
		}
		s := m.starting
		m.mu.Unlock()
		select {
		case <-s.done:
		case <-ctx.Done():
			return nil, errors.Join(errors.New("it has not started"), context.Cause(ctx))
		}
		if s.err != nil {
			return nil, s.err
		} else if m.current.Load() == nil {
			return nil, errServerGone
		}
	}
}

// startInBackground begins to make a member's connection. The caller holds m.mu.
func (h *hub) startInBackground(m *member) *startup {
	s, notBefore := &startup{done: make(chan struct{})}, m.failed.Add(retryPause)
	m.alive.Go(func() {
		defer close(s.done)
		await(m.ctx, nil, time.Until(notBefore))
		s.err = h.connect(m)
		m.mu.Lock()
		defer m.mu.Unlock()
		m.starting = nil
		if s.err != nil && !isAboutCredentials(s.err) {
			m.failed = time.Now()
		}
	})
	return s
}

// connect makes a member's connection, and repeats the client's handshake on it. A command that was asked in the newer
// protocol, before the client fell back on the older, keeps its process.
func (h *hub) connect(m *member) error {
	ctx, cancel := context.WithTimeout(m.ctx, startTimeout)
	defer cancel()
	handshake, c := h.handshake.Load(), m.current.Load()
	if c != nil && (m.isShared() || c.handshake.Load() != nil) {
		m.disconnect(c)
		c = nil
	}
	if c == nil {
		l, err := h.reach(ctx, m, handshake == nil && h.isNewEra.Load())
		if err != nil {
			return err
		}
		c = &connection{upstream: newUpstream(l.in, h.log), link: l}
		c.whenFull = func() { go l.stop() } // a server that does not read must not hold up the hub
		m.alive.Go(func() { h.readFrom(m, c) })
	}
	if handshake != nil {
		hello, err := c.request(ctx, "initialize", *handshake)
		if isAboutCredentials(err) {
			m.disconnect(c)
			return err
		} else if err != nil {
			return errors.Join(err, errors.New(m.disconnect(c)))
		}
		m.capabilities.Store(new(members(hello.Get("capabilities"))))
		c.hello.Store(&hello)
		c.handshake.Store(handshake)
		if h.isSameForAll(m, *handshake) {
			m.pooled.hello.Store(&hello)
		}
	}
	m.current.Store(c)
	select {
	case <-c.gone: // before anyone could notice
		return errors.Join(errServerGone, errors.New(m.disconnect(c)))
	default:
	}
	if m.pooled != nil && m.URL == "" && !m.isShared() {
		time.AfterFunc(unusedTime, func() { m.endIfUnused(c) })
	}
	return nil
}

func (h *hub) reach(ctx context.Context, m *member, isNewEra bool) (*link, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if m.isShared() {
		return m.pooled.attach(ctx, h.dialer, isNewEra)
	}
	return h.dial(m.Server)
}

// greet ends a connection's handshake, and tells it what the client has told the hub. It comes before any request.
func (h *hub) greet(c *connection) {
	if c.handshake.Load() != nil {
		c.greeting.Do(func() {
			c.send(initialized)
			h.sendLogLevel(c)
		})
	}
	h.sendSubscriptions(c)
}

// endIfUnused ends a connection that has only been listed, and so holds nothing of the session's.
func (m *member) endIfUnused(c *connection) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.current.Load() != c || c.isUsed.Load():
	case len(m.attempts) > 0:
		time.AfterFunc(unusedTime, func() { m.endIfUnused(c) })
	default:
		m.current.Store(nil)
		go c.link.stop() // readFrom waits for it
	}
}

// readFrom passes on what a connection says, and ends it when the server does, or the member is removed.
func (h *hub) readFrom(m *member, c *connection) {
	if m.URL == "" && !m.isShared() {
		go c.link.stopWhenEnded()
	}
	defer context.AfterFunc(m.ctx, func() { c.link.stop() })()
	c.listen(c.link.out, h.sizes, func(said *message) {
		if said.method == toolsChangedMethod {
			h.noteChange(m, c)
		}
		if said.id != nil && said.method != "ping" && said.method != "roots/list" {
			c.isUsed.Store(true)
		}
		h.fromMember(m, said)
	})
	wasInUse := m.current.Load() == c && !m.isRemoved()
	if wasInUse {
		m.mu.Lock()
		m.failed = time.Now()
		m.current.CompareAndSwap(c, nil)
		m.mu.Unlock()
	}
	if wasInUse && m.tools.Load().isFrom(c) {
		h.announce("tools")
	}
	ending := m.disconnect(c)
	if wasInUse {
		h.log.Warn("a server has ended", "server", m.Name, "how", ending)
	}
}

// leave ends a member for good, and waits until all that it started has ended.
func (m *member) leave() {
	m.mu.Lock()
	m.remove(errRemoved)
	for _, stop := range m.stopAlerts {
		stop()
	}
	m.mu.Unlock()
	m.alive.Wait()
}

// follow makes the members those that the policy in force gives to the session's caller. A server that is reached in
// the same way keeps its connection. Any other is ended, and its resources are forgotten.
func (h *hub) follow() {
	h.following.Lock()
	defer h.following.Unlock()
	p, grants := h.who.gate.Current().Policy, h.who.latest.Load().caller.Grants
	if p == h.policy && slices.Equal(grants, h.grants) || h.ctx.Err() != nil {
		return
	}
	servers, err := p.Servers()
	if err != nil {
		h.log.Error("a session is left with no server", "cause", err)
	}
	before := h.members()
	h.setMembers(servers, p, grants)
	if !slices.Equal(before, h.members()) { // tools are announced at every reload, since the policy shapes them too
		go h.announce("prompts")
		go h.announce("resources")
	}
}

// setMembers keeps the servers that a caller may use.
func (h *hub) setMembers(servers []policy.Server, p *policy.Policy, grants []string) {
	before := h.members()
	var after []*member
	for _, s := range servers {
		if !h.who.gate.MayUse(s, grants) {
			continue
		}
		m, _ := h.named(s.Name)
		if m == nil || !m.IsSame(s) || m.pooled != nil && m.pooled.ctx.Err() != nil {
			m = h.newMember(s)
		}
		after = append(after, m)
	}
	h.policy, h.grants = p, grants
	h.joined.Store(&after)
	for _, m := range before {
		if !slices.Contains(after, m) {
			m.remove(errRemoved)
			h.leaving.Go(m.leave)
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.owners, func(_ string, m *member) bool { return m.isRemoved() })
}
