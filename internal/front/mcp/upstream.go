package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"

	"github.com/tollbar/tollbar/internal/event/wire"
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
	u := &upstream{
		log: log, outbox: newLineQueue(2 * maxOpen), gone: make(chan struct{}), pending: map[string]func(*message){},
	}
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
			// The line's text has not been screened.
			u.log.Warn("dropped a line from the server", "cause", m.invalid, "bytes", len(line.Data))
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
	own := ownRequest(method, params)
	replies := make(chan *message, 1)
	u.forward(own.id, own.line, func(m *message) { replies <- m })
	select {
	case <-ctx.Done():
		wasPending := u.forget(own.id) != nil
		if wasPending && method != "initialize" {
			go u.send(cancellation(own.id))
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

// handshake initializes a session of the older protocol, or else falls back on the newer, which has no handshake. It
// returns the params that later requests need.
func (u *upstream) handshake(ctx context.Context, client json.RawMessage) (strictjson.Object, error) {
	var none strictjson.Object
	_, err := u.initialize(ctx, client)
	if _, refused := errors.AsType[*serverError](err); refused && !isAboutCredentials(err) {
		meta := none.With(metaPrefix+"protocolVersion", quote(newEraVersion)).With(metaPrefix+"clientCapabilities",
			none.JSON()).With(metaPrefix+"clientInfo", client)
		return none.With("_meta", meta.JSON()), nil
	}
	return nil, err
}

// initialize begins a session of the older protocol, as a client with no capabilities.
func (u *upstream) initialize(ctx context.Context, client json.RawMessage) (strictjson.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	params := strictjson.Object{}.With("protocolVersion", quote("2025-11-25")).With("capabilities", []byte("{}"))
	result, err := u.request(ctx, "initialize", params.With("clientInfo", client))
	if err == nil {
		u.send(initialized)
	}
	return result, err
}
