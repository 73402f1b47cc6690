package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

const noticeTimeout = 10 * time.Second

// remote translates between lines of JSON-RPC and a server that is reached over HTTP. Every header is made here,
// from the policy and the judged body: none is a client's. If the server forgets its session, remote starts another.
type remote struct {
	virtualServer
	dialer
	server     policy.Server
	limit      int
	open       sync.Map      // a context.CancelFunc for each unanswered request, by idKey
	largeReads chan struct{} // the slots of its largeReaders

	mu      sync.Mutex
	session *remoteSession             // one with no id and no version until the handshake
	joining *joining                   // nil unless a new session is being started
	schemas map[string]json.RawMessage // of the tools that repeat arguments as headers
	listed  toolDigests                // as they were last passed on to the gate

	// What a new session must be told.
	hello         strictjson.Object // the params of initialize
	logLevel      json.RawMessage
	subscriptions map[string]bool // by URI
}

func (d dialer) dialURL(s policy.Server) *link {
	r := &remote{
		dialer: d, server: s, limit: d.sizes.Bytes, largeReads: make(chan struct{}, maxLargeReads),
		session: newRemoteSession(), schemas: map[string]json.RawMessage{}, listed: toolDigests{},
		subscriptions: map[string]bool{},
	}
	return r.start(r.take, func() { r.leave(r.current()) })
}

func (r *remote) current() *remoteSession {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.session
}

// take sends a message to the server: requests side by side, and all else in order.
func (r *remote) take(m *message) {
	if m.method != "" && m.id != nil {
		ctx, cancel := context.WithCancel(r.ctx)
		r.open.Store(idKey(m.id), cancel)
		go func() {
			defer cancel()
			r.request(ctx, m)
		}()
		return
	}
	s := r.current()
	if m.method == "notifications/cancelled" {
		if cancel, ok := r.open.LoadAndDelete(idKey(m.params.Get("requestId"))); ok {
			defer cancel.(context.CancelFunc)()
		}
		if s.version == "" { // the newer protocol only closes the stream
			return
		}
	}
	if m.method == "" && !s.untag(m) || s.isLost.Load() {
		return // it is for a session that has ended
	}
	if m.method == "notifications/initialized" && !r.claimInitialized(r.ctx, s) {
		r.startListening(s)
		return
	}
	if err := r.tell(r.ctx, s, http.MethodPost, m); err != nil {
		r.log.Warn("the server did not take a message", "method", m.method, "cause", err)
	}
	if m.method == "notifications/initialized" {
		r.startListening(s)
	}
}

// request sends a request, and passes on its answer unless it has been cancelled.
func (r *remote) request(ctx context.Context, m *message) {
	body := &largeReader{ctx: ctx, slots: r.largeReads}
	defer body.release()
	answer, err := r.deliver(ctx, m, body)
	if err != nil {
		answer = failureLine(m, err)
	}
	if err != nil && !isAboutCredentials(err) && ctx.Err() == nil && m.method == "tools/call" {
		r.out.send(toolsChanged) // it may come back as another version
	}
	if _, ok := r.open.LoadAndDelete(idKey(m.id)); ok {
		r.out.send(answer)
	}
}

// failureLine returns the answer to a request that has failed, which tells the proxy whether it may have run.
func failureLine(m *message, err error) []byte {
	code, text := internalError, "no answer from the server: "+err.Error()
	if isAboutCredentials(err) {
		code, text = credentialCode(err), err.Error()
	}
	// A permit that the server has seen can still be used.
	notRun, ok := errors.AsType[*notRunError](err)
	if ok && m.method == "tools/call" && (!notRun.wasSent || m.meta().Get(permitKey) == nil) {
		return unsentLine(m.id, code, text)
	}
	return errorLine(m.id, code, text)
}

// deliver returns a request's response. If the server turns the request away because it has forgotten the session,
// deliver sends it once more, in a new one.
func (r *remote) deliver(ctx context.Context, m *message, body *largeReader) ([]byte, error) {
	if m.method == "initialize" && r.current().version == "" {
		return r.greet(ctx, m, body)
	}
	r.mu.Lock()
	judged := r.listed[m.params.Text("name")]
	r.mu.Unlock()
	for wasSent := false; ; wasSent = true {
		s, err := r.sessionFor(ctx, m)
		if err == nil && m.method == "tools/call" && s.isRejoined() {
			err = r.checkUnchanged(ctx, s, m.params.Text("name"), judged)
		}
		if err != nil {
			return nil, &notRunError{error: err, wasSent: wasSent}
		}
		if s.stored != nil && m.method != "ping" { // notifications/initialized may have gone to another replica
			r.startListening(s)
		}
		answer, err := r.exchange(ctx, s, m, body)
		if refused, ok := errors.AsType[*statusError](err); ok && r.checkSession(ctx, s, m, refused) {
			body.release()
			if wasSent {
				return nil, &notRunError{error: errors.New("it forgets each new session at once"), wasSent: true}
			}
			continue
		}
		if notRun, ok := errors.AsType[*notRunError](err); ok && wasSent {
			notRun.wasSent = true
		}
		if err != nil {
			return answerIn(m, err)
		}
		r.note(s, m, members(members(answer).Get("result")))
		return answer, nil
	}
}

// ask sends a request of our own in a session, and returns its result.
func (r *remote) ask(
	ctx context.Context, s *remoteSession, method string, params strictjson.Object,
) (strictjson.Object, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	body := &largeReader{ctx: ctx, slots: r.largeReads}
	defer body.release()
	return resultOf(r.exchange(ctx, s, ownRequest(method, params), body))
}

// resultOf returns the result in a response, or its error.
func resultOf(answer []byte, err error) (strictjson.Object, error) {
	if err != nil {
		return nil, err
	}
	response := &message{Object: members(answer)}
	if failure := response.failure(); failure != nil {
		return nil, &serverError{failure}
	}
	return checked.Object(response.Get("result"))
}

// note remembers from a request's result what later headers and later sessions need.
func (r *remote) note(s *remoteSession, m *message, result strictjson.Object) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch m.method {
	case "logging/setLevel":
		if result != nil {
			r.logLevel = bytes.Clone(m.params.Get("level"))
		}
	case "resources/subscribe":
		uri := m.params.Text("uri")
		if result != nil && len(r.subscriptions) < maxRemembered && len(uri) <= maxRestoredURI {
			r.subscriptions[uri] = true
		}
	case "resources/unsubscribe":
		delete(r.subscriptions, m.params.Text("uri"))
	case "tools/list":
		tools, _ := checked.Array(result.Get("tools"))
		r.listed.add(tools)
		if s.isRejoined() {
			s.tools.add(tools)
		}
		for _, raw := range tools {
			tool := members(raw)
			delete(r.schemas, tool.Text("name"))
			if bytes.Contains(raw, []byte("x-mcp-header")) {
				r.schemas[tool.Text("name")] = bytes.Clone(tool.Get("inputSchema"))
			}
		}
	}
}
