package server

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/front/mcp"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/server/identity"
	"github.com/tollbar/tollbar/internal/state/store"
)

const (
	livenessRoute = "GET /healthz"
	metadataPath  = "/.well-known/oauth-protected-resource"
)

// ownRoutes returns the routes that are about the server itself.
func (s *Server) ownRoutes() []web.Route {
	return []web.Route{
		{Pattern: livenessRoute, Public: true, Handle: alive},
		{Pattern: "GET /readyz", Public: true, Handle: s.ready},
		{Pattern: "GET " + metadataPath, Public: true, Handle: s.metadata},
		{Pattern: "GET " + metadataPath + mcp.Path, Public: true, Handle: s.metadata},
		{Pattern: "GET /metrics", Roles: []identity.Role{
			identity.Admin, identity.Monitor,
		}, Handle: s.telemetry.metrics},
	}
}

func alive(w http.ResponseWriter, _ *web.Request) error {
	return web.JSON(w, http.StatusOK, map[string]string{"status": "ok"})
}

func (s *Server) ready(w http.ResponseWriter, r *web.Request) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), 2*time.Second)
	defer cancel()
	if s.service.Stopping.Err() != nil {
		return web.Fail(http.StatusServiceUnavailable, "the server is shutting down")
	}
	if !s.takesChanges(ctx) {
		return web.Fail(http.StatusServiceUnavailable, "the state is unavailable")
	}
	if s.load.shedding.isOverloaded() {
		return web.Fail(http.StatusServiceUnavailable, "the server is overloaded, and is shedding load")
	}
	if s.load.shedding.isShedding() { // one token must not take the server away from the rest
		return web.JSON(w, http.StatusOK, map[string]any{"status": "ok", "shedding": true})
	}
	return alive(w, r)
}

// takesChanges reports whether the state can be written. It probes at most a few times a second, since anyone may ask.
func (s *Server) takesChanges(ctx context.Context) bool {
	s.probe.Lock()
	defer s.probe.Unlock()
	if time.Since(s.probe.time) > 250*time.Millisecond {
		g := s.gate
		s.probe.passed = store.Probe(ctx, g.State().Store) == nil && g.CheckRestore(ctx) == nil
		s.probe.time = time.Now()
	}
	return s.probe.passed
}

// metadata sends the document of RFC 9728, which tells a client who issues tokens for this server.
func (s *Server) metadata(w http.ResponseWriter, r *web.Request) error {
	document := map[string]any{
		"resource":                 s.baseURL(r.Request) + strings.TrimPrefix(r.URL.Path, metadataPath),
		"resource_name":            "Tollbar",
		"bearer_methods_supported": []string{"header"},
	}
	if s.OIDC != nil {
		document["authorization_servers"] = []string{s.OIDC.Issuer}
	}
	if s.OIDC != nil && len(s.AgentScopes) > 0 {
		document["scopes_supported"] = s.AgentScopes
	}
	return web.JSON(w, http.StatusOK, document)
}
