package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/front/console"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/logging"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/server"
	"github.com/tollbar/tollbar/internal/server/identity"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

// clientSecretVariable has no flag, since anyone on a machine can read its command lines.
const clientSecretVariable = "TOLLBAR_OIDC_CLIENT_SECRET"

// scopeSyntax is that of RFC 6749, section 3.3.
var scopeSyntax = lazy.Regexp(`^[!#-\[\]-~]+$`)

// serveRun is one run of `serve`.
type serveRun struct {
	*app
	config  server.Config
	oidc    identity.OIDC
	address string
	memory  string
	// welcome, if set, is called once the server listens.
	welcome func(ctx context.Context, g *gate.Instance, address string) error
}

func (a *app) newServeRun() *serveRun {
	s := &serveRun{app: a, address: "127.0.0.1:8470", memory: "1GiB"}
	s.config = server.Config{Rate: 5000, MaxRequests: 1024, Idle: 30 * time.Minute}
	s.config.MCP.MaxSessions = 256
	s.config.Certificate = new(server.Certificate)
	return s
}

func (a *app) serveCommand() *cobra.Command {
	s := a.newServeRun()
	cmd := &cobra.Command{
		Use:   "serve [flags] [-- SERVER...]",
		Short: "Serve the HTTP API, MCP over HTTP, hooks, the model proxy and the console",
		Long: `Serve the HTTP API, hooks, the model proxy and the console. MCP is served at /mcp, for SERVER or
--url, or else for the policy's servers. Every caller needs a token from "tollbar tokens
create", or from an OIDC issuer. See docs/service.md and docs/deployment.md.`,
		RunE: func(cmd *cobra.Command, command []string) error { return s.run(cmd.Context(), command) },
	}
	flags := cmd.Flags()
	flags.StringVar(&s.address, "listen", s.address, "the `ADDRESS` to listen on")
	flags.StringVar(&s.config.Certificate.CertFile, "tls-cert", "", "serve HTTPS with the certificate in this `FILE`")
	flags.StringVar(&s.config.Certificate.KeyFile, "tls-key", "", "the `FILE` of the certificate's key")
	flags.StringVar(&s.config.PublicURL, "public-url", "", "the `URL` by which clients reach the server")
	flags.StringSliceVar(&s.config.AllowHosts, "allow-host", nil, "another host `NAME` that clients use (repeatable)")
	flags.StringSliceVar(&s.config.AllowOrigins, "allow-origin", nil,
		"another `ORIGIN` that requests may have (repeatable)")
	flags.StringVar(&s.oidc.Issuer, "oidc-issuer", "", "accept JWTs from the issuer with this `URL`")
	flags.StringVar(&s.oidc.Audience, "oidc-audience", "", "the `AUDIENCE` that a JWT must have")
	flags.StringVar(&s.oidc.UserClaim, "oidc-user-claim", "sub", "the `CLAIM` that names the user")
	flags.StringVar(&s.oidc.AgentClaim, "oidc-agent-claim", identity.DefaultAgentClaim,
		"the `CLAIM` that names the agent")
	flags.StringVar(&s.oidc.GrantsClaim, "oidc-grants-claim", identity.DefaultGrantsClaim,
		"the `CLAIM` that lists the grants")
	flags.StringVar(&s.oidc.RolesClaim, "oidc-roles-claim", "roles",
		"the `CLAIM` that lists roles, such as tollbar-approver")
	flags.StringArrayVar(&s.oidc.AgentIf, "oidc-agent-if", nil,
		"take a JWT with no role as an agent if it has this `CLAIM=VALUE` (repeatable)")
	flags.StringSliceVar(&s.config.AgentScopes, "oidc-agent-scope", []string{identity.AgentScope},
		"a `SCOPE` that MCP clients are told to ask the issuer for (repeatable)")
	flags.BoolVar(&s.oidc.IDTokens, "oidc-id-tokens", false,
		"accept ID tokens too, for an issuer whose access tokens are not JWTs")
	flags.StringVar(&s.config.OIDCClient.ID, "oidc-client-id", "",
		"sign in to the console through the issuer, as the client with this `ID`; its secret is $"+clientSecretVariable)
	flags.StringSliceVar(&s.config.OIDCClient.Scopes, "oidc-scope", []string{"profile", "email"},
		"a `SCOPE` that the console asks for, beside openid (repeatable)")
	flags.IntVar(&s.config.Rate, "rate", s.config.Rate, "allow each token `N` requests a second; 0 means no limit")
	flags.IntVar(&s.config.MaxRequests, "max-requests", s.config.MaxRequests,
		"allow `N` open requests; one token may have half")
	flags.StringVar(&s.memory, "max-memory", s.memory,
		"the `SIZE` of memory that requests share; one token may have half")
	flags.IntVar(&s.config.MCP.MaxSessions, "max-sessions", s.config.MCP.MaxSessions,
		"allow `N` MCP sessions; one token may have a quarter")
	flags.Var(lengthFlag{&s.config.Idle, time.Second, year}, "idle",
		"end an MCP session, or a token's own, that has been idle for this long")
	return a.withCallTimeoutFlag(a.withWaitFlag(a.withServerFlags(cmd)))
}

