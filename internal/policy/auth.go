package policy

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/policy/settings"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

// AuthKind is a way to get the tokens that a server takes.
type AuthKind string

// The kinds, as a policy names them.
const (
	OAuth             AuthKind = "oauth"              // each user signs in
	Exchange          AuthKind = "exchange"           // the caller's JWT is traded for a token (RFC 8693)
	ClientCredentials AuthKind = "client_credentials" // the gate has an account of its own
)

// NoResource is the `resource` that leaves out the resource indicator, for an issuer that refuses one.
const NoResource = "none"

var (
	authKinds  = yamldoc.Keys{string(OAuth), string(Exchange), string(ClientCredentials)}
	clientKeys = yamldoc.Keys{"issuer", "client_id", "client_secret", "scopes", "resource"}
	// machineKeys are those of a client that gets its tokens with no person present.
	machineKeys = slices.Concat(clientKeys, yamldoc.Keys{"token_url", "private_key", "key_id", "audience"})
	authKeys    = map[AuthKind]yamldoc.Keys{
		OAuth:             slices.Concat(clientKeys, yamldoc.Keys{"client_metadata_url", "redirect_port"}),
		Exchange:          slices.Concat(machineKeys, yamldoc.Keys{"redeem"}),
		ClientCredentials: machineKeys,
	}
)

// Auth says how the gate gets tokens for a server.
type Auth struct {
	Kind AuthKind
	// Implied is set if nobody asked for OAuth, so that it applies only once the server does.
	Implied bool

	Issuer, TokenURL       string
	ClientID, ClientSecret string
	PrivateKey, KeyID      string // a key in PEM form, for private_key_jwt

	Scopes             []string
	Audience, Resource string

	ClientMetadataURL string
	RedirectPort      int // of a sign-in on this machine, or 0 for any

	// Redeem is the gate's client at the server's own issuer, if an exchange gives a grant (ID-JAG) to present there.
	Redeem *Auth
}

// DependsOnCaller reports whether requests to a server say who the caller is. Callers can then share nothing of it.
func (s Server) DependsOnCaller() bool {
	return s.hasCallerHeaders() || s.Auth != nil && s.Auth.Kind != ClientCredentials
}

// DependsOnClaims reports whether two JWTs of one agent and user may reach a server with other headers or tokens.
func (s Server) DependsOnClaims() bool {
	return s.hasCallerHeaders() || s.Auth != nil && s.Auth.Kind == Exchange
}

// hasCallerHeaders reports whether a header speaks of the caller, whether or not the server has been expanded.
func (s Server) hasCallerHeaders() bool {
	for _, value := range s.Headers {
		if strings.Contains(value, "${caller.") {
			return true
		}
	}
	return s.CallerHeaders != nil
}

// HasHeader reports whether a server is sent a header, however its name is spelt.
func (s Server) HasHeader(name string) bool {
	names := slices.AppendSeq(slices.Collect(maps.Keys(s.Headers)), maps.Keys(s.CallerHeaders))
	return slices.ContainsFunc(names, func(written string) bool { return strings.EqualFold(written, name) })
}

// readAuth reads a server's `auth`, which is `oauth` or a map with one kind as its key.
func readAuth(s Server, n *yamldoc.Node) *Auth {
	switch {
	case n == nil:
		return nil
	case s.URL == "":
		n.Fail("`auth` goes with `url`; for a command, use `env`")
	case s.HasHeader("Authorization"):
		n.Fail("`auth` makes the Authorization header, so take that out of `headers`")
	case n.IsText() && n.Text() == string(OAuth):
		return &Auth{Kind: OAuth}
	case !n.IsMap() || len(n.Pairs()) != 1:
		n.Fail("write `auth: oauth`, or a map with one of `oauth`, `exchange` and `client_credentials`, " +
			"as in {exchange: {audience: crm}}")
	default:
		for kind, value := range n.Fields(authKinds) {
			return readClient(AuthKind(kind), value)
		}
	}
	return nil
}

func readClient(kind AuthKind, n *yamldoc.Node) *Auth {
	fields := n.Fields(authKeys[kind])
	a := &Auth{
		Kind:              kind,
		Issuer:            readSecureURL(fields["issuer"]),
		TokenURL:          readSecureURL(fields["token_url"]),
		ClientID:          fields["client_id"].Text(),
		ClientSecret:      fields["client_secret"].Text(),
		PrivateKey:        fields["private_key"].Text(),
		KeyID:             fields["key_id"].Text(),
		Scopes:            strings.Fields(strings.Join(fields["scopes"].Texts(), " ")),
		Audience:          fields["audience"].Text(),
		Resource:          fields["resource"].Text(),
		ClientMetadataURL: readSecureURL(fields["client_metadata_url"]),
		RedirectPort:      fields["redirect_port"].Count(0, 65535),
	}
	hasSecret := a.ClientSecret != "" || a.PrivateKey != ""
	switch {
	case a.ClientSecret != "" && a.PrivateKey != "":
		n.Fail("give one of `client_secret` and `private_key`")
	case hasSecret && a.ClientID == "":
		n.Fail("add the `client_id` that this secret belongs to")
	case kind == ClientCredentials && (a.ClientID == "" || !hasSecret):
		n.Fail("this needs a `client_id`, and a `client_secret` or a `private_key`")
	case hasSecret && kind != Exchange && a.Issuer == "" && a.TokenURL == "":
		n.Fail("add the `issuer` of this client, so that the server cannot say where its secret goes")
	case a.ClientID != "" && a.ClientMetadataURL != "":
		n.Fail("give one of `client_id` and `client_metadata_url`")
	}
	if redeem := fields["redeem"]; redeem != nil {
		a.Redeem = readClient(ClientCredentials, redeem)
		if a.Redeem.Issuer == "" && a.Redeem.TokenURL != "" {
			redeem.Fail("add the server's `issuer`, which the grant is made out to")
		}
	}
	return a
}

func readSecureURL(n *yamldoc.Node) string {
	address := n.Text()
	if address == "" || strings.Contains(address, "${") {
		return address
	}
	if err := CheckSecureURL(address); err != nil {
		n.Fail("%v", err)
	}
	return address
}

// CheckSecureURL fails unless a secret may be sent to a URL: over TLS, or within this machine.
func CheckSecureURL(address string) error {
	u, err := url.Parse(address)
	if err == nil && u.Host != "" {
		ip, _ := netip.ParseAddr(u.Hostname()) // a name gives the zero address
		isLoopback := ip.IsLoopback() || strings.EqualFold(u.Hostname(), "localhost")
		if u.Scheme == "https" || u.Scheme == "http" && isLoopback {
			return nil
		}
	}
	return errors.New("expected an https:// URL, or an http:// one on this machine")
}

// expanded returns a copy with each ${VAR} replaced.
func (a *Auth) expanded(variables *settings.Expander) *Auth {
	if a == nil {
		return nil
	}
	c := *a
	for _, text := range []*string{&c.ClientID, &c.ClientSecret, &c.PrivateKey, &c.KeyID, &c.Audience, &c.Resource} {
		*text = variables.Text(*text)
	}
	for _, address := range []*string{&c.Issuer, &c.TokenURL, &c.ClientMetadataURL} {
		*address = variables.Text(*address)
		if err := CheckSecureURL(*address); err != nil && *address != "" && variables.Err == nil {
			variables.Err = fmt.Errorf("auth: %w", err)
		}
	}
	c.Scopes = strings.Fields(variables.Text(strings.Join(a.Scopes, " ")))
	c.Redeem = a.Redeem.expanded(variables)
	return &c
}
