package mcp

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/outside/outbound"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/server/identity"
)

// requester is the caller for whom a session reaches its servers.
type requester struct {
	gate   *gate.Gate
	latest atomic.Pointer[presented]
	stored *stored // nil over stdio
}

// presented is what a caller's latest request showed. A JWT is renewed during a session.
type presented struct {
	caller event.Caller
	jwt    string // empty for an API token, and over stdio
}

func newRequester(g *gate.Gate, caller event.Caller) *requester {
	who := &requester{gate: g}
	who.latest.Store(&presented{caller: caller})
	return who
}

// renew notes the caller and the JWT of a request.
func (who *requester) renew(r *web.Request) {
	_, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	bearer = strings.TrimSpace(bearer)
	if identity.IsToken(bearer) {
		bearer = ""
	}
	who.latest.Store(&presented{caller: r.Who.Caller, jwt: bearer})
}

// send sends a request to a server, with the policy's headers and the caller's credentials. It may send the request
// again after a 401 or a 403, so a request with a body needs GetBody. It never returns either status, but a
// credentialError. The request's URL must be of the server's origin.
func (d dialer) send(s policy.Server, request *http.Request) (*http.Response, error) {
	for name, value := range s.Headers {
		request.Header.Set(name, value)
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return nil, outbound.WithoutURL(err)
	}
	if response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden {
		_ = response.Body.Close()
		return nil, &credentialError{code: credentialsRefused, text: "it refuses the gate's credentials (" + response.Status[:3] + ")"}
	}
	return response, nil
}

// The codes with which a credentialError travels as a JSON-RPC error, from a remote to the hub and the proxy.
const (
	signInNeeded       = -31401
	credentialsRefused = -31403
)

// credentialError says that a request did not run for lack of credentials. The server is not down.
type credentialError struct {
	code int
	text string
}

func (e *credentialError) Error() string { return e.text }

// credentialCode returns the code of a credentialError, whether or not it has travelled, or else 0.
func credentialCode(err error) int {
	if own, ok := errors.AsType[*credentialError](err); ok {
		return own.code
	}
	refused, ok := errors.AsType[*serverError](err)
	if ok && (errorCode(refused.raw) == signInNeeded || errorCode(refused.raw) == credentialsRefused) {
		return int(errorCode(refused.raw))
	}
	return 0
}

// isAboutCredentials reports whether a request failed for this caller's credentials, which says nothing of the server's health.
func isAboutCredentials(err error) bool { return credentialCode(err) != 0 }

// needsSignIn reports whether a request failed because the user must first sign in to the server.
func needsSignIn(err error) bool { return credentialCode(err) == signInNeeded }
