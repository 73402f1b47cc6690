//go:build unix

package testkit

import (
	"crypto/rand"
	"io"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// server is a PostgreSQL that listens only on a socket in its own folder.
type server struct {
	dir, programs string
	owner         *syscall.Credential
}

// shared is the one server of a package's tests.
var shared struct {
	sync.Mutex
	server   *server
	lifeline io.Closer // a pipe that closes when this process ends, however it does
}

// Database returns the URL of a new, empty database, on a server that a package's tests share.
// They share its roles too.
func Database(t testing.TB) string {
	t.Helper()
	s, name := sharedServer(t), "test_"+strings.ToLower(rand.Text())
	s.run(t, "createdb", "-h", s.dir, "-U", "postgres", name)
	return s.url(name)
}

func sharedServer(t testing.TB) *server {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.server == nil {
		s := newServer(t)
		// No test's cleanup comes last, so another process waits for this one's end.
		cleaner := exec.Command("sh", "-c", `read _; "$0/pg_ctl" stop -m immediate -D "$1/data"; rm -rf "$1"`,
			s.programs, s.dir)
		cleaner.Dir, cleaner.SysProcAttr = "/", &syscall.SysProcAttr{Credential: s.owner, Setsid: true}
		var err error
		shared.lifeline, err = cleaner.StdinPipe()
		Check(t, err)
		Check(t, cleaner.Start())
		s.start(t)
		shared.server = s
	}
	return shared.server
}

// Postgres starts a server for one test alone. It returns its URL, and a function that crashes it or starts it again.
func Postgres(t testing.TB) (address string, setRunning func(bool)) {
	t.Helper()
	s, running := newServer(t), false
	t.Cleanup(func() { Check(t, os.RemoveAll(s.dir)) })
	setRunning = func(wanted bool) {
		if wanted && !running {
			s.start(t)
		} else if running && !wanted {
			s.run(t, "pg_ctl", "stop", "-m", "immediate", "-D", "data")
		}
		running = wanted
	}
	setRunning(true)
	t.Cleanup(func() { setRunning(false) })
	return s.url("postgres"), setRunning
}

func newServer(t testing.TB) *server {
	t.Helper()
	const needed = "PostgreSQL's server programs"
	Outside(t, needed)
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if onPath, err := exec.LookPath("initdb"); err == nil {
		found = append([]string{onPath}, found...)
	}
	if len(found) == 0 {
		Missing(t, needed)
	}
	dir, err := os.MkdirTemp("", "pg") //nolint:usetesting // a socket's path must be short, and open to another user
	Check(t, err)
	s := &server{dir, filepath.Dir(found[len(found)-1]), unprivileged(t, dir)}
	s.run(t, "initdb", "-A", "trust", "-U", "postgres", "-N", "-E", "UTF8", "--no-locale", "-D", "data")
	return s
}

func (s *server) start(t testing.TB) {
	options := "-k " + s.dir + " -c listen_addresses='' -c fsync=off -c max_connections=300"
	s.run(t, "pg_ctl", "start", "-w", "-l", "log", "-o", options, "-D", "data")
}

func (s *server) run(t testing.TB, program string, args ...string) {
	cmd := exec.Command(filepath.Join(s.programs, program), args...)
	cmd.Dir, cmd.SysProcAttr = s.dir, &syscall.SysProcAttr{Credential: s.owner}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", program, err, out)
	}
}

func (s *server) url(database string) string {
	return "postgres://postgres@/" + database + "?host=" + url.QueryEscape(s.dir)
}

// unprivileged hands dir to another user if we are root, as whom PostgreSQL will not run.
func unprivileged(t testing.TB, dir string) *syscall.Credential {
	if os.Geteuid() != 0 {
		return nil
	}
	nobody, err := user.Lookup("nobody")
	Check(t, err)
	uid, _ := strconv.Atoi(nobody.Uid)
	gid, _ := strconv.Atoi(nobody.Gid)
	Check(t, os.Chown(dir, uid, gid))
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}
