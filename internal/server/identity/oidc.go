package identity

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"

	"github.com/tollbar/tollbar/internal/policy"
)

// Algorithms are those with which an issuer may sign a JWT. All of them use a public key.
var Algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512,
	jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// OIDC checks one issuer's JWTs. Each of its claim names may be a path with dots.
type OIDC struct {
	Issuer, Audience                               string
	UserClaim, AgentClaim, GrantsClaim, RolesClaim string
	// AgentIf holds conditions, each CLAIM=VALUE. A JWT with no role is an agent if it meets one.
	AgentIf []string
	// IDTokens has the API take ID tokens too.
	IDTokens bool

	fetching sync.Mutex
	waiting  atomic.Int64
	keys     atomic.Pointer[issuerKeys]
}

// CheckSettings says what is missing. It does not ask the issuer.
func (o *OIDC) CheckSettings() error {
	if o.Issuer == "" || o.Audience == "" {
		return errors.New("OIDC needs both --oidc-issuer and --oidc-audience, " +
			"or a token for any other service would do")
	}
	for _, condition := range o.AgentIf {
		key, value, _ := strings.Cut(condition, "=")
		if key == "" || value == "" {
			return fmt.Errorf("write --oidc-agent-if as CLAIM=VALUE, such as hd=corp.example, not %q", condition)
		}
	}
	return checkSecure(o.Issuer)
}

func checkSecure(address string) error {
	if policy.CheckSecureURL(address) != nil {
		return fmt.Errorf("the issuer's URL %.100q must start with https://", address)
	}
	return nil
}

// IsLoopback reports whether a host's name means this machine.
func IsLoopback(host string) bool {
	address, _ := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || address.IsLoopback()
}

// Check verifies an access token that is sent to the API, and maps its claims.
func (o *OIDC) Check(ctx context.Context, credential string) (*Principal, error) {
	p, err := o.verify(ctx, o.Audience, credential)
	if err != nil {
		return nil, err
	}
	if err := o.checkBearer(p.Caller.Claims); err != nil {
		return nil, invalid(err)
	}
	return p, nil
}

// CheckAgent fails if a JWT may make calls and names no agent, since no freeze or limit could then single it out.
func (o *OIDC) CheckAgent(p *Principal) error {
	if p.Has(Agent, Host) && p.Caller.Agent == "" {
		return invalid(fmt.Errorf("it has no claim %s to name the agent; see --oidc-agent-claim", o.AgentClaim))
	}
	return nil
}

// CheckIDToken verifies the ID token of a sign-in at a client, and maps its claims.
func (o *OIDC) CheckIDToken(ctx context.Context, clientID, credential string) (*Principal, error) {
	return o.verify(ctx, clientID, credential)
}

func (o *OIDC) verify(ctx context.Context, audience, credential string) (*Principal, error) {
	config := &oidc.Config{SkipClientIDCheck: true} // the audience is checked below
	for _, algorithm := range Algorithms {
		config.SupportedSigningAlgs = append(config.SupportedSigningAlgs, string(algorithm))
	}
	keys := &keyLookup{OIDC: o}
	token, err := oidc.NewVerifier(o.Issuer, keys, config).Verify(ctx, credential)
	if keys.outage != nil {
		return nil, fmt.Errorf("the issuer's keys cannot be fetched: %w", keys.outage)
	}
	if err != nil {
		return nil, invalid(err)
	}
	var raw json.RawMessage
	if err := token.Claims(&raw); err != nil {
		return nil, invalid(err)
	}
	p, err := o.principal(raw)
	if err != nil {
		return nil, invalid(err)
	}
	audiences := token.Audience
	if len(audiences) == 0 && p.Caller.Claims["token_use"] == "access" { // Cognito names only the client
		audiences = []string{text(p.Caller.Claims["client_id"])}
	}
	if !slices.Contains(audiences, audience) {
		return nil, invalid(fmt.Errorf("its audience is %q, not %q", audiences, audience))
	}
	return p, nil
}

func invalid(cause error) error { return fmt.Errorf("%w: %.200s", ErrUnknown, cause.Error()) }
