package mcp

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/admission"
	"github.com/tollbar/tollbar/internal/event/wire"
	"github.com/tollbar/tollbar/internal/front/sse"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

func (s *session) post(w http.ResponseWriter, r *web.Request, m *message) error {
	s.followPolicy()
	waitCtx, stop := s.endpoint.WaitContext(r, 24*time.Hour)
	defer stop()
	from := &origin{
		caller: r.Who.Caller, request: r.Context(), waitCtx: waitCtx, isValid: r.IsValid,
		traceparent: r.Header.Get("Traceparent"), headers: r.Header,
	}
	m.from = from
	if m.id == nil || m.method == "" {
		isPassedOn, err := s.passOn(r.Context(), m)
		if err != nil {
			return err
		}
		// In a shared session, a client's id means nothing. It cancels by closing its request.
		if !isPassedOn && (s.key.id != "" || m.method != "notifications/cancelled") {
			s.proxy.fromClient(s.ctx, m)
		}
		w.WriteHeader(http.StatusAccepted)
		return nil
	}
	sentID := m.id
	t, m := s.attach(m, !strings.Contains(strings.ToLower(strings.Join(r.Header["Accept"], ",")), sse.MediaType))
	if t == nil {
		return web.Fail(http.StatusConflict, "another request with this id is still open")
	}
	defer s.detach(t)
	m.from, m.sentID, from.takesNoEvents = from, sentID, t.isOneAnswer
	s.proxy.fromClient(s.ctx, m)
	lasting := r.Context()
	if m.method == "subscriptions/listen" {
		lasting = waitCtx
		defer s.listening(waitCtx, stop)()
	}
	hasLeft := s.respond(lasting, w, t, m) != nil
	if hasLeft && (s.key.id == "" || m.method == "initialize") {
		s.proxy.cancel(parseMessage(wire.Line{Data: cancellation(m.id)}, checked))
		if m.method == "initialize" {
			s.endForGood()
		}
	}
	return nil
}

// respond writes the answer to a request, and the messages that come before it. It sends plain JSON if the answer is
// all that there is to send, and comes soon.
func (s *session) respond(ctx context.Context, w http.ResponseWriter, t *stream, m *message) (err error) {
	if m.method == "initialize" {
		w.Header().Set(sessionHeader, s.key.id)
	}
	streaming := false
	emit := func(line []byte) error {
		if !streaming {
			streaming = true
			if err := sse.Start(w); err != nil {
				return err
			}
		}
		return sse.Write(w, "message", line)
	}
	var answer []byte
	for ended := s.ctx.Done(); answer == nil && err == nil; {
		select {
		case line := <-t.lines:
			err = emit(line)
		case answer = <-t.answer:
			if answer == nil {
				return emit(nil)
			}
		case <-time.After(keepAliveEvery):
			if !t.isOneAnswer {
				err = emit(nil)
			}
		case <-ended:
			ended = nil
			time.AfterFunc(2*exitTime, func() { s.answer(m.id, errorLine(m.id, internalError, errServerGone.Error())) })
		case <-ctx.Done():
			return errors.Join(ctx.Err(), emit(nil))
		}
	}
	for len(t.lines) > 0 && err == nil {
		err = emit(<-t.lines)
	}
	if err != nil {
		return err
	}
	reply := members(answer)
	if t.ownID != nil {
		answer = reply.With("id", t.ownID).JSON()
	}
	if m.method == "initialize" && reply.Get("result") == nil {
		w.Header().Del(sessionHeader)
		s.endForGood()
	} else if m.method == "initialize" {
		s.noteVersion(m, members(reply.Get("result")).Text("protocolVersion"))
	}
	if streaming || s.key.id != "" && !t.isOneAnswer && m.method != "initialize" { // as the older protocol's servers do
		_ = emit(answer) // it has been answered, so there is nothing to cancel
		return nil
	}
	web.Send(w, statusOf(m, reply), web.JSONType, answer)
	return nil
}

// statusOf returns the HTTP status for a reply. The newer protocol asks for a special one for some errors.
func statusOf(request *message, reply strictjson.Object) int {
	switch failure := (&serverError{reply.Get("error")}); {
	case request.version() == "":
	case failure.isAboutVersion():
		return http.StatusBadRequest
	case errorCode(failure.raw) == methodNotFound:
		return http.StatusNotFound
	}
	return http.StatusOK
}

// listening marks a request as one that only listens, until done is called. Such a request gives way to another
// token's, by stop, and so does a session that has no other.
func (s *session) listening(ctx context.Context, stop func()) (done func()) {
	endIdle := admission.Idle(ctx, stop)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners++
	return func() {
		endIdle()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.listeners--
	}
}

// listen sends what belongs to no request.
func (s *session) listen(ctx context.Context, w http.ResponseWriter) {
	s.followPolicy()
	t, _ := s.attach(nil, false)
	defer s.detach(t)
	for err := sse.Start(w); err == nil; {
		select {
		case line := <-t.lines:
			err = sse.Write(w, "message", line)
		case <-time.After(keepAliveEvery):
			err = sse.Write(w, "message", nil)
		case <-s.ctx.Done():
			return
		case <-ctx.Done():
			return
		}
	}
}
