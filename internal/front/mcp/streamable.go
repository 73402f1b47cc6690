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
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

const maxResumes = 100

// statusError is an HTTP response that is not a success, or that does not answer its request.
type statusError struct {
	status      int
	id, failure json.RawMessage // of the JSON-RPC error in its body, if it has one
}

func (e *statusError) Error() string {
	if e.failure == nil {
		return fmt.Sprintf("it answered %d, with no JSON-RPC response", e.status)
	}
	return fmt.Sprintf("it answered %d, with the error %d", e.status, errorCode(e.failure))
}

func newStatusError(status int, body strictjson.Object) *statusError {
	if members(body.Get("error")).Get("code") == nil {
		return &statusError{status: status}
	}
	return &statusError{status: status, id: body.ID(), failure: body.Get("error")}
}

// answerIn returns the JSON-RPC error in a statusError as the response to a request, or else err.
// A server that refuses a request may not know its id.
func answerIn(request *message, err error) ([]byte, error) {
	if refused, ok := errors.AsType[*statusError](err); ok && refused.failure != nil {
		return sse.OneLine(envelope(request.id).With("error", refused.failure).JSON()), nil
	}
	return nil, err
}

// do sends one HTTP request in a session.
func (r *remote) do(
	ctx context.Context, s *remoteSession, method string, m *message, lastEvent string,
) (*http.Response, error) {
	address := r.server.URL
	if s.old != nil {
		address = s.old.endpoint
	}
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(m.line))
	if err != nil {
		return nil, errors.New("its URL cannot be read")
	}
	session, version := s.id, s.version
	if m.version() != "" {
		session, version = "", m.version()
		r.describe(request.Header, m)
	}
	for name, value := range map[string]string{
		"Content-Type": "application/json", "Accept": "application/json, " + sse.MediaType,
		sessionHeader: session, versionHeader: version, "Last-Event-ID": lastEvent,
	} {
		if value != "" {
			request.Header.Set(name, value)
		}
	}
	return r.send(r.server, request)
}

// describe sets the headers in which the newer protocol repeats parts of a request.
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
func (r *remote) tell(ctx context.Context, s *remoteSession, method string, m *message) error {
	ctx, cancel := context.WithTimeout(ctx, noticeTimeout)
	defer cancel()
	return r.post(ctx, s, method, m)
}

// post sends a message, and returns an error unless the server accepts it.
func (r *remote) post(ctx context.Context, s *remoteSession, method string, m *message) error {
	response, err := r.do(ctx, s, method, m, "")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 == 2 {
		return nil
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10)) // the status says enough
	return newStatusError(response.StatusCode, members(body))
}

// exchange sends a request once, and returns its response. It passes on what comes before that.
func (r *remote) exchange(ctx context.Context, s *remoteSession, m *message, body *largeReader) ([]byte, error) {
	if s.old != nil {
		return r.exchangeOld(ctx, s, m)
	}
	response, err := r.do(ctx, s, http.MethodPost, m, "")
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if m.method == "initialize" && s.version == "" && response.StatusCode == http.StatusOK {
		s.id = response.Header.Get(sessionHeader)
	}
	body.ReadCloser = response.Body
	if isEventStream(response) {
		return r.readStreams(ctx, s, m, body)
	}
	return r.readWhole(response.StatusCode, m, body)
}

func isEventStream(response *http.Response) bool {
	return response.StatusCode == http.StatusOK && sse.IsStream(response)
}

// isMessageEvent reports whether events of a kind carry JSON-RPC.
func isMessageEvent(kind string) bool { return kind == "" || kind == "message" }

func (r *remote) readWhole(status int, m *message, from io.Reader) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(from, int64(r.limit)+1))
	if len(body) > r.limit {
		return nil, r.tooLarge()
	} else if err != nil {
		return nil, err
	}
	found := members(body)
	if status != http.StatusOK || !isResponseTo(m, found) {
		return nil, newStatusError(status, found)
	}
	return sse.OneLine(body), nil
}

func (r *remote) tooLarge() error {
	return fmt.Errorf("its answer is larger than the limit of %d bytes (sizes.event)", r.limit)
}

