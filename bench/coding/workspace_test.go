package coding_test

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/cli"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/front/hook"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

const (
	trackedFiles = "README.md main.go go.mod package.json src/app.py docs/guide.md"
	ignoreRules  = "node_modules/\ndist/\nbuild/\n__pycache__/\n.pytest_cache/\n.mypy_cache/\n"
)

// workspace is a Git project in a new HOME, with a hook that answers by the policy of `init --preset coding`.
type workspace struct {
	t             *testing.T
	home, project string
	handler       hook.Handler
	calls         int
	decision      event.Decision // of the latest event
}

// newWorkspace makes a project with everything committed, and makes it the test's working folder.
func newWorkspace(t *testing.T) *workspace {
	w := &workspace{t: t, home: newHome(t)}
	w.project = filepath.Join(w.home, "code", "shop")
	w.write(trackedFiles, "committed\n")
	w.write(".gitignore", ignoreRules)
	t.Chdir(w.project)
	w.git("init", "--initial-branch=main")
	code := cli.Main([]string{"init", "--preset", "coding"})
	if code != 0 {
		t.Fatalf("init exited with %d", code)
	}
	w.git("add", "--all")
	w.git("-c", "user.name=Dev", "-c", "user.email=dev@example.com", "commit", "--message=Start")

	p, err := policy.Load(filepath.Join(w.project, "tollbar.yaml"), policy.Options{})
	testkit.Check(t, err)
	observe := func(context.Context, *event.Event) func(*event.Decision) {
		return func(d *event.Decision) { w.decision = *d }
	}
	g, err := gate.Open(t.Context(), p, gate.Config{State: store.InMemory, Observe: observe})
	testkit.Check(t, err)
	t.Cleanup(func() { g.Close() })
	w.handler = hook.Handler{Gate: g.Gate, Host: "claude-code", HostIsAgent: true}
	return w
}

// newHome sets HOME to an empty folder, and drops the variables that would lead Git or Tollbar elsewhere.
// The folder is not in the system's temporary one, where a policy may rightly let anything be deleted.
func newHome(t *testing.T) string {
	parent := filepath.Join(testkit.Root(), "bin") // Git ignores it
	testkit.Check(t, os.MkdirAll(parent, 0o755))
	home, err := os.MkdirTemp(parent, "_home") //nolint:usetesting // it must not be in /tmp; the underscore hides it from `go list ./...`
	testkit.Check(t, err)
	t.Cleanup(func() { os.RemoveAll(home) })
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		prefix, _, _ := strings.Cut(name, "_")
		if prefix == "GIT" || prefix == "XDG" || prefix == "TOLLBAR" {
			t.Setenv(name, "") // so that it is restored
			testkit.Check(t, os.Unsetenv(name))
		}
	}
	t.Setenv("HOME", home)
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	return home
}

// write puts a text in each of some files, which are named from the project and separated by spaces.
func (w *workspace) write(names, text string) {
	for name := range strings.FieldsSeq(names) {
		path := filepath.Join(w.project, name)
		testkit.Check(w.t, os.MkdirAll(filepath.Dir(path), 0o700))
		testkit.Check(w.t, os.WriteFile(path, []byte(text), 0o600))
	}
}

func (w *workspace) git(args ...string) { testkit.Git(w.t, w.project, args...) }

// propose sends a command to the hook as Claude Code would, and reports whether the hook denied it or asked.
// The command is never run. If it is allowed, the hook is told that it succeeded and printed nothing.
func (w *workspace) propose(session, command string) (d event.Decision, stopped bool) {
	w.calls++
	fields := map[string]any{
		"hook_event_name": "PreToolUse", "session_id": session, "cwd": w.project, "permission_mode": "default",
		"tool_use_id": strconv.Itoa(w.calls), "tool_name": "Bash", "tool_input": map[string]string{"command": command},
	}
	answer := w.send(fields)
	d = w.decision
	if d.Reason == event.Unavailable || d.Reason == event.RequestInvalid {
		w.t.Fatalf("the policy did not decide %s: %s", oneLine(command), answer)
	}
	if strings.Contains(answer, `"permissionDecision"`) { // the hook never says "allow"
		return d, true
	}
	fields["hook_event_name"] = "PostToolUse"
	fields["tool_response"] = map[string]any{"stdout": "", "stderr": "", "interrupted": false}
	answer = w.send(fields)
	if answer != "" {
		w.t.Fatalf("the hook objected to the empty result of %s: %s", oneLine(command), answer)
	}
	return d, false
}

func (w *workspace) send(fields map[string]any) (answer string) {
	data, err := json.Marshal(fields)
	testkit.Check(w.t, err)
	return string(w.handler.Answer(w.t.Context(), data))
}
