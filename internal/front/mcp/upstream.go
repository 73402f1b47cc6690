package mcp

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"

	"github.com/tollbar/tollbar/internal/event/wire"
	"github.com/tollbar/tollbar/internal/oauthclient"
	"github.com/tollbar/tollbar/internal/outside/child"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

var errServerGone = errors.New("the server has ended")

// upstream is the connection to a server. Each request that it sends gets
// exactly one reply, and a response that nobody asked for goes nowhere.
type upstream struct {
	log *slog.Logger
	// outbox keeps a server that does not read from blocking our readers. A nil line closes its input.
	outbox *lineQueue
	// whenFull, if it is set, is called in place of waiting for room in the outbox. The line is dropped.
	whenFull func()
	gone     chan struct{}

	mu      sync.Mutex
	pending map[string]func(*message) // by idKey; nil once the server has gone
}

func newUpstream(to io.WriteCloser, log *slog.Logger) *upstream {
	u := &upstream{log: log, outbox: newLineQueue(2 * maxOpen), gone: make(chan struct{}), pending: map[string]func(*message){}}
	go func() {
		defer to.Close()
		out := writer{to: to}
		for line := u.outbox.take(u.gone); line != nil; line = u.outbox.take(u.gone) {
			out.send(line)
		}
	}()
	return u
}

func (u *upstream) send(line []byte) {
	if u.whenFull != nil && u.outbox.isFull() {
		u.whenFull()
		return
	}
	u.outbox.put(line, u.gone)
}

// closeInput ends the server's input, after all that has been sent.
func (u *upstream) closeInput() { u.send(nil) }

// listen reads until the server's output ends. It hands requests and
// notifications to other, in order.
func (u *upstream) listen(from io.Reader, sizes strictjson.Options, other func(*message)) {
	lines := wire.NewLines(from, sizes.Bytes)
	for line, err := lines.Next(); err == nil; line, err = lines.Next() {
		m := parseMessage(line, sizes.Loose())
		if m.method == "" && m.id != nil {
			reply := u.forget(m.id)
			if reply != nil {
				reply(m)
				continue
			}
		}
		switch {
		case m.invalid != nil:
			u.log.Warn("dropped a line from the server", "cause", m.invalid, "bytes", len(line.Data)) // its text has not been screened
			if m.method != "" && m.id != nil {
				u.send(errorLine(m.id, invalidRequest, m.invalid.Error()))
			}
		case m.method != "":
			other(m)
		case m.id == nil:
			u.log.Warn("the server reported an error", "code", errorCode(m.failure()))
		}
	}
	close(u.gone)
	u.mu.Lock()
	unanswered := u.pending
	u.pending = nil
	u.mu.Unlock()
	for _, reply := range unanswered {
		reply(&message{invalid: errServerGone})
	}
}

// forward sends a request. Reply runs before the server's next message is read.
func (u *upstream) forward(id json.RawMessage, line []byte, reply func(*message)) {
	u.mu.Lock()
	alive := u.pending != nil
	if alive {
		u.pending[idKey(id)] = reply
	}
	u.mu.Unlock()
	if alive {
		u.send(line)
	} else {
		reply(&message{invalid: errServerGone, isUnsent: true})
	}
}

// isPending reports whether a request awaits its response.
func (u *upstream) isPending(id json.RawMessage) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.pending[idKey(id)] != nil
}

// forget stops waiting for a response, and returns who waited.
func (u *upstream) forget(id json.RawMessage) func(*message) {
	key := idKey(id)
	u.mu.Lock()
	defer u.mu.Unlock()
	reply := u.pending[key]
	delete(u.pending, key)
	return reply
}

// serverError is an error response, kept so that it can be passed on.
type serverError struct{ raw json.RawMessage }

// line returns the error as the response to a request.
func (e *serverError) line(id json.RawMessage) []byte {
	return envelope(id).With("error", e.raw).JSON()
}

// isAboutVersion reports whether a client should hear it, to try another protocol version.
func (e *serverError) isAboutVersion() bool {
	return unsupportedVersion <= errorCode(e.raw) && errorCode(e.raw) <= headerMismatch
}

