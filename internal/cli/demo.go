package cli

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/authoring/demo"
	"github.com/tollbar/tollbar/internal/front/console"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/server/identity"
)

func (a *app) demoCommand() *cobra.Command {
	var serve bool
	s := a.newServeRun()
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Play a fooled agent against a real shop, without the gate and with it",
		Long: `Show a fooled agent at work in a small SQLite shop, first without the gate and then with it. The
demo needs no API key and no network, and works in a temporary folder that it removes.`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := os.MkdirTemp("", "tollbar-demo-")
			if err != nil {
				return err
			}
			defer os.RemoveAll(dir)
			if err := a.playDemo(cmd.Context(), dir); err != nil || !serve {
				return err
			}
			s.welcome = s.inviteToConsole
			return s.run(cmd.Context(), nil)
		},
	}
	cmd.Flags().BoolVar(&serve, "serve", false, "then keep the console open, and print a link that signs you in")
	cmd.Flags().StringVar(&s.address, "listen", "127.0.0.1:0", "the console's `ADDRESS`")
	return withoutVariables(cmd, "listen")
}

func (s *serveRun) inviteToConsole(ctx context.Context, g *gate.Instance, address string) error {
	state := g.State().Store
	manager := &identity.Token{
		User: "manager", Grants: []string{"manager"}, Roles: []identity.Role{identity.Admin, identity.Approver},
	}
	token, err := identity.CreateToken(ctx, state, manager, 24*time.Hour, "the demo")
	if err != nil {
		return err
	}
	link, err := console.Link(ctx, state, token)
	if err == nil {
		s.printf("")
		s.printf("The console is open until you press Ctrl-C. This link signs you in, once:")
		s.printf("  %s%s", address, link)
		s.printf("To sign in again, use the token %s", token)
	}
	return err
}

// playDemo plays the demo in a folder. It ignores the flags and variables that name a policy or a state, which are for
// the user's own.
func (a *app) playDemo(ctx context.Context, dir string) (err error) {
	ctx, stop := untilSignalled(ctx)
	defer stop()
	if a.policyFile, err = demo.WritePolicy(dir); err != nil {
		return err
	}
	a.settings.Policy = policy.Options{}
	a.settings.Gate.State, a.settings.Gate.KeyDir = filepath.Join(dir, "state"), ""
	if a.logFormat == textLog {
		a.settings.Gate.Log = slog.New(slog.NewTextHandler(a.stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	}
	return a.withGate(ctx, func(g *gate.Instance) error { return demo.Play(ctx, g, a.printf) })
}
