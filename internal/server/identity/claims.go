package identity

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

const rolePrefix = "tollbar-"

// AgentScope makes a JWT an agent, as a role or as a scope.
const AgentScope = rolePrefix + string(Agent)

// The default names of claims that issuers spell in several ways.
const (
	DefaultAgentClaim  = "azp"
	DefaultGrantsClaim = "scope"
)

var (
	// clientClaims name the OAuth client: in OpenID Connect, RFC 9068, Okta and Entra ID's v1.0 tokens.
	clientClaims = []string{DefaultAgentClaim, "client_id", "cid", "appid"}
	// scopeClaims list the scopes. Okta and Entra ID use the second.
	scopeClaims = []string{DefaultGrantsClaim, "scp"}
	// signInScopes are OpenID Connect's own, which an issuer gives to anyone who signs in.
	signInScopes = []string{"openid", "profile", "email", "address", "phone", "offline_access"}

	emailClaim = lazy.Regexp(`(?i)mail(_?address)?$`)
	phoneClaim = lazy.Regexp(`(?i)phone(_?number)?$`)
)

// principal maps a verified JWT's claims. The result has no role if the claims give none.
func (o *OIDC) principal(raw json.RawMessage) (*Principal, error) {
	parsed, err := strictjson.Default.Parse(raw)
	if err != nil {
		return nil, err
	}
	claims, _ := parsed.(map[string]any)
	c := event.Caller{
		User: name(event.Claim(claims, o.UserClaim)), Agent: o.agent(claims), Grants: o.grants(claims), Claims: claims,
	}
	if c.User == "" {
		return nil, fmt.Errorf("it has no claim %s to name the user", o.UserClaim)
	}
	if isUnverified(&c, o.UserClaim) {
		return nil, fmt.Errorf("the issuer does not say that its claim %s is verified; see --oidc-user-claim",
			o.UserClaim)
	}
	p := &Principal{ID: "oidc_" + strictjson.Digest([]any{c.Agent, c.User})[:24], Caller: c, Person: c.Person()}
	p.Roles = o.roles(&c)
	// A host names its users freely, so it could approve its own calls under another's name.
	if p.Has(Host) && p.Has(Approver) {
		return nil, errors.New("it has the roles of both a host and an approver")
	}
	return p, nil
}

func (o *OIDC) agent(claims map[string]any) string {
	if o.AgentClaim == DefaultAgentClaim {
		return clientOf(claims)
	}
	return name(event.Claim(claims, o.AgentClaim))
}

func (o *OIDC) grants(claims map[string]any) []string {
	if o.GrantsClaim == DefaultGrantsClaim {
		return scopesOf(claims)
	}
	return words(event.Claim(claims, o.GrantsClaim))
}

// roles returns those that the issuer assigned. A client chooses its scopes, so a scope can only make an agent.
func (o *OIDC) roles(c *event.Caller) (roles []Role) {
	named := words(event.Claim(c.Claims, o.RolesClaim))
	if hasAgentScope(c.Claims) {
		named = append(named, AgentScope)
	}
	for _, role := range Roles {
		if slices.Contains(named, rolePrefix+string(role)) {
			roles = append(roles, role)
		}
	}
	if roles == nil && slices.ContainsFunc(o.AgentIf, func(condition string) bool { return meets(c, condition) }) {
		return []Role{Agent}
	}
	return roles
}

func hasAgentScope(claims map[string]any) bool {
	return slices.ContainsFunc(scopesOf(claims), func(scope string) bool {
		return scope == AgentScope || strings.HasSuffix(scope, "/"+AgentScope) // Cognito puts the API's name first
	})
}

// ConfineToScope takes the roles approver, admin and auditor from a token that has the agent's scope. Many issuers
// put a person's roles in all their tokens, and the scope shows that this one was given to an agent.
func (p *Principal) ConfineToScope() {
	if hasAgentScope(p.Caller.Claims) {
		p.Roles = slices.DeleteFunc(p.Roles, func(role Role) bool {
			return role == Approver || slices.Contains(Readers, role)
		})
	}
}

// AdmitByGrant makes a principal with no role an agent, if it holds a grant that the policy asks for.
func (p *Principal) AdmitByGrant(isNeeded func(grant string) bool) {
	counts := func(grant string) bool { return !slices.Contains(signInScopes, grant) && isNeeded(grant) }
	if len(p.Roles) == 0 && slices.ContainsFunc(p.Caller.Grants, counts) {
		p.Roles = []Role{Agent}
	}
}

