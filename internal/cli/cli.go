// Package cli is the tollbar command.
package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tollbar/tollbar/gcpkms"
	"github.com/tollbar/tollbar/internal/check/screen"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/event/wire"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/setup"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/pkcs11"
	"github.com/tollbar/tollbar/postgres"
)

const defaultPolicy = "tollbar.yaml"

// errNo ends a command that ran, and has said what was not allowed or failed.
var errNo = errors.New("exit status 1")

// app holds the streams and the flags that commands share.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	log            *slog.Logger
	logs

	settings    setup.Settings
	policyFile  string
	policyFlag  *pflag.Flag
	caller      event.Caller
	session     string
	json        bool
	wait        time.Duration
	callTimeout time.Duration

	serverURL     string
	serverHeaders []string
}

// Main runs a command line, and returns its exit code.
func Main(args []string) int {
	a := &app{
		stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr,
		log: screen.MaskedLog(slog.NewTextHandler(os.Stderr, nil)),
	}
	a.settings = setup.Apply(postgres.Enable(), pkcs11.Enable(), gcpkms.Enable())
	a.settings.Gate.Log = a.log
	a.logFormat = textLog
	host, isHook := hookOf(args)
	if isHook {
		defer a.stopLogs(hookLogPatience)
	} else {
		defer a.stopLogs(logPatience)
	}
	root := a.rootFor(args)
	root.SetArgs(args)
	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	a.startLogsLate(args)
	if isHook && cmd.Name() != "run" && a.refuseHook(host, err) {
		return 0
	}
	if errors.Is(err, errNo) {
		return 1
	}
	a.printError(err)
	if _, refused := errors.AsType[store.Refusal](err); refused {
		return 1
	}
	return 2
}

// rootFor returns the commands that a command line may need. A hook is spared the making of all others.
func (a *app) rootFor(args []string) *cobra.Command {
	if len(args) == 0 || args[0] != "hook" {
		return a.root()
	}
	root := a.bareRoot()
	root.AddCommand(a.hookCommand())
	return root
}

// bareRoot returns the root, with the flags that commands share.
func (a *app) bareRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "tollbar",
		Short: "A zero-trust gate for AI agents' tool calls",
		Long: `Tollbar decides each of an agent's tool calls in code: allow, deny, or ask a person.

See it work: tollbar demo
Then start with: tollbar init -- YOUR-MCP-SERVER

Most flags can also be set by a variable: --state is TOLLBAR_STATE. The exit code is 0 if all
is well, 1 if something was not allowed or failed, and 2 if the command could not run.`,
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if err := flagsFromEnvironment(cmd.Flags()); err != nil {
				return err
			}
			return a.startLogs(cmd)
		},
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return usageError(cmd, err.Error())
	})
	flags := root.PersistentFlags()
	flags.StringVar(&a.policyFile, "policy", defaultPolicy, "the policy `FILE`")
	a.policyFlag = flags.Lookup("policy")
	flags.StringVar(&a.settings.Policy.Definitions, "definitions", "",
		"a `FILE` of pinned tools, in place of the policy's")
	flags.StringVar(&a.settings.Gate.State, "state", "",
		"the state's `DIR` on a local disk, a postgres:// URL, or \"memory\" (default: chosen by the policy's name)")
	flags.StringVar(&a.settings.Gate.KeyDir, "key-dir", "",
		"the `DIR` of the key files (default: keys in the state's folder; for PostgreSQL, .keys beside default states)")
	flags.Var(&a.logFormat, "log-format",
		"the log's format: \"text\", or \"json\", which adds a line for each decision and each refused request")
	return root
}

// root returns the root with every command.
func (a *app) root() *cobra.Command {
	root := a.bareRoot()
	root.AddCommand(
		a.demoCommand(), a.initCommand(), a.pinCommand(), a.lintCommand(), a.testCommand(), a.checkCommand(),
		a.replayCommand(),
		a.explainCommand(),
		a.mcpCommand(), a.loginCommand(), a.logoutCommand(), a.hookCommand(), a.approvalsCommand(), a.limitsCommand(),
		a.marksCommand(), a.findingsCommand(), a.ledgerCommand(), a.reportCommand(), a.keysCommand(), a.permitCommand(),
		a.serveCommand(), a.tokensCommand(), a.freezeCommand(), a.unfreezeCommand(), a.stateCommand(),
		a.doctorCommand(),
		a.learnCommand(), a.runCommand(), a.sandboxCommand(), a.schemaCommand(), a.versionCommand(),
	)
	return root
}

func usageError(cmd *cobra.Command, problem string) error {
	return fmt.Errorf("%s\nusage: %s", problem, cmd.UseLine())
}

// takes returns a check that there are from least to most arguments.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least {
			return usageError(cmd, "an argument is missing")
		} else if len(args) > most {
			return usageError(cmd, fmt.Sprintf("did not expect %q; see --help", args[most]))
		}
		return nil
	}
}

// group returns a command that only holds others. Its help is the summary, and then the details.
func group(use, summary, details string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:   use,
		Short: summary,
		Long:  summary + ".\n\n" + details,
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(commands...)
	return cmd
}

func (a *app) decoder(p *policy.Policy) wire.Decoder {
	if a.session == "" {
		a.session = strings.ToLower(rand.Text())
	}
	a.caller.Grants = a.grants()
	return wire.Decoder{Sizes: p.Sizes, Caller: a.caller, Session: a.session}
}

func (a *app) grants() (trimmed []string) {
	for _, grant := range a.caller.Grants {
		trimmed = append(trimmed, strings.TrimSpace(grant))
	}
	return trimmed
}

func (a *app) loadPolicy() (*policy.Policy, error) {
	return policy.Load(a.policyFile, a.settings.Policy)
}

// loadPolicySettings loads the policy for a command that decides no call, and so needs no definitions and no vars.
func (a *app) loadPolicySettings() (*policy.Policy, error) {
	return policy.Load(a.policyFile, policy.Options{SkipDefinitions: true})
}

// withGate opens the gate for the length of use.
func (a *app) withGate(ctx context.Context, use func(*gate.Instance) error) error {
	p, err := a.loadPolicy()
	if err != nil {
		return err
	}
	for _, warning := range p.Warnings.Sorted() {
		a.log.Warn(warning.String())
	}
	config := a.settings.Gate
	config.Observe = a.observer()
	g, err := gate.Open(ctx, p, config)
	if err != nil {
		return err
	}
	defer func() {
		// Every decision is already durable, and the next gate signs what this one could not.
		if err := g.Close(); err != nil {
			a.log.Warn(err.Error())
		}
	}()
	return use(g)
}

// untilSignalled returns a context that a signal ends. It is for commands that have something to clean up before they
// exit.
func untilSignalled(ctx context.Context) (context.Context, context.CancelFunc) {
	// Unless someone listens for it, a write to a closed stdout ends the process at once.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
}
