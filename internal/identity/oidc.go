package identity

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"

	"github.com/tollbar/tollbar/internal/check/strictjson"
	"github.com/tollbar/tollbar/internal/event"
)

const rolePrefix = "tollbar-"

var algorithms = []jose.SignatureAlgorithm{jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA}

// OIDC checks one issuer's JWTs. Each of its claim names may be a path with dots.
type OIDC struct {
	Issuer, Audience                               string
	UserClaim, AgentClaim, GrantsClaim, RolesClaim string

	fetching sync.Mutex
	waiting  atomic.Int64
	keys     atomic.Pointer[issuerKeys]
}

// CheckSettings says what is missing. It does not ask the issuer.
func (o *OIDC) CheckSettings() error {
	if o.Issuer == "" || o.Audience == "" {
		return errors.New("OIDC needs both --oidc-issuer and --oidc-audience, or a token for any other service would do")
	}
	return checkSecure(o.Issuer)
}

func checkSecure(address string) error {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "https" && (u.Scheme != "http" || !isLoopback(u.Hostname())) {
		return fmt.Errorf("the issuer's URL %.100q must start with https://", address)
	}
	return nil
}

// isLoopback reports whether a host's name means this machine.
func isLoopback(host string) bool {
	address, _ := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || address.IsLoopback()
}

// Check verifies a JWT, and maps its claims.
func (o *OIDC) Check(ctx context.Context, credential string) (*Principal, error) {
	return o.CheckFor(ctx, o.Audience, credential)
}

// CheckFor is Check with another audience, as an ID token has.
func (o *OIDC) CheckFor(ctx context.Context, audience, credential string) (*Principal, error) {
	config := &oidc.Config{ClientID: audience}
	for _, algorithm := range algorithms {
		config.SupportedSigningAlgs = append(config.SupportedSigningAlgs, string(algorithm))
	}
	keys := &keyLookup{OIDC: o}
	token, err := oidc.NewVerifier(o.Issuer, keys, config).Verify(ctx, credential)
	if keys.outage != nil {
		return nil, fmt.Errorf("the issuer's keys cannot be fetched: %w", keys.outage)
	}
	var raw json.RawMessage
	if err == nil {
		err = token.Claims(&raw)
	}
	var p *Principal
	if err == nil {
		p, err = o.principal(raw)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %.200s", ErrUnknown, err.Error())
	}
	return p, nil
}

func (o *OIDC) principal(raw json.RawMessage) (*Principal, error) {
	parsed, err := strictjson.Default.Parse(raw)
	if err != nil {
		return nil, err
	}
	claims, _ := parsed.(map[string]any)
	c := event.Caller{User: text(claim(claims, o.UserClaim)), Agent: text(claim(claims, o.AgentClaim)), Grants: words(claim(claims, o.GrantsClaim)), Claims: claims}
	if c.User == "" {
		return nil, fmt.Errorf("it has no claim %s to name the user", o.UserClaim)
	}
	if o.UserClaim == "email" && fmt.Sprint(claims["email_verified"]) == "false" {
		return nil, errors.New("its email address is not verified")
	}
	p := &Principal{ID: "oidc_" + strictjson.Digest([]any{c.Agent, c.User})[:24], Caller: c}
	named := words(claim(claims, o.RolesClaim))
	for _, role := range Roles {
		if slices.Contains(named, rolePrefix+string(role)) {
			p.Roles = append(p.Roles, role)
		}
	}
	if p.Roles == nil {
		p.Roles = []Role{Agent}
	}
	// A host names its users freely, so it could approve its own calls under another's name.
	if p.Has(Host) && p.Has(Approver) {
		return nil, errors.New("it has the roles of both a host and an approver")
	}
	return p, nil
}

func claim(claims map[string]any, name string) any {
	if value, ok := claims[name]; ok { // such a name may be a URL, with dots of its own
		return value
	}
	outer, rest, nested := strings.Cut(name, ".")
	if inner, ok := claims[outer].(map[string]any); ok && nested {
		return claim(inner, rest)
	}
	return nil
}

func text(value any) string {
	if number, ok := value.(json.Number); ok {
		return number.String()
	}
	s, _ := value.(string)
	return s
}

// words reads a list, or a string with spaces as `scope` is.
func words(value any) (all []string) {
	list, isList := value.([]any)
	if !isList {
		return strings.Fields(text(value))
	}
	for _, item := range list {
		if word := text(item); word != "" {
			all = append(all, word)
		}
	}
	return all
}
