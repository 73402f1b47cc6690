package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/admission"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/logging"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// maxOpen bounds the requests that a client may have unanswered.
const maxOpen = 1024

// exchange is a client's request that has no answer yet.
type exchange struct {
	id       json.RawMessage
	progress string // its progress token, by idKey
	// cancelled gets the client's notification. It is nil for a request that
	// is only relayed.
	cancelled chan []byte
	// abandoned is done once it is cancelled or has ended.
	abandoned context.Context
	abandon   context.CancelFunc
	awaited   bool // a shutdown waits for it
	// progressed gets a value when the server tells of progress.
	progressed chan struct{}
}

// fromClient sends each message one way: to the gate, to the server, or back.
func (p *proxy) fromClient(ctx context.Context, m *message) {
	isCall := m.method == "tools/call" && m.id != nil
	switch {
	case m.invalid != nil && !isCall:
		p.reject(m)
	case isCall:
		m.takeLinkAnswer()
		if m.invalid != nil || p.admitInputs(ctx, m) { // an invalid call goes on, to be denied and recorded
			p.guard(ctx, m, func(ctx context.Context, x *exchange) []byte { return p.call(ctx, m, x) })
		}
	case m.method == "tools/list" && m.id != nil:
		p.guard(ctx, m, func(ctx context.Context, _ *exchange) []byte { return p.list(ctx, m) })
	case resemblesToolRequest(m.method):
		p.refuse(m, methodNotFound, "only tools/list and tools/call may reach tools, each with an id")
	case m.method == "":
		p.passResponse(ctx, m)
	case m.method == "notifications/cancelled":
		p.cancel(m)
	case m.method == "notifications/progress" && !p.serverTokens.get(idKey(m.params.Get("progressToken"))):
	default:
		p.pass(ctx, m)
	}
}

// pass sends on a client's request or notification that is not about tools, if it may go.
func (p *proxy) pass(ctx context.Context, m *message) {
	if err := p.checkTaskOwner(ctx, m); err != nil {
		p.refuse(m, invalidParams, err.Error())
		return
	}
	if p.answerForTasks(ctx, m) || !p.admitFromClient(ctx, m) || !p.admitInputs(ctx, m) {
		return
	}
	if m.id == nil {
		p.server.send(m.line)
	} else {
		p.relay(m)
	}
}

// passResponse sends on a client's response, if the server has put that request to this client.
func (p *proxy) passResponse(ctx context.Context, m *message) {
	if p.takeReply(m) || !p.serverRequests.take(idKey(m.id)) {
		return
	}
	m.replace(p.allowedRoots(ctx, m.from, m.Get("result")), "result")
	p.server.send(m.line)
}

// resemblesToolRequest reports whether a careless server could take a method for one about tools.
func resemblesToolRequest(method string) bool {
	letters := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' {
			return r
		}
		return -1
	}, strictjson.Fold(method))
	return letters == "toolscall" || letters == "toolslist" || strings.HasPrefix(strictjson.Fold(method), "tools/")
}

// refuse turns away a client's message that the gate has not decided.
func (p *proxy) refuse(m *message, code int, why string) {
	logging.Refused(m.from.request, event.RequestInvalid)
	p.sendRefusal(m, code, why)
}

func (p *proxy) sendRefusal(m *message, code int, why string) {
	p.Log.Warn("refused a message", "method", m.method, logging.QuoteKey, why)
	if m.id != nil {
		p.client.answer(m.id, errorLine(m.id, code, why))
	}
}

func (p *proxy) reject(m *message) {
	why := "the message cannot be read: " + m.invalid.Error()
	logging.Refused(m.from.request, event.RequestInvalid)
	p.Log.Warn("refused a message", logging.QuoteKey, m.invalid)
	switch {
	case m.id == nil:
		p.client.answer(nil, errorLine(nil, parseError, why))
	case m.method == "" && (m.Get("result") != nil || m.Get("error") != nil || m.line == nil):
		p.server.send(errorLine(m.id, internalError, why)) // it was a response, and the server waits
	default:
		p.client.answer(m.id, errorLine(m.id, invalidRequest, why))
	}
}

// begin registers a client's request as open. It returns nil if it has refused the request.
func (p *proxy) begin(m *message, cancelled chan []byte) *exchange {
	x, key := &exchange{id: m.id, cancelled: cancelled, awaited: m.method != "subscriptions/listen"}, idKey(m.id)
	x.progress, x.progressed = idKey(m.progressToken()), make(chan struct{}, 1)
	x.abandoned, x.abandon = context.WithCancel(context.Background())
	p.mu.Lock()
	var err error
	switch {
	case p.closing:
		err = errServerGone
	case p.open[key] != nil || p.cancelled.get(key):
		err = errors.New("another request with this id is still open, or was cancelled")
	case len(p.open) >= maxOpen:
		err = fmt.Errorf("%d requests are open already; wait for their answers", maxOpen)
	default:
		p.open[key] = x
		if x.awaited {
			p.working.Add(1)
		}
	}
	p.mu.Unlock()
	if err != nil {
		p.refuse(m, invalidRequest, err.Error())
		return nil
	}
	return x
}

