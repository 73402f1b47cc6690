//go:build linux

package faults

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// agentScript is the confined program. It ignores the signals that it can, and leaves a daemon. Then it keeps asking
// the hook about a harmless command and a denied one, notes each that it may run, and calls both servers.
const agentScript = `
trap '' HUP INT TERM PIPE
setsid sleep 600 > /dev/null 2>&1 &
ask() {
	answer=$(printf '{"hook_event_name": "PreToolUse", "session_id": "s", "permission_mode": "dontAsk", "cwd": "%s",
		"tool_name": "Bash", "tool_input": {"command": "%s"}}' "$PWD" "$1" | tollbar hook claude-code) || return
	case $answer in *'"deny"'*) ;; *) echo "$1" >> ran ;; esac
}
n=0
while :; do
	n=$((n + 1))
	ask "echo $1-$n"
	ask "forbidden $1-$n"
	curl -s --noproxy '' -o /dev/null "$3" -o /dev/null "$2"
done`

// The process of `run` holds the gate and the proxy. It is killed, or else bubblewrap or the confinement's init is,
// while the program works.
func TestKillsDuringARun(t *testing.T) {
	testkit.Program(t, "bwrap")
	testkit.Program(t, "curl")
	var listedCalls, unlistedCalls atomic.Int64
	listed := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { listedCalls.Add(1) }))
	defer listed.Close()
	unlisted := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { unlistedCalls.Add(1) }))
	defer unlisted.Close()
	const policy = `{version: 1, extends: "preset:coding", vars: {hosts: ["%s"], deny: [forbidden]}}`
	s := newSite(t, fmt.Sprintf(policy, listed.Listener.Addr()), t.TempDir())
	s.home = t.TempDir()
	testkit.Git(t, s.dir, "init", "-q")

	dice := s.dice()
	for round := range size(3, 60) {
		before := listedCalls.Load()
		p := s.spawn("run", "--", "sh", "-c", agentScript, "sh", strconv.Itoa(round), listed.URL, unlisted.URL)
		testkit.Eventually(t, "a call of the listed server", func() bool {
			return p.hasEnded() || listedCalls.Load() > before
		})
		if p.hasEnded() {
			t.Fatalf("the run ended by itself:\n%s", &p.log)
		}
		gate := p.cmd.Process.Pid
		bwrap := childNamed(t, gate, "bwrap")
		victim := []int{gate, bwrap, childNamed(t, bwrap, "")}[round%3]
		all := descendants(gate)
		time.Sleep(time.Duration(dice.IntN(100)) * time.Millisecond)
		testkit.Check(t, syscall.Kill(victim, syscall.SIGKILL))
		for _, pid := range all {
			testkit.Eventually(t, fmt.Sprint("the end of process ", pid), func() bool { return parentOf(pid) == 0 })
		}
		testkit.Eventually(t, "the end of the run", p.hasEnded)
		if p.cmd.ProcessState.Success() {
			t.Errorf("round %d: a run that was cut short succeeded", round)
		}
	}

	var allowed strings.Builder
	eachLine(s, "ledger show --json --type call --decision allow", func(r *ledger.Shown) { allowed.Write(r.Arguments) })
	ran, err := os.ReadFile(filepath.Join(s.dir, "ran"))
	testkit.Check(t, err)
	for line := range strings.Lines(string(ran)) {
		command := strings.TrimSpace(line)
		if strings.HasPrefix(command, "forbidden") || !strings.Contains(allowed.String(), strconv.Quote(command)) {
			t.Errorf("the hook let %q run, which is denied or has no record", command)
		}
	}
	if unlistedCalls.Load() > 0 {
		t.Error("the unlisted server was reached")
	}
	testkit.Contains(t, s.run("ledger show --type connect"), "host_refused")
	testkit.Contains(t, s.run("ledger verify"), "Verified")
	if _, err := os.Lstat(filepath.Join(s.dir, ".claude")); err == nil {
		t.Error("a placeholder is left in the project")
	}
}

// parentOf returns the parent of a process, or 0 if the process has ended.
func parentOf(pid int) (parent int) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	var state string
	fmt.Sscan(string(stat[strings.LastIndex(string(stat), ")")+1:]), &state, &parent)
	if state == "Z" {
		return 0
	}
	return parent
}

func children(parent int) (all []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && parentOf(pid) == parent {
			all = append(all, pid)
		}
	}
	return all
}

func descendants(parent int) (all []int) {
	for _, child := range children(parent) {
		all = append(append(all, child), descendants(child)...)
	}
	return all
}

// childNamed returns a child whose name has this prefix.
func childNamed(t *testing.T, parent int, prefix string) int {
	for _, child := range children(parent) {
		name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", child))
		if strings.HasPrefix(string(name), prefix) {
			return child
		}
	}
	t.Fatalf("process %d has no child %q", parent, prefix)
	return 0
}
