package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/isolate/sandbox"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/policy/settings"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

var (
	shellShebang  = lazy.Regexp(`^#!.*\b(ba|da)?sh\b`)
	pythonShebang = lazy.Regexp(`^#!.*\bpython`)
	withinLine    = lazy.Regexp(`[^\n\t]+`)
)

// sandboxFlags are zero where they were not given.
type sandboxFlags struct {
	tool, language, runtime, memory string
	cpus                            float64
	timeout                         time.Duration
	files                           []string
}

func (a *app) sandboxCommand() *cobra.Command {
	var f sandboxFlags
	cmd := &cobra.Command{
		Use:   "sandbox SCRIPT",
		Short: "Run a Python or shell script with no network and none of your files",
		Long: `Run a Python or shell script with no network and none of your files. The script gets standard
input, unless that is a terminal. No policy is needed, no rule applies, and nothing is recorded.
The exit code is 0 if the script succeeded, 1 if it failed, and 2 if it could not be run. See
docs/sandbox.md.`,
		Args: takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if (f.cpus != 0 || cmd.Flags().Changed("cpus")) && !(0.01 <= f.cpus && f.cpus <= 256) {
				return errors.New("--cpus must be from 0.01 to 256")
			}
			ctx, stop := untilSignalled(cmd.Context())
			defer stop()
			return a.runScript(ctx, args[0], &f)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.tool, "tool", "", "take the settings and files of the policy's tool of this `NAME`")
	flags.StringVar(&f.language, "language", "",
		"the language's `NAME`, python or shell (default: by the file's name or #! line)")
	flags.StringVar(&f.runtime, "runtime", "",
		"the runtime's `NAME`: gvisor, or the weaker bubblewrap (default gvisor)")
	flags.StringVar(&f.memory, "memory", "", "the `SIZE` of its memory (default 64MB)")
	flags.Float64Var(&f.cpus, "cpus", 0, "the `NUMBER` of processors that it may keep busy (default 0.5)")
	flags.Var(lengthFlag{&f.timeout, time.Millisecond, 10 * time.Minute}, "timeout",
		"end it after this long (default 5s)")
	flags.StringArrayVar(&f.files, "file", nil, "a `FILE` for it to read in /input (repeatable)")
	return withoutVariables(a.withJSONFlag(cmd), "tool", "runtime", "file")
}

func (a *app) runScript(ctx context.Context, path string, f *sandboxFlags) error {
	code, err := readInput(path)
	if err != nil {
		return err
	}
	s, err := a.sandboxFor(f, languageOf(path, code))
	if err != nil {
		return err
	}
	job := sandbox.Job{Code: string(code), Files: map[string][]byte{}}
	for name, path := range s.Files {
		if job.Files[name], err = readInput(path); err != nil {
			return err
		}
	}
	if !isTerminal(a.stdin) {
		job.Stdin = a.stdin
	}
	result, err := sandbox.With(s.Sandbox).Run(ctx, job)
	if err != nil {
		return err
	}
	return a.printRun(path, &s.Sandbox, result)
}

// readInput reads a file for the sandbox. It stops one byte past what that would refuse.
func readInput(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, sandbox.MaxInput+1))
}

func languageOf(path string, code []byte) string {
	switch extension := filepath.Ext(path); {
	case extension == ".py":
		return settings.Python
	case extension == ".sh", extension == ".bash", shellShebang().Match(code):
		return settings.Shell
	case pythonShebang().Match(code):
		return settings.Python
	}
	return ""
}

// sandboxFor lays the flags over a tool's settings, or over the defaults.
func (a *app) sandboxFor(f *sandboxFlags, language string) (*policy.Sandbox, error) {
	s := &policy.Sandbox{Sandbox: settings.DefaultSandbox, Files: map[string]string{}}
	s.Language = language
	if f.tool != "" {
		p, err := a.loadPolicy()
		if err != nil {
			return nil, err
		}
		tool := p.Sandbox(f.tool)
		if tool == nil {
			return nil, fmt.Errorf("%s has no tool %q with a `sandbox`%s",
				a.policyFile, f.tool, hint.Choices(f.tool, p.SandboxTools()))
		}
		s.Sandbox = tool.Sandbox
		maps.Copy(s.Files, tool.Files)
	}
	s.Runtime, s.CPUs, s.Timeout = cmp.Or(f.runtime, s.Runtime), cmp.Or(f.cpus, s.CPUs), cmp.Or(f.timeout, s.Timeout)
	s.Language = cmp.Or(f.language, s.Language)
	if s.Language == "" {
		return nil, errors.New("neither the script's name nor its first line tells its language; " +
			"give --language python or --language shell")
	}
	if f.memory != "" {
		s.Memory = yamldoc.ParseSize(f.memory)
		if s.Memory < 16e6 || s.Memory > 64<<30 {
			return nil, errors.New("--memory must be a size from 16MB to 64GiB")
		}
	}
	for _, path := range f.files {
		name := filepath.Base(path)
		if s.Files[name] != "" {
			return nil, fmt.Errorf("two files are named %s; rename one", name)
		}
		s.Files[name] = path
	}
	return s, nil
}

func (a *app) printRun(path string, s *settings.Sandbox, result sandbox.Result) (failed error) {
	for _, key := range result.Isolation.Unenforced {
		a.warnf("tollbar: warning: %s", unenforced(key))
	}
	if result.ExitCode != 0 {
		failed = errNo
	}
	if a.json {
		return cmp.Or(a.printJSON(struct {
			ID string `json:"id"`
			sandbox.Result
			Isolation sandbox.Isolation `json:"isolation"`
		}{path, result, result.Isolation}), failed)
	}
	if err := errors.Join(relayOutput(a.stdout, result.Stdout), relayOutput(a.stderr, result.Stderr)); err != nil {
		return err
	}
	if failed != nil {
		if result.Stderr != "" && !strings.HasSuffix(result.Stderr, "\n") {
			a.warnf("")
		}
		a.warnf("tollbar: the script %s", ending(s, result))
	}
	return failed
}

func ending(s *settings.Sandbox, result sandbox.Result) string {
	switch {
	case result.OutOfMemory:
		return fmt.Sprintf("ran out of its %.0fMB of memory", float64(s.Memory)/1e6)
	case result.TimedOut:
		return "timed out after " + hint.Duration(s.Timeout)
	case result.OutputCut:
		return fmt.Sprintf("printed more than %d bytes, so its output was cut", s.Output)
	}
	return fmt.Sprintf("exited with code %d", result.ExitCode)
}

func unenforced(key string) string {
	return fmt.Sprintf("the limit on %s is not enforced; that needs root, or a cgroup that this user may write", key)
}

// relayOutput writes a script's output. On a terminal, that may move the cursor only by new lines and tabs.
func relayOutput(to io.Writer, text string) error {
	if isTerminal(to) {
		text = plainText(text)
	}
	_, err := io.WriteString(to, text)
	return err
}

func plainText(text string) string {
	return withinLine().ReplaceAllStringFunc(text, hint.Printable)
}
