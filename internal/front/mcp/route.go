package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/tollbar/tollbar/internal/check/strictjson"
)

// maxOpen bounds the requests that a client may have unanswered.
const maxOpen = 1024

// exchange is a client's request that has no answer yet.
type exchange struct {
	// cancelled gets the client's notification. It is nil for a request that
	// is only relayed.
	cancelled chan []byte
}

// fromClient sends each message one way: to the gate, to the server, or back.
func (p *proxy) fromClient(ctx context.Context, m *message) {
	switch {
	case m.method == "tools/call" && m.id != nil:
		p.guard(m, func(x *exchange) []byte { return p.call(ctx, m, x) })
	case m.invalid != nil:
		p.reject(m)
	case m.method == "tools/list" && m.id != nil:
		p.guard(m, func(*exchange) []byte { return p.list(ctx, m) })
	case resemblesToolRequest(m.method):
		p.refuse(m, methodNotFound, "only tools/list and tools/call may reach tools, each with an id")
	case p.turnedOff(m) != "":
		p.refuse(m, methodNotFound, "the policy has turned off "+p.turnedOff(m))
	case m.method == "notifications/cancelled":
		p.cancel(m)
	case m.method != "" && m.id != nil:
		p.relay(m)
	default:
		p.toServer(m.line)
	}
}

// resemblesToolRequest catches what a careless server could take for a call.
func resemblesToolRequest(method string) bool {
	letters := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' {
			return r
		}
		return -1
	}, strictjson.Fold(method))
	return strings.HasPrefix(letters, "tools")
}

func (p *proxy) refuse(m *message, code int, why string) {
	p.log.Warn("refused a message", "method", m.method, "cause", why)
	if m.id != nil {
		p.toClient(errorLine(m.id, code, why))
	}
}

func (p *proxy) reject(m *message) {
	why := "the message cannot be read: " + m.invalid.Error()
	p.log.Warn("refused a message", "cause", m.invalid)
	switch {
	case m.id == nil:
		p.toClient(errorLine(nil, parseError, why))
	case m.method == "" && (m.Get("result") != nil || m.Get("error") != nil || m.line == nil):
		p.toServer(errorLine(m.id, internalError, why)) // it was a response, and the server waits
	default:
		p.toClient(errorLine(m.id, invalidRequest, why))
	}
}

func (p *proxy) begin(m *message, x *exchange) bool {
	key := idKey(m.id)
	p.mu.Lock()
	var err error
	switch {
	case p.closing:
		err = errServerGone
	case p.open[key] != nil:
		err = errors.New("another request with this id is still open")
	case len(p.open) >= maxOpen:
		err = fmt.Errorf("%d requests are open already; wait for their answers", maxOpen)
	default:
		if p.open[key] = x; x.cancelled != nil {
			p.working.Add(1)
		}
	}
	p.mu.Unlock()
	if err != nil {
		p.refuse(m, invalidRequest, err.Error())
	}
	return err == nil
}

// end frees the id before it answers, since the client may use it again at once.
func (p *proxy) end(id json.RawMessage, answer []byte) {
	p.mu.Lock()
	delete(p.open, idKey(id))
	p.mu.Unlock()
	if answer != nil {
		p.toClient(answer)
	}
}

// guard answers a request on a goroutine of its own.
func (p *proxy) guard(m *message, answer func(*exchange) []byte) {
	x := &exchange{cancelled: make(chan []byte, 1)}
	if p.begin(m, x) {
		go func() {
			defer p.working.Done()
			p.end(m.id, answer(x))
		}()
	}
}

func (p *proxy) relay(m *message) {
	if p.begin(m, &exchange{}) {
		p.server.forward(m.id, p.outgoing(m), func(reply *message) { p.end(m.id, p.relayed(m, reply)) })
	}
}

// relayed returns the answer to a request that is not about tools.
func (p *proxy) relayed(request, reply *message) []byte {
	err := reply.invalid
	if err == nil {
		err = p.checkInputRequests(reply)
	}
	switch {
	case err != nil:
		return errorLine(request.id, internalError, "no usable answer: "+err.Error())
	case request.method == "initialize" || request.method == "server/discover":
		return p.withServerFeaturesOff(reply.line)
	case strings.HasPrefix(request.method, "tasks/"):
		return p.taskAnswer(request, reply)
	}
	return reply.line
}

func (p *proxy) cancel(m *message) {
	id := members(m.Get("params")).Get("requestId")
	p.mu.Lock()
	x := p.open[idKey(id)]
	p.mu.Unlock()
	if x != nil && x.cancelled != nil {
		select {
		case x.cancelled <- m.line: // the call passes it on, if the server ever saw the call
		default:
		}
		return
	}
	if x != nil && p.server.forget(id) != nil {
		p.end(id, nil)
	}
	p.toServer(m.line)
}

// fromServer takes the server's requests and notifications.
func (p *proxy) fromServer(m *message) {
	if feature := p.turnedOff(m); feature != "" {
		if m.id != nil {
			go p.toServer(errorLine(m.id, methodNotFound, "the policy has turned off "+feature)) // never block its reader on its input
		}
		return
	}
	if m.method == "notifications/tools/list_changed" {
		p.changes.Add(1)
	}
	if strings.HasPrefix(m.method, "notifications/tasks") {
		p.toClient(checked.Edit(m.line, p.checkTask, "params"))
		return
	}
	p.toClient(m.line)
}
