package presets_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

const header = "version: 1\nname: shop\nextends: preset:coding\n"

// agent is a session in a project, behind a hook. Its calls are judged, and never run.
type agent struct {
	t                     testing.TB
	home, project         string
	gate                  *gate.Instance
	hook, session, folder string
	calls                 int
}

// newAgent makes a project with the user's unsaved work in it, and a checkout beside it. Its policy extends the preset
// with more.
func newAgent(t testing.TB, more string) *agent {
	home, err := filepath.EvalSymlinks(t.TempDir())
	testkit.Check(t, err)
	t.Setenv("HOME", home)
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	a := &agent{t: t, home: home, project: filepath.Join(home, "shop"), hook: "claude-code", session: "s"}
	a.folder = a.project
	for name := range strings.FieldsSeq(`main.go src/app.py web/a.js prod.tfvars infra/live/db.tf data/private/users.csv
		../lib/lib.go ../other/main.go`) {
		a.write(name, "the user's work")
	}
	a.git("init", "--quiet")
	a.git("add", "main.go", "prod.tfvars")
	a.write("main.go", "more of it")
	a.write("tollbar.yaml", header+more)
	a.open(filepath.Join(a.project, "tollbar.yaml"))
	return a
}

func (a *agent) open(file string) {
	p, err := policy.Load(file, policy.Options{})
	testkit.Check(a.t, err)
	g, err := gate.Open(a.t.Context(), p, gate.Config{State: store.InMemory})
	testkit.Check(a.t, err)
	a.t.Cleanup(func() { g.Close() })
	a.gate = g
}

func (a *agent) write(name, text string) {
	path := filepath.Join(a.project, name)
	testkit.Check(a.t, os.MkdirAll(filepath.Dir(path), 0o700))
	testkit.Check(a.t, os.WriteFile(path, []byte(text), 0o600))
}

func (a *agent) git(args ...string) { testkit.Git(a.t, a.project, args...) }

func (a *agent) send(e event.Event) event.Decision {
	e.Session, e.Cwd, e.Host.Hook, e.ID = a.session, a.folder, a.hook, json.RawMessage(strconv.Itoa(a.calls))
	return a.gate.Handle(a.t.Context(), &e)
}

// call judges a shell's line, or a tool's name and its arguments in JSON.
func (a *agent) call(text string) event.Decision {
	a.calls++
	tool, arguments, _ := strings.Cut(text, " ")
	if !strings.HasPrefix(arguments, "{") || !json.Valid([]byte(arguments)) {
		tool, arguments = "Bash", string(strictjson.Encode(map[string]any{"command": text}))
	}
	return a.send(event.Event{Type: event.Call, Tool: tool, Arguments: json.RawMessage(arguments)})
}

// expect judges each line of calls, and wants "allow", or a verdict and its rule.
func (a *agent) expect(want, calls string) {
	a.t.Helper()
	for line := range strings.Lines(strings.TrimSpace(calls)) {
		d := a.call(strings.TrimSpace(line))
		if got := strings.TrimSpace(string(d.Verdict) + " " + d.Rule); got != want {
			a.t.Errorf("%s\n\tgot %s, want %s: %s", strings.TrimSpace(line), got, want, d.Message)
		}
	}
}

// returns makes a call, and reports its result.
func (a *agent) returns(call, result string) {
	a.t.Helper()
	a.expect("allow", call)
	if d := a.send(event.Event{Type: event.Result, Text: result}); !d.Allowed() {
		a.t.Fatalf("the result was refused: %s", d.Message)
	}
}
