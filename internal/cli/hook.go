package cli

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/cli/early"
	_ "github.com/tollbar/tollbar/internal/cli/early/heap" // for its init
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/front/deadline"
	"github.com/tollbar/tollbar/internal/front/hook"
	"github.com/tollbar/tollbar/internal/front/hook/hostenv"
	"github.com/tollbar/tollbar/internal/front/hook/relay/client"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/logging"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/textfile"
)

// hookRun is one run of `hook`.
type hookRun struct {
	*app
	server, tokenFile string
	timeout           time.Duration
}

func (a *app) hookCommand() *cobra.Command {
	h := &hookRun{app: a, timeout: hook.Deadline}
	cmd := &cobra.Command{
		Use:   "hook HOST",
		Short: "Answer one event of a coding agent's hook",
		Long: `Answer one event of a coding agent's hook, read from standard input. If anything goes wrong, the
hook denies the call in the host's own format, and still exits 0. By default, --agent is the
host's name, and --session applies only if the host names no session. See docs/hooks.md.

HOST is one of ` + strings.Join(hook.Hosts, ", ") + ".",
		Example:   "  tollbar init --preset coding\n  tollbar hook install claude-code",
		Args:      takes(1, 1),
		ValidArgs: hook.Hosts,
		RunE:      func(cmd *cobra.Command, args []string) error { return h.run(cmd.Context(), args[0]) },
	}
	cmd.AddCommand(a.hookInstallCommands()...)
	return h.withFlags(cmd)
}

func (h *hookRun) withFlags(cmd *cobra.Command) *cobra.Command {
	flags := cmd.Flags()
	flags.StringVar(&h.server, "server", "", "have the server at this `URL` decide, by its own policy")
	flags.StringVar(&h.tokenFile, "token-file", "", "the `FILE` with the token for --server (default: $TOLLBAR_TOKEN)")
	flags.Var(lengthFlag{&h.timeout, 100 * time.Millisecond, 10 * time.Minute}, "timeout",
		"deny after this long, which must be less than the host's own timeout")
	return h.withCallerFlags(cmd)
}

func (h *hookRun) run(ctx context.Context, host string) error {
	if err := hook.CheckHost(host); err != nil {
		return err
	}
	if early.Failed != nil {
		return early.Failed.Cause
	}
	ctx, stop := untilSignalled(ctx)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, h.timeout)
	defer cancel()
	data, err := h.readEvent(ctx)
	socket := os.Getenv(client.Variable)
	opened := make(chan *gate.Instance, 1)
	// A host that has gone runs nothing.
	_, _ = h.stdout.Write(hook.InTime(ctx, host, data, func(ctx context.Context) ([]byte, error) {
		if err != nil {
			return nil, err
		} else if socket != "" {
			end, _ := ctx.Deadline()
			return client.Ask(socket, host, data, end)
		} else if h.server != "" {
			return h.forward(ctx, host, hostenv.Annotate(host, data))
		}
		return h.decide(ctx, host, hostenv.Annotate(host, data), opened)
	}))
	select {
	case g := <-opened:
		h.closeInTime(ctx, g)
	default:
	}
	return nil
}

func (a *app) readEvent(ctx context.Context) ([]byte, error) {
	input := a.stdin
	if early.Failed != nil {
		input = bytes.NewReader(early.Failed.Event)
	}
	data, err := deadline.Run(ctx, func() ([]byte, error) {
		// A part of an event is refused as such.
		data, _ := io.ReadAll(io.LimitReader(textfile.Decode(input), early.MaxEvent+1))
		return data, nil
	})
	if err != nil {
		return nil, client.ErrUnfinished
	}
	return data, nil
}

func (h *hookRun) forward(ctx context.Context, host string, data []byte) ([]byte, error) {
	token := os.Getenv("TOLLBAR_TOKEN")
	if h.tokenFile != "" {
		text, err := textfile.Read(h.tokenFile)
		if err != nil {
			return nil, err
		}
		token = string(text)
	}
	return hook.Forward(ctx, h.server, strings.TrimSpace(token), host, data)
}

func (h *hookRun) decide(ctx context.Context, host string, data []byte, opened chan<- *gate.Instance) ([]byte, error) {
	go expr.Prepare() // on another core, while the policy is read and the state is opened
	h.settings.Policy.Brief = true
	p, err := h.loadPolicy()
	if err != nil {
		return nil, err
	}
	config := h.settings.Gate
	config.Brief = true
	config.Observe = h.observer()
	g, err := gate.Open(ctx, p, config)
	if err != nil {
		return nil, err
	}
	defer func() { opened <- g }()
	return h.hookHandler(g, host).Answer(ctx, data), nil
}

// hookHandler returns what answers a host for the caller of the flags.
func (a *app) hookHandler(g *gate.Instance, host string) hook.Handler {
	handler := hook.Handler{
		Gate: g.Gate, Host: host, Caller: a.caller, Session: a.session, HostIsAgent: a.caller.Agent == "",
	}
	handler.Caller.Grants = a.grants()
	if !store.IsPostgres(g.Location) {
		handler.ApproveFlag = hook.Flag("state", g.Location)
	}
	return handler
}

// closeInTime closes the gate, unless ctx ends first. A host drops the answer of a hook that exits late, and some that
// of one that crashes. The decision is already durable, and the next process does what is left.
func (h *hookRun) closeInTime(ctx context.Context, g *gate.Instance) {
	store.LeaveShortLog(g.State().Store)
	_, err := deadline.Run(ctx, func() (any, error) { return nil, g.Close() })
	if err != nil && !errors.Is(err, deadline.ErrLate) {
		h.log.Warn(err.Error())
	}
}

// hookOf finds the host in a command line that may be too broken to parse.
func hookOf(args []string) (host string, isHook bool) {
	at := slices.Index(args, "hook")
	if at < 0 || at > 0 && !strings.HasPrefix(args[0], "-") {
		return "", false
	}
	for _, arg := range args[at+1:] {
		if arg == "install" || arg == "uninstall" {
			return "", false
		} else if hook.CheckHost(arg) == nil {
			return arg, true
		}
	}
	return "", true
}

// refuseHook prints a refusal for a hook's command line that failed, and reports whether the host is known. If not,
// exit code 2 stops the most hosts.
func (a *app) refuseHook(host string, cause error) bool {
	if host == "" && isTerminal(a.stdin) {
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	source := logging.Source{Log: a.decisions, Front: logging.Hook, Caller: a.caller}
	logging.Refused(logging.With(ctx, source), event.Unavailable)
	data, _ := a.readEvent(ctx) // it only picks the form
	_, _ = a.stdout.Write(hook.Refusal(host, data, cause.Error()))
	return host != ""
}
