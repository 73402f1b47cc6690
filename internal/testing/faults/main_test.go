//go:build linux

package faults

import (
	"flag"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/tollbar/tollbar/internal/cli"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

var (
	seed = flag.Uint64("seed", 1, "chooses the calls and the moments of the faults; 0 picks a seed")
	long = flag.Bool("long", false, "run the long form of each fault")
)

// TestMain puts the commands on PATH, as processes of their own.
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){
		"tollbar": func() {
			go reportHeap()
			os.Exit(cli.Main(os.Args[1:]))
		},
		"notes-server": serveNotes,
	})
}

func size(quick, full int) int {
	if *long {
		return full
	}
	return quick
}

// site is a folder with a policy, in which commands run.
type site struct {
	t          *testing.T
	dir, state string
	home       string // has the keys
	seed       uint64
	streams    uint64
}

func newSite(t *testing.T, policy, state string) *site {
	s := &site{t: t, dir: testkit.Files(t, "tollbar.yaml", policy), state: state, seed: *seed}
	s.home = s.dir
	if s.seed == 0 {
		s.seed = rand.Uint64()
	}
	t.Logf("-seed %d", s.seed)
	return s
}

// dice gives each user its own stream, so that its choices do not depend on the others' timing.
func (s *site) dice() *rand.Rand {
	s.streams++
	return rand.New(rand.NewPCG(s.seed, s.streams))
}

func (s *site) command(args ...string) *exec.Cmd {
	cmd := exec.Command("tollbar", args...)
	cmd.Dir, cmd.Env = s.dir, []string{"HOME=" + s.home, "PATH=" + os.Getenv("PATH"), "TOLLBAR_STATE=" + s.state, "TOLLBAR_KEY_DIR=" + s.keyDir()}
	return cmd
}

func (s *site) keyDir() string { return s.home + "/keys" }

// run returns what a command prints. It must succeed.
func (s *site) run(line string) string {
	s.t.Helper()
	var said strings.Builder
	cmd := s.command(strings.Fields(line)...)
	cmd.Stderr = &said
	out, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("tollbar %s: %v\n%s%s", line, err, out, &said)
	}
	return strings.TrimSpace(string(out))
}

// server is a process that runs beside the test, most often of `tollbar serve`.
type server struct {
	t     *testing.T
	cmd   *exec.Cmd
	log   transcript
	ended chan struct{}
}

func (s *site) start(args ...string) *server {
	return s.spawn(append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...)
}

func (s *site) spawn(args ...string) *server {
	p := &server{t: s.t, cmd: s.command(args...), ended: make(chan struct{})}
	p.cmd.Stderr = &p.log
	testkit.Check(s.t, p.cmd.Start())
	go func() {
		p.cmd.Wait()
		close(p.ended)
	}()
	s.t.Cleanup(func() { p.end(syscall.SIGTERM) })
	return p
}

var listening = regexp.MustCompile(`listening on (http://[0-9.:]+)`)

// url waits until the server listens.
func (p *server) url() string {
	p.t.Helper()
	testkit.Eventually(p.t, "a server", func() bool {
		if p.hasEnded() {
			p.t.Fatalf("the server ended: %v\n%s", p.cmd.ProcessState, &p.log)
		}
		return listening.MatchString(p.log.String())
	})
	return listening.FindStringSubmatch(p.log.String())[1]
}

func (p *server) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// end reports whether it was the signal that ended the process.
func (p *server) end(signal syscall.Signal) bool {
	p.cmd.Process.Signal(signal)
	<-p.ended
	return p.cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() == signal
}
