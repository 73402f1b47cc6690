package mcp

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/tollbar/tollbar/internal/front/sse"
	"github.com/tollbar/tollbar/internal/outside/outbound"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

const (
	noticeTimeout = 10 * time.Second
	maxResumes    = 100
)

var httpClient = outbound.NewClient()

// remote translates between lines of JSON-RPC and a server that is reached over Streamable HTTP. Every header is made
// here, from the policy and the judged body: none is a client's.
type remote struct {
	virtualServer
	dialer
	server     policy.Server
	limit      int
	open       sync.Map      // a context.CancelFunc for each unanswered request, by idKey
	largeReads chan struct{} // the slots of its largeReaders

	mu               sync.Mutex
	session, version string
	schemas          map[string]json.RawMessage // of the tools that repeat arguments as headers
}

func (d dialer) dialURL(s policy.Server) *link {
	r := &remote{dialer: d, server: s, limit: d.sizes.Bytes, schemas: map[string]json.RawMessage{}}
	r.largeReads = make(chan struct{}, maxLargeReads)
	return r.start(r.take, r.endSession)
}

// request sends a request, and passes on its answer unless it has been cancelled.
func (r *remote) request(ctx context.Context, m *message) {
	body := &largeReader{ctx: ctx, slots: r.largeReads}
	defer body.release()
	answer, err := r.exchange(ctx, m, body)
	if isAboutCredentials(err) {
		answer = errorLine(m.id, credentialCode(err), err.Error())
	} else if err != nil {
		answer = errorLine(m.id, internalError, "no answer from the server: "+err.Error())
	}
	if err != nil && !isAboutCredentials(err) && ctx.Err() == nil && m.method == "tools/call" {
		r.out.send(toolsChanged) // it may come back as another version
	}
	if _, ok := r.open.LoadAndDelete(idKey(m.id)); ok {
		r.out.send(answer)
	}
	if errors.Is(err, errSessionGone) {
		r.end(err)
	}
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
	if m.method == "notifications/cancelled" {
		if cancel, ok := r.open.LoadAndDelete(idKey(m.params.Get("requestId"))); ok {
			defer cancel.(context.CancelFunc)()
		}
		if _, version := r.handshake(); version == "" { // the newer protocol only closes the stream
			return
		}
	}
	if err := r.tell(r.ctx, noticeTimeout, http.MethodPost, m); err != nil {
		r.log.Warn("the server did not take a message", "method", m.method, "cause", err)
	}
	if m.method == "notifications/initialized" {
		listening := make(chan struct{})
		go r.listen(sync.OnceFunc(func() { close(listening) }))
		await(r.ctx, listening, time.Second) // or what the server says next could be lost
	}
}

func (r *remote) handshake() (session, version string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.session, r.version
}

var errSessionGone = errors.New("it has ended the session")

func (r *remote) do(ctx context.Context, method string, m *message, lastEvent string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, r.server.URL, bytes.NewReader(m.line))
	if err != nil {
		return nil, errors.New("its URL cannot be read")
	}
	h := request.Header
	session, version := r.handshake()
	if m.version() != "" {
		session, version = "", m.version()
		r.describe(h, m)
	}
	for name, value := range map[string]string{
		"Content-Type": "application/json", "Accept": "application/json, " + sse.MediaType,
		sessionHeader: session, versionHeader: version, "Last-Event-ID": lastEvent,
	} {
		if value != "" {
			h.Set(name, value)
		}
	}
	response, err := r.send(r.server, request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusNotFound && session != "" && method != http.MethodGet {
		return nil, errors.Join(errSessionGone, response.Body.Close())
	}
	return response, nil
}

func (r *remote) describe(h http.Header, m *message) {
	h.Set(methodHeader, m.method)
	name, has := m.subject()
	if has {
		h.Set(nameHeader, encodeHeader(name))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, param := range headerParams(r.schemas[name], m.params.Get("arguments")) {
		if m.method == "tools/call" && !strictjson.IsAbsent(param.Value) {
			h.Set(param.Name, encodeHeader(paramText(param.Value)))
		}
	}
}

// tell sends what needs no answer.
func (r *remote) tell(ctx context.Context, timeout time.Duration, method string, m *message) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	response, err := r.do(ctx, method, m, "")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %d", response.StatusCode)
	}
	return nil
}

