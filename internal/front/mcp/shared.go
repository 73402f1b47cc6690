package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tollbar/tollbar/internal/text/strictjson"
)

const (
	// sharedIdleTime is how long a shared server runs on after its last session has ended.
	sharedIdleTime = 5 * time.Minute
	// maxUnreadBytes bounds what waits for one session from a shared server, before the message that is added.
	maxUnreadBytes = 32 << 20
)

// sharedServer is one connection that many sessions use, each through a tenant. The server sees one client, the gate,
// which has no capabilities. A message goes to a session only if it is known to be that session's, or is about a list.
type sharedServer struct {
	ctx   context.Context // done once it has ended
	end   context.CancelCauseFunc
	ready chan struct{} // closed once server and hello are set

	isNewEra bool
	server   *upstream
	hello    strictjson.Object

	mu       sync.Mutex
	tenants  map[*tenant]bool
	idle     *time.Timer
	lastID   int64
	requests map[string]*sharedRequest // by the id that the server knows, which is also their progress token
}

// sharedRequest is a tenant's request. It is kept until it is answered, or if it became a task, until the tenant ends.
type sharedRequest struct {
	from         *tenant
	id, progress json.RawMessage // as the tenant wrote them
}

// tenant stands in for a shared server in one session.
type tenant struct {
	virtualServer
	shared *sharedServer
	unread *lineQueue

	// These are guarded by shared.mu.
	open  map[string]json.RawMessage // the server's id for each request, by the tenant's idKey
	tasks boundedMap[string]         // the server's id for the request that started each
	uris  map[string]bool            // that it has subscribed to
}

func newSharedServer(ctx context.Context, isNewEra bool) *sharedServer {
	s := &sharedServer{
		isNewEra: isNewEra, ready: make(chan struct{}), tenants: map[*tenant]bool{},
		requests: map[string]*sharedRequest{},
	}
	s.ctx, s.end = context.WithCancelCause(ctx)
	s.idle = time.AfterFunc(sharedIdleTime, s.endIfIdle)
	return s
}

// attach returns a session's link to the shared server, and starts that if it must.
func (p *pooled) attach(ctx context.Context, d dialer, isNewEra bool) (*link, error) {
	p.mu.Lock()
	if p.ctx.Err() != nil {
		p.mu.Unlock()
		return nil, errRemoved
	}
	s := p.shared[isNewEra]
	if s == nil || !s.keep() {
		s = newSharedServer(p.ctx, isNewEra)
		p.shared[isNewEra] = s
		p.running.Go(func() { s.run(d.forNobody(), p) })
	}
	p.mu.Unlock()
	select {
	case <-s.ready:
		return s.addTenant(), nil
	case <-s.ctx.Done():
		return nil, context.Cause(s.ctx)
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// forNobody returns the dialer of a connection that is no one caller's.
func (d dialer) forNobody() dialer {
	d.who = nil
	return d
}

// keep restarts the idle time, and reports whether the server still runs.
func (s *sharedServer) keep() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle.Reset(sharedIdleTime)
	return s.ctx.Err() == nil
}

func (s *sharedServer) endIfIdle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.tenants) == 0 {
		s.end(errors.New("no session uses it"))
	}
}

// run reaches the server, and returns once it has ended.
func (s *sharedServer) run(d dialer, p *pooled) {
	l, err := d.dial(p.Server)
	if err != nil {
		s.end(err)
		return
	}
	defer l.stop()
	go l.stopWhenEnded()
	s.server = newUpstream(l.in, d.log)
	go s.server.listen(l.out, d.sizes, s.fromServer)
	if !s.isNewEra {
		s.hello, err = s.server.initialize(s.ctx, strictjson.Encode(map[string]any{"name": "tollbar", "version": "1"}))
		if err != nil {
			s.end(errors.Join(err, errors.New(l.stop())))
			return
		}
	}
	close(s.ready)
	select {
	case <-s.server.gone:
		s.end(errors.New(l.stop()))
	case <-s.ctx.Done():
	}
}