func (e *serverError) Error() string {
	text := hint.Clip(members(e.raw).Text("message"), 200)
	if own, isOurs := strings.CutPrefix(text, "tollbar: "); isOurs {
		return own
	}
	return "the server answered: " + text
}

// request asks the server something of our own, under an id that no client has.
func (u *upstream) request(ctx context.Context, method string, params strictjson.Object) (strictjson.Object, error) {
	id := quote("tollbar-" + rand.Text())
	replies := make(chan *message, 1)
	u.forward(id, envelope(id).With("method", quote(method)).With("params", params.JSON()).JSON(), func(m *message) { replies <- m })
	select {
	case <-ctx.Done():
		if u.forget(id) != nil && method != "initialize" {
			go u.send(cancellation(id))
		}
		return nil, fmt.Errorf("the server did not answer %s: %w", method, context.Cause(ctx))
	case m := <-replies:
		if m.invalid != nil {
			return nil, m.invalid
		}
		if failure := m.failure(); failure != nil {
			return nil, &serverError{failure}
		}
		return checked.Object(m.Get("result"))
	}
}

// link is a connection to a server, as lines of JSON-RPC, however it is reached.
type link struct {
	in    io.WriteCloser
	out   io.Reader
	ended <-chan struct{}
	// stop ends it with all that it started, and says how it ended.
	stop func() string
	// hub joins the servers, if they have names. It holds their messages to the policy's sizes.
	hub *hub
}

// stopWhenEnded stops the link once its server has exited, since a child of the server may keep its output open.
func (l *link) stopWhenEnded() {
	<-l.ended
	l.stop()
}

// sizes returns what to hold a link's messages to.
func (l *link) sizes(p *policy.Policy) strictjson.Options {
	if l.hub != nil {
		return checked
	}
	return p.Sizes
}

// dialer has what a connection to a server needs, beside the server's settings.
type dialer struct {
	credentials *oauthclient.Service
	pool        *pool // nil if there is only one session
	sizes       strictjson.Options
	log         *slog.Logger
	who         *requester // nil for a connection that is no one caller's
}

// connect reaches one server that has no name, or joins those that have into one.
func (d dialer) connect(servers []policy.Server, p *policy.Policy) (*link, error) {
	if len(servers) == 1 && servers[0].Name == "" {
		return d.dial(servers[0])
	}
	return d.join(servers, p), nil
}

// dial connects to one server.
func (d dialer) dial(s policy.Server) (*link, error) {
	if s.URL != "" {
		return d.dialURL(s), nil
	}
	if d.who != nil {
		if err := d.who.stored.noteProcess(); err != nil {
			return nil, err
		}
	}
	s, err := s.Prepared()
	if err != nil {
		return nil, err
	}
	process, err := child.Start(s.Command, s.Dir, s.Environment(), s.Stderr)
	if err != nil {
		return nil, err
	}
	return &link{process.Stdin, process.Stdout, process.Exited(), process.Stop, nil}, nil
}

// virtualServer is a server that this process implements, by passing messages on to others.
type virtualServer struct {
	ctx context.Context
	end context.CancelCauseFunc
	out writer
}

// start hands each message to take, in order, and calls finish once it has ended.
func (s *virtualServer) start(take func(*message), finish func()) *link {
	fromGate, in := io.Pipe()
	out, toGate := io.Pipe()
	s.ctx, s.end = context.WithCancelCause(context.Background())
	s.out.to = toGate
	go func() {
		lines := wire.NewLines(fromGate, checked.Bytes)
		for line, err := lines.Next(); err == nil; line, err = lines.Next() {
			take(parseMessage(line, checked))
		}
		s.end(errors.New("its input ended"))
	}()
	ended := make(chan struct{})
	context.AfterFunc(s.ctx, func() {
		defer close(ended)
		_, _ = fromGate.Close(), toGate.Close() // closing a pipe never fails
		finish()
	})
	return &link{in, out, ended, func() string {
		s.end(errors.New("it was stopped"))
		<-ended
		return context.Cause(s.ctx).Error()
	}, nil}
}
