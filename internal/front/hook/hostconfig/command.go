package hostconfig

import (
	"bytes"
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/tailscale/hujson"
	"mvdan.cc/sh/v3/syntax"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/front/hook"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/jsonedit"
	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

// Command is one way to run `tollbar hook`.
type Command struct {
	Program string
	Flags   map[string]string
}

// Every flag that has an effect is written, even if it is empty. Else its variable would
// count, and a host may load variables from a file in the project.
var (
	localFlags = []string{
		"policy", "definitions", "state", "key-dir", "agent", "user", "grant", "session", "server", "timeout",
	}
	remoteFlags = []string{"server", "token-file", "timeout"}
)

func (c Command) flagNames() []string {
	names := localFlags
	if c.Flags["server"] != "" {
		names = remoteFlags
	}
	if c.Flags["log-format"] != "" { // its variable changes no answer, and sends nothing anywhere
		return slices.Concat(names, []string{"log-format"})
	}
	return names
}

// shown returns a flag's value for a message. A typed one may have a password.
func (c Command) shown(name string) string {
	if u, err := url.Parse(c.Flags[name]); err == nil && u.User != nil {
		return u.Redacted()
	}
	return c.Flags[name]
}

// Changes names each flag that differs in next.
func (c Command) Changes(next Command) (changes []string) {
	for _, name := range slices.Concat(localFlags, []string{"token-file", "log-format"}) {
		if c.Flags[name] != next.Flags[name] {
			changes = append(changes, fmt.Sprintf("--%s changes from %q to %q.", name, c.shown(name), next.shown(name)))
		}
	}
	return changes
}

// installLine returns what a person types to install c.
func (h *Host) installLine(c Command, global bool) string {
	words := []string{ownName, "hook", "install", h.Name}
	if global {
		words = append(words, "--global")
	}
	for _, name := range c.flagNames() {
		if c.Flags[name] != "" {
			words = append(words, "--"+name+"="+quote(c.shown(name)))
		}
	}
	return strings.Join(words, " ")
}

// timeout returns how long the hook works before it gives up and refuses.
func (c Command) timeout() time.Duration {
	if length, err := yamldoc.ParseDuration(c.Flags["timeout"]); err == nil {
		return length
	}
	return hook.Deadline
}

// The parts of a line around the hook and the refusal. The shell holds the answer back, since a hook may die
// after giving it, and some hosts take two answers for consent. The eval hides the variable from the host: see quote.
const (
	capture   = "answer=$("
	otherwise = ") || answer="
	printOne  = `; eval 'printf %s "$''answer"'`
)

// line returns the shell command for one event, with no guard.
// A program that is missing or crashes cannot refuse, so the shell does.
func (h *Host) line(c Command, moment int) string {
	words := []string{quote(c.Program), "hook", h.Name}
	if h.isLaunched { // the gate at the socket has its own flags
		words = append(words, "--timeout="+c.timeout().String())
	} else {
		for _, name := range c.flagNames() {
			words = append(words, "--"+name+"="+quote(c.Flags[name]))
		}
	}
	refusal := hook.Refusal(h.Name, h.sample(moment), "its program is missing or has crashed; run tollbar doctor")
	return capture + strings.Join(words, " ") + otherwise + quote(string(bytes.TrimSpace(refusal))) + printOne
}

var plain = lazy.Regexp(`^[\w/.,:@+-]+$`)

// quote quotes a word for a POSIX shell. It ends the quotes after each $, since some hosts replace $NAME before any
// shell sees it.
func quote(word string) string {
	if plain().MatchString(word) {
		return word
	}
	return "'" + strings.NewReplacer("'", `'\''`, "$", "$''").Replace(word) + "'"
}

// parse recognises a line that runs our hook and nothing else, whether it was installed or typed.
func (h *Host) parse(line string, args ...string) (c Command, isOurs bool) {
	line, fits := h.withoutGuard(line)
	if !fits {
		return c, false
	}
	end := strings.LastIndex(line, otherwise)
	isWrapped := strings.HasPrefix(line, capture) && end > 0 && strings.HasSuffix(line, printOne)
	if isWrapped {
		line = line[len(capture):end]
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(line), "")
	if err != nil || len(file.Stmts) != 1 {
		return c, false
	}
	first := file.Stmts[0]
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
		if name == "grant" && c.Flags[name] != "" { // it may be repeated
			value = c.Flags[name] + "," + value
		}
		c.Flags[name] = value
	}
	isNamed := strings.TrimSuffix(filepath.Base(c.Program), ".exe") == ownName
	return c, isNamed || isWrapped &&
		slices.ContainsFunc(words, func(word string) bool { return strings.HasPrefix(word, "--server=") })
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
		return fmt.Errorf("the installed command needs a POSIX shell, which %s does not use on Windows; "+
			"install in WSL, or add `tollbar hook %[1]s` to its settings yourself", h.Name)
	}
	return nil
}

// OwnProgram returns this program's path. It prefers the one that was typed, which may be a link that outlasts an
// upgrade.
func OwnProgram() (string, error) {
	if path, err := exec.LookPath(os.Args[0]); err == nil && isOwnProgram(path) {
		return filepath.Abs(path)
	}
	return os.Executable()
}

func isOwnProgram(path string) bool {
	self, _ := os.Executable() // without it, the next step fails
	own, noOwn := os.Stat(self)
	other, noOther := os.Stat(path)
	return noOwn == nil && noOther == nil && os.SameFile(own, other)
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
		if text := jsonedit.Text(v); len(text) > len(reason) {
			reason = text
		}
	}
	return reason
}
