// Package server is `tollbar serve`: it checks who is asking, bounds what they
// may ask for, and hands each request to a front.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tollbar/tollbar/internal/admin"
	"github.com/tollbar/tollbar/internal/front/api"
	"github.com/tollbar/tollbar/internal/front/console"
	"github.com/tollbar/tollbar/internal/front/hook"
	"github.com/tollbar/tollbar/internal/front/mcp"
	"github.com/tollbar/tollbar/internal/front/model"
	"github.com/tollbar/tollbar/internal/front/slack"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/logging"
	"github.com/tollbar/tollbar/internal/oauthclient"
	"github.com/tollbar/tollbar/internal/server/identity"
	"github.com/tollbar/tollbar/internal/state/signinlink"
)

// shutdownTime is how long open requests get to finish.
const shutdownTime = 20 * time.Second

// Config says how to serve.
type Config struct {
	PublicURL    string // how clients reach the server, if not by its address
	AllowHosts   []string
	AllowOrigins []string
	OIDC         *identity.OIDC // nil accepts only API tokens
	OIDCClient   console.Client
	AgentScopes  []string // that a client is told to ask the issuer for
	Rate         int      // requests a second for each token; 0 is no limit
	MaxRequests  int
	Memory       int64 // the bytes that requests share; 0 for DefaultMemory
	Idle, Wait   time.Duration
	MCP          mcp.HTTPConfig
	Certificate  *Certificate // with which the listener speaks TLS, and which FollowPolicy reloads
	Log          *slog.Logger
}

// Server is an http.Handler.
type Server struct {
	Config
	gate      *gate.Instance
	service   *web.Service
	telemetry *Telemetry
	routes    []web.Route // those that openapi.json describes
	pages     []web.Route // the console's
	mux       *http.ServeMux
	mcp       *mcp.Endpoint
	load      *load
	probe     struct {
		sync.Mutex
		time   time.Time
		passed bool
	}
	stop context.CancelFunc
}

// New mounts every front on a gate.
func New(g *gate.Instance, telemetry *Telemetry, config Config) *Server {
	service := &web.Service{
		Gate: g.Gate, Admin: admin.Of(g, ""), SignIns: identity.SignInsOf(g.State().Store), Idle: config.Idle,
		Wait: config.Wait,
	}
	s := &Server{Config: config, gate: g, service: service, telemetry: telemetry, mux: http.NewServeMux()}
	s.load = newLoad(shares(cmp.Or(config.Memory, DefaultMemory)), telemetry)
	service.Shed = s.load.shedding.note
	s.service.Stopping, s.stop = context.WithCancel(context.Background())
	credentials, links := oauthclient.New(g.State(), config.Log), signinlink.Of(g.State().Store)
	config.MCP.Credentials, config.MCP.Links = credentials, links
	config.MCP.LinkURL = func(r *http.Request) string { return s.baseURL(r) + console.ConnectPath }
	s.mcp = mcp.NewEndpoint(s.service, config.MCP, config.Log)
	s.routes = slices.Concat(api.Routes(s.service), hook.Routes(s.service), model.Routes(s.service, config.Log),
		s.mcp.Routes(), s.ownRoutes())
	s.routes = append(s.routes, slack.Routes(s.service, config.Log)...)
	hasTLS := config.Certificate != nil && config.Certificate.CertFile != ""
	s.pages = console.Routes(s.service, console.Config{
		OIDC: config.OIDC, Client: config.OIDCClient, BaseURL: s.baseURL, Log: config.Log,
		Credentials: credentials, Links: links, Server: config.MCP.Server, HasPublicURL: config.PublicURL != "",
		IsHTTPS: hasTLS || strings.HasPrefix(config.PublicURL, "https:"),
	})
	for _, route := range slices.Concat(s.routes, s.pages) {
		s.mux.HandleFunc(route.Pattern, func(w http.ResponseWriter, r *http.Request) { s.serve(w, r, &route) })
	}
	telemetry.watchLoad(s.load)
	telemetry.gauge("tollbar_mcp_sessions", "MCP sessions that are open.", func() float64 {
		return float64(s.mcp.Sessions())
	})
	return s
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	s.mux.ServeHTTP(w, r)
	if r.Pattern == "" {
		s.logUnrouted(w, r)
	}
}

