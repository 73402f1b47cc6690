package oauthclient

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"golang.org/x/oauth2"

	"github.com/tollbar/tollbar/internal/admission"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/credential"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

const (
	// maxIssued bounds the tokens from exchanges and client credentials that a process keeps.
	maxIssued = 4096
	// unknownLife is how long such a token is used if its issuer names no lifetime.
	unknownLife = 5 * time.Minute
)

// issuedToken is a token that the gate can get again at any time, and so keeps only in memory.
type issuedToken struct {
	ready chan struct{} // closed once the others are set
	token credential.Tokens
	err   error
}

// sendWithIssued is Do for a token that needs no sign-in.
func (s *Service) sendWithIssued(
	ctx context.Context, server policy.Server, caller Caller, send Send,
) (*http.Response, error) {
	jwt := ""
	if server.Auth.Kind == policy.Exchange {
		if caller.JWT == "" {
			return nil, &Error{errors.New("its token is exchanged for the caller's JWT, and this caller has none; " +
				"call `tollbar serve` with a JWT, or give a command one in " + JWTVariable)}
		}
		jwt = caller.JWT
	}
	var refused *issuedToken
	for {
		t, err := s.issuedToken(ctx, server, jwt, refused)
		if err != nil {
			return nil, noToken(err)
		}
		response, err := send(t.token.Access)
		if err != nil || response.StatusCode != http.StatusUnauthorized || refused != nil {
			return response, err
		}
		_ = response.Body.Close()
		refused = t
	}
}

// issuedToken returns a token other than the refused one. Requests that need the same one share a fetch.
func (s *Service) issuedToken(
	ctx context.Context, server policy.Server, jwt string, refused *issuedToken,
) (*issuedToken, error) {
	settings, _ := json.Marshal(server.Auth) // it holds only texts and numbers
	key := strictjson.Digest([]any{server.URL, string(settings), jwt})
	s.mu.Lock()
	t, found := s.issued.Get(key)
	if !found || t == refused || t.isSpent() {
		t = &issuedToken{ready: make(chan struct{})}
		s.issued.Add(key, t)
		go t.fetch(context.WithoutCancel(ctx), server, jwt)
	}
	s.mu.Unlock()
	if !t.isReady() {
		admission.Pause(ctx)
	}
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-t.ready:
		return t, t.err
	}
}

func (t *issuedToken) isReady() bool {
	select {
	case <-t.ready:
		return true
	default:
		return false
	}
}

func (t *issuedToken) isSpent() bool { return t.isReady() && !time.Now().Before(t.token.RenewAt) }

func (t *issuedToken) fetch(ctx context.Context, server policy.Server, jwt string) {
	defer close(t.ready)
	var token *oauth2.Token
	if server.Auth.Kind == policy.Exchange {
		token, t.err = exchange(ctx, server, jwt)
	} else {
		token, t.err = ownToken(ctx, server)
	}
	if t.err != nil {
		return
	}
	if token.Expiry.IsZero() {
		token.Expiry = time.Now().Add(unknownLife)
	}
	t.token = tokensOf(credential.Authorization{}, token, time.Now())
}
