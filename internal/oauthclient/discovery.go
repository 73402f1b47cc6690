package oauthclient

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/tollbar/tollbar/internal/outside/outbound"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/credential"
)

// maxMetadata bounds a metadata document, in bytes.
const maxMetadata = 1 << 20

// issuerMetadata is an issuer's metadata, with the network that its URLs must be in.
type issuerMetadata struct {
	*oauthex.AuthServerMeta
	network network
}

func (m issuerMetadata) stored() credential.Issuer {
	return credential.Issuer{
		ID: m.Issuer, TokenURL: m.TokenEndpoint, RevocationURL: m.RevocationEndpoint, Network: string(m.network),
	}
}

// discovered is how to sign in to a server.
type discovered struct {
	issuer   issuerMetadata
	resource string
	scopes   []string // that the server asks for
}

// discover follows the MCP specification from a server to its issuer. The SDK's own handler cannot be used, since it
// keeps a sign-in in one process's memory, and takes metadata for another resource to be no metadata.
func discover(ctx context.Context, server policy.Server, given Challenge) (d discovered, err error) {
	probed, within, err := probe(ctx, server)
	if err != nil {
		return d, fmt.Errorf("the server cannot be reached: %w", err)
	}
	address := canonical(server.URL)
	resource, err := resourceMetadata(ctx, within, address, cmp.Or(given.Metadata, probed.Metadata))
	if err != nil {
		return d, err
	}
	d.resource, d.scopes = address.String(), union(given.Scopes, probed.Scopes)
	if resource != nil {
		d.resource = resource.Resource
		if len(d.scopes) == 0 {
			d.scopes = resource.ScopesSupported
		}
	}
	if server.Auth.Issuer != "" { // the policy vouches for it, as for one that uses PKCE and does not say so
		d.issuer, err = discoverIssuer(ctx, anyNetwork, server.Auth.Issuer)
		return d, err
	}
	switch {
	case resource == nil:
		d.issuer, err = serverAsIssuer(ctx, within, address.Scheme+"://"+address.Host)
	case len(resource.AuthorizationServers) == 0:
		err = errors.New("the server's metadata names no issuer; name one as `issuer` under `auth`")
	default:
		d.issuer, err = discoverIssuer(ctx, within, resource.AuthorizationServers[0])
	}
	if err == nil && !slices.Contains(d.issuer.CodeChallengeMethodsSupported, "S256") {
		err = fmt.Errorf("the issuer %.200q does not say that it uses PKCE; "+
			"if it does, name it as `issuer` under `auth`", d.issuer.Issuer)
	}
	return d, err
}

// IssuerOf returns the issuer at which a server's users sign in. It sends no secret of the server's `auth`.
func IssuerOf(ctx context.Context, server policy.Server) (string, error) {
	d, err := discover(ctx, server, Challenge{})
	if err != nil {
		return "", err
	}
	return d.issuer.Issuer, nil
}

// canonical returns a server's URL as a resource, without the parts that may hold a secret.
func canonical(address string) *url.URL {
	u, _ := url.Parse(address) // the policy has checked it
	return &url.URL{Scheme: u.Scheme, Host: strings.ToLower(u.Host), Path: u.Path, RawPath: u.RawPath}
}

// probe asks a server for its tools with no token. It returns the challenge, and the network of the address that
// answered. Behind a proxy that address is not known, so the server counts as public.
func probe(ctx context.Context, server policy.Server) (c Challenge, within network, err error) {
	var peer netip.AddrPort
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) {
		peer, _ = netip.ParseAddrPort(got.Conn.RemoteAddr().String())
	}})
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	headers := map[string]string{"Accept": "application/json, text/event-stream"}
	maps.Copy(headers, server.Headers)
	request, err := outbound.NewPost(ctx, server.URL, headers, []byte(`{"jsonrpc":"2.0","id":0,"method":"tools/list"}`))
	if err != nil {
		return c, "", err
	}
	response, err := outbound.Client.Do(request)
	if err != nil {
		return c, "", outbound.WithoutURL(err)
	}
	defer response.Body.Close()
	within = networkOf(peer.Addr())
	if within == anyNetwork || usesProxy(request) {
		within = publicNetwork
	}
	return challengeOf(response), within, nil
}

// resourceMetadata returns a server's metadata (RFC 9728), or nil if it has none. Named is the URL in its challenge.
func resourceMetadata(
	ctx context.Context, within network, server *url.URL, named string,
) (*oauthex.ProtectedResourceMetadata, error) {
	root := server.Scheme + "://" + server.Host + "/.well-known/oauth-protected-resource"
	atPath := root + strings.TrimSuffix(server.EscapedPath(), "/")
	for _, address := range slices.Compact([]string{named, atPath, root}) {
		if address == "" {
			continue
		}
		metadata, err := getJSON[oauthex.ProtectedResourceMetadata](ctx, within, address)
		switch {
		case err != nil:
			return nil, fmt.Errorf("the server's metadata cannot be read: %w", err)
		case metadata == nil:
			continue
		case !covers(metadata.Resource, server):
			return nil, fmt.Errorf("the server's metadata is for %.200q, which is not its own URL", metadata.Resource)
		}
		return metadata, nil
	}
	return nil, nil
}