func isResponseTo(request *message, found strictjson.Object) bool {
	return found.Get("method") == nil && found.ID() != nil && idKey(found.ID()) == idKey(request.id)
}

// readStreams returns a request's response from the stream in body. If that ends early, the older protocol can pick
// it up again.
func (r *remote) readStreams(ctx context.Context, s *remoteSession, m *message, body *largeReader) ([]byte, error) {
	var place sse.Place
	for requests := 1; ; requests++ {
		answer, err := r.readAnswer(s, m, &place, body)
		switch {
		case answer != nil:
			return answer, nil
		case errors.Is(err, bufio.ErrTooLong):
			return nil, r.tooLarge()
		case errors.Is(err, errOldStream):
			return nil, err
		case place.LastID == "" || m.version() != "":
			return nil, cmp.Or(err, errors.New("its stream ended early"))
		case requests == maxResumes:
			return nil, errors.New("its stream keeps ending early")
		}
		await(ctx, nil, place.Retry)
		// The server has taken the request, so no error from here on may pass for one that says that it did not run.
		response, err := r.do(ctx, s, http.MethodGet, new(message), place.LastID)
		if err != nil {
			return nil, errors.New("its stream ended early, and cannot be resumed: " + err.Error())
		}
		body.ReadCloser = response.Body
		if !isEventStream(response) {
			_ = response.Body.Close()
			return nil, fmt.Errorf("its stream ended early, and cannot be resumed: it answered %d", response.StatusCode)
		}
	}
}

// readAnswer reads and closes one stream. It returns a request's response, or nil if the stream ends without it.
func (r *remote) readAnswer(s *remoteSession, m *message, place *sse.Place, body *largeReader) ([]byte, error) {
	defer body.Close()
	var answer []byte
	var failure error
	err := place.Read(body, r.limit, func(kind string, data []byte) bool {
		found := strictjson.Skim(data)
		switch {
		case kind == "endpoint" && m.method == "initialize":
			failure = errOldStream
			return false
		case !isMessageEvent(kind):
		case isResponseTo(m, found):
			answer = sse.OneLine(data)
			return false
		case found.Get("method") != nil:
			r.out.send(s.tagged(data))
		}
		body.release()
		return true
	})
	return answer, cmp.Or(failure, err)
}

// startListening opens a session's stream of the server's own messages. It waits a little for that, or what the server
// says next could be lost.
func (r *remote) startListening(s *remoteSession) {
	if s.old != nil || s.isHeard.Swap(true) {
		return
	}
	listening := make(chan struct{})
	go r.listen(s, sync.OnceFunc(func() { close(listening) }))
	await(r.ctx, listening, time.Second)
}

// listen passes on the older protocol's stream of server-initiated messages, and opens it again when it ends.
func (r *remote) listen(s *remoteSession, connected func()) {
	defer connected()
	defer context.AfterFunc(r.ctx, s.hangUp)()
	var place sse.Place
	hasWorked := false
	for pause := time.Second; s.ctx.Err() == nil; pause = min(2*pause, time.Minute) {
		response, err := r.do(s.ctx, s, http.MethodGet, new(message), place.LastID)
		connected()
		if credentialCode(err) == credentialsRefused {
			return
		}
		if err == nil {
			if isEventStream(response) {
				pause, hasWorked = time.Second, true
				_ = place.Read(response.Body, r.limit, func(kind string, data []byte) bool { // it is opened again
					if isMessageEvent(kind) {
						r.out.send(s.tagged(data))
					}
					return true
				})
			}
			_ = response.Body.Close()
			if hasWorked && isSessionStatus(response.StatusCode) {
				r.keepSubscriptions(s)
				return
			}
			if hasNoStream(response) {
				return
			}
		}
		await(s.ctx, nil, max(pause, place.Retry))
	}
}

// hasNoStream reports whether the response to a GET says that the server offers no stream, now or later.
func hasNoStream(response *http.Response) bool {
	switch response.StatusCode {
	case http.StatusOK:
		return !sse.IsStream(response)
	case http.StatusConflict, http.StatusTooManyRequests: // with the first, it has not yet seen the last stream end
		return false
	}
	return response.StatusCode/100 == 4
}
