package mcp

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/tollbar/tollbar/internal/admission"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/state/mcpsession"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// This file starts, finds and resumes the sessions that have a handshake.

// resumeTimeout bounds the handshake that is repeated for a session that is resumed.
const resumeTimeout = 30 * time.Second

var errNoSession = web.Fail(http.StatusNotFound, "this session has ended, or is another token's; initialize a new one")

// storedAs returns a session's part in the state, which is yet to be read.
func (e *Endpoint) storedAs(key sessionKey) *stored {
	k := &stored{
		state: e.Gate.MCPSessions(), key: mcpsession.Key(key.owner, key.id, key.shared), replica: e.replica,
		hasRow: key.id != "",
	}
	if s := e.config.Server; s != nil && s.URL == "" { // each session has a process, so none can move
		k.hasRow = false
		k.hasProcess.Store(true)
	}
	return k
}

// start opens a session for an initialize request, and stores it.
func (e *Endpoint) start(key sessionKey, r *web.Request, name string, hello strictjson.Object) (*session, error) {
	k := e.storedAs(key)
	row := mcpsession.Session{User: r.Who.Caller.User, Name: name, Hello: hello.JSON(), Idle: max(e.Idle, leaseTime)}
	if len(row.Hello) > maxHello {
		return nil, web.Fail(http.StatusRequestEntityTooLarge, "the params of initialize may have %d KiB", maxHello>>10)
	}
	k.row, k.read = row, time.Now()
	s, _, err := e.open(key, r, name, k)
	if err != nil {
		return nil, err
	}
	defer close(s.ready)
	if k.hasRow {
		err = k.state.Create(r.Context(), k.key, row)
	}
	if err != nil {
		s.stop()
		return nil, err
	}
	return s, nil
}

// noteVersion stores the version that a handshake has agreed on, if that is not the one that the client asked for.
func (s *session) noteVersion(hello *message, version string) {
	if !s.stored.hasRow || version == "" || version == hello.params.Text("protocolVersion") {
		return
	}
	_, err := s.stored.change(s.ctx, func(row *mcpsession.Session) error {
		row.Hello = hello.params.With("protocolVersion", quote(version)).JSON()
		return nil
	})
	if err != nil {
		s.proxy.Log.Warn("a session's version is not stored, so another replica will agree on it anew", "cause", err)
	}
}

// find returns the session that a request names, held for that request.
func (e *Endpoint) find(r *web.Request) (*session, error) {
	key := sessionKey{owner: r.Who.ID, id: r.Header.Get(sessionHeader)}
	if key.id == "" || r.Header.Get(versionHeader) >= newEraVersion {
		return nil, web.Fail(http.StatusMethodNotAllowed, "this method needs a session from initialize")
	}
	e.mu.Lock()
	s := e.sessions[key]
	isHere := s != nil && s.hold()
	e.mu.Unlock()
	var err error
	if isHere {
		s.useWith(r)
	} else if s, err = e.resume(key, r); err != nil {
		return nil, withStatus(err)
	}
	if err := s.confirm(r.Context()); err != nil {
		s.release()
		return nil, withStatus(err)
	}
	return s, nil
}

// withStatus gives the errors of a stored session their statuses.
func withStatus(err error) error {
	switch {
	case errors.Is(err, mcpsession.ErrEnded):
		return errNoSession
	case errors.Is(err, errOtherReplica):
		return web.Fail(http.StatusNotFound, "%v, and initialize a new session", err)
	}
	return err
}

// resume opens a session that is in the state, and not in this process.
func (e *Endpoint) resume(key sessionKey, r *web.Request) (*session, error) {
	k := e.storedAs(key)
	if !k.hasRow {
		return nil, web.Fail(http.StatusNotFound,
			"this session has ended, or is another token's or another replica's; initialize a new one")
	}
	row, err := k.get(r.Context(), 0)
	switch {
	case err != nil:
	case row.Home != "": // its process was here, and has ended
		err = mcpsession.ErrEnded
	default:
		row, err = k.change(r.Context(), func(row *mcpsession.Session) error {
			row.IsResumed = true
			return nil
		})
	}
	if err != nil {
		return nil, err
	}
	s, isNew, err := e.open(key, r, row.Name, k)
	if isNew {
		go s.repeatHandshake(row)
	}
	return s, err
}

// repeatHandshake gives a resumed session's servers the client's handshake. A server that still has the session does
// not hear it again.
func (s *session) repeatHandshake(row mcpsession.Session) {
	defer close(s.ready)
	p := s.proxy
	hello := ownRequest("initialize", members(row.Hello))
	p.noteCapabilities(hello)
	ctx, cancel := context.WithTimeout(s.ctx, resumeTimeout)
	defer cancel()
	if _, err := p.server.request(ctx, hello.method, p.outgoingParams(hello)); err != nil && !isAboutCredentials(err) {
		p.Log.Warn("a session cannot be resumed just now", "cause", err)
		s.stop()
		return
	}
	p.server.send(initialized)
}

// confirm waits until a session is ready, and checks that it has not ended on another replica.
func (s *session) confirm(ctx context.Context) error {
	select {
	case <-s.ready:
	default:
		admission.Release(ctx)
		select {
		case <-s.ready:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if err := s.follow(ctx, leaseTime); err != nil {
		return err
	}
	if s.ctx.Err() != nil && s.stored.isPortable() {
		return web.Fail(http.StatusServiceUnavailable, "this session's server cannot be reached just now; try again")
	} else if s.ctx.Err() != nil {
		return errNoSession
	}
	return nil
}

// end ends a session on every replica. It answers once none of them would serve it.
func (e *Endpoint) end(w http.ResponseWriter, r *web.Request) error {
	s, err := e.find(r)
	if err != nil {
		return err
	}
	defer s.release()
	isLeased, err := s.stored.end()
	s.stop()
	if err != nil {
		return err
	}
	if isLeased {
		admission.Release(r.Context())
		await(r.Context(), nil, leaseTime)
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
