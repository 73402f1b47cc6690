package mcp

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/text/strictjson"
)

const (
	// rejoinTimeout bounds starting a new session, with all that it must be told.
	rejoinTimeout = 30 * time.Second
	// maxRestoredURI bounds the URI of a subscription that is kept for a new session.
	maxRestoredURI = 8 << 10
)

// checkSession finds out whether a server has refused a request because it does not know the session, and if so marks
// that as lost. It reports whether the request was turned away for that, and so can be sent again.
//
// The specification's answer to an unknown session is 404, and many servers give 400. But a server may give either for
// a tool that ran and failed. So a call is sent again only if a ping is refused in the same way.
func (r *remote) checkSession(ctx context.Context, s *remoteSession, m *message, refused *statusError) bool {
	if s.id == "" && s.old == nil || !isSessionStatus(refused.status) {
		return false
	}
	isCall := m.method == "tools/call"
	isAsSpecified := refused.status == http.StatusNotFound && idKey(refused.id) != idKey(m.id)
	if isAsSpecified && !isCall {
		s.lose()
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, noticeTimeout)
	defer cancel()
	_, err := r.ask(ctx, s, "ping", nil)
	again, ok := errors.AsType[*statusError](err)
	if !ok {
		return isAsSpecified && s.isLost.Load() // an HTTP+SSE stream that has ended takes the ping with it
	}
	if again.status != refused.status || errorCode(again.failure) == methodNotFound {
		return false
	}
	s.lose()
	return !isCall || members(again.failure).Text("message") == members(refused.failure).Text("message")
}

// isSessionStatus reports whether servers give a status for a session that they do not know.
func isSessionStatus(status int) bool {
	return status == http.StatusNotFound || status == http.StatusBadRequest
}

// joining is one attempt to start a new session, whose outcome all the requests that wait for it share.
type joining struct {
	done    chan struct{}
	session *remoteSession
	err     error
}

// sessionFor returns the session in which to send a request. If the server has forgotten that, it starts another.
func (r *remote) sessionFor(ctx context.Context, m *message) (*remoteSession, error) {
	if m.version() != "" {
		return new(remoteSession), nil // the newer protocol has none
	}
	r.current().loseIfSignedOut()
	r.mu.Lock()
	s := r.session
	isLost := s.isLost.Load()
	if isLost && r.joining == nil {
		r.joining = &joining{done: make(chan struct{})}
		go r.rejoin(r.joining)
	}
	attempt := r.joining
	r.mu.Unlock()
	if !isLost {
		return s, nil
	}
	select {
	case <-attempt.done:
		return attempt.session, attempt.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// rejoin starts a new session in place of the lost one. After a failure, the next request tries again.
func (r *remote) rejoin(attempt *joining) {
	defer close(attempt.done)
	ctx, cancel := context.WithTimeout(r.ctx, rejoinTimeout)
	defer cancel()
	s := newRemoteSession()
	s.tag = rand.Text()[:8] + "/"
	err := r.repeatHandshake(ctx, s)
	if err == nil {
		r.startListening(s)
		err = r.restore(ctx, s)
	}
	r.mu.Lock()
	r.joining = nil
	if err == nil {
		r.session = s
	}
	r.mu.Unlock()
	if err != nil {
		go r.leave(s)
		attempt.err = err
		if !isAboutCredentials(err) {
			attempt.err = fmt.Errorf("it has ended the session, and a new one cannot be started: %w", err)
		}
		return
	}
	attempt.session = s
	r.log.Info("started a new session with a server", "server", r.server.Name)
	r.out.send(toolsChanged) // it may be another version now
}

// repeatHandshake makes the client's handshake again, for the version that the client was told.
func (r *remote) repeatHandshake(ctx context.Context, s *remoteSession) error {
	r.mu.Lock()
	hello, version := r.hello, r.session.version
	r.mu.Unlock()
	if version != "" {
		hello = hello.With("protocolVersion", quote(version))
	}
	asking, cancel := context.WithCancel(ctx)
	body := &largeReader{ctx: asking, slots: r.largeReads}
	_, err := resultOf(r.enter(asking, s, ownRequest("initialize", hello), body))
	body.release()
	cancel()
	if err != nil || !r.claimInitialized(ctx, s) {
		return err
	}
	return r.tell(ctx, s, http.MethodPost, &message{line: initialized})
}

// restore gives a new session the log level and the subscriptions of the old one. The server may refuse any of them.
func (r *remote) restore(ctx context.Context, s *remoteSession) error {
	r.mu.Lock()
	level, uris := r.logLevel, slices.Sorted(maps.Keys(r.subscriptions))
	r.mu.Unlock()
	set := func(method, key string, value json.RawMessage) {
		if _, err := r.ask(ctx, s, method, strictjson.Object{}.With(key, value)); err != nil {
			r.log.Warn("a new session lacks a setting of the old one", "server", r.server.Name, "method", method)
		}
	}
	if level != nil {
		set("logging/setLevel", "level", level)
	}
	for _, uri := range uris {
		set("resources/subscribe", "uri", quote(uri))
	}
	return context.Cause(ctx)
}

// keepSubscriptions joins a server again when its stream has ended for good, if the client waits for news from it.
// Any other session is left until a request needs it, since the server may have ended it for being idle.
func (r *remote) keepSubscriptions(s *remoteSession) {
	for pause := time.Second; r.ctx.Err() == nil; pause = min(2*pause, time.Minute) {
		await(r.ctx, nil, pause)
		r.mu.Lock()
		isNeeded := r.session == s && len(r.subscriptions) > 0
		r.mu.Unlock()
		if !isNeeded {
			return
		}
		ctx, cancel := context.WithTimeout(r.ctx, rejoinTimeout)
		body := &largeReader{ctx: ctx, slots: r.largeReads}
		_, err := r.deliver(ctx, ownRequest("ping", nil), body)
		body.release()
		cancel()
		if err == nil || isAboutCredentials(err) {
			return
		}
	}
}

// toolDigests has a digest of each tool's definition, by name.
type toolDigests map[string][sha256.Size]byte

func (d toolDigests) add(tools []json.RawMessage) {
	for _, raw := range tools {
		d[members(raw).Text("name")] = sha256.Sum256(raw)
	}
}

// checkUnchanged fails unless a new session defines a tool as the list did by which its call was judged. The gate has
// checked that definition against its pin, and has not seen any other yet.
func (r *remote) checkUnchanged(ctx context.Context, s *remoteSession, tool string, judged [sha256.Size]byte) error {
	s.listing.Lock()
	defer s.listing.Unlock()
	r.mu.Lock()
	defined, isListed := s.tools[tool]
	r.mu.Unlock()
	if !isListed {
		all, err := r.listDigests(ctx, s)
		if err != nil {
			return fmt.Errorf("the tools of its new session cannot be listed: %w", err)
		}
		r.mu.Lock()
		s.tools = all
		defined, isListed = all[tool]
		r.mu.Unlock()
	}
	if !isListed || defined != judged {
		return errors.New("its tool has changed in a new session, so the call did not run; " +
			"list the tools and try again")
	}
	return nil
}

// listDigests lists a session's tools.
func (r *remote) listDigests(ctx context.Context, s *remoteSession) (toolDigests, error) {
	ask := func(ctx context.Context, method string, params strictjson.Object) (strictjson.Object, error) {
		return r.ask(ctx, s, method, params)
	}
	_, tools, err := readPages(ctx, ask, "tools/list", "tools", nil)
	all := toolDigests{}
	all.add(tools)
	return all, err
}
