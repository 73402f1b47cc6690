package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/front/lines"
	"github.com/tollbar/tollbar/internal/front/mcp"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/oauthclient"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/store"
)

func (a *app) checkCommand() *cobra.Command {
	var concurrent bool
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Decide events from standard input, one JSON object a line",
		Long: `Read events from standard input, one JSON object on each line, and print a decision for each.
The exit code is 1 if any event was not allowed. See docs/events.md.`,
		Example: `  echo '{"tool":"get_order","arguments":{"id":"99281"}}' | tollbar check --user cust_402`,
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withGate(cmd.Context(), func(g *gate.Instance) error {
				checker := lines.Checker{
					Gate: g.Gate, Decoder: a.decoder(g.Policy), Concurrent: concurrent, Wait: a.wait,
				}
				allAllowed, err := checker.Run(cmd.Context(), a.stdin, a.stdout)
				if err == nil && !allAllowed {
					return errNo
				}
				return err
			})
		},
	}
	cmd.Flags().BoolVar(&concurrent, "concurrent", false,
		"decide many events at once, and answer in any order; send a result only after its call is answered")
	return a.withWaitFlag(a.withJSONFlag(a.withCallerFlags(cmd)))
}

func (a *app) mcpCommand() *cobra.Command {
	var only []string
	cmd := &cobra.Command{
		Use:   "mcp [flags] [-- SERVER...]",
		Short: "Guard an MCP server, or the policy's servers and sandbox tools, over stdio",
		Long: `Serve MCP over stdio, and check each call before it reaches a server. The gate guards SERVER or
--url, or else the policy's servers and sandbox tools. It exits 2 if SERVER ends before the
client does. See docs/mcp.md.`,
		Example: "  tollbar mcp " + serverExample + "\n  tollbar mcp --url https://crm.example/mcp",
		RunE: func(cmd *cobra.Command, command []string) error {
			ctx, stop := untilSignalled(cmd.Context())
			defer stop()
			return a.withGate(ctx, func(g *gate.Instance) error {
				servers, err := a.serversToGuard(g.Policy, command, only)
				if err != nil {
					return err
				}
				if err := store.KeepLogShort(ctx, g.State().Store); err != nil {
					return err
				}
				startAdaptingCollection()
				who := a.decoder(g.Policy)
				config := mcp.Config{Gate: g.Gate, Caller: who.Caller, Session: who.Session, Wait: a.wait, Log: a.log}
				config.CallTimeout, config.Credentials = a.callTimeout, oauthclient.New(g.State(), a.log)
				return mcp.ServeStdio(ctx, config, a.stdin, a.stdout, servers)
			})
		},
	}
	cmd.Flags().StringSliceVar(&only, "only", nil, "start only the policy's servers with these `NAMES`")
	return a.withCallTimeoutFlag(a.withWaitFlag(a.withServerFlags(a.withCallerFlags(withoutVariables(cmd, "only")))))
}

func (a *app) withCallTimeoutFlag(cmd *cobra.Command) *cobra.Command {
	a.callTimeout = policy.DefaultCallTimeout
	cmd.Flags().Var(lengthFlag{&a.callTimeout, time.Millisecond, year}, "call-timeout",
		"cancel an MCP call that has no answer or progress for this long, unless its server has a timeout")
	return cmd
}

// serversToGuard returns the servers of `tollbar mcp`. There may be none if the policy has sandbox tools, or if --only
// is empty, as it is for a project that turns off all of the user's servers.
func (a *app) serversToGuard(p *policy.Policy, command, only []string) ([]policy.Server, error) {
	if only != nil && (len(command) > 0 || a.serverURL != "") {
		return nil, errors.New("--only chooses among the policy's `servers`, so it goes with no command and no --url")
	}
	if only != nil {
		return a.policyServers(p, only)
	}
	servers, err := a.servers(p, command)
	if err == nil && servers == nil && p.SandboxTools() == nil {
		err = fmt.Errorf("give the server's command after --, as in: tollbar mcp %s\n"+
			"or give --url, or put `servers` in the policy", serverExample)
	}
	return servers, err
}