// meets reports whether the claim in CLAIM=VALUE is that value, or lists it.
func meets(c *event.Caller, condition string) bool {
	key, want, _ := strings.Cut(condition, "=")
	value := event.Claim(c.Claims, key)
	_, isList := value.([]any)
	if isList || slices.Contains(scopeClaims, key) {
		return slices.Contains(words(value), want)
	}
	return value != nil && fmt.Sprint(value) == want && !isUnverified(c, key)
}

// isUnverified reports whether a claim is an email address or a phone number that the issuer does not vouch for.
func isUnverified(c *event.Caller, key string) bool {
	if verified := event.Claim(c.Claims, key+"_verified"); verified != nil {
		return !event.IsTrueClaim(verified)
	}
	value, email := text(event.Claim(c.Claims, key)), text(c.Claims["email"])
	isTheEmail := strings.EqualFold(value, email)
	switch {
	case emailClaim().MatchString(key):
		return !c.HasVerifiedEmail() || email != "" && !isTheEmail
	case phoneClaim().MatchString(key):
		return true
	}
	// A user name is often the address that the person typed when they registered.
	return key != "sub" && isTheEmail && c.Claims["email_verified"] != nil && !c.HasVerifiedEmail()
}

// checkBearer fails for a JWT that its mere holder may not use at an API.
func (o *OIDC) checkBearer(claims map[string]any) error {
	kind := strings.ToLower(cmp.Or(text(claims["token_use"]), text(claims["typ"]))) // Cognito's, and Keycloak's
	switch {
	case claims["cnf"] != nil || kind == "dpop":
		return errors.New("it is bound to its holder's key, which this server cannot check; " +
			"ask for a plain bearer token")
	case claims["events"] != nil || slices.Contains([]string{"refresh", "offline", "logout"}, kind):
		return errors.New("it is not an access token")
	case !o.IDTokens && isIDToken(claims, kind):
		return errors.New("it is an ID token; send an access token, or start the server with --oidc-id-tokens")
	}
	return nil
}

// isIDToken reports whether a JWT is an ID token. It goes by the marks that issuers leave, since OpenID Connect demands
// none.
func isIDToken(claims map[string]any, kind string) bool {
	switch kind {
	case "id":
		return true
	case "access", "bearer": // before version 25, Keycloak's access tokens have a nonce
		return false
	}
	isOktas := strings.HasPrefix(text(claims["jti"]), "ID.")
	isEntras := claims["tid"] != nil && clientOf(claims) == ""
	hasNonce := claims["nonce"] != nil && scopesOf(claims) == nil
	return isOktas || isEntras || hasNonce || claims["at_hash"] != nil || claims["c_hash"] != nil
}

// issuanceClaims differ between two tokens of one caller, and say nothing about that caller.
var issuanceClaims = []string{
	"exp", "iat", "nbf", "jti", "nonce", "at_hash", "c_hash", "sid", "session_state",
	"uti", "aio", "rh", "xms_ftd", "pwd_exp", // Entra ID
	"origin_jti", "event_id", // Cognito
}

// LastingClaims returns the caller's claims in a form that stays the same when its token is renewed.
func (p *Principal) LastingClaims() map[string]any {
	lasting := maps.Clone(p.Caller.Claims)
	for _, key := range issuanceClaims {
		delete(lasting, key)
	}
	if text(lasting["sub"]) == clientOf(lasting) { // a client that acts for itself signs in for each token
		delete(lasting, "auth_time")
	}
	for key, value := range lasting {
		if slices.Contains(scopeClaims, key) {
			value = strings.Join(slices.Sorted(slices.Values(words(value))), " ")
		}
		lasting[key] = sortLists(value)
	}
	return lasting
}

// sortLists returns a copy with each list in one order, since issuers list roles and groups in any.
func sortLists(value any) any {
	switch value := value.(type) {
	case []any:
		return slices.SortedFunc(slices.Values(value), func(a, b any) int {
			return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b))
		})
	case map[string]any:
		sorted := map[string]any{}
		for key, member := range value {
			sorted[key] = sortLists(member)
		}
		return sorted
	}
	return value
}

func clientOf(claims map[string]any) string {
	for _, key := range clientClaims {
		if client := name(claims[key]); client != "" {
			return client
		}
	}
	return ""
}

func scopesOf(claims map[string]any) []string {
	for _, key := range scopeClaims {
		if scopes := words(claims[key]); len(scopes) > 0 {
			return scopes
		}
	}
	return nil
}

// name reads a claim that names someone. White space alone names nobody.
func name(value any) string {
	if strings.TrimSpace(text(value)) == "" {
		return ""
	}
	return text(value)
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
