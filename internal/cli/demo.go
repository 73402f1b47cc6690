package cli

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/demo"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
)

func (a *app) demoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Play a fooled agent against a real shop, without the gate and with it",
		Long:  "Play a fooled agent against a real shop, without the gate and with it. It needs no key\nand no network, and works in a temporary folder that it removes.",
		Args:  takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := os.MkdirTemp("", "tollbar-demo-")
			if err != nil {
				return err
			}
			defer os.RemoveAll(dir)
			return a.playDemo(cmd.Context(), dir)
		},
	}
}

// playDemo ignores the flags and variables that name a policy or a state, which are for the user's own.
func (a *app) playDemo(ctx context.Context, dir string) (err error) {
	ctx, stop := untilSignalled(ctx)
	defer stop()
	if a.policyFile, err = demo.WritePolicy(dir); err != nil {
		return err
	}
	a.settings.Policy = policy.Options{}
	a.settings.Gate.State, a.settings.Gate.KeyDir = filepath.Join(dir, "state"), ""
	a.settings.Gate.Log = slog.New(slog.NewTextHandler(a.stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	return a.withGate(ctx, func(g *gate.Gate) error { return demo.Play(ctx, g, a.printf) })
}
