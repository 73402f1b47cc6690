// Package web holds what the fronts that speak HTTP have in common.
package web

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"
	"unicode/utf8"

	"github.com/tollbar/tollbar/internal/admin"
	"github.com/tollbar/tollbar/internal/admission"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/event/wire"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/server/identity"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// SessionHeader names the session of a request whose events name none.
const SessionHeader = "Tollbar-Session"

// JSONType is the media type of JSON.
const JSONType = "application/json"

// transferTime bounds reading a body, and each write to a client.
const transferTime = 30 * time.Second

// Service is what the server gives each front.
type Service struct {
	Gate    *gate.Gate
	Admin   admin.Operator // with no name; see Operator
	SignIns identity.SignIns
	// Stopping is done once the server shuts down. Waits and streams end then.
	Stopping context.Context
	// Idle is how long a session that nobody named outlasts its last request.
	Idle time.Duration
	// Wait is how long a call that asks is held, unless its request says.
	Wait time.Duration
	// Shed notes a refusal for lack of a resource.
	Shed func(resource string)
}

// Route is one method and path. The server lets through only those with one of its roles.
type Route struct {
	Pattern string // as for http.ServeMux
	Roles   []identity.Role
	Public  bool // it needs no token, so it may show nothing that is not public
	// KeyHeaders may hold the token in place of Authorization, as some clients send their keys.
	KeyHeaders []string
	// Identify, if set, says who asks, and Authorization then counts for nothing.
	// It may read only the host and headers.
	Identify func(context.Context, *http.Request) (*identity.Principal, error)
	// Handle's error is sent by Refuse. One that is not a *Failure counts as an outage.
	Handle func(http.ResponseWriter, *Request) error
	// Refuse sends a failure in the form that the route's clients read. Without it, that is {"error": …}.
	Refuse func(http.ResponseWriter, *http.Request, *Failure)
}

// Request is one that has passed the server's checks.
type Request struct {
	*http.Request
	Who *identity.Principal // nil on a public route
	// Recheck checks the token and its roles again, even after the request has ended. A *Failure means that they no
	// longer hold, and any other error that they cannot be checked.
	Recheck func(context.Context) error
}

// IsValid reports whether the token and its roles still hold, and could be checked.
func (r *Request) IsValid() bool { return r.Recheck(r.Context()) == nil }

// Failure is an answer that is not 2xx.
type Failure struct {
	Status  int    `json:"-"`
	Message string `json:"error"`
	// IsRoutine says that the request is a normal step, such as a visit before sign-in, and so no refusal to report.
	IsRoutine bool `json:"-"`
}

func (f *Failure) Error() string { return f.Message }

// Fail returns a Failure.
func Fail(status int, format string, args ...any) *Failure {
	return &Failure{Status: status, Message: fmt.Sprintf(format, args...)}
}

// Session returns the session that a request names, or else its token's.
func (s *Service) Session(r *Request, caller *event.Caller) (string, error) {
	if named, err := r.NamedSession(); named != "" || err != nil {
		return named, err
	}
	return s.Gate.DefaultSession(r.Context(), caller, r.Who.ID, s.Idle)
}

// NamedSession returns the session in a request's header or its token, or "".
func (r *Request) NamedSession() (string, error) {
	named := cmp.Or(r.Header.Get(SessionHeader), r.Who.Session)
	if len(named) > wire.MaxName || !utf8.ValidString(named) {
		return "", Fail(http.StatusBadRequest, "%s must be UTF-8 text of at most %d bytes", SessionHeader, wire.MaxName)
	}
	return named, nil
}

// WaitContext returns a context that ends with the request, the server, or a time. The request stops
// computing, so it gives up its slot.
func (s *Service) WaitContext(r *Request, wait time.Duration) (context.Context, context.CancelFunc) {
	admission.Release(r.Context())
	ctx, cancel := context.WithTimeout(r.Context(), wait)
	unregister := context.AfterFunc(s.Stopping, cancel)
	return ctx, func() { unregister(); cancel() }
}

// Decide has g decide an event. If that asks, it waits up to wait for a person to answer.
func (s *Service) Decide(r *Request, g *gate.Gate, e *event.Event, wait time.Duration) event.Decision {
	d := g.Handle(r.Context(), e)
	if d.Verdict != event.Ask {
		return d
	}
	waitCtx, stop := s.WaitContext(r, wait)
	defer stop()
	return g.AwaitApproval(r.Context(), waitCtx, e, d, r.IsValid)
}

// Write sends part of an answer to a client that may have stopped reading.
func Write(w http.ResponseWriter, data []byte) error {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(transferTime)) // as for reading
	_, err := w.Write(data)
	return err
}

// Send sends a whole answer. If that fails, there is nobody left to tell.
func Send(w http.ResponseWriter, status int, contentType string, body []byte) {
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
	_ = Write(w, body)
}

// JSON sends a value as a whole answer.
func JSON(w http.ResponseWriter, status int, value any) error {
	body, err := strictjson.Marshal(value)
	if err != nil {
		return err
	}
	Send(w, status, JSONType, append(body, '\n'))
	return nil
}
