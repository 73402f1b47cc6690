package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/tollbar/tollbar/internal/policy/settings"
)

const (
	startTimeout = time.Minute
	exitTimeout  = 10 * time.Second // with processes that have been killed
	watchEvery   = 10 * time.Millisecond
	killed       = 128 + int(syscall.SIGKILL)
)

// run is one sandbox.
type run struct {
	*Settings
	streams
	dir    string
	cmd    *exec.Cmd
	exited chan struct{}
}

// Run runs a job in a new sandbox. It returns an error only if the sandbox itself failed, or ctx ended.
func (s *Settings) Run(ctx context.Context, job Job) (Result, error) {
	temp, err := filepath.Abs(os.TempDir())
	if err = cmp.Or(err, ctx.Err(), s.Check(), job.check()); err != nil {
		return Result{}, err
	}
	dir, err := makeLockedDir(temp)
	if err != nil {
		return Result{}, err
	}
	defer removeFolder(dir)
	var sweeping sync.WaitGroup
	defer sweeping.Wait()
	sweeping.Go(Sweep)

	r := &run{Settings: s, dir: dir.Name(), exited: make(chan struct{})}
	defer func() { closeAll(r.ours[:]...) }()
	if err := r.start(job); err != nil {
		return Result{}, fmt.Errorf("%s did not start: %w", s.Runtime, err)
	}
	if err := r.awaitReady(ctx); err != nil {
		return Result{}, err
	}
	return r.supervise(ctx, job)
}

func (r *run) start(job Job) error {
	program, err := r.program()
	if err != nil {
		return err
	}
	command := r.gvisor
	if r.Runtime == settings.Bubblewrap {
		command = r.bubblewrap
	}
	r.cmd, err = command(program, r.dir, job)
	err = cmp.Or(err, r.open())
	defer closeAll(append(r.theirs[:], r.cmd.ExtraFiles...)...)
	if err != nil {
		return err
	}
	if r.cmd.ExtraFiles, err = withoutInherited(r.cmd.ExtraFiles); err != nil {
		return err
	}
	r.cmd.Stdin, r.cmd.Stdout, r.cmd.Stderr = r.theirs[0], r.theirs[1], r.theirs[2]
	r.cmd.Dir, r.cmd.Env = "/", []string{}
	r.cmd.SysProcAttr = cmp.Or(r.cmd.SysProcAttr, &syscall.SysProcAttr{})
	r.cmd.SysProcAttr.Setsid, r.cmd.SysProcAttr.Pdeathsig = true, syscall.SIGKILL
	started := make(chan error)
	go func() {
		defer close(r.exited)
		runtime.LockOSThread() // Pdeathsig comes when the thread ends, not the process
		defer runtime.UnlockOSThread()
		err := r.cmd.Start()
		started <- err
		if err == nil {
			_ = r.cmd.Wait() // ProcessState says how it ended
		}
	}()
	return <-started
}

// awaitReady waits for the launcher's line. No script has run before it, so any failure is the runtime's.
func (r *run) awaitReady(ctx context.Context) error {
	_ = r.ours[1].SetReadDeadline(time.Now().Add(startTimeout))
	stop := context.AfterFunc(ctx, func() { _ = r.ours[1].SetReadDeadline(time.Now()) })
	var line [1]byte
	_, err := io.ReadFull(r.ours[1], line[:])
	if stop() && err == nil && line[0] == '\n' {
		_ = r.ours[1].SetReadDeadline(time.Time{})
		return nil
	}
	all := handles(descendants(r.cmd.Process.Pid))
	_ = r.cmd.Process.Kill()
	<-r.exited
	killAndReap(all)
	killOrphans(r.dir)
	if ctx.Err() != nil {
		return ctx.Err()
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("%s did not start within %v", r.Runtime, startTimeout)
	}
	_ = r.ours[2].SetReadDeadline(time.Now().Add(exitTimeout))
	said, _ := collect(r.ours[2], 1000)
	return fmt.Errorf("%s did not start (it needs user namespaces, and in a container the right to mount): %s",
		r.Runtime, cmp.Or(strings.TrimSpace(said), r.cmd.ProcessState.String()))
}

// supervise lets the script go, and ends it at the first limit that it passes.
func (r *run) supervise(ctx context.Context, job Job) (result Result, err error) {
	pids := descendants(r.cmd.Process.Pid)
	all := handles(pids)
	l := r.enforce(r.dir, job.Code, pids)
	defer l.release()

	var reading sync.WaitGroup
	overflowed, unread := make(chan struct{}, 2), make(chan error, 1)
	var cut [2]bool
	for i, text := range []*string{&result.Stdout, &result.Stderr} {
		reading.Go(func() {
			*text, cut[i] = collect(r.ours[i+1], r.Output)
			if cut[i] {
				overflowed <- struct{}{}
			}
		})
	}
	if len(pids) == 0 {
		err = errors.New("the sandbox's processes are not in /proc, so they cannot be limited")
	} else if _, err = fmt.Fprintln(r.ours[0], l.addressSpace); err == nil {
		go feed(r.ours[0], job.Stdin, unread)
	}
	deadline, tick := time.After(r.Timeout), time.Tick(watchEvery)
	for over := err != nil; !over; {
		over = true
		select {
		case <-r.exited:
		case <-overflowed:
		case <-deadline:
			result.TimedOut = true
		case <-tick:
			result.OutOfMemory = l.exceeded()
			over = result.OutOfMemory
		case <-ctx.Done():
			err = ctx.Err()
		case err = <-unread:
			err = fmt.Errorf("reading the script's input: %w", err)
		}
	}
	r.end(all, l)
	for _, pipe := range r.ours[1:] {
		_ = pipe.SetReadDeadline(time.Now().Add(exitTimeout))
	}
	reading.Wait()

	result.Isolation, result.OutputCut = l.isolation, cut[0] || cut[1]
	result.OutOfMemory = result.OutOfMemory || l.exceeded()
	result.ExitCode = killed
	if err == nil && !result.TimedOut && !result.OutOfMemory && !result.OutputCut {
		result.ExitCode, err = r.exitCode()
		result.OutOfMemory = result.ExitCode != 0 && endsOutOfMemory(result.Stderr)
	}
	if err != nil {
		return Result{}, err
	}
	return result, nil
}

// end kills what is left, children first. The script's processes go with the first of their PID namespace, which is
// among all.
func (r *run) end(all []*os.Process, l *limits) {
	for i := range all {
		_ = all[len(all)-1-i].Kill()
	}
	if l.cpu != nil {
		l.cpu.freeCPU()
	}
	select {
	case <-r.exited:
	case <-time.After(time.Second): // time to reap its children
		_ = r.cmd.Process.Kill()
		<-r.exited
	}
	killAndReap(all)
}

// exitCode returns the script's, unless the runtime ended for reasons of its own.
func (r *run) exitCode() (int, error) {
	code := r.cmd.ProcessState.ExitCode()
	switch {
	case code < 0:
		return 0, fmt.Errorf("%s ended with %v", r.Runtime, r.cmd.ProcessState)
	case r.Runtime == settings.Bubblewrap:
		return code, bubblewrapFailure(r.dir)
	}
	return code, gvisorFailure(r.dir, code)
}