func (s *sharedServer) addTenant() *link {
	t := &tenant{
		shared: s, unread: newLineQueue(4 * maxOpen), open: map[string]json.RawMessage{}, uris: map[string]bool{},
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	l := t.start(t.take, t.leave)
	s.tenants[t] = true
	go func() {
		defer t.end(errors.New("the shared server has ended"))
		ctx, stop := context.WithCancel(t.ctx)
		defer stop()
		defer context.AfterFunc(s.ctx, func() { time.AfterFunc(exitTime/4, stop) })() // its last answers still go out
		for line := t.unread.take(ctx.Done()); line != nil; line = t.unread.take(ctx.Done()) {
			t.out.send(line)
		}
	}()
	return l
}

// tell queues a line for the session. It never waits: a session that does not read loses its link instead.
func (t *tenant) tell(line []byte) {
	if t.unread.isFull() || t.unread.size() > maxUnreadBytes {
		t.end(errors.New("its client does not read what the shared server sends"))
	} else if t.ctx.Err() == nil {
		t.unread.put(line, t.ctx.Done())
	}
}

// take handles a session's message. Of its notifications only a cancellation passes, and it has nothing to respond to.
func (t *tenant) take(m *message) {
	switch {
	case m.method == "notifications/cancelled":
		t.cancel(idKey(m.params.Get("requestId")))
	case m.method == "" || m.id == nil:
	case (m.version() != "") != t.shared.isNewEra:
		t.tell(errorLine(m.id, invalidRequest, "a shared server needs all of a session's requests in one protocol"))
	case m.method == "initialize":
		t.tell(resultLine(m.id, t.shared.hello.JSON()))
	case m.method == "logging/setLevel", m.method == "resources/unsubscribe" && !t.unsubscribe(m.params.Text("uri")):
		t.tell(resultLine(m.id, []byte("{}")))
	case !t.ownsTasksOf(m):
		t.tell(errorLine(m.id, invalidParams, "no task with this id was started in this session"))
	default:
		t.forward(m)
	}
}

// ownsTasksOf reports whether each task that a request names is the tenant's.
func (t *tenant) ownsTasksOf(m *message) bool {
	named := []string{members(m.meta().Get(metaPrefix + "related-task")).Text("taskId")}
	if strings.HasPrefix(m.method, "tasks/") {
		named = append(named, m.params.Text("taskId"))
	}
	return !slices.ContainsFunc(named, func(task string) bool { return task != "" && t.tasks.get(task) == "" })
}

// forward sends a request under an id and a progress token that no other has.
func (t *tenant) forward(m *message) {
	s, r := t.shared, &sharedRequest{from: t, id: m.id, progress: m.progressToken()}
	s.mu.Lock()
	if !s.tenants[t] {
		s.mu.Unlock()
		return
	}
	s.lastID++
	ours := json.RawMessage(strconv.FormatInt(s.lastID, 10))
	s.requests[string(ours)], t.open[idKey(m.id)] = r, ours
	if m.method == "resources/subscribe" {
		t.uris[m.params.Text("uri")] = true
	}
	s.mu.Unlock()
	m.replace(ours, "params", "_meta", "progressToken")
	method, uri := m.method, m.params.Text("uri")
	s.server.forward(ours, m.With("id", ours).JSON(), func(reply *message) {
		if method == "resources/subscribe" && (reply.invalid != nil || reply.failure() != nil) {
			t.unsubscribe(uri)
		}
		t.answer(r, string(ours), method, reply)
	})
}

func (t *tenant) answer(r *sharedRequest, ours, method string, reply *message) {
	s, task := t.shared, ""
	if method == "tools/call" {
		task = createdTask(members(reply.Get("result")))
	}
	s.mu.Lock()
	delete(t.open, idKey(r.id))
	switch {
	case task == "":
		delete(s.requests, ours)
	case s.ownerOfTask(task) != nil && s.ownerOfTask(task) != t:
		delete(s.requests, ours)
		reply.invalid = errors.New("another session has a task with the same id")
	default:
		delete(s.requests, t.tasks.put(task, ours))
	}
	s.mu.Unlock()
	if reply.invalid != nil {
		t.tell(errorLine(r.id, internalError, "the shared server gave no usable answer: "+reply.invalid.Error()))
		return
	}
	reply.replace(r.id, "result", "_meta", metaPrefix+"subscriptionId")
	t.tell(reply.With("id", r.id).JSON())
}

// ownerOfTask returns the tenant that started a task, or nil. The caller holds s.mu.
func (s *sharedServer) ownerOfTask(task string) *tenant {
	for t := range s.tenants {
		if t.tasks.get(task) != "" {
			return t
		}
	}
	return nil
}

func (t *tenant) cancel(key string) {
	s := t.shared
	s.mu.Lock()
	ours := t.open[key]
	delete(t.open, key)
	delete(s.requests, string(ours))
	s.mu.Unlock()
	if ours != nil && s.server.forget(ours) != nil {
		go s.server.send(cancellation(ours))
	}
}

// unsubscribe forgets the tenant's subscription, and reports whether the server should too, since no other has it.
func (t *tenant) unsubscribe(uri string) bool {
	t.shared.mu.Lock()
	defer t.shared.mu.Unlock()
	had := t.uris[uri]
	delete(t.uris, uri)
	for other := range t.shared.tenants {
		if other.uris[uri] {
			return false
		}
	}
	return had
}

// leave cancels what the tenant has open, and starts the server's idle time.
func (t *tenant) leave() {
	s := t.shared
	s.mu.Lock()
	delete(s.tenants, t)
	open := slices.Collect(maps.Keys(t.open))
	maps.DeleteFunc(s.requests, func(_ string, r *sharedRequest) bool { return r.from == t })
	s.idle.Reset(sharedIdleTime)
	s.mu.Unlock()
	for _, key := range open {
		t.cancel(key)
	}
}

// fromServer gives a notification to the sessions whose it is. Nothing says whose a request or a log message is, so the
// one is refused, and the other dropped.
func (s *sharedServer) fromServer(m *message) {
	if m.method == "ping" && m.id != nil {
		go s.server.send(resultLine(m.id, []byte("{}")))
		return
	} else if m.id != nil {
		go s.server.send(errorLine(m.id, methodNotFound, "a shared server cannot ask a client anything"))
		return
	}
	for _, t := range s.audience(m) {
		t.tell(m.line)
	}
}

// audience returns the tenants that may hear a notification, and puts their own id or token into it.
func (s *sharedServer) audience(m *message) (tenants []*tenant) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch subscription := subscriptionOf(m); {
	case m.method == "notifications/progress":
		if r := s.requests[idKey(m.params.Get("progressToken"))]; r != nil && r.progress != nil && subscription == nil {
			m.replace(r.progress, "params", "progressToken")
			return []*tenant{r.from}
		}
	case m.method == "notifications/cancelled" || m.method == "notifications/message":
	case subscription != nil:
		if r := s.requests[idKey(subscription)]; r != nil {
			m.replace(r.id, "params", "_meta", metaPrefix+"subscriptionId")
			return []*tenant{r.from}
		}
	case strings.HasPrefix(m.method, "notifications/tasks"):
		if t := s.ownerOfTask(m.params.Text("taskId")); t != nil {
			return []*tenant{t}
		}
	case m.method == "notifications/resources/updated":
		isDeaf := func(t *tenant) bool { return !t.uris[m.params.Text("uri")] }
		return slices.DeleteFunc(slices.Collect(maps.Keys(s.tenants)), isDeaf)
	case strings.HasSuffix(m.method, "/list_changed"):
		m.line = notificationLine(m.method, nil)
		return slices.Collect(maps.Keys(s.tenants))
	}
	return nil
}
