package oauthclient

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/credential"
)

// sendAsUser is Do for a server at which each user signs in. For one who has not, it sends no token, since a server
// may offer some things to anyone, and its refusal says how to sign in.
func (s *Service) sendAsUser(
	ctx context.Context, server policy.Server, user string, send Send,
) (*http.Response, error) {
	a, err := s.usableAccount(ctx, server, user)
	if err != nil {
		return nil, noToken(err)
	}
	for isRenewed := false; ; isRenewed = true {
		token := ""
		if a != nil {
			token = a.Tokens.Access
		}
		response, err := send(token)
		if err != nil {
			return nil, err
		}
		if response.StatusCode != http.StatusUnauthorized && response.StatusCode != http.StatusForbidden {
			if a != nil {
				s.endAtSignOut(ctx, server, a, response)
			}
			return response, nil
		}
		c := challengeOf(response)
		isForbidden := response.StatusCode == http.StatusForbidden
		if isForbidden && !c.lacksScope || a == nil && server.Auth.Implied && !c.isBearer {
			return response, nil
		}
		_ = response.Body.Close()
		if a == nil || isForbidden || isRenewed {
			return nil, s.askForSignIn(ctx, server, user, a, c)
		}
		a, err = s.refresh(ctx, server, user, a)
		if err != nil {
			return nil, noToken(err)
		}
		if a == nil {
			return nil, &SignInError{server.Name, c}
		}
	}
}

// account returns a user's account, or nil if they have none that the policy allows.
func (s *Service) account(ctx context.Context, server policy.Server, user string) (*credential.Account, error) {
	a, err := s.vault.Account(ctx, ownerOf(server, user))
	if errors.Is(err, credential.ErrUnreadable) {
		s.log.Warn("a user must sign in again", "server", server.Name, "cause", err)
		return nil, nil
	}
	if a == nil || !fits(server.Auth, &a.Tokens) || hasUnlistedScope(server.Auth, a.Tokens) {
		return nil, err
	}
	return a, nil
}

// fits reports whether tokens are from the issuer and the client that the policy names, if it names any. If so, it
// gives them the client's present secret, which may have been rotated.
func fits(auth *policy.Auth, tokens *credential.Tokens) bool {
	switch {
	case auth == nil,
		auth.Issuer != "" && !isSameIssuer(auth.Issuer, tokens.Issuer.ID),
		auth.ClientID != "" && auth.ClientID != tokens.Client.ID,
		// Otherwise a server could once have named itself as this issuer, with endpoints of its own.
		auth.ClientSecret != "" && network(tokens.Issuer.Network) != anyNetwork:
		return false
	}
	tokens.Client.Secret = cmp.Or(auth.ClientSecret, tokens.Client.Secret)
	return true
}

// hasUnlistedScope reports whether tokens have a scope that the policy's `scopes` leave out, as after an edit of those.
func hasUnlistedScope(auth *policy.Auth, tokens credential.Tokens) bool {
	return len(auth.Scopes) > 0 && !hasAll(union(auth.Scopes, []string{"offline_access"}), tokens.Scopes)
}

func isSameIssuer(a, b string) bool { return strings.TrimSuffix(a, "/") == strings.TrimSuffix(b, "/") }

// usableAccount is account, after a refresh if one is due.
func (s *Service) usableAccount(ctx context.Context, server policy.Server, user string) (*credential.Account, error) {
	a, err := s.account(ctx, server, user)
	if a == nil || a.Tokens.RenewAt.IsZero() || s.vault.Now(ctx).Before(a.Tokens.RenewAt) {
		return a, err
	}
	if a.Tokens.Refresh == "" && s.vault.Now(ctx).Before(a.Tokens.Expires) {
		return a, nil
	}
	renewed, err := s.refresh(ctx, server, user, a)
	if err != nil && s.vault.Now(ctx).Before(a.Tokens.Expires) {
		return a, nil
	}
	return renewed, err
}

// askForSignIn returns the error for a challenge that no refresh can meet. A user is never asked twice for the same
// scopes, so a server that always wants more cannot keep them signing in.
func (s *Service) askForSignIn(
	ctx context.Context, server policy.Server, user string, a *credential.Account, c Challenge,
) error {
	if a == nil {
		return &SignInError{server.Name, c}
	}
	wanted := a.Wanted
	switch {
	case !c.lacksScope:
	case !hasAll(a.Tokens.Scopes, server.Auth.Scopes): // the policy has gained one since the sign-in
	case len(server.Auth.Scopes) > 0:
		return &Error{errors.New("it wants another scope, and the policy's `scopes` allow no other")}
	case hasAll(a.Tokens.Scopes, c.Scopes):
		return &Error{errors.New("it wants a scope that the user's sign-in asked for, and was not given")}
	default:
		wanted = union(wanted, c.Scopes)
		if err := checkScopes(wanted); err != nil {
			return &Error{err}
		}
	}
	if err := s.vault.NoteRefused(ctx, ownerOf(server, user), a, wanted); err != nil {
		return noToken(err)
	}
	return &SignInError{server.Name, c}
}

// union returns the scopes of all lists, in order and each once.
func union(lists ...[]string) []string {
	all := slices.Concat(lists...)
	slices.Sort(all)
	return slices.Compact(all)
}

// hasAll reports whether some scopes include all the wanted ones.
func hasAll(scopes, wanted []string) bool { return len(union(scopes, wanted)) == len(union(scopes)) }

// IsSignedIn reports whether a user has signed in to a server since it last asked for that.
func (s *Service) IsSignedIn(ctx context.Context, server policy.Server, user string) (bool, error) {
	a, err := s.account(ctx, server, user)
	return a != nil && !a.Refused, err
}
