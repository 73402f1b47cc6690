package sandbox

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/tollbar/tollbar/internal/policy/settings"
	"github.com/tollbar/tollbar/internal/text/lazy"
)

// launcher returns the sandbox's first command, which says that it is ready and waits for a line that may hold an
// RLIMIT_AS. So the limits and the clock start with the script, and no script starts without them.
// RLIMIT_AS counts each thread's whole stack, so under it the launcher also cuts stacks to 1 MiB.
func (s *Settings) launcher() ([]string, error) {
	interpreter, err := s.interpreter()
	processes := s.Processes
	if s.Runtime == settings.Bubblewrap {
		processes++ // its own init
	}
	text := fmt.Sprintf(`command -v "$1" >/dev/null || { echo "there is no $1 in the sandbox" >&2; exit 1; }
ulimit -c 0 && ulimit -n %d && { ulimit -u %[2]d 2>/dev/null || ulimit -p %[2]d; } && echo && read -r kib || exit
[ -z "$kib" ] || { ulimit -s 1024 && ulimit -v "$kib"; } || exit
unset HOME PWD OLDPWD
exec "$@"`, maxOpen, processes)
	return append(append([]string{shell, "-c", text, "sandbox"}, interpreter...), s.script()), err
}

// mappedCode is the address space that an interpreter and its libraries take, which is not the script's memory.
const mappedCode = 16e6

// limits are those in force on one run.
type limits struct {
	isolation    Isolation
	cgroups      map[string]*cgroup // by their parents
	cpu          *cgroup
	exceeded     func() bool // whether it has used too much memory
	addressSpace string      // for the launcher
}

// enforce puts the processes of a sandbox that waits under limits, and notes which took hold.
func (s *Settings) enforce(dir, code string, pids []int) *limits {
	l := &limits{cgroups: map[string]*cgroup{}, exceeded: func() bool { return false }}
	l.isolation = Isolation{
		Code: fmt.Sprintf("%x", sha256.Sum256([]byte(code))), Runtime: s.Runtime, Limits: map[string]Limit{},
	}
	note := func(key string, value float64, by string) {
		if by == "" {
			l.isolation.Unenforced = append(l.isolation.Unenforced, key)
		} else {
			l.isolation.Limits[key] = Limit{json.Number(strconv.FormatFloat(value, 'f', -1, 64)), by}
		}
	}
	note("timeout", s.Timeout.Seconds(), "watchdog")
	note("output", float64(s.Output), "watchdog")
	note("processes", float64(s.Processes), "rlimit")

	by := ""
	if c := l.join(dir, "memory", pids); c != nil && c.limitMemory(s.Memory) == nil {
		by, l.exceeded = "cgroup", c.killedForMemory
	} else {
		// This limit is for each process, so alone it does not bound the run.
		l.addressSpace = fmt.Sprint((s.Memory + mappedCode) >> 10)
		if grown := gvisorMemory(pids); grown != nil {
			by, l.exceeded = "watchdog", func() bool { return grown() > s.Memory }
		}
	}
	note("memory", float64(s.Memory), by)

	by = ""
	if c := l.join(dir, "cpu", pids); c != nil && c.limitCPU(s.CPUs) == nil {
		by, l.cpu = "cgroup", c
	}
	note("cpus", s.CPUs, by)
	return l
}

// join returns a cgroup that has a controller and holds the processes, or nil.
func (l *limits) join(dir, controller string, pids []int) *cgroup {
	parent, v2 := cgroupParent(controller)
	if parent == "" || os.Symlink(parent, filepath.Join(dir, cgroupLink+controller)) != nil {
		return nil
	}
	if l.cgroups[parent] == nil {
		made, err := makeLockedDir(parent)
		if err != nil {
			return nil
		}
		l.cgroups[parent] = &cgroup{made, v2}
	}
	if l.cgroups[parent].add(pids) != nil {
		return nil
	}
	return l.cgroups[parent]
}

func (l *limits) release() {
	for _, c := range l.cgroups {
		removeCgroup(c.File)
	}
}

// refusedMemory matches what Python, a shell or a utility says when an allocation is refused. That kills nothing, so
// there is no other sign of it.
var refusedMemory = lazy.Regexp(`^[\w.]*MemoryError\b|` +
	`: (x[a-z]+alloc: .*cannot allocate \d+ bytes.*|memory exhausted|Out of space|` +
	`failed to map segment from shared object)$|\bCannot allocate memory$`)

func endsOutOfMemory(stderr string) bool {
	stderr = strings.TrimSpace(stderr)
	return refusedMemory().MatchString(stderr[strings.LastIndex(stderr, "\n")+1:])
}
