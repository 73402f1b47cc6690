package mcp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tollbar/tollbar/internal/front/sse"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// hub joins the servers that one session's caller may use into one. It puts each server's name before those of its
// tools and prompts. A server that is down or hangs costs only its own.
type hub struct {
	virtualServer
	dialer
	joined    atomic.Pointer[[]*member]
	hasOwn    bool                              // the gate has tools of its own, which need no server to be up
	handshake atomic.Pointer[strictjson.Object] // the params of the client's initialize
	logLevel  atomic.Pointer[strictjson.Object] // the params of its latest logging/setLevel
	isNewEra  atomic.Bool                       // it has sent a request of the newer protocol

	following sync.Mutex
	policy    *policy.Policy // that the members are from
	grants    []string       // of the caller that they are for
	leaving   sync.WaitGroup // the members that a reload has removed

	mu            sync.Mutex
	open          map[string]forwarded // by idKey
	owners        map[string]*member   // of resources, by URI or template
	subscriptions map[string]*message  // the open subscriptions/listen, by idKey
	tasks         boundedMap[*member]
	taskProgress  boundedMap[*member] // by the idKey of a token
	acknowledged  boundedMap[bool]    // the subscriptions that have been acknowledged
}

// forwarded is a client's open request, and the server that was sent it.
type forwarded struct {
	owner    *member
	progress string // its token, by idKey
}

func (d dialer) join(servers []policy.Server, p *policy.Policy) *link {
	h := &hub{
		dialer: d, hasOwn: p.SandboxTools() != nil,
		open: map[string]forwarded{}, owners: map[string]*member{}, subscriptions: map[string]*message{},
	}
	h.joined.Store(new([]*member))
	l := h.start(h.take, func() {
		h.following.Lock()
		defer h.following.Unlock()
		each(h.members(), func(_ int, m *member) { m.leave() })
		h.leaving.Wait()
	})
	h.setMembers(servers, p, d.who.latest.Load().caller.Grants)
	l.hub = h
	return l
}

func (h *hub) members() []*member { return *h.joined.Load() }

// each works on all members at once, and waits.
func each(members []*member, work func(int, *member)) {
	var all sync.WaitGroup
	for i, m := range members {
		all.Go(func() { work(i, m) })
	}
	all.Wait()
}

func (h *hub) named(name string) (owner *member, rest string) {
	server, rest, _ := strings.Cut(name, policy.Separator)
	for _, m := range h.members() {
		if m.Name == server {
			return m, rest
		}
	}
	return nil, ""
}

// untag returns the server whose request had an id or progress token, and that value as the server wrote it.
func (h *hub) untag(tagged json.RawMessage) (owner *member, own json.RawMessage) {
	text, _ := strictjson.String(tagged)
	owner, rest := h.named(text)
	if !json.Valid([]byte(rest)) || strictjson.Kind([]byte(rest)) == "an object" {
		return nil, nil
	}
	return owner, sse.OneLine([]byte(rest))
}

// senderOf returns the name of the server that sent a request. With no hub, that is "".
func (h *hub) senderOf(request *message) string {
	if h == nil {
		return ""
	}
	owner, _ := h.untag(request.id)
	return owner.name()
}

// serverFor returns the name of the server that has a message's tool, prompt, resource or task.
// It is "" if that is unknown, or there is no hub.
func (h *hub) serverFor(m *message) string {
	var owner *member
	switch {
	case h == nil:
	case m.method == "tools/call", m.method == "prompts/get":
		owner, _ = h.named(m.params.Text("name"))
	case m.method == "resources/read":
		owner = h.knownOwner(m.params.Text("uri"))
	default:
		owner = h.tasks.get(m.params.Text("taskId"))
	}
	return owner.name()
}

func (h *hub) take(m *message) {
	if m.version() != "" {
		h.isNewEra.Store(true)
	}
	switch {
	case m.method == "":
		if owner, own := h.untag(m.id); owner != nil {
			owner.send(m.With("id", own).JSON())
		}
	case m.method == "notifications/progress":
		if owner, own := h.untag(m.params.Get("progressToken")); owner != nil {
			m.replace(own, "params", "progressToken")
			owner.send(m.line)
		}
	case m.method == "notifications/cancelled":
		id := m.params.Get("requestId")
		h.forget(id)
		h.unsubscribe(idKey(id))
		for _, owner := range h.members() {
			c := owner.current.Load()
			if c != nil && c.forget(id) != nil {
				c.send(m.line)
			}
		}
	case m.method == "notifications/initialized" && h.handshake.Load() != nil:
		for _, owner := range h.members() {
			if c := owner.current.Load(); c != nil {
				h.greet(c)
			}
		}
	case m.id == nil:
		for _, owner := range h.members() {
			owner.send(m.line)
		}
	case m.method == "ping":
		h.out.send(resultLine(m.id, []byte("{}")))
	case m.method == "logging/setLevel":
		h.setLogLevel(m)
	case merging[m.method] != nil:
		if m.method == "initialize" {
			h.noteHandshake(m.params)
		}
		go func() { h.out.send(h.merge(m)) }()
	case m.method == "subscriptions/listen":
		h.subscribe(m)
	default:
		h.route(m)
	}
}

// noteHandshake keeps the params of the client's initialize, for each server that is reached from now on.
func (h *hub) noteHandshake(params strictjson.Object) {
	if before := h.handshake.Load(); before == nil || !bytes.Equal(before.JSON(), params.JSON()) {
		h.handshake.Store(&params)
	}
}