func (s *serveRun) checkFlags(command []string) (err error) {
	c := &s.config
	c.Memory = yamldoc.ParseSize(s.memory)
	switch {
	case c.Memory < 16<<20:
		return errors.New("write --max-memory as a size of at least 16MiB, such as 2GiB")
	case (c.Certificate.CertFile == "") != (c.Certificate.KeyFile == ""):
		return errors.New("give both --tls-cert and --tls-key")
	case c.PublicURL != "" && !isHTTPURL(c.PublicURL):
		return errors.New("write --public-url as https://NAME")
	case slices.ContainsFunc(c.AgentScopes, func(scope string) bool { return !scopeSyntax().MatchString(scope) }):
		return errors.New("write each --oidc-agent-scope as one word with no quotes, such as api://gate/tollbar-agent")
	case c.Rate < 0 || c.MaxRequests < 1 || c.MCP.MaxSessions < 1:
		return errors.New("--rate must be 0 or more, and --max-requests and --max-sessions 1 or more")
	case s.oidc.Issuer != "" || s.oidc.Audience != "" || c.OIDCClient.ID != "" || s.oidc.AgentIf != nil ||
		s.oidc.IDTokens:
		c.OIDCClient.Secret = os.Getenv(clientSecretVariable)
		c.OIDC, err = &s.oidc, s.oidc.CheckSettings()
	case s.settings.Gate.State == store.InMemory:
		return errors.New("a state in memory can have no token, so nobody could call; " +
			"give --state a folder, or use --oidc-issuer")
	}
	c.Wait, c.MCP.CallTimeout = s.wait, s.callTimeout
	if err == nil {
		c.MCP.Server, err = s.namedServer(command)
	}
	return cmp.Or(err, c.Certificate.Load())
}

func (s *serveRun) run(ctx context.Context, command []string) error {
	if err := s.checkFlags(command); err != nil {
		return err
	}
	s.settings.Gate.Remote = true
	if s.config.PublicURL != "" {
		s.settings.Gate.RequestsURL = strings.TrimSuffix(s.config.PublicURL, "/") + console.Path + "/approvals/"
	}
	startAdaptingCollection()
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a closed log must not end the server
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends it at once
	if err := s.startTelemetry(ctx, logging.API); err != nil {
		return err
	}
	s.config.Log = s.log
	return s.withGate(ctx, func(g *gate.Instance) error {
		if err := s.config.CheckPolicy(g.Policy); err != nil {
			return err
		}
		listener, err := s.listen(g)
		if err != nil {
			return err
		}
		limitHeap(s.config.Memory)
		handler := server.New(g, s.telemetry, s.config)
		if s.welcome != nil {
			if err := s.welcome(ctx, g, "http://"+listener.Addr().String()); err != nil {
				return errors.Join(err, listener.Close())
			}
		}
		go handler.FollowPolicy(ctx, hangups, func() (*policy.Policy, error) {
			p, err := s.loadPolicy()
			if err == nil && p.Name != g.Policy.Name && s.settings.Gate.State == "" {
				return nil, errors.New("its name has changed, and with that its state; restart to use it")
			}
			return p, err
		})
		return handler.Serve(ctx, listener)
	})
}

func (s *serveRun) listen(g *gate.Instance) (net.Listener, error) {
	listener, err := net.Listen("tcp", s.address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen HOST:PORT", err)
	}
	address := "http://" + listener.Addr().String()
	if s.config.Certificate.CertFile != "" {
		address = "https://" + listener.Addr().String()
		listener = s.config.Certificate.Secure(listener)
	} else if !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		s.log.Warn("tokens will cross the network in the clear, unless a proxy in front has TLS; see --tls-cert")
	}
	s.log.Info("listening on "+address, "state", g.Location)
	s.log.Info("the console is at " + strings.TrimSuffix(cmp.Or(s.config.PublicURL, address), "/") + console.Path)
	return listener, nil
}
