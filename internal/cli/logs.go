package cli

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/check/screen"
	"github.com/tollbar/tollbar/internal/logging"
	"github.com/tollbar/tollbar/internal/outside/child"
	"github.com/tollbar/tollbar/internal/server"
)

// How long a command that has ended waits for its log's reader, and for its collector. A host waits for its hook.
const (
	logPatience     = 3 * time.Second
	hookLogPatience = 500 * time.Millisecond
)

// logFormat is the value of --log-format.
type logFormat string

const (
	textLog logFormat = "text"
	jsonLog logFormat = "json"
)

func (*logFormat) Type() string     { return "FORMAT" }
func (f *logFormat) String() string { return string(*f) }

func (f *logFormat) Set(text string) error {
	if logFormat(text) != textLog && logFormat(text) != jsonLog {
		return errors.New("write text or json")
	}
	*f = logFormat(text)
	return nil
}

func (f logFormat) handler(w io.Writer) slog.Handler {
	if f == jsonLog {
		return logging.JSON(w)
	}
	return slog.NewTextHandler(w, nil)
}

// logs is where a command's log lines go. With a text log, most commands have none of it.
type logs struct {
	logFormat logFormat
	queue     *logging.Queue // in front of standard error
	telemetry *server.Telemetry
	decisions *logging.Log
}

// startLogs sets up a command's logs, once its flags are read.
func (a *app) startLogs(cmd *cobra.Command) error {
	front := cmd.Name()
	if a.logFormat == jsonLog || front == "serve" || front == "mcp" {
		a.queueLog()
	}
	if a.logFormat != jsonLog {
		return nil // a hook or an MCP server may have inherited an agent's variables for OpenTelemetry
	}
	if front == "serve" || front == "demo" {
		return nil // serveRun starts the rest
	}
	// A host may load a hook's variables from a file in the project, which must not choose where its log goes.
	mayExport := front != logging.Hook || cmd.Flags().Changed("log-format")
	if mayExport && server.HasCollector() {
		if err := a.startTelemetry(cmd.Context(), front); err != nil {
			return err
		}
	} else {
		a.decisions = logging.New(front, a.decisionHandlers()...)
	}
	source := logging.Source{Log: a.decisions, Front: front, Caller: a.caller}
	if cmd.Parent() != cmd.Root() {
		source.Front = "command" // such as `approvals approve`
	}
	cmd.SetContext(logging.With(cmd.Context(), source))
	return nil
}

// queueLog puts a queue in front of standard error. With a JSON log, all that would go there becomes a line of it.
func (a *app) queueLog() {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a closed log must not end the process
	a.queue = logging.NewQueue(a.stderr, a.logFormat.handler)
	a.log = screen.MaskedLog(a.logFormat.handler(a.queue))
	a.settings.Gate.Log = a.log
	a.stderr, child.Stderr = a.queue, a.queue
	if a.logFormat != jsonLog {
		return
	}
	slog.SetDefault(a.log) // for libraries that use Go's standard log
	unmasked := slog.New(logging.JSON(a.queue))
	a.stderr = logging.Lines(func(line string) { unmasked.Info(line) })
	child.Stderr = logging.Lines(func(line string) { unmasked.Info("a program's standard error", "text", line) })
}

// decisionHandlers returns what takes the decision log on this machine.
func (a *app) decisionHandlers() []slog.Handler {
	if a.logFormat != jsonLog {
		return nil
	}
	return []slog.Handler{slog.NewJSONHandler(a.queue, nil)}
}

// startTelemetry starts the metrics, the decision log, and the exports that OpenTelemetry's variables ask for.
func (a *app) startTelemetry(ctx context.Context, front string) (err error) {
	server.ReportExports(a.log)
	if a.telemetry, err = server.NewTelemetry(ctx); err != nil {
		return err
	}
	a.decisions = a.telemetry.StartLog(front, a.decisionHandlers()...)
	if a.queue != nil {
		a.telemetry.CountDrops(a.queue)
	}
	return nil
}

// observer returns the observer for a gate whose decisions count, as those of a replay do not. It may be nil.
func (a *app) observer() observer {
	switch {
	case a.telemetry != nil:
		return collectingEagerly(a.telemetry.Observe)
	case a.decisions != nil:
		return collectingEagerly(a.decisions.Observe)
	}
	return collectingEagerly(nil)
}

// stopLogs sends what is left of the logs.
func (a *app) stopLogs(patience time.Duration) {
	if a.telemetry != nil {
		if err := a.telemetry.Close(patience); err != nil {
			a.log.Warn("telemetry was not exported", "cause", logging.ShortURLs(err.Error()))
		}
	}
	if a.queue != nil {
		a.queue.Flush(patience)
	}
}

// startLogsLate sets up a JSON log for a command line that failed before startLogs, if it asks for one.
func (a *app) startLogsLate(args []string) {
	if a.queue == nil && asksForJSONLog(args) {
		a.logFormat = jsonLog
		a.queueLog()
		a.decisions = logging.New("", a.decisionHandlers()...)
	}
}

// printError prints why a command failed.
func (a *app) printError(err error) {
	if a.logFormat == jsonLog {
		a.log.Error("the command failed", "cause", err)
		return
	}
	for line := range strings.Lines(err.Error()) {
		a.warnf("tollbar: %s", strings.TrimRight(line, "\n"))
	}
}

// asksForJSONLog finds the log's format in a command line that cannot be parsed.
func asksForJSONLog(args []string) bool {
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	format := os.Getenv("TOLLBAR_LOG_FORMAT")
	for i, arg := range args {
		if value, isJoined := strings.CutPrefix(arg, "--log-format="); isJoined {
			format = value
		} else if i > 0 && args[i-1] == "--log-format" {
			format = arg
		}
	}
	return logFormat(format) == jsonLog
}
