package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/check/project"
	"github.com/tollbar/tollbar/internal/check/screen"
	"github.com/tollbar/tollbar/internal/front/hook/confinement"
	"github.com/tollbar/tollbar/internal/front/hook/relay"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/isolate/confine"
	"github.com/tollbar/tollbar/internal/isolate/egress"
)

// maxRefusalsShown is how many refused hosts are named when a run ends. The ledger has them all.
const maxRefusalsShown = 10

// exitStatus ends a command with the exit code of the program that it ran.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// confinedRun is one run of `run`.
type confinedRun struct {
	*app
	confinement.Request
	why  string
	show bool

	mu      sync.Mutex
	refused map[string]bool // the messages
}

func (a *app) runCommand() *cobra.Command {
	r := &confinedRun{app: a, refused: map[string]bool{}}
	cmd := &cobra.Command{
		Use:   "run [flags] -- PROGRAM...",
		Short: "Start a coding agent, or any program, confined to the project",
		Long: `Start a coding agent, or any program, confined to the project. The program can write only to the
project, cannot read your credentials, and can reach only the policy's hosts and its model's
API. A known agent gets the hook without installing it. This needs Linux or WSL 2, and
bubblewrap. See docs/run.md.

The exit code is the program's own, or 2 if it could not be confined.`,
		Example: "  tollbar run -- claude\n  tollbar run --keep-env NPM_TOKEN -- npm test\n" +
			"  tollbar run --why ~/.npmrc",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 && r.why == "" && !r.show {
				return usageError(cmd, "name the program to start")
			}
			r.Command = args
			return r.run(cmd.Context())
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringSliceVar(&r.KeptVariables, "keep-env", nil,
		"pass on the variable of this `NAME`, though it looks like a secret (repeatable)")
	flags.StringVar(&r.why, "why", "",
		"start nothing; say what the program may do with this `PATH`, host or variable, and how to change that")
	flags.BoolVar(&r.show, "show", false,
		"start nothing; list all that is writable, read-only, hidden, reachable and removed")
	return withoutVariables(a.withCallerFlags(cmd), "why", "show")
}

func (r *confinedRun) run(ctx context.Context) (err error) {
	if err := confine.Check(); err != nil {
		return err
	}
	if r.Dir, err = os.Getwd(); err != nil {
		return err
	}
	r.Project = project.Root(r.Dir)
	if r.Project == project.NoRoot {
		return fmt.Errorf("%s is no project, and all of it would be writable; start in a project's own folder", r.Dir)
	}
	if err := r.findPolicy(); err != nil {
		return err
	}
	return r.withGate(ctx, func(g *gate.Instance) error {
		plan, err := confinement.New(g, r.Request)
		switch {
		case err != nil:
			return err
		case r.why != "":
			r.printf("%s", plan.Explain(r.why))
			return nil
		case r.show:
			for _, line := range plan.Describe() {
				r.printf("%s", line)
			}
			return nil
		}
		return r.start(ctx, g, plan)
	})
}

// findPolicy takes the policy at the project's top, unless one is named. The one in a subfolder comes second, since
// an agent could have written it.
func (r *confinedRun) findPolicy() error {
	if r.policyFile != defaultPolicy || r.policyFlag.Changed {
		return nil
	}
	for _, path := range []string{filepath.Join(r.Project, defaultPolicy), defaultPolicy} {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() { // and so no other run's placeholder
			r.policyFile = path
			return nil
		}
	}
	return fmt.Errorf("the project %s has no %s; write one there with `tollbar init --preset coding`, "+
		"or name yours with --policy", r.Project, defaultPolicy)
}

func (r *confinedRun) start(ctx context.Context, g *gate.Instance, plan *confinement.Plan) error {
	caller := r.hookHandler(g, "").Caller
	caller.Agent = cmp.Or(caller.Agent, plan.Agent, filepath.Base(r.Command[0]))
	record := func(ctx context.Context, refusal *egress.Refusal) {
		r.noteRefusal(refusal.Message)
		if err := g.RecordRefusedConnection(ctx, caller, refusal.Host, refusal.Port, refusal.Message); err != nil {
			r.log.Warn("a refused connection is not in the ledger", "cause", err)
		}
	}
	var hooks *relay.Server
	listen := func(socket string) (err error) {
		hooks, err = r.relayHooks(ctx, g, socket, r.Project, plan.Layout.IsHidden)
		return err
	}
	code, err := plan.Layout.Run(confine.Job{
		Command: r.Command, Proxy: egress.New(plan.Hosts, record), Listen: listen, Log: r.log,
	})
	if hooks != nil {
		_ = hooks.Close() // its socket has gone with the run
	}
	r.reportRefusals()
	if err != nil || code == 0 {
		return err
	}
	if code < 128 { // it was not interrupted
		r.warnf("tollbar: if the confinement was in the way, `tollbar run --why PATH` (or a host, " +
			"or a variable) says what to change")
	}
	return exitStatus(code)
}

func (r *confinedRun) noteRefusal(message string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.refused) <= maxRefusalsShown {
		r.refused[message] = true
	}
}

// reportRefusals names the refused hosts. It waits for the end, since until then the screen is the program's.
func (r *confinedRun) reportRefusals() {
	r.mu.Lock()
	defer r.mu.Unlock()
	messages := slices.Sorted(maps.Keys(r.refused))
	if len(messages) > maxRefusalsShown {
		messages[maxRefusalsShown] = "more hosts were refused; see `tollbar ledger show --type connect`"
	}
	for _, message := range messages {
		r.warnf("tollbar: %s", screen.MaskForLog(message))
	}
}
