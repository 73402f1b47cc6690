// Package oauthclient gets the tokens with which the gate reaches MCP servers: by a user's sign-in, by exchanging the
// caller's JWT, or with the gate's own credentials.
//
// A server's metadata is not trusted. It never chooses where a configured secret or a caller's JWT goes, and what it
// names must be in the network that the server itself is in. No error holds a token, or an issuer's own words.
package oauthclient

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/tollbar/tollbar/internal/cache"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/credential"
	"github.com/tollbar/tollbar/internal/state/keys"
)

// Service holds a state's credentials for upstream servers. It is safe for concurrent use.
type Service struct {
	vault credential.Vault
	log   *slog.Logger

	mu     sync.Mutex
	issued *cache.Cache[string, *issuedToken]
	local  map[credential.Owner]*localSlot
}

// New returns the service of a state.
func New(ring *keys.Ring, log *slog.Logger) *Service {
	return &Service{
		vault:  credential.Vault{Ring: ring},
		log:    log,
		issued: cache.New[string](maxIssued, maxIssued, func(*issuedToken) int { return 1 }),
		local:  map[credential.Owner]*localSlot{},
	}
}

// Caller is whom a request is made for.
type Caller struct {
	User string
	JWT  string // the latest that the caller has shown, if any
	// Local is set for whoever started this process. Only they can have a sign-in without naming a user.
	Local bool
}

// JWTVariable holds the JWT of a local caller.
const JWTVariable = "TOLLBAR_JWT"

// LocalCaller returns the caller of a command, or of a gate over stdio.
func LocalCaller(user string) Caller {
	return Caller{User: user, JWT: os.Getenv(JWTVariable), Local: true}
}

// SignInError says that a request did not run, and can once its user has signed in.
type SignInError struct {
	Server    string
	Challenge Challenge
}

func (e *SignInError) Error() string { return "it needs its user to sign in" }

// Error says that a request did not run for lack of credentials, which a sign-in would not give.
type Error struct{ Cause error }

func (e *Error) Error() string { return e.Cause.Error() }
func (e *Error) Unwrap() error { return e.Cause }

// Challenge is what a server has said of the token that it wants.
type Challenge struct {
	Metadata string   `json:"metadata,omitempty"` // the URL of its protected resource metadata
	Scopes   []string `json:"scopes,omitempty"`

	isBearer, lacksScope bool
}

func challengeOf(response *http.Response) (c Challenge) {
	all, _ := oauthex.ParseWWWAuthenticate(response.Header.Values("WWW-Authenticate")) // a broken one is as none
	for _, found := range all {
		if found.Scheme == "bearer" {
			c.Metadata, c.Scopes = found.Params["resource_metadata"], strings.Fields(found.Params["scope"])
			c.isBearer, c.lacksScope = true, found.Params["error"] == "insufficient_scope"
			break
		}
	}
	return c
}

// Send makes one request with a bearer token, or with none if that is "".
type Send func(token string) (*http.Response, error)

// Do sends a request with the caller's token for a server. After a 401, which says that the request did not run, it
// renews the token and sends it once more. Its own errors are a *SignInError or an *Error.
func (s *Service) Do(ctx context.Context, server policy.Server, caller Caller, send Send) (*http.Response, error) {
	switch {
	case server.Auth == nil || s == nil && server.Auth.Implied:
		return send("")
	case s == nil:
		return nil, &Error{errors.New("it has `auth`, which this command cannot use")}
	case server.Auth.Kind != policy.OAuth:
		return s.sendWithIssued(ctx, server, caller, withoutEcho(send))
	case caller.User == "" && !caller.Local && server.Auth.Implied:
		return send("")
	case caller.User == "" && !caller.Local:
		return nil, &Error{errors.New("each user signs in to it, and this caller's token names no user")}
	}
	return s.sendAsUser(ctx, server, caller.User, withoutEcho(send))
}

// Ready gets a caller's token as Do would, and returns the same errors, but sends nothing. It lets a call that cannot
// run be refused before it is decided.
func (s *Service) Ready(ctx context.Context, server policy.Server, caller Caller) error {
	if server.Auth == nil || server.Auth.Implied {
		return nil
	}
	response, err := s.Do(ctx, server, caller, func(token string) (*http.Response, error) {
		if token == "" {
			return nil, &SignInError{Server: server.Name}
		}
		return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
	})
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func ownerOf(server policy.Server, user string) credential.Owner {
	return credential.Owner{User: user, Server: server.Name, URL: server.URL}
}

// noToken wraps a failure to get a token.
func noToken(cause error) error { return &Error{fmt.Errorf("the gate has no token for it: %w", cause)} }
