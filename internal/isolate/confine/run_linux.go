package confine

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tollbar/tollbar/internal/isolate/confine/helper"
	"github.com/tollbar/tollbar/internal/isolate/egress"
)

// Check says, with the next step, why nothing can be confined here.
func Check() error { return helper.Check() }

// supervisor is the part of a run that stays outside.
type supervisor struct {
	Job
	janitor, init helper.Channel
	temporary     string // has the copies of files, and the one folder that the program sees
	shared        string
	terminal      *terminal
	signals       chan os.Signal
	listeners     []net.Listener
}

// Run starts the program on this process's standard streams, and returns its exit code, or 128 and the number of
// the signal that ended it. By then all that it started has ended too. After an error, it never started, or was ended.
func (l *Layout) Run(job Job) (code int, err error) {
	runtime.LockOSThread() // bwrap ends with the thread that started it
	defer runtime.UnlockOSThread()
	s := &supervisor{Job: job, signals: make(chan os.Signal, 16)}
	janitor, awaitJanitor, err := helper.StartJanitor()
	if err != nil {
		return 0, err
	}
	defer awaitJanitor()
	s.janitor = janitor
	bwrap, err := l.findBubblewrap()
	if err != nil {
		return 0, err
	}
	if err := s.share(); err != nil {
		return 0, err
	}
	if err := l.makeCopies(s.temporary); err != nil {
		return 0, err
	}
	stopSyncing := l.syncCopies(s.Log)
	defer stopSyncing()
	if err := l.hideFromGit(janitor); err != nil {
		s.Log.Warn("`git add -A` may fail at a hidden file", "cause", err)
	}
	if err := l.reserve(janitor); err != nil {
		return 0, err
	}
	if s.terminal, err = openTerminal(); err != nil {
		return 0, fmt.Errorf("the program cannot be given a terminal: %w", err)
	}
	defer s.terminal.close()
	s.catchSignals()
	defer signal.Stop(s.signals)
	cmd, err := s.start(l, bwrap)
	if err != nil {
		return 0, err
	}
	defer s.init.Close()
	err = s.supervise()
	_ = unix.Shutdown(int(s.init), unix.SHUT_RDWR) // which ends the init, if an error has not
	_ = cmd.Wait()                                 // the state has it
	return helper.ExitCode(cmd.ProcessState.Sys().(syscall.WaitStatus)), err
}

// share makes the folder for the hook's socket. It is in /tmp, which no other run can see, and whose path is short.
// Its name must not start as a sandbox's does, since sandbox.Sweep removes those.
func (s *supervisor) share() (err error) {
	if s.temporary, err = os.MkdirTemp("/tmp", "tollbar-hook-"); err != nil {
		return err
	}
	if err := s.janitor.Send(helper.WordTemporary, s.temporary, helper.NoFD); err != nil {
		return err
	}
	s.shared = filepath.Join(s.temporary, "shared")
	if err := os.Mkdir(s.shared, 0o700); err != nil {
		return err
	}
	return s.Listen(s.socket())
}

func (s *supervisor) socket() string { return filepath.Join(s.shared, filepath.Base(Socket)) }

func (s *supervisor) catchSignals() {
	caught := []os.Signal{
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGWINCH, unix.SIGCONT,
	}
	if !s.terminal.hasInput() { // otherwise Ctrl-Z is a key like any other
		caught = append(caught, unix.SIGTSTP)
	}
	signal.Notify(s.signals, slices.DeleteFunc(caught, signal.Ignored)...)
}

func (s *supervisor) start(l *Layout, bwrap string) (*exec.Cmd, error) {
	config := helper.InitConfig{
		Command: s.Command, Dir: l.spec.Dir, Path: getenv(l.spec.Env, "PATH"),
		Env:   slices.Concat(l.spec.Env, l.cacheVariables(), []string{"TMPDIR=/tmp"}),
		Links: l.links, Watched: l.watched(), WithoutLandlock: s.withoutLandlock,
	}
	for _, address := range s.Proxy.Hosts.Loopback() {
		forwarded := helper.Address{Name: address.String(), IP: address.Addr().AsSlice(), Port: int(address.Port())}
		config.Forwarded = append(config.Forwarded, forwarded)
	}
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(config); err != nil {
		return nil, err
	}
	init, theirs, err := helper.NewChannel()
	if err != nil {
		return nil, err
	}
	cmd, err := l.command(bwrap, s.shared, theirs, encoded.Bytes())
	if err == nil {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = s.terminal.streams()
		err = cmd.Start()
	}
	for _, file := range cmd.ExtraFiles {
		_ = file.Close()
	}
	if err != nil {
		init.Close()
		return nil, err
	}
	s.init = init
	return cmd, nil
}

