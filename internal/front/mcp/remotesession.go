package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tollbar/tollbar/internal/event/wire"
	"github.com/tollbar/tollbar/internal/front/sse"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// remoteSession is what one handshake with a server over HTTP has set up.
type remoteSession struct {
	id, version string
	old         *oldStream // nil unless the server speaks HTTP+SSE
	// tag starts the ids of the server's requests, in each session but the first. A new session uses the same ids
	// again, and the client's late answer to one question must not pass for its answer to another.
	tag string

	ctx     context.Context // of its stream of the server's messages
	hangUp  context.CancelFunc
	isLost  atomic.Bool
	isHeard atomic.Bool // that stream has been asked for

	stored        *storedRemote // nil unless other replicas use it too
	isInitialized atomic.Bool

	listing sync.Mutex
	tools   toolDigests // of a session that was joined again, under the remote's lock
}

func newRemoteSession() *remoteSession {
	s := &remoteSession{tools: toolDigests{}}
	s.ctx, s.hangUp = context.WithCancel(context.Background())
	return s
}

func (s *remoteSession) isRejoined() bool { return s.tag != "" }

// lose notes that the server no longer has the session.
func (s *remoteSession) lose() {
	s.isLost.Store(true)
	s.hangUp()
}

// tagged returns a server's request or notification as the client is to get it.
func (s *remoteSession) tagged(data []byte) []byte {
	if !s.isRejoined() {
		return sse.OneLine(data)
	}
	m := parseMessage(wire.Line{Data: sse.OneLine(data)}, checked)
	switch {
	case m.invalid != nil: // the proxy drops it
	case m.method != "" && m.id != nil:
		m.replace(quote(s.tag+string(m.id)), "id")
	case m.method == "notifications/cancelled":
		m.replace(quote(s.tag+string(m.params.Get("requestId"))), "params", "requestId")
	}
	return m.line
}

// untag gives a client's response the server's own id. It reports whether the request was of this session.
func (s *remoteSession) untag(response *message) bool {
	if !s.isRejoined() {
		return true
	}
	id, _ := strictjson.String(response.id)
	own, isTagged := strings.CutPrefix(id, s.tag)
	if !isTagged || !json.Valid([]byte(own)) {
		return false
	}
	response.replace([]byte(own), "id")
	return true
}

// greet sends the client's initialize, and keeps the session that it starts.
func (r *remote) greet(ctx context.Context, m *message, body *largeReader) ([]byte, error) {
	s := newRemoteSession()
	answer, err := r.enter(ctx, s, m, body)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hello = members(bytes.Clone(m.params.JSON()))
	if s.version != "" {
		r.session = s
	} else if isAboutCredentials(err) {
		r.session.lose() // so that the first request after a sign-in makes the handshake
	}
	if err != nil {
		return answerIn(m, err)
	}
	return answer, nil
}

// initialize sends an initialize request, over whichever transport the server speaks. If the server accepts it, the new
// session s gets its version.
func (r *remote) initialize(ctx context.Context, s *remoteSession, m *message, body *largeReader) ([]byte, error) {
	answer, err := r.exchange(ctx, s, m, body)
	if mayBeOldServer(err) {
		failure := r.openOldStream(ctx, s)
		if failure == nil {
			answer, err = r.exchange(ctx, s, m, body)
		} else if !errors.Is(failure, errNoOldStream) {
			err = failure
		}
	}
	result, _ := resultOf(answer, err) // the caller reads the failure
	s.version = result.Text("protocolVersion")
	if s.version == "" {
		s.hangUp()
	}
	return answer, err
}

// leave ends a session.
func (r *remote) leave(s *remoteSession) {
	s.hangUp()
	if s.id == "" || s.isLost.Load() || r.outlivesUs(s) {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), exitTime)
	defer cancel()
	_ = r.tell(ctx, s, http.MethodDelete, new(message)) // a server need not allow this
}
