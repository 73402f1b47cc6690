package oauthclient

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"strings"

	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/server/identity"
	"github.com/tollbar/tollbar/internal/state/credential"
)

// These grants take their issuer, audience and scopes from the policy and the caller's JWT, and nothing from the
// server. No person sees them, so a server that could choose would get a token that is good elsewhere.

const (
	accessTokenType = "urn:ietf:params:oauth:token-type:access_token"
	jwtBearerGrant  = "urn:ietf:params:oauth:grant-type:jwt-bearer"
)

// ownToken gets a token for the gate itself.
func ownToken(ctx context.Context, server policy.Server) (*oauth2.Token, error) {
	return requestAsClient(ctx, server.Auth, server.Auth.Issuer, url.Values{
		"audience": {server.Auth.Audience},
		"resource": {resourceFor(server.Auth, canonical(server.URL).String())},
	})
}

// exchange trades a caller's JWT for a token (RFC 8693), by default at the issuer of that JWT.
func exchange(ctx context.Context, server policy.Server, subject string) (*oauth2.Token, error) {
	auth, issuer := server.Auth, server.Auth.Issuer
	if issuer == "" && auth.TokenURL == "" {
		issuer = issuerOf(subject)
		if issuer == "" {
			return nil, errors.New("the caller's JWT names no issuer; give `issuer` or `token_url` under `exchange`")
		}
	}
	form := url.Values{
		"grant_type":           {oauthex.GrantTypeTokenExchange},
		"subject_token":        {subject},
		"subject_token_type":   {accessTokenType},
		"requested_token_type": {accessTokenType},
		"audience":             {auth.Audience},
		"resource":             {resourceFor(auth, canonical(server.URL).String())},
	}
	if auth.Redeem != nil {
		return crossApp(ctx, auth, issuer, form)
	}
	if auth.Audience != "" { // which says what the token is for
		form.Set("resource", resourceFor(auth, ""))
	}
	return requestAsClient(ctx, auth, issuer, form)
}

// crossApp trades an ID token for a grant (ID-JAG), and that for a token at the server's own issuer.
func crossApp(ctx context.Context, auth *policy.Auth, issuer string, form url.Values) (*oauth2.Token, error) {
	form.Set("subject_token_type", oauthex.TokenTypeIDToken)
	form.Set("requested_token_type", oauthex.TokenTypeIDJAG)
	form.Set("audience", cmp.Or(auth.Audience, auth.Redeem.Issuer))
	grant, err := requestAsClient(ctx, auth, issuer, form)
	if err != nil {
		return nil, err
	}
	return requestAsClient(ctx, auth.Redeem, auth.Redeem.Issuer, url.Values{
		"grant_type": {jwtBearerGrant},
		"assertion":  {grant.AccessToken},
		"audience":   {auth.Redeem.Audience},
		"resource":   {resourceFor(auth.Redeem, "")},
	})
}

// issuerOf returns the `iss` of a JWT that the gate has verified or its own user has given, or "".
func issuerOf(token string) string {
	parsed, err := jwt.ParseSigned(token, identity.Algorithms)
	var claims jwt.Claims
	if err != nil || parsed.UnsafeClaimsWithoutVerification(&claims) != nil {
		return ""
	}
	return claims.Issuer
}

// requestAsClient asks for a token as the policy's client, with its scopes.
func requestAsClient(ctx context.Context, auth *policy.Auth, issuer string, form url.Values) (*oauth2.Token, error) {
	at := issuerMetadata{&oauthex.AuthServerMeta{Issuer: issuer, TokenEndpoint: auth.TokenURL}, anyNetwork}
	if auth.TokenURL == "" {
		var err error
		at, err = discoverIssuer(ctx, anyNetwork, issuer)
		if err != nil {
			return nil, err
		}
	}
	form.Set("scope", strings.Join(auth.Scopes, " "))
	if auth.PrivateKey != "" {
		assertion, err := clientAssertion(auth, cmp.Or(at.Issuer, at.TokenEndpoint))
		if err != nil {
			return nil, err
		}
		form.Set("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")
		form.Set("client_assertion", assertion)
	}
	method := authMethod(auth.ClientSecret, at.TokenEndpointAuthMethodsSupported)
	client := credential.Client{ID: auth.ClientID, Secret: auth.ClientSecret, AuthMethod: method}
	return requestToken(ctx, at.stored(), client, form)
}
