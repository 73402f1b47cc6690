package hostconfig

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/tailscale/hujson"
	"mvdan.cc/sh/v3/syntax"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/front/hook"
	"github.com/tollbar/tollbar/internal/hint"
	"github.com/tollbar/tollbar/internal/yamldoc"
)

// Command is one way to run `tollbar hook`.
type Command struct {
	Program string
	Flags   map[string]string
}

// Every flag that has an effect is written, even if it is empty. Else its variable would
// count, and a host may load variables from a file in the project.
var (
	localFlags  = []string{"policy", "definitions", "state", "key-dir", "agent", "user", "grant", "session", "server", "timeout"}
	remoteFlags = []string{"server", "token-file", "timeout"}
)

// timeout is when the hook gives up and refuses.
func (c Command) timeout() time.Duration {
	if length, err := yamldoc.ParseDuration(c.Flags["timeout"]); err == nil {
		return length
	}
	return hook.Deadline
}

// line is the shell command for one event. A program that is missing or crashes cannot refuse, so the shell does.
func (h *Host) line(c Command, moment int) string {
	words, names := []string{quote(c.Program), "hook", h.Name}, localFlags
	if c.Flags["server"] != "" {
		names = remoteFlags
	}
	for _, name := range names {
		words = append(words, "--"+name+"="+quote(c.Flags[name]))
	}
	refusal := hook.Refusal(h.Name, h.sample(moment), "its program is missing or has crashed; run tollbar doctor")
	return strings.Join(words, " ") + " || printf '%s' " + quote(string(bytes.TrimSpace(refusal)))
}

var plain = regexp.MustCompile(`^[\w/.,:@+-]+$`)

// quote ends the quotes after each $, since some hosts replace $NAME before any shell sees it.
func quote(word string) string {
	if plain.MatchString(word) {
		return word
	}
	return "'" + strings.NewReplacer("'", `'\''`, "$", "$''").Replace(word) + "'"
}

// parse recognises a line that runs our hook and nothing else, whether it was installed or typed.
func (h *Host) parse(line string, args ...string) (c Command, isOurs bool) {
	file, err := syntax.NewParser().Parse(strings.NewReader(line), "")
	if err != nil || len(file.Stmts) != 1 {
		return c, false
	}
	first, isWrapped := file.Stmts[0], false
	if either, is := first.Cmd.(*syntax.BinaryCmd); is && either.Op == syntax.OrStmt {
		fallback := wordsOf(either.Y)
		first, isWrapped = either.X, len(fallback) == 3 && fallback[0] == "printf"
	}
	words := append(wordsOf(first), args...)
	if len(words) < 3 || words[1] != "hook" || words[2] != h.Name {
		return c, false
	}
	c = Command{words[0], map[string]string{}}
	for rest := append(words[3:], ""); len(rest) > 1; rest = rest[1:] {
		name, value, isJoined := strings.Cut(strings.TrimPrefix(rest[0], "--"), "=")
		if !isJoined {
			value, rest = rest[1], rest[1:]
		}
		c.Flags[name] = value
	}
	isNamed := strings.TrimSuffix(filepath.Base(c.Program), ".exe") == ownName
	return c, isNamed || isWrapped && slices.ContainsFunc(words, func(word string) bool { return strings.HasPrefix(word, "--server=") })
}

// wordsOf removes the quotes of a simple command, and expands nothing.
func wordsOf(statement *syntax.Stmt) (words []string) {
	call, is := statement.Cmd.(*syntax.CallExpr)
	if !is {
		return nil
	}
	for _, word := range call.Args {
		text := ""
		syntax.Walk(word, func(node syntax.Node) bool {
			switch part := node.(type) {
			case *syntax.Lit:
				text += strings.ReplaceAll(part.Value, `\'`, "'")
			case *syntax.SglQuoted:
				text += part.Value
			}
			return true
		})
		words = append(words, text)
	}
	return words
}

// CheckShell fails where the host would not give the command to a POSIX shell.
func (h *Host) CheckShell() error {
	if runtime.GOOS == "windows" && h.Name != "claude-code" {
		return fmt.Errorf("the installed command needs a POSIX shell, which %s does not use on Windows; install in WSL, or add `tollbar hook %[1]s` to its settings yourself", h.Name)
	}
	return nil
}

// Prove sends a test event through the host's shell, and fails unless a gate answers it.
func (h *Host) Prove(ctx context.Context, c Command) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout()+margin)
	defer cancel()
	cmd := exec.CommandContext(ctx, h.shell, "-c", h.line(c, beforeTool))
	cmd.Stdin, cmd.WaitDelay = bytes.NewReader(h.sample(beforeTool)), time.Second
	out, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("the test event could not be run with %s: %w", h.shell, err)
	}
	reason := reasonIn(out)
	if !strings.HasPrefix(reason, "Refused ("+string(event.RequestInvalid)+")") {
		return fmt.Errorf("no gate answered the test event: %s", hint.Clip(reason, 2000))
	}
	return nil
}

// reasonIn returns the longest text in an answer, which is the reason in every host's form.
func reasonIn(answer []byte) (reason string) {
	tree, err := hujson.Parse(answer)
	if err != nil {
		return fmt.Sprintf("the answer was %q", answer)
	}
	for v := range tree.All() {
		if text := textOf(v); len(text) > len(reason) {
			reason = text
		}
	}
	return reason
}
