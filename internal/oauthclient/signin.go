package oauthclient

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/oauth2"

	"github.com/tollbar/tollbar/internal/admission"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/credential"
)

// maxScopes bounds the scopes that a server asks for, in bytes.
const maxScopes = 4096

// ErrUnknownSignIn is the error for an answer that belongs to no open sign-in.
var ErrUnknownSignIn = errors.New("this sign-in has expired, has been used, or began in another browser; start again")

var errNoSignIn = errors.New("users do not sign in to this server, since it has no `auth: oauth`")

// SignIn asks for a user's sign-in to a server.
type SignIn struct {
	Server      policy.Server
	User        string
	Challenge   Challenge
	RedirectURL string
	ClientURL   string // where the gate serves its ClientMetadata, if it does
	Binding     string // a secret of the user's browser, which Finish must be given too
}

// SignedIn says whose sign-in has finished.
type SignedIn struct{ Server, User string }

// Begin returns the issuer's URL at which a user signs in. Any process with the same state can finish that.
func (s *Service) Begin(ctx context.Context, in SignIn) (string, error) {
	if in.Server.Auth == nil || in.Server.Auth.Kind != policy.OAuth {
		return "", errNoSignIn
	}
	admission.Pause(ctx)
	found, err := discover(ctx, in.Server, in.Challenge)
	if err != nil {
		return "", err
	}
	if err := checkSignInPage(found.issuer); err != nil {
		return "", err
	}
	p := credential.Pending{
		Owner:       ownerOf(in.Server, in.User),
		Verifier:    oauth2.GenerateVerifier(),
		NeedsIssuer: found.issuer.AuthorizationResponseIssParameterSupported,
	}
	p.Issuer, p.RedirectURL = found.issuer.stored(), in.RedirectURL
	p.Resource = resourceFor(in.Server.Auth, found.resource)
	if p.Scopes, err = s.scopesFor(ctx, in, found); err != nil {
		return "", err
	}
	if p.Client, err = s.clientFor(ctx, in, found.issuer, p.Authorization); err != nil {
		return "", err
	}
	state := rand.Text()
	if err := s.vault.Await(ctx, state, in.Binding, p); err != nil {
		return "", err
	}
	return authorizationURL(found.issuer.AuthorizationEndpoint, state, p), nil
}

// checkSignInPage fails unless a browser may be sent to an issuer's page.
func checkSignInPage(issuer issuerMetadata) error {
	if err := policy.CheckSecureURL(issuer.AuthorizationEndpoint); err != nil {
		return fmt.Errorf("the issuer's page for signing in: %w", err)
	}
	page, _ := url.Parse(issuer.AuthorizationEndpoint) // that has read it
	if strings.EqualFold(page.Hostname(), "localhost") {
		return issuer.network.check(netip.IPv6Loopback())
	}
	if address, err := netip.ParseAddr(page.Hostname()); err == nil {
		return issuer.network.check(address)
	}
	return nil
}

func authorizationURL(endpoint, state string, p credential.Pending) string {
	config := oauth2.Config{
		ClientID: p.Client.ID, Endpoint: oauth2.Endpoint{AuthURL: endpoint},
		RedirectURL: p.RedirectURL, Scopes: p.Scopes,
	}
	options := []oauth2.AuthCodeOption{oauth2.S256ChallengeOption(p.Verifier)}
	if p.Resource != "" {
		options = append(options, oauth2.SetAuthURLParam("resource", p.Resource))
	}
	if slices.Contains(p.Scopes, "offline_access") { // OpenID Connect ignores that scope without this
		options = append(options, oauth2.SetAuthURLParam("prompt", "consent"))
	}
	return config.AuthCodeURL(state, options...)
}

// resourceFor returns the resource indicator to send (RFC 8707), or "".
func resourceFor(auth *policy.Auth, usual string) string {
	if auth.Resource == policy.NoResource {
		return ""
	}
	return cmp.Or(auth.Resource, usual)
}

// scopesFor returns the policy's scopes, or else those that the server wants, with those that the user has already.
func (s *Service) scopesFor(ctx context.Context, in SignIn, found discovered) ([]string, error) {
	scopes := in.Server.Auth.Scopes
	if len(scopes) == 0 {
		a, err := s.account(ctx, in.Server, in.User)
		if err != nil {
			return nil, err
		}
		scopes = found.scopes
		if a != nil && a.Tokens.Issuer.ID == found.issuer.Issuer {
			scopes = union(scopes, a.Tokens.Scopes, a.Wanted)
		}
		if err := checkScopes(scopes); err != nil {
			return nil, err
		}
	}
	// Alone, it would take the place of the issuer's default scopes.
	if len(scopes) > 0 && slices.Contains(found.issuer.ScopesSupported, "offline_access") {
		return union(scopes, []string{"offline_access"}), nil
	}
	return union(scopes), nil
}

func checkScopes(scopes []string) error {
	if len(strings.Join(scopes, " ")) > maxScopes {
		return fmt.Errorf("it asks for more than %d bytes of scopes; name yours as `scopes` under `auth`", maxScopes)
	}
	return nil
}

// Finish takes the query with which the issuer sent a user back, and stores their tokens.
func (s *Service) Finish(ctx context.Context, query url.Values, binding string) (SignedIn, error) {
	admission.Pause(ctx)
	ctx = context.WithoutCancel(ctx) // a code works once, even if the browser leaves
	p, err := s.vault.Take(ctx, query.Get("state"), binding)
	if p == nil {
		return SignedIn{}, cmp.Or(err, ErrUnknownSignIn)
	}
	who := SignedIn{p.Owner.Server, p.Owner.User}
	switch {
	case (p.NeedsIssuer || query.Has("iss")) && query.Get("iss") != p.Issuer.ID:
		return who, errors.New("the answer is not from the issuer that was asked")
	case query.Has("error") || query.Get("code") == "":
		return who, errors.New("its issuer answered " + cmp.Or(plainCode(query.Get("error")), "with no code"))
	}
	token, err := requestToken(ctx, p.Issuer, p.Client, url.Values{
		"grant_type":    {"authorization_code"},
		"code":          {query.Get("code")},
		"code_verifier": {p.Verifier},
		"redirect_uri":  {p.RedirectURL},
		"resource":      {p.Resource},
	})
	if refusalCode(err) == "invalid_client" && p.Client.Dynamic {
		return who, errors.Join(err, s.vault.ForgetClient(ctx, p.Authorization))
	}
	if err != nil {
		return who, err
	}
	if err := s.vault.SignIn(ctx, p.Owner, tokensOf(p.Authorization, token, s.vault.Now(ctx))); err != nil {
		return who, err
	}
	_ = s.vault.ConfirmClient(ctx, p.Authorization) // at worst, another client is registered
	return who, nil
}
