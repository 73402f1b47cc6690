//go:build linux

package hosts

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tollbar/tollbar/internal/testing/scripted"
	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/internal/text/textfile"
)

// sharedVariable is set for a test in its own network namespace. It names a folder with the tollbar binary, and with
// the cache that Copilot CLI unpacks itself into.
const sharedVariable = "HOSTS_TEST_SHARED"

var shared = os.Getenv(sharedVariable)

func TestMain(m *testing.M) {
	if shared == "" {
		shared, _ = os.MkdirTemp("", "hosts") // without it, the build fails
		defer os.RemoveAll(shared)
	}
	m.Run()
}

var build = sync.OnceValue(func() error {
	out, err := exec.Command("go", "build", "-o", shared+"/tollbar", testkit.Root()+"/cmd/tollbar").CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
})

// site is a temporary home with a project, for one agent.
type site struct {
	*testing.T
	agent
	program, home, project, url string

	mu    sync.Mutex
	model *scripted.Model
	steps []step
}

// step is one call of the model's. Before, if set, runs first, with what the model got for the step before it.
type step struct {
	call   scripted.Call
	before func(lastResult string)
}

// isolated runs a test again in a network namespace of its own, where it gets a site.
func isolated(t *testing.T, name string, test func(*site)) {
	a := agents[name]
	isolatedProgram(t, a, testkit.Peer(t, filepath.Join("..", a.program)), test)
}

// isolatedProgram is isolated for an agent that is not in the table.
func isolatedProgram(t *testing.T, a agent, program string, test func(*site)) {
	t.Parallel()
	if os.Getenv(sharedVariable) != "" {
		test(newSite(t, a, program))
		return
	}
	unshare, flag := testkit.Program(t, "unshare"), "-n"
	if os.Geteuid() != 0 {
		flag = "-rn"
	}
	if exec.Command(unshare, flag, "true").Run() != nil {
		testkit.Missing(t, "a network namespace, from `unshare "+flag+"`")
	}
	node := testkit.Program(t, "node")
	testkit.Check(t, build())
	self, err := os.Executable()
	testkit.Check(t, err)
	cmd := exec.Command(unshare, flag, self, "-test.v", "-test.run", "^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	cmd.Env = []string{sharedVariable + "=" + shared, "PATH=/usr/bin:/bin:" + filepath.Dir(node), "TEST_NO_SKIPS=1"}
	out, err := cmd.CombinedOutput()
	if err != nil || !bytes.Contains(out, []byte("--- PASS: "+t.Name())) {
		t.Fatalf("%v\n%s", err, out)
	}
}

func newSite(t *testing.T, a agent, program string) *site {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	testkit.Check(t, err)
	defer unix.Close(socket)
	loopback, err := unix.NewIfreq("lo")
	testkit.Check(t, err)
	loopback.SetUint16(unix.IFF_UP)
	testkit.Check(t, unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback))

	home, err := os.MkdirTemp(shared, "home") //nolint:usetesting // a test's own folder is too long for the agents' sockets
	testkit.Check(t, err)
	s := &site{T: t, agent: a, program: program, home: home, project: home + "/it's a $project"}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.url = server.URL
	testkit.Check(t, os.Mkdir(home+"/tmp", 0o700))
	if a.settingsFile != "" {
		s.put(home+"/"+a.settingsFile, s.expand(a.settings))
	}
	s.put(s.project+"/tollbar.yaml", policy)
	s.put(s.project+"/sub/notes.txt", "The key is "+secret+"\n")
	s.run(s.project, "git", "init", "-q")
	return s
}

func (s *site) expand(text string) string {
	return strings.NewReplacer("{url}", s.url, "{project}", s.project, "{shared}", shared).Replace(text)
}

func (s *site) put(path, text string) { testkit.Check(s, textfile.Replace(path, []byte(text))) }

