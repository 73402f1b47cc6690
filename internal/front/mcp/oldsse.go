package mcp

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"

	"github.com/tollbar/tollbar/internal/front/sse"
	"github.com/tollbar/tollbar/internal/oauthclient"
	"github.com/tollbar/tollbar/internal/outside/outbound"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// oldStream is a session of the HTTP+SSE transport of 2024-11-05. All that the server says comes on one stream, whose
// first event names the endpoint for the client's messages. The session ends with the stream.
type oldStream struct {
	response *http.Response
	endpoint string
	waiting  sync.Map // an oldRequest for each unanswered request, by idKey
	ended    chan struct{}
	cause    error // why it has ended
}

// oldRequest is a request that waits for its answer on an oldStream.
type oldRequest struct {
	answer chan []byte
	done   <-chan struct{} // closed once the answer has been passed on, or is not wanted
}

var (
	errNoOldStream = errors.New("it does not speak HTTP+SSE")
	errOldStream   = errors.New("it answers a POST with a stream of HTTP+SSE")
)

// mayBeOldServer reports whether a failure of initialize calls for a try of HTTP+SSE. Most such servers refuse it, as
// the specification says, and some open their stream for any method. A server of the newer protocol refuses it too,
// but with an error that says so.
func mayBeOldServer(err error) bool {
	e, isRefusal := errors.AsType[*statusError](err)
	if !isRefusal {
		return errors.Is(err, errOldStream)
	}
	isNewer := errorCode(e.failure) == methodNotFound || (&serverError{e.failure}).isAboutVersion()
	return !isNewer && (isSessionStatus(e.status) || e.status == http.StatusMethodNotAllowed)
}

// openOldStream makes s a session of HTTP+SSE. It returns errNoOldStream if the server names no endpoint.
func (r *remote) openOldStream(ctx context.Context, s *remoteSession) error {
	stream := &oldStream{ended: make(chan struct{})}
	opened := make(chan struct{})
	go func() {
		defer context.AfterFunc(r.ctx, s.hangUp)()
		stream.cause = r.readOldStream(s, stream, opened)
		s.lose()
		close(stream.ended)
		r.keepSubscriptions(s)
	}()
	ctx, cancel := context.WithTimeout(ctx, noticeTimeout)
	defer cancel()
	select {
	case <-opened:
		s.old = stream
		return nil
	case <-stream.ended:
		return stream.cause
	case <-ctx.Done():
		return errNoOldStream
	}
}

// readOldStream opens the stream, closes opened once it has the endpoint, and then passes on each message. It returns
// why the stream has ended.
func (r *remote) readOldStream(s *remoteSession, stream *oldStream, opened chan<- struct{}) error {
	request, err := http.NewRequestWithContext(s.ctx, http.MethodGet, r.server.URL, nil)
	if err != nil {
		return errNoOldStream
	}
	request.Header.Set("Accept", sse.MediaType)
	response, err := r.send(r.server, request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK || !sse.IsStream(response) {
		return errNoOldStream
	}
	stream.response = response
	cause := errNoOldStream
	err = new(sse.Place).Read(response.Body, r.limit, func(kind string, data []byte) bool {
		switch {
		case stream.endpoint != "":
			if isMessageEvent(kind) {
				r.passOld(s, stream, data)
			}
			return true
		case kind != "endpoint":
			return false
		}
		stream.endpoint, cause = endpointAt(response.Request.URL, string(data))
		if cause != nil {
			return false
		}
		cause = errors.New("its stream ended early")
		close(opened)
		return true
	})
	switch {
	case errors.Is(err, bufio.ErrTooLong):
		return r.tooLarge()
	case errors.Is(err, oauthclient.ErrSignedOut):
		return err
	}
	return cause
}

// loseIfSignedOut gives up a session of HTTP+SSE whose user has signed out since it began. Its stream would pass on
// no answer, so a request that is sent after a new sign-in needs a new session.
func (s *remoteSession) loseIfSignedOut() {
	if s.old != nil && !s.isLost.Load() && oauthclient.IsSignedOut(s.old.response) {
		s.lose()
	}
}

// endpointAt returns the URL that an endpoint event names. That gets the server's credentials, so it must be of the
// stream's origin.
func endpointAt(stream *url.URL, named string) (string, error) {
	endpoint, err := stream.Parse(named)
	if err != nil {
		return "", errors.New("the endpoint that it names is no URL")
	}
	if !outbound.IsSameOrigin(endpoint, stream) {
		return "", fmt.Errorf("it names an endpoint of another origin, %s; if you trust it, use it in the server's url",
			withoutSecrets(endpoint))
	}
	return endpoint.String(), nil
}

// passOld passes on a message from the stream. After an answer it waits until that has gone on, which keeps the
// server's order, and holds one message in memory at a time.
func (r *remote) passOld(s *remoteSession, stream *oldStream, data []byte) {
	found := strictjson.Skim(data)
	if found.Get("method") != nil {
		r.out.send(s.tagged(data))
		return
	}
	if waiting, ok := stream.waiting.LoadAndDelete(idKey(found.ID())); ok {
		request := waiting.(oldRequest)
		request.answer <- sse.OneLine(data)
		<-request.done
	}
}

// exchangeOld posts a request, and returns the response that the stream brings. The stream is not read again until
// ctx ends.
func (r *remote) exchangeOld(ctx context.Context, s *remoteSession, m *message) ([]byte, error) {
	request := oldRequest{answer: make(chan []byte, 1), done: ctx.Done()}
	s.old.waiting.Store(idKey(m.id), request)
	defer s.old.waiting.Delete(idKey(m.id))

	// Some servers never answer a POST for a session that has ended, and some only once the work is done.
	posted := make(chan error, 1)
	go func() { posted <- r.post(ctx, s, http.MethodPost, m) }()
	for {
		select {
		case answer := <-request.answer:
			return answer, nil
		case err := <-posted:
			if err != nil {
				return nil, err
			}
		case <-s.old.ended:
			return nil, s.old.cause
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}