// supervise serves the init and passes signals on, until the init has ended.
func (s *supervisor) supervise() error {
	messages, done := make(chan helper.Message), make(chan struct{})
	defer close(done)
	go func() {
		defer close(messages)
		for {
			m, err := s.init.Receive()
			if err != nil {
				return
			}
			select {
			case messages <- m:
			case <-done:
				return
			}
		}
	}()
	defer func() {
		for _, listener := range s.listeners {
			_ = listener.Close()
		}
	}()
	var signals chan os.Signal // they wait until there is a program
	for {
		select {
		case sig := <-signals:
			s.pass(sig.(syscall.Signal))
		case m, isOpen := <-messages:
			if !isOpen && signals == nil {
				return errors.New("bubblewrap could not confine the program, so it was not started. bwrap needs user " +
					"namespaces, which a container or AppArmor may forbid; see \"If it does not start\" in docs/run.md")
			} else if !isOpen {
				return nil
			}
			if err := s.handle(m); err != nil {
				return err
			}
			if m.Word == helper.WordReady {
				signals = s.signals
			}
		}
	}
}

// handle does what one of the init's messages asks.
func (s *supervisor) handle(m helper.Message) error {
	switch m.Word {
	case helper.WordListener:
		return s.serve(m)
	case helper.WordReady:
		defer unix.Close(m.FD)
		if err := s.janitor.Send(helper.WordProcess, "", m.FD); err != nil {
			return err
		}
		s.terminal.attach()
		return s.init.Send(helper.WordStart, "", helper.NoFD)
	case helper.WordStopped:
		if s.terminal.hasInput() {
			s.terminal.suspend()
			s.pass(unix.SIGCONT)
		}
		return nil
	}
	return errors.New(m.Text)
}

// serve answers on a listener that the init has made in the program's network.
func (s *supervisor) serve(m helper.Message) error {
	file := os.NewFile(uintptr(m.FD), m.Text)
	defer file.Close()
	listener, err := net.FileListener(file)
	if err != nil {
		return err
	}
	s.listeners = append(s.listeners, listener)
	switch m.Text {
	case helper.ProxyListener:
		go s.Proxy.Serve(listener)
	case helper.HookListener:
		go egress.Join(listener, func() (net.Conn, error) { return net.Dial("unix", s.socket()) })
	default:
		go s.Proxy.Forward(listener, netip.MustParseAddrPort(m.Text))
	}
	return nil
}

func (s *supervisor) pass(sig syscall.Signal) {
	if sig == unix.SIGWINCH && s.terminal != nil {
		s.terminal.resize() // for which the kernel signals the program
		return
	}
	if sig == unix.SIGCONT {
		s.terminal.attach()
	}
	_ = s.init.Send(helper.WordSignal, strconv.Itoa(int(sig)), helper.NoFD) // it may have ended
	if sig == unix.SIGTSTP {
		_ = unix.Kill(os.Getpid(), unix.SIGSTOP)
	}
}

// watched returns the paths whose mounts the init must renew.
func (l *Layout) watched() (all []helper.Watched) {
	for _, link := range l.links {
		all = append(all, helper.Watched{Path: link, MustExist: true})
	}
	for _, path := range l.absent {
		// Anywhere else, the program may have made it.
		if access := l.ruleFor(path).Access; access == Readable || access == Protected {
			all = append(all, helper.Watched{Path: path, IsHidden: true})
		}
	}
	for _, r := range l.rules {
		isInWritable := l.ruleFor(filepath.Dir(r.Path)).Access == Writable
		if r.Access == Hidden || isInWritable && (r.Access == Protected || r.Content != nil) {
			all = append(all, helper.Watched{
				Path: r.Path, IsHidden: r.Access == Hidden, MustExist: isInWritable && r.Why != isCredential,
			})
		}
	}
	return all
}
