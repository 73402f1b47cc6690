package mcp

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/tollbar/tollbar/internal/oauthclient"
	"github.com/tollbar/tollbar/internal/outside/outbound"
	"github.com/tollbar/tollbar/internal/policy"
)

// send sends a request to a server, with the policy's headers and the caller's credentials. It may send the request
// again after a 401 or a 403, so a request with a body needs GetBody. It never returns either status, but a
// credentialError. The request's URL must be of the server's origin.
func (d dialer) send(s policy.Server, request *http.Request) (*http.Response, error) {
	response, err := d.sendAsCaller(s, request)
	if isAboutCredentials(err) && request.Header.Get("Last-Event-ID") != "" {
		return nil, errors.New(err.Error()) // it picks up the stream of a request that did run
	}
	return response, err
}

func (d dialer) sendAsCaller(s policy.Server, request *http.Request) (*http.Response, error) {
	shown := d.who.shown()
	headers, err := s.HeadersFor(&shown.caller)
	if err != nil {
		return nil, &credentialError{code: credentialsRefused, cause: err}
	}
	response, err := d.credentials.Do(request.Context(), s, shown.upstream, func(token string) (*http.Response, error) {
		return sendCopy(request, headers, token)
	})
	d.who.note(s, err)
	if err != nil {
		return nil, asCredentialError(err)
	}
	if status := response.StatusCode; status == http.StatusUnauthorized || status == http.StatusForbidden {
		_ = response.Body.Close()
		cause := fmt.Errorf("it refuses the gate's credentials (%d)", status)
		return nil, &credentialError{code: credentialsRefused, cause: cause}
	}
	return response, nil
}

func sendCopy(original *http.Request, headers map[string]string, token string) (response *http.Response, err error) {
	request := original.Clone(original.Context())
	if original.GetBody != nil {
		if request.Body, err = original.GetBody(); err != nil {
			return nil, err
		}
	}
	for name, value := range headers {
		request.Header.Set(name, value)
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err = httpClient.Do(request)
	if err != nil {
		return nil, outbound.WithoutURL(err)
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
	code  int
	cause error
}

func (e *credentialError) Error() string { return e.cause.Error() }

// asCredentialError gives the OAuth client's own errors their codes, and returns any other as it is.
func asCredentialError(err error) error {
	switch {
	case errors.As(err, new(*oauthclient.SignInError)):
		return &credentialError{code: signInNeeded, cause: err}
	case errors.As(err, new(*oauthclient.Error)):
		return &credentialError{code: credentialsRefused, cause: err}
	}
	return err
}

// credentialCode returns the code of a credentialError, whether or not it has travelled, or else 0.
func credentialCode(err error) int {
	if own, ok := errors.AsType[*credentialError](err); ok {
		return own.code
	}
	refused, ok := errors.AsType[*serverError](err)
	if ok && (errorCode(refused.raw) == signInNeeded || errorCode(refused.raw) == credentialsRefused) {
		return errorCode(refused.raw)
	}
	return 0
}

// isAboutCredentials reports whether a request failed for this caller's credentials, which says nothing of the
// server's health.
func isAboutCredentials(err error) bool { return credentialCode(err) != 0 }

// needsSignIn reports whether a request failed because the user must first sign in to the server.
func needsSignIn(err error) bool { return credentialCode(err) == signInNeeded }