func (r *remote) endSession() {
	if session, _ := r.handshake(); session != "" {
		_ = r.tell(context.Background(), exitTime, http.MethodDelete, new(message)) // a server need not allow this
	}
}

// exchange returns a request's response. It passes on what comes before that.
func (r *remote) exchange(ctx context.Context, m *message, body *largeReader) (answer []byte, err error) {
	var place sse.Place
	method, sent := http.MethodPost, m
	for range maxResumes {
		response, err := r.do(ctx, method, sent, place.LastID)
		if err != nil {
			return nil, err
		}
		body.ReadCloser, response.Body = response.Body, body
		if !sse.IsStream(response) || response.StatusCode != http.StatusOK {
			answer, err = r.readWhole(response, m)
		} else {
			err = r.readEvents(&place, response.Body, func(data []byte) bool {
				found := strictjson.Skim(data)
				if isResponseTo(m, found) {
					answer = data
					return false
				}
				if found.Get("method") != nil {
					r.out.send(sse.OneLine(data))
				}
				body.release()
				return true
			})
		}
		_ = response.Body.Close()
		if answer != nil {
			r.note(m, response, members(members(answer).Get("result")))
			return sse.OneLine(answer), nil
		}
		// A request is never sent twice. The older protocol can only pick its stream up again.
		if errors.Is(err, bufio.ErrTooLong) {
			return nil, fmt.Errorf("its answer is larger than the limit of %d bytes (sizes.event)", r.limit)
		} else if !sse.IsStream(response) || place.LastID == "" || m.version() != "" {
			return nil, cmp.Or(err, errors.New("its stream ended early"))
		}
		await(ctx, nil, place.Retry)
		method, sent = http.MethodGet, new(message)
	}
	return nil, errors.New("its stream keeps ending early")
}

func isResponseTo(request *message, found strictjson.Object) bool {
	return found.Get("method") == nil && found.ID() != nil && idKey(found.ID()) == idKey(request.id)
}

func (r *remote) readWhole(response *http.Response, m *message) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(response.Body, int64(r.limit)+1))
	if len(body) > r.limit {
		return nil, bufio.ErrTooLong
	}
	found := members(body)
	switch status := response.StatusCode; {
	case err != nil:
		return nil, err
	case members(found.Get("error")).Get("code") != nil: // one that refuses the request may not know its id
		return envelope(m.id).With("error", found.Get("error")).JSON(), nil
	case status == http.StatusOK && isResponseTo(m, found):
		return body, nil
	}
	return nil, fmt.Errorf("it answered %d, with no JSON-RPC response", response.StatusCode)
}

// note remembers from a response what the headers of later requests need.
func (r *remote) note(m *message, response *http.Response, result strictjson.Object) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if m.method == "initialize" && result != nil {
		r.session, r.version = response.Header.Get(sessionHeader), result.Text("protocolVersion")
	}
	if m.method != "tools/list" {
		return
	}
	tools, _ := checked.Array(result.Get("tools"))
	for _, raw := range tools {
		tool := members(raw)
		delete(r.schemas, tool.Text("name"))
		if bytes.Contains(raw, []byte("x-mcp-header")) {
			r.schemas[tool.Text("name")] = bytes.Clone(tool.Get("inputSchema"))
		}
	}
}

// listen passes on the older protocol's stream of server-initiated messages, and opens it again when it ends.
func (r *remote) listen(connected func()) {
	defer connected()
	var place sse.Place
	for pause := time.Second; r.ctx.Err() == nil; pause = min(2*pause, time.Minute) {
		response, err := r.do(r.ctx, http.MethodGet, new(message), place.LastID)
		connected()
		if credentialCode(err) == credentialsRefused {
			return
		}
		if err == nil {
			if response.StatusCode == http.StatusOK {
				pause = time.Second
				_ = r.readEvents(&place, response.Body, func(data []byte) bool { // however it ends, it is opened again
					r.out.send(sse.OneLine(data))
					return true
				})
			}
			_ = response.Body.Close()
			if response.StatusCode/100 == 4 || response.StatusCode == http.StatusOK && !sse.IsStream(response) {
				return // the server has none
			}
		}
		await(r.ctx, nil, max(pause, place.Retry))
	}
}

// readEvents hands take the data of each event that carries a message.
func (r *remote) readEvents(place *sse.Place, from io.Reader, take func(data []byte) (more bool)) error {
	return place.Read(from, r.limit, func(kind string, data []byte) bool { return kind != "" && kind != "message" || take(data) })
}
