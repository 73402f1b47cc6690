package oauthclient

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/tollbar/tollbar/internal/outside/outbound"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/credential"
)

// LoggedOut says what a logout did.
type LoggedOut struct {
	WasSignedIn bool
	NotRevoked  error // why the issuer may still take the tokens, which the gate has deleted anyway
}

// Logout deletes a user's tokens for a server, and then asks their issuer to revoke them.
func (s *Service) Logout(ctx context.Context, server policy.Server, user string) (LoggedOut, error) {
	ended, err := s.vault.SignOut(ctx, ownerOf(server, user))
	out := LoggedOut{WasSignedIn: len(ended) > 0}
	for _, a := range ended {
		fits(server.Auth, &a.Tokens)
		out.NotRevoked = errors.Join(out.NotRevoked, revoke(ctx, a.Tokens))
	}
	return out, err
}

// EraseUser deletes a user's tokens for every server, and then asks their issuers to revoke them.
func (s *Service) EraseUser(ctx context.Context, user string) (LoggedOut, error) {
	ended, err := s.vault.TakeAccounts(ctx, user)
	out := LoggedOut{WasSignedIn: len(ended) > 0}
	for _, a := range ended {
		if cause := revoke(ctx, a.Tokens); cause != nil {
			out.NotRevoked = errors.Join(out.NotRevoked, fmt.Errorf("at %.200q: %w", a.Tokens.Issuer.ID, cause))
		}
	}
	return out, err
}

// revoke asks an issuer to void tokens (RFC 7009). An issuer need not be able to void an access token, so that one
// counts only if there is no refresh token.
func revoke(ctx context.Context, tokens credential.Tokens) error {
	switch {
	case tokens.Access == "":
		return credential.ErrUnreadable
	case tokens.Issuer.RevocationURL == "":
		return errors.New("its issuer offers no way to revoke them")
	case tokens.Refresh == "":
		return revokeOne(ctx, tokens.Authorization, "access_token", tokens.Access)
	}
	if err := revokeOne(ctx, tokens.Authorization, "refresh_token", tokens.Refresh); err != nil {
		return err
	}
	_ = revokeOne(ctx, tokens.Authorization, "access_token", tokens.Access)
	return nil
}

func revokeOne(ctx context.Context, a credential.Authorization, kind, token string) error {
	form := url.Values{"token": {token}, "token_type_hint": {kind}}
	if a.Client.AuthMethod != secretBasic {
		form.Set("client_id", a.Client.ID)
	}
	if a.Client.AuthMethod == secretPost {
		form.Set("client_secret", a.Client.Secret)
	}
	body := strings.NewReader(form.Encode())
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, a.Issuer.RevocationURL, body)
	if err != nil {
		return errors.New("its issuer's URL cannot be read")
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if a.Client.AuthMethod == secretBasic {
		request.SetBasicAuth(url.QueryEscape(a.Client.ID), url.QueryEscape(a.Client.Secret))
	}
	response, err := network(a.Issuer.Network).client().Do(request)
	if err != nil {
		return fmt.Errorf("its issuer cannot be reached: %w", outbound.WithoutURL(err))
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return &issuerError{status: response.StatusCode}
	}
	return nil
}