// Serve runs until ctx is done, and then lets open requests finish.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler: s, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	defer s.Close()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	s.stop()
	finishing, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTime)
	defer cancel()
	if err := server.Shutdown(finishing); err != nil {
		return errors.Join(fmt.Errorf("requests were still open after %v", shutdownTime), server.Close())
	}
	return nil
}

// Close stops every MCP session, with its servers.
func (s *Server) Close() {
	s.stop()
	s.mcp.Close()
}

// PolicyChanged tells MCP clients to list their tools again.
func (s *Server) PolicyChanged() { s.mcp.ToolsChanged() }

// serve checks a request, runs its route, and sends any failure. Every request goes through it.
func (s *Server) serve(w http.ResponseWriter, r *http.Request, route *web.Route) {
	r = s.withSource(r)
	reason, err := originRefused, s.checkOrigin(r)
	if err == nil {
		reason, err = "", s.admit(w, r, route)
	}
	if err == nil {
		return
	}
	failure, ok := errors.AsType[*web.Failure](err)
	if !ok {
		if r.Context().Err() == nil {
			s.Log.Error("a request failed", "route", route.Pattern, "cause", err)
		}
		failure = web.Fail(http.StatusServiceUnavailable, "the gate is unavailable just now; its log has the cause")
	}
	if !failure.IsRoutine {
		s.telemetry.refusals.WithLabelValues(route.Pattern, strconv.Itoa(failure.Status)).Inc()
		logging.RefusedWith(r.Context(), failure.Status, reason)
	}
	switch failure.Status {
	case http.StatusUnauthorized:
		code := ""
		if r.Header.Get("Authorization") != "" {
			code = "invalid_token"
		}
		w.Header().Set("WWW-Authenticate", s.challenge(r, route, code))
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	// The server reads what is left of a body, which a stranger must not draw out.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(5 * time.Second))
	if route.Refuse != nil {
		route.Refuse(w, r, failure)
		return
	}
	_ = web.JSON(w, failure.Status, failure) // a failure always encodes
}

// admit checks who asks and whether there is room, and then runs the route.
func (s *Server) admit(w http.ResponseWriter, r *http.Request, route *web.Route) error {
	if route.Pattern != livenessRoute { // a busy server is still alive
		open := s.load.requests.Add(1)
		defer s.load.requests.Add(-1)
		if open > int64(s.MaxRequests+reserved) {
			s.load.shedding.note("requests")
			return errFull
		}
	}
	if route.Public {
		return route.Handle(w, &web.Request{Request: r})
	}
	for _, name := range route.KeyHeaders {
		if key := r.Header.Get(name); key != "" && r.Header["Authorization"] == nil {
			r.Header.Set("Authorization", "Bearer "+key)
		}
	}
	who, err := s.authenticate(r.Context(), route, r)
	if err != nil {
		return err
	}
	logging.Identify(r.Context(), who.ID, who.Caller)
	if err := s.checkRole(w, r, who, route); err != nil {
		return err
	}
	leave, err := s.load.enter(who, &s.Config)
	if err != nil {
		return err
	}
	defer leave()
	recheck := s.rechecker(route, r)
	ctx, stop := whileValid(s.telemetry.joinTrace(r), recheck)
	defer stop()
	jobCtx, endJob := s.load.pool.Begin(ctx, who.ID)
	defer endJob()
	request := &web.Request{Request: r.WithContext(jobCtx), Who: who, Recheck: recheck}
	if r.ContentLength == 0 || r.Method != http.MethodPost { // any other takes its slot once its body is read
		if err := request.Run(); err != nil {
			return err
		}
	}
	return route.Handle(jobWriter{w, jobCtx}, request)
}
