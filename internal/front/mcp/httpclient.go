package mcp

import (
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"

	"github.com/tollbar/tollbar/internal/outside/outbound"
	"github.com/tollbar/tollbar/internal/text/lazy"
)

// maxRedirects bounds the redirects that one request follows.
const maxRedirects = 5

// httpClient reaches servers. It never repeats a request that may have run, and never leaves a server's origin.
var httpClient = &http.Client{Transport: sendOnce{outbound.NewClient().Transport}, CheckRedirect: checkRedirect}

// notRunError is the failure of a request that its server has certainly not run.
type notRunError struct {
	error
	wasSent bool // the server may have read it before it turned it away
}

func (e *notRunError) Unwrap() error { return e.error }

// sendOnce is a transport that tells whether a failed request may have run, and repeats none that may have.
type sendOnce struct{ next http.RoundTripper }

func (t sendOnce) RoundTrip(request *http.Request) (*http.Response, error) {
	wasSent := request.Response != nil // it has a Response after a redirect
	response, err := t.try(request, wasSent)
	if isTurnedAway(err) && request.GetBody != nil {
		again := request.Clone(request.Context())
		again.Body, _ = request.GetBody() // it is in memory
		response, err = t.try(again, true)
	}
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusMovedPermanently {
		response.StatusCode = http.StatusPermanentRedirect // which says the same, but is not turned into a GET
	}
	return response, nil
}

// try makes one attempt at a request. WasSent says whether the server has seen it before.
func (t sendOnce) try(request *http.Request, wasSent bool) (*http.Response, error) {
	var wasConnected atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { wasConnected.Store(true) }}
	once := request.WithContext(httptrace.WithClientTrace(request.Context(), trace))
	// With GetBody, net/http repeats a POST that has an Idempotency-Key, or that gets an HTTP/2 protocol error.
	once.GetBody = nil
	response, err := t.next.RoundTrip(once)
	switch {
	case isTurnedAway(err):
		return nil, &notRunError{error: err, wasSent: true}
	case err != nil && !wasConnected.Load():
		return nil, &notRunError{error: err, wasSent: wasSent}
	}
	return response, err
}

// turnedAway matches the errors for a request that an HTTP/2 server has not begun (RFC 9113, section 8.7), as when a
// proxy retires a connection. They have no type of their own in net/http.
var turnedAway = lazy.Regexp(`^http2: Transport: cannot retry err \[.*(graceful shutdown GOAWAY|; REFUSED_STREAM)`)

func isTurnedAway(err error) bool { return err != nil && turnedAway().MatchString(err.Error()) }

// checkRedirect lets a request follow a redirect within its origin, if that keeps its method.
func checkRedirect(next *http.Request, via []*http.Request) error {
	const advice = "if you trust that address, give it as the server's url"
	// A 302 or a 303 turns a POST into a GET. Servers also send those after they have done the work.
	mayHaveRun := next.Method != via[0].Method
	var err error
	switch {
	case via[0].URL.Scheme == "https" && next.URL.Scheme == "http":
		err = fmt.Errorf("it redirects out of TLS, to %s; "+
			"if you trust it, try that address with https as the server's url",
			withoutSecrets(next.URL))
	case !outbound.IsSameOrigin(next.URL, via[0].URL):
		err = fmt.Errorf("it redirects to another origin, %s; %s", withoutSecrets(next.URL), advice)
	case mayHaveRun:
		err = fmt.Errorf("it redirects to %s with a %d, after which no request is sent again; %s",
			withoutSecrets(next.URL), next.Response.StatusCode, advice)
	case len(via) > maxRedirects:
		err = fmt.Errorf("it redirects more than the limit of %d times; give the last address as its url", maxRedirects)
	}
	if err == nil || mayHaveRun {
		return err
	}
	return &notRunError{error: err, wasSent: true}
}

// plainPath matches a path of a few short words, which is no place for a key.
var plainPath = lazy.Regexp(`^(/[a-z]{0,12}[0-9]?){0,4}$`)

// withoutSecrets returns a URL for an error, which the agent may read. Some servers have a key in their path or query.
func withoutSecrets(u *url.URL) string {
	shown := u.Scheme + "://" + u.Host
	if !plainPath().MatchString(u.Path) {
		return shown + "/..."
	}
	if u.RawQuery != "" {
		return shown + u.Path + "?..."
	}
	return shown + u.Path
}
