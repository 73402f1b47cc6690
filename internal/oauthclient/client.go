package oauthclient

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/tollbar/tollbar/internal/outside/outbound"
	"github.com/tollbar/tollbar/internal/state/credential"
)

const nameYourClient = "register the gate there, and give its `client_id` under `auth`"

// clientFor returns the client for a sign-in: the policy's, one that a metadata document describes, or one that the
// gate registers (RFC 7591).
func (s *Service) clientFor(
	ctx context.Context, in SignIn, issuer issuerMetadata, a credential.Authorization,
) (credential.Client, error) {
	auth := in.Server.Auth
	document := cmp.Or(auth.ClientMetadataURL, in.ClientURL)
	switch {
	case auth.ClientID != "":
		method := authMethod(auth.ClientSecret, issuer.TokenEndpointAuthMethodsSupported)
		return credential.Client{ID: auth.ClientID, Secret: auth.ClientSecret, AuthMethod: method}, nil
	case document != "" && issuer.ClientIDMetadataDocumentSupported:
		return credential.Client{ID: document, AuthMethod: noSecret}, nil
	case issuer.RegistrationEndpoint == "":
		return credential.Client{}, fmt.Errorf("the issuer %.200q does not register clients; %s",
			issuer.Issuer, nameYourClient)
	}
	known, err := s.vault.UseClient(ctx, a)
	if err != nil {
		return credential.Client{}, err
	}
	if known != nil {
		return *known, nil
	}
	return s.register(ctx, issuer, a)
}

func (s *Service) register(
	ctx context.Context, issuer issuerMetadata, a credential.Authorization,
) (credential.Client, error) {
	metadata := describeClient(a.RedirectURL)
	metadata.Scope = strings.Join(a.Scopes, " ")
	if methods := issuer.TokenEndpointAuthMethodsSupported; len(methods) > 0 && !slices.Contains(methods, noSecret) {
		metadata.TokenEndpointAuthMethod = secretMethod(methods)
	}
	if types := issuer.GrantTypesSupported; len(types) > 0 && !slices.Contains(types, "refresh_token") {
		metadata.GrantTypes = []string{"authorization_code"}
	}
	answer, err := oauthex.RegisterClient(ctx, issuer.RegistrationEndpoint, metadata, issuer.network.client())
	if _, ok := errors.AsType[*url.Error](err); ok {
		return credential.Client{}, fmt.Errorf("its issuer cannot be reached: %w", outbound.WithoutURL(err))
	}
	if err != nil { // whose text may quote a secret
		code := ""
		refused, ok := errors.AsType[*oauthex.ClientRegistrationError](err)
		if ok && plainCode(refused.ErrorCode) != "" {
			code = " (" + refused.ErrorCode + ")"
		}
		return credential.Client{}, fmt.Errorf("the issuer %.200q did not register the gate%s; %s",
			issuer.Issuer, code, nameYourClient)
	}
	a.Client = credential.Client{ID: answer.ClientID, Secret: answer.ClientSecret, Dynamic: true}
	usual := authMethod(answer.ClientSecret, issuer.TokenEndpointAuthMethodsSupported)
	a.Client.AuthMethod = cmp.Or(answer.TokenEndpointAuthMethod, usual)
	if a.Client.AuthMethod == noSecret {
		a.Client.Secret = ""
	}
	return a.Client, s.vault.KeepClient(ctx, a, answer.ClientSecretExpiresAt)
}

func describeClient(redirectURL string) *oauthex.ClientRegistrationMetadata {
	kind := "web"
	if strings.HasPrefix(redirectURL, "http://") { // which only this machine may be
		kind = "native"
	}
	return &oauthex.ClientRegistrationMetadata{
		ClientName:              "Tollbar",
		ApplicationType:         kind,
		RedirectURIs:            []string{redirectURL},
		GrantTypes:              []string{"authorization_code", "refresh_token"},
		ResponseTypes:           []string{"code"},
		TokenEndpointAuthMethod: noSecret,
	}
}

// ClientMetadata returns the client ID metadata document that a gate serves at a URL.
func ClientMetadata(clientURL, redirectURL string) []byte {
	document := oauthex.ClientRegistrationResponse{
		ClientID: clientURL, ClientRegistrationMetadata: *describeClient(redirectURL),
	}
	text, _ := json.Marshal(&document) // it holds only texts
	return text
}
