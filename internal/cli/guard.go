package cli

import (
	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/front/lines"
	"github.com/tollbar/tollbar/internal/front/mcp"
	"github.com/tollbar/tollbar/internal/gate"
)

func (a *app) checkCommand() *cobra.Command {
	var concurrent bool
	cmd := &cobra.Command{
		Use:     "check",
		Short:   "Decide events from standard input, one JSON object a line",
		Example: `  echo '{"tool":"get_order","arguments":{"id":"99281"}}' | tollbar check --user cust_402`,
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withGate(cmd.Context(), func(g *gate.Gate) error {
				checker := lines.Checker{Gate: g, Decoder: a.decoder(g.Policy), Concurrent: concurrent}
				allAllowed, err := checker.Run(cmd.Context(), a.stdin, a.stdout)
				if err == nil && !allAllowed {
					return errNo
				}
				return err
			})
		},
	}
	cmd.Flags().BoolVar(&concurrent, "concurrent", false, "decide events at the same time, and answer in any order")
	return a.withJSONFlag(a.withCallerFlags(cmd))
}

func (a *app) mcpCommand() *cobra.Command {
	return a.withCallerFlags(&cobra.Command{
		Use:     "mcp [flags] -- SERVER...",
		Short:   "Guard an MCP server over stdio",
		Example: "  tollbar mcp -- npx -y @modelcontextprotocol/server-filesystem ./files",
		Args:    serverArgs(true),
		RunE: func(cmd *cobra.Command, server []string) error {
			ctx, stop := untilSignalled(cmd.Context())
			defer stop()
			a.settings.Gate.OneServer = true
			return a.withGate(ctx, func(g *gate.Gate) error {
				who := a.decoder(g.Policy)
				return mcp.ServeStdio(ctx, mcp.Config{Gate: g, Caller: who.Caller, Session: who.Session, Log: a.log}, a.stdin, a.stdout, server)
			})
		},
	})
}
