package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/front/mcp"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/server/identity"
)

// recheckEvery is how long a stream or a wait can outlast its token.
const recheckEvery = 5 * time.Second

func (s *Server) authenticate(
	ctx context.Context, route *web.Route, r *http.Request,
) (who *identity.Principal, err error) {
	if route.Identify != nil {
		return route.Identify(ctx, r)
	}
	header := r.Header
	scheme, credential, _ := strings.Cut(header.Get("Authorization"), " ")
	credential = strings.TrimSpace(credential)
	switch {
	case !strings.EqualFold(scheme, "Bearer") || credential == "" || len(header["Authorization"]) != 1:
		return nil, web.Fail(http.StatusUnauthorized,
			"send one header Authorization: Bearer TOKEN; `tollbar tokens create` makes a token")
	case identity.IsToken(credential):
		who, err = identity.CheckToken(s.gate.View(ctx), credential)
	case s.OIDC != nil:
		who, err = s.checkJWT(ctx, credential)
	default:
		err = identity.ErrUnknown
	}
	if errors.Is(err, identity.ErrUnknown) {
		return nil, web.Fail(http.StatusUnauthorized, "%v", err)
	}
	return who, err
}

func (s *Server) checkJWT(ctx context.Context, credential string) (*identity.Principal, error) {
	who, err := s.OIDC.Check(ctx, credential)
	if err != nil {
		return nil, err
	}
	who.AdmitByGrant(s.service.Gate.Current().Policy.NeedsGrant)
	who.ConfineToScope()
	if err := s.OIDC.CheckAgent(who); err != nil {
		return nil, err
	}
	if len(who.Roles) == 0 { // a stranger must not write to the state
		return who, nil
	}
	return who, s.service.Gate.LinkIDs(ctx, who.Person)
}

// checkRole refuses whoever has none of a route's roles.
func (s *Server) checkRole(w http.ResponseWriter, r *http.Request, who *identity.Principal, route *web.Route) error {
	if who.Has(route.Roles...) {
		return nil
	}
	if len(who.Roles) == 0 && slices.Contains(route.Roles, identity.Agent) {
		w.Header().Set("WWW-Authenticate", s.challenge(r, route, "insufficient_scope"))
		return web.Fail(http.StatusForbidden, "this token is not an agent's; it needs the role or scope %s, "+
			"a grant that the policy asks for, or a claim that --oidc-agent-if names", identity.AgentScope)
	}
	w.Header().Set("WWW-Authenticate", `Bearer error="insufficient_scope"`)
	return web.Fail(http.StatusForbidden, "this needs a token with one of the roles %v, and yours has %v",
		route.Roles, who.Roles)
}

// rechecker returns a request's Recheck, which keeps nothing of it but its host and headers.
func (s *Server) rechecker(route *web.Route, r *http.Request) func(context.Context) error {
	head := &http.Request{Host: r.Host, Header: r.Header}
	return func(ctx context.Context) error {
		who, err := s.authenticate(ctx, route, head)
		if err == nil && !who.Has(route.Roles...) {
			return web.Fail(http.StatusForbidden, "this token has lost its role")
		}
		return err
	}
}

// whileValid ends a long request once its token is revoked, has expired, or has lost its role.
func whileValid(ctx context.Context, recheck func(context.Context) error) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	watch := time.AfterFunc(recheckEvery, func() {
		for ctx.Err() == nil {
			if err := recheck(ctx); errors.As(err, new(*web.Failure)) {
				cancel()
			}
			select {
			case <-time.After(recheckEvery):
			case <-ctx.Done():
			}
		}
	})
	return ctx, func() { watch.Stop(); cancel() }
}

// checkOrigin checks the Host and Origin headers. That keeps out web pages: those of other sites, and those whose name
// has been pointed at this machine.
func (s *Server) checkOrigin(r *http.Request) error {
	host := (&url.URL{Host: r.Host}).Hostname()
	public, _ := url.Parse(s.PublicURL) // it was checked at the start
	isNamed := func(name string) bool { return strings.EqualFold(name, host) || strings.EqualFold(name, r.Host) }
	isOurs := isNamed("localhost") || s.PublicURL != "" && isNamed(public.Hostname()) ||
		slices.ContainsFunc(s.AllowHosts, isNamed)
	// An address is no name, so nobody can point it anywhere.
	if _, err := netip.ParseAddr(host); err != nil && !isOurs {
		return web.Fail(http.StatusForbidden,
			"this server does not go by the name %.100q; if it should, start it with --allow-host", host)
	}
	for _, origin := range r.Header["Origin"] {
		isOrigin := func(allowed string) bool { return strings.EqualFold(strings.TrimSuffix(allowed, "/"), origin) }
		if !isOrigin(ownURL(r)) && (s.PublicURL == "" || !isOrigin(public.Scheme+"://"+public.Host)) &&
			!slices.ContainsFunc(s.AllowOrigins, isOrigin) {
			return web.Fail(http.StatusForbidden, "requests from the origin %.100q are refused; "+
				"to take them, start the server with --allow-origin", origin)
		}
	}
	return nil
}

func ownURL(r *http.Request) string {
	if r.TLS != nil {
		return "https://" + r.Host
	}
	return "http://" + r.Host
}

func (s *Server) baseURL(r *http.Request) string {
	return strings.TrimSuffix(cmp.Or(s.PublicURL, ownURL(r)), "/")
}

// challenge returns the header WWW-Authenticate, with an error code of RFC 6750 unless that is empty. It tells a
// client where to get a token, and for an agent's route which scopes to ask for.
func (s *Server) challenge(r *http.Request, route *web.Route, code string) string {
	var params []string
	if code != "" {
		params = append(params, fmt.Sprintf("error=%q", code))
	}
	metadata := s.baseURL(r) + metadataPath
	if r.URL.Path == mcp.Path {
		metadata += mcp.Path
	}
	params = append(params, fmt.Sprintf("resource_metadata=%q", metadata))
	if s.OIDC != nil && len(s.AgentScopes) > 0 && slices.Contains(route.Roles, identity.Agent) {
		params = append(params, fmt.Sprintf("scope=%q", strings.Join(s.AgentScopes, " ")))
	}
	return "Bearer " + strings.Join(params, ", ")
}