// route sends a request to the one server that it is about.
func (h *hub) route(m *message) {
	params := m.params
	path, name := []string{"params", "name"}, params.Text("name")
	uri := params.Text("uri")
	if m.method == "completion/complete" {
		reference := members(params.Get("ref"))
		path, name, uri = []string{"params", "ref", "name"}, reference.Text("name"), reference.Text("uri")
	}
	var owner *member
	line := m.line
	switch {
	case strings.HasPrefix(m.method, "tasks/"):
		owner = h.tasks.get(params.Text("taskId"))
	case m.method == "tools/call", m.method == "prompts/get", m.method == "completion/complete" && uri == "":
		owner, name = h.named(name)
		line = checked.Edit(line, func(json.RawMessage) json.RawMessage { return quote(name) }, path...)
	case uri != "":
		go func() { h.forward(m, line, h.ownerOf(m, uri)) }()
		return
	default:
		h.out.send(errorLine(m.id, methodNotFound,
			"there are several servers here, and nothing says which one this is for"))
		return
	}
	h.forward(m, line, owner)
}

// forward sends a request to its server, and answers the client with the reply. A nil owner is an error.
func (h *hub) forward(m *message, line []byte, owner *member) {
	if owner == nil {
		h.out.send(unsentLine(m.id, invalidParams, "no server here has that"))
		return
	}
	h.mu.Lock()
	h.open[idKey(m.id)] = forwarded{owner, idKey(m.progressToken())}
	h.mu.Unlock()
	answer := func(reply *message) { h.answer(m, owner, reply) }
	switch c := h.inUse(owner); {
	case m.method == "tools/call" && !owner.tools.Load().isFrom(c):
		why := owner.Name + " has no current list of tools, so the call was not sent; try again"
		answer(&message{line: unsentLine(m.id, invalidRequest, why)})
	case c != nil:
		c.forward(m.id, line, answer)
	default:
		go func() {
			ctx, cancel := context.WithTimeout(h.ctx, memberTimeout)
			defer cancel()
			if c, err := h.use(ctx, owner); err != nil {
				answer(&message{invalid: err, isUnsent: true})
			} else if h.isOpen(m.id) {
				c.forward(m.id, line, answer)
			}
		}()
	}
}

// answer passes a server's reply on to the client, unless the request has been cancelled.
func (h *hub) answer(request *message, owner *member, reply *message) {
	if h.forget(request.id) == nil {
		return
	}
	// One server must not answer for another's task.
	task := createdTask(members(reply.Get("result")))
	if task != "" && !h.tasks.claim(task, owner) && h.tasks.get(task) != owner {
		reply.invalid = errors.New("another server has a task with the same id")
	} else if task != "" && request.progressToken() != nil {
		h.taskProgress.put(idKey(request.progressToken()), owner)
	}
	if reply.invalid != nil {
		toLine := errorLine
		if reply.isUnsent {
			toLine = unsentLine
		}
		code := cmp.Or(credentialCode(reply.invalid), internalError)
		reply.line = toLine(request.id, code, owner.Name+" gave no usable answer: "+reply.invalid.Error())
	}
	h.out.send(h.withOwnTask(owner, reply, request.id))
}

func (h *hub) withOwnTask(owner *member, reply *message, id json.RawMessage) []byte {
	if task := members(reply.Get("result")).Text("taskId"); task != "" && h.tasks.get(task) != owner {
		return errorLine(id, internalError, owner.Name+" answered for a task that is not its own")
	}
	return reply.line
}

func (h *hub) isOpen(id json.RawMessage) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.open[idKey(id)].owner != nil
}

// forget closes a request, and returns the server that was sent it, or nil if it was not open.
func (h *hub) forget(id json.RawMessage) *member {
	h.mu.Lock()
	defer h.mu.Unlock()
	request := h.open[idKey(id)]
	delete(h.open, idKey(id))
	return request.owner
}

// fromMember passes on a server's request or notification, unless that speaks of what is another server's.
// It puts the server's name into the id and progress token of a request, so that the client's answers find it.
func (h *hub) fromMember(from *member, m *message) {
	tag := func(id json.RawMessage) json.RawMessage { return quote(from.Name + policy.Separator + string(id)) }
	token, subscription := m.params.Get("progressToken"), subscriptionOf(m)
	switch {
	case from.isRemoved():
	case m.id != nil && strings.HasPrefix(m.method, "notifications/"):
	case token != nil && !h.hasProgress(from, idKey(token)):
	case subscription != nil && !h.isSubscribed(idKey(subscription)):
	case m.id != nil:
		m.replace(tag(m.progressToken()), "params", "_meta", "progressToken")
		h.out.send(m.With("id", tag(m.id)).JSON())
	case m.method == "notifications/cancelled":
		h.out.send(checked.Edit(m.line, tag, "params", "requestId"))
	case strings.HasPrefix(m.method, "notifications/tasks") && h.tasks.get(m.params.Text("taskId")) != from:
	case m.method == "notifications/resources/updated" && cmp.Or(h.knownOwner(m.params.Text("uri")), from) != from:
	case m.method == acknowledgedMethod && !h.acknowledged.claim(idKey(subscription), true):
	default:
		h.out.send(m.line)
	}
}

// hasProgress reports whether a server has the open request, or else the task, that a progress token belongs to.
func (h *hub) hasProgress(m *member, token string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, request := range h.open {
		if request.progress == token {
			return request.owner == m
		}
	}
	return h.taskProgress.get(token) == m
}

func subscriptionOf(m *message) json.RawMessage { return m.meta().Get(metaPrefix + "subscriptionId") }
