package mcp

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strconv"
	"sync"

	"github.com/tollbar/tollbar/internal/event/wire"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// JSON-RPC's error codes.
const (
	parseError     = -32700
	invalidRequest = -32600
	methodNotFound = -32601
	invalidParams  = -32602
	internalError  = -32603

	// MCP's, for a request whose version or capabilities the server cannot serve.
	unsupportedVersion, headerMismatch = -32022, -32020
)

// checked opens parts of a message that has been parsed whole.
var checked = strictjson.Options{Bytes: 1 << 30, Depth: 1000, Digits: 10_000, Exponent: 10_000, LooseText: true}

var members = strictjson.Members

// message is a JSON-RPC request, notification or response.
type message struct {
	strictjson.Object
	line   []byte
	id     json.RawMessage // nil in a notification
	method string          // "" in a response
	// invalid is why it may not pass. Its id and method are then best guesses.
	invalid error
	from    *origin // of a client's
	// sentID is the id of a request over HTTP as its client sent it. A shared session gives it another.
	sentID json.RawMessage
	// isUnsent marks the reply to a request that has certainly not reached its server.
	isUnsent bool
	// linkAnswer is the action that a call's user took on being offered a link, if they were.
	linkAnswer string

	params strictjson.Object // parsed once, since arguments may be large
}

func parseMessage(line wire.Line, sizes strictjson.Options) *message {
	m := &message{line: line.Data}
	m.Object, m.invalid = sizes.Object(line.Data)
	switch {
	case line.Data == nil:
		m.Object, m.invalid = line.Skimmed, sizes.TooLarge()
	case m.invalid == nil:
		m.invalid = m.checkEnvelope()
	case strictjson.Kind(line.Data) == "an array":
		m.invalid = errors.New("batches are not supported; send each message on its own line")
	default:
		m.Object = strictjson.Skim(line.Data)
	}
	m.id, m.method = m.ID(), m.Text("method")
	m.params = members(m.Get("params"))
	return m
}

func (m *message) checkEnvelope() error {
	if err := m.ExactKeys("jsonrpc", "id", "method", "params", "result", "error"); err != nil {
		return err
	}
	has := func(key string) bool { return !strictjson.IsAbsent(m.Get(key)) }
	id, method := m.ID(), m.Text("method")
	switch {
	case len(id) > 1000 || id == nil && m.Get("id") != nil && (has("id") || has("method")):
		return errors.New("an id must be a short string or a number")
	case m.Get("method") != nil && (method == "" || has("result") || has("error")):
		return errors.New("a request needs a method's name, and has no result or error")
	case method == "" && (has("result") && has("error") || m.Get("result") == nil && !has("error")):
		return errors.New("it needs one of method, result and error")
	}
	return nil
}

// replacing returns the message's own bytes, unless a member is to change.
func (m *message) replacing(key string, value json.RawMessage) []byte {
	if m.line != nil && bytes.Equal(m.Get(key), value) {
		return m.line
	}
	return m.With(key, value).JSON()
}

// replace puts a value in place of the one at a path. If there is none or it is the same, the bytes stay as they are.
func (m *message) replace(value json.RawMessage, path ...string) {
	old := valueAt(m.Get(path[0]), path[1:]...)
	if old == nil || bytes.Equal(old, value) {
		return
	}
	m.line = checked.Edit(m.JSON(), func(json.RawMessage) json.RawMessage { return value }, path...)
	m.Object = members(m.line)
	m.params = members(m.Get("params"))
}

func (m *message) meta() strictjson.Object { return members(m.params.Get("_meta")) }

// progressToken returns the token under which a request asks to hear of progress, or nil.
func (m *message) progressToken() json.RawMessage { return m.meta().Get("progressToken") }

// failure returns a response's error object, or nil.
func (m *message) failure() json.RawMessage {
	if failure := m.Get("error"); string(failure) != "null" {
		return failure
	}
	return nil
}

// errorCode returns the code of an error object.
func errorCode(failure json.RawMessage) int {
	code, _ := strconv.Atoi(string(members(failure).Get("code"))) // anything else is no code that we know
	return code
}

// idKey returns an id as a map's key. That is equal for ids that a peer takes as equal, such as 1 and 1.0.
func idKey(id json.RawMessage) string {
	value, err := checked.Parse(id)
	if err != nil {
		return string(id)
	}
	return string(strictjson.Canonical(value))
}

func quote(text string) json.RawMessage { return strictjson.Encode(text) }

func envelope(id json.RawMessage) strictjson.Object {
	if id == nil {
		id = json.RawMessage("null")
	}
	return strictjson.Object{}.With("jsonrpc", quote("2.0")).With("id", id)
}

func resultLine(id, result json.RawMessage) []byte { return envelope(id).With("result", result).JSON() }

// errorObject returns an error of the gate's own.
func errorObject(code int, text string) json.RawMessage {
	return strictjson.Encode(map[string]any{"code": json.Number(strconv.Itoa(code)), "message": "tollbar: " + text})
}

func errorLine(id json.RawMessage, code int, text string) []byte {
	return envelope(id).With("error", errorObject(code, text)).JSON()
}

// ownRequest returns a request of our own, under an id that no client has.
func ownRequest(method string, params strictjson.Object) *message {
	id := quote("tollbar-" + rand.Text())
	line := envelope(id).With("method", quote(method)).With("params", params.JSON()).JSON()
	return &message{id: id, method: method, params: params, line: line}
}

func notificationLine(method string, params strictjson.Object) []byte {
	line := strictjson.Object{}.With("jsonrpc", quote("2.0")).With("method", quote(method))
	if params != nil {
		line = line.With("params", params.JSON())
	}
	return line.JSON()
}

func cancellation(id json.RawMessage) []byte {
	return notificationLine("notifications/cancelled", strictjson.Object{}.With("requestId", id))
}

var (
	toolsChanged = []byte(`{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`)
	initialized  = []byte(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
)

// writer sends whole lines from many goroutines.
type writer struct {
	mu sync.Mutex
	to io.Writer
}

func (w *writer) answer(_ json.RawMessage, line []byte) {
	if line != nil {
		w.send(line)
	}
}

func (w *writer) tell(_ json.RawMessage, line []byte) { w.send(line) }

// send writes one line, with each carriage return blanked. JSON takes one for white space, but some readers take it for
// the end of a line, and would find a second message inside.
func (w *writer) send(line []byte) {
	if bytes.IndexByte(line, '\r') >= 0 {
		line = bytes.ReplaceAll(line, []byte("\r"), []byte(" "))
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	_, _ = w.to.Write(append(slices.Clip(line), '\n')) // if the peer has gone, its reader finds out
}