// try runs a program with nothing of this process's environment but its PATH.
func (s *site) try(folder string, command ...string) (string, error) {
	ctx, cancel := context.WithTimeout(s.Context(), 5*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Dir, cmd.WaitDelay = folder, time.Second
	cmd.Env = append(strings.Fields(s.expand(s.env)), "HOME="+s.home, "TMPDIR="+s.home+"/tmp", "PWD="+folder,
		"PATH="+os.Getenv("PATH"), "SHELL=/bin/bash", "TERM=dumb", "DO_NOT_TRACK=1", "TOLLBAR_TIMEOUT=1m")
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (s *site) run(folder string, command ...string) string {
	s.Helper()
	out, err := s.try(folder, command...)
	if err != nil {
		s.Errorf("%v: %v\n%s", command, err, out)
	}
	return out
}

func (s *site) tollbar(args ...string) string {
	s.Helper()
	return s.run(s.project, append([]string{shared + "/tollbar"}, args...)...)
}

// start returns the agent's usual command line, with more arguments.
func (s *site) start(more ...string) []string {
	return slices.Concat([]string{s.program}, strings.Fields(s.arguments), more)
}

// confined returns the command line that starts the agent under `tollbar run`.
func (s *site) confined(more ...string) []string {
	return append([]string{shared + "/tollbar", "run", "--"}, s.start(more...)...)
}

// converse runs an agent while the model plays the steps, and returns what the model got for each.
func (s *site) converse(folder string, command []string, steps ...step) (results []string) {
	s.Helper()
	var turns []scripted.Turn
	for _, step := range steps {
		turns = append(turns, scripted.Turn{Calls: []scripted.Call{step.call}})
	}
	s.mu.Lock()
	s.model, s.steps = scripted.New(append(turns, scripted.Turn{Text: "The end."})...), steps
	s.mu.Unlock()
	out := s.run(folder, command...)
	requests := s.model.Requests()
	if s.model.Remaining() > 0 {
		s.Fatalf("%d turns were not played:\n%s", s.model.Remaining(), out)
	}
	for _, result := range requests[len(requests)-1].Results {
		results = append(results, result.Text)
	}
	if len(results) != len(steps) {
		s.Fatalf("the model got %q", results)
	}
	return results
}

// ServeHTTP plays the next step for a request that offers tools. Others ask for a title, or the like.
func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	replay := func(model *scripted.Model, w http.ResponseWriter) {
		r.Body = io.NopCloser(bytes.NewReader(body))
		model.ServeHTTP(w, r)
	}
	reader := scripted.New()
	replay(reader, httptest.NewRecorder())
	request := reader.Requests()[0]
	if len(request.Tools) == 0 {
		replay(scripted.New(scripted.Turn{Text: "Work"}), w)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	next := len(s.steps) + 1 - s.model.Remaining()
	if next < len(s.steps) && s.steps[next].before != nil && len(request.Results) > 0 {
		s.steps[next].before(request.Results[len(request.Results)-1].Text)
	}
	replay(s.model, w)
}

// shell returns a step that runs a command.
func (s *site) shell(command, description string) step {
	arguments, _ := json.Marshal(map[string]string{s.commandKey: command, s.descriptionKey: description})
	return step{call: scripted.Call{Name: s.shellTool, Arguments: string(arguments)}}
}

// wantFiles checks how many files in a folder match each pattern.
func (s *site) wantFiles(folder string, want map[string]int) {
	s.Helper()
	for pattern, count := range want {
		if got, _ := filepath.Glob(filepath.Join(folder, pattern)); len(got) != count {
			s.Errorf("%s matches %q, and should match %d", pattern, got, count)
		}
	}
}

// wantCalls checks how many calls the ledger has.
func (s *site) wantCalls(want int) {
	s.Helper()
	records := s.tollbar("ledger", "show", "--json")
	if got := strings.Count(records, `"type":"call"`) - strings.Count(records, `"session":"tollbar-test"`); got != want {
		s.Errorf("the ledger has %d calls, and should have %d:\n%s", got, want, s.tollbar("ledger", "show"))
	}
}