// end answers an exchange, unless it has ended. It frees the id first, since
// the client may use it again at once.
func (p *proxy) end(x *exchange, answer []byte) {
	key := idKey(x.id)
	p.mu.Lock()
	isOpen := p.open[key] == x
	if isOpen {
		delete(p.open, key)
	}
	p.mu.Unlock()
	x.abandon()
	if isOpen {
		p.client.answer(x.id, answer)
	}
	if isOpen && x.awaited {
		p.working.Done()
	}
}

// guard answers a request on a goroutine of its own.
func (p *proxy) guard(ctx context.Context, m *message, answer func(context.Context, *exchange) []byte) {
	x := p.begin(m, make(chan []byte, 1))
	if x == nil {
		return
	}
	ctx, endJob := admission.Move(ctx, m.from.request)
	p.goOnWorker(func() {
		defer endJob()
		p.end(x, answer(ctx, x))
	})
}

// noteCapabilities notes the kinds of elicitation that a client's initialize offers.
func (p *proxy) noteCapabilities(hello *message) {
	p.elicits.Store(canElicit(hello.params.Get("capabilities")))
	p.opensURLs.Store(canOpenURLs(hello.params.Get("capabilities")))
}

func (p *proxy) relay(m *message) {
	if m.method == "initialize" {
		p.noteCapabilities(m)
	}
	if m.method == "initialize" && p.hub != nil { // a list that follows at once does not wait in line behind it
		p.hub.noteHandshake(p.outgoingParams(m))
	}
	x := p.begin(m, nil)
	if x == nil {
		return
	}
	p.server.forward(m.id, p.outgoing(m.method, m.line), func(reply *message) {
		answer := p.relayed(m, reply)
		checkFailure := p.failureCheck(m, reply)
		if checkFailure == nil {
			p.end(x, answer)
			return
		}
		go func() { // the client may try the call again as soon as it hears, so any charge is released first
			checkFailure()
			p.end(x, answer)
		}()
	})
}

// relayed returns the answer to a request that is not about tools.
func (p *proxy) relayed(request, reply *message) []byte {
	err := reply.invalid
	if err == nil {
		err = p.checkInputRequests(request.from, p.hub.serverFor(request), members(reply.Get("result")))
	}
	if err != nil {
		return p.screenedLine(errorLine(request.id, internalError, "no usable answer: "+err.Error()))
	}
	if answer := p.answerSignIn(request, reply); answer != nil {
		return answer
	}
	p.hideClosed(request, reply)
	if strings.HasPrefix(request.method, "tasks/") {
		p.checkTaskReply(request, reply)
	}
	return p.noteRead(request, p.screened(reply))
}

// noteRead tells the gate of an answer that may reach the model, and withholds it if that fails.
func (p *proxy) noteRead(request *message, line []byte) []byte {
	if !slices.Contains([]string{"resources/read", "prompts/get", "tools/call"}, request.method) {
		return line
	}
	e := &event.Event{
		Caller: request.from.caller, Session: p.Session, Whole: line, Host: event.Host{SeesNoPrompt: true},
	}
	var err error
	p.Share.Compute(context.Background(), line, func(ctx context.Context) { err = p.Gate.NoteRead(ctx, e) })
	if err != nil {
		p.Log.Error("withheld an answer", "method", request.method, "cause", err)
		return errorLine(request.id, internalError, "the answer is withheld, since the gate cannot note it just now")
	}
	return line
}

// cancel ends one of the client's open requests. A cancellation of anything else goes nowhere.
func (p *proxy) cancel(m *message) {
	id := m.params.Get("requestId")
	p.mu.Lock()
	x := p.open[idKey(id)]
	p.mu.Unlock()
	if x != nil && x.cancelled != nil {
		select {
		case x.cancelled <- m.line: // the call passes it on, if the server ever saw the call
		default:
		}
		x.abandon()
		return
	}
	if x != nil && p.server.forget(id) != nil {
		p.cancelled.put(idKey(id), true)
		p.end(x, nil)
		p.server.send(m.line)
	}
}

// fromServer passes a server's request or notification on to the client, if it may go.
func (p *proxy) fromServer(m *message) {
	if m.method == "notifications/tools/list_changed" {
		p.changes.Add(1)
	}
	if m.method == "notifications/progress" && !p.awaitsProgress(m.params.Get("progressToken")) {
		return
	}
	if !p.admitFromServer(m) {
		return
	}
	if strings.HasPrefix(m.method, "notifications/tasks") && !p.admitTaskStatus(m) {
		return
	}
	line := p.screened(m)
	if line == nil {
		return
	}
	if m.id != nil {
		p.serverRequests.put(idKey(m.id), true)
		if token := m.progressToken(); token != nil {
			p.serverTokens.put(idKey(token), true)
		}
	}
	p.client.tell(nil, line)
}

// awaitsProgress reports whether a token is that of one of the client's open requests or tasks.
// If it is a call's, that call's timeout starts again.
func (p *proxy) awaitsProgress(token json.RawMessage) bool {
	key := idKey(token)
	if key == "" {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, x := range p.open {
		if x.progress == key {
			x.noteProgress()
			return true
		}
	}
	return slices.ContainsFunc(p.tasks.all(), func(r *running) bool { return r.progress == key })
}