// covers reports whether a resource is a server's URL, or a part of it from the start. A server that could name any
// other would be given that one's tokens.
func covers(resource string, server *url.URL) bool {
	u, err := url.Parse(resource)
	if err != nil || !outbound.IsSameOrigin(u, server) {
		return false
	}
	folder := func(u *url.URL) string { return strings.TrimSuffix(path.Clean("/"+u.Path), "/") + "/" }
	return strings.HasPrefix(folder(server), folder(u))
}

// discoverIssuer returns an issuer's metadata (RFC 8414, or OpenID Connect's), which must be about that issuer.
// The SDK's own function refuses every private address, and stops at a site that has a page for every path.
func discoverIssuer(ctx context.Context, within network, issuer string) (issuerMetadata, error) {
	fail := func(cause error) (issuerMetadata, error) {
		return issuerMetadata{}, fmt.Errorf("the metadata of the issuer %.200q cannot be used: %w", issuer, cause)
	}
	if err := policy.CheckSecureURL(issuer); err != nil {
		return fail(err)
	}
	for _, address := range issuerMetadataURLs(issuer) {
		metadata, err := getJSON[oauthex.AuthServerMeta](ctx, within, address)
		switch {
		case err != nil:
			return fail(err)
		case metadata == nil || metadata.TokenEndpoint == "":
			continue
		case !isSameIssuer(metadata.Issuer, issuer):
			return fail(fmt.Errorf("it is for %.200q, which does not match", metadata.Issuer))
		}
		if err := policy.CheckSecureURL(metadata.TokenEndpoint); err != nil {
			return fail(fmt.Errorf("its token endpoint: %w", err))
		}
		return issuerMetadata{metadata, within}, nil
	}
	return issuerMetadata{}, fmt.Errorf("the issuer %.200q has no metadata that names a token endpoint", issuer)
}

// issuerMetadataURLs returns where an issuer's metadata may be, in the order that the MCP specification gives.
func issuerMetadataURLs(issuer string) []string {
	u := canonical(issuer)
	origin, tenant := u.Scheme+"://"+u.Host, strings.TrimSuffix(u.EscapedPath(), "/")
	return slices.Compact([]string{
		origin + "/.well-known/oauth-authorization-server" + tenant,
		origin + "/.well-known/openid-configuration" + tenant,
		origin + tenant + "/.well-known/openid-configuration",
	})
}

// serverAsIssuer returns the issuer of a server that follows the specification of 2025-03-26. That is the server
// itself, with metadata at its root or else with fixed paths.
func serverAsIssuer(ctx context.Context, within network, origin string) (issuerMetadata, error) {
	if err := policy.CheckSecureURL(origin); err != nil {
		return issuerMetadata{}, fmt.Errorf("the server has no metadata, and cannot be its own issuer: %w", err)
	}
	metadata, err := getJSON[oauthex.AuthServerMeta](ctx, within, origin+"/.well-known/oauth-authorization-server")
	if err != nil {
		return issuerMetadata{}, fmt.Errorf("the server's metadata cannot be read: %w", err)
	}
	if metadata == nil {
		return issuerMetadata{&oauthex.AuthServerMeta{
			Issuer: origin, AuthorizationEndpoint: origin + "/authorize", TokenEndpoint: origin + "/token",
			RegistrationEndpoint: origin + "/register", CodeChallengeMethodsSupported: []string{"S256"},
		}, within}, nil
	}
	if !strings.HasPrefix(metadata.Issuer+"/", origin+"/") { // only that issuer can say where its endpoints are
		return discoverIssuer(ctx, within, metadata.Issuer)
	}
	return issuerMetadata{metadata, within}, nil
}

// getJSON returns a document, or nil if there is none at the URL.
func getJSON[T any](ctx context.Context, within network, address string) (*T, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, errors.New("its URL cannot be read")
	}
	request.Header.Set("Accept", "application/json")
	response, err := within.client().Do(request)
	if err != nil {
		return nil, outbound.WithoutURL(err)
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusInternalServerError {
		return nil, fmt.Errorf("it answered %d", response.StatusCode)
	}
	if response.StatusCode != http.StatusOK {
		return nil, nil
	}
	text, err := outbound.ReadUpTo(response.Body, maxMetadata)
	if err != nil {
		return nil, err
	}
	document := new(T)
	if json.Unmarshal(text, document) != nil { // as from a site that has a page for every path
		document = nil
	}
	return document, nil
}
