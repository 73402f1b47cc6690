package confine

import (
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// terminal joins the user's terminal to a pseudo-terminal that stands in for it. The program never holds the user's,
// so it cannot put keys into it, or read those meant for the shell. A nil one means that no stream is a terminal.
type terminal struct {
	user          *os.File // the first stream that is a terminal
	master, slave *os.File
	drained       chan struct{}
	reading       sync.Once

	mu       sync.Mutex
	saved    *term.State // set while the user's is raw
	isClosed bool
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

func openTerminal() (*terminal, error) {
	streams := []*os.File{os.Stdin, os.Stdout, os.Stderr}
	first := slices.IndexFunc(streams, isTerminal)
	if first < 0 {
		return nil, nil
	}
	master, slave, err := openPseudoTerminal()
	if err != nil {
		return nil, err
	}
	t := &terminal{user: streams[first], master: master, slave: slave, drained: make(chan struct{})}
	if modes, err := unix.IoctlGetTermios(int(t.user.Fd()), unix.TCGETS); err == nil {
		if !t.isWhole() { // the user's goes on processing output
			modes.Oflag &^= unix.OPOST
		}
		_ = unix.IoctlSetTermios(int(slave.Fd()), unix.TCSETS, modes)
	}
	t.resize()
	screen := t.user
	if i := slices.IndexFunc(streams[1:], isTerminal); i >= 0 {
		screen = streams[1+i]
	}
	go func() {
		defer close(t.drained)
		_, _ = io.Copy(screen, master) // it ends in EIO, once nobody has the slave
		_, _ = io.Copy(io.Discard, master)
	}()
	return t, nil
}

func openPseudoTerminal() (master, slave *os.File, err error) {
	master, err = os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, nil, err
	}
	if err := unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0); err != nil {
		return nil, nil, err
	}
	fd, _, errno := unix.Syscall(unix.SYS_IOCTL, master.Fd(), unix.TIOCGPTPEER,
		unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC)
	if errno != 0 {
		return nil, nil, errno
	}
	return master, os.NewFile(fd, "terminal"), nil
}

// streams returns the program's standard streams.
func (t *terminal) streams() (in, out, errs *os.File) {
	choose := func(f *os.File) *os.File {
		if t != nil && isTerminal(f) {
			return t.slave
		}
		return f
	}
	return choose(os.Stdin), choose(os.Stdout), choose(os.Stderr)
}

func (t *terminal) hasInput() bool { return t != nil && t.user == os.Stdin }

// isWhole reports whether the program has both the keys and the screen. In a pipeline, others write to it too.
func (t *terminal) isWhole() bool { return t.hasInput() && isTerminal(os.Stdout) }

func (t *terminal) resize() {
	if size, err := unix.IoctlGetWinsize(int(t.user.Fd()), unix.TIOCGWINSZ); err == nil {
		_ = unix.IoctlSetWinsize(int(t.master.Fd()), unix.TIOCSWINSZ, size)
	}
}

// attach passes every key to the program, once this is the job in the foreground.
func (t *terminal) attach() {
	if !t.hasInput() {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.saved != nil || t.isClosed {
		return
	}
	fd := int(t.user.Fd())
	if group, err := unix.IoctlGetUint32(fd, unix.TIOCGPGRP); err == nil && int(group) != unix.Getpgrp() {
		time.AfterFunc(200*time.Millisecond, t.attach) // no signal says when a running job is brought forward
		return
	}
	before, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	if err != nil {
		return
	}
	t.saved, _ = term.MakeRaw(fd) // a terminal that has gone needs no restoring
	if modes, err := unix.IoctlGetTermios(fd, unix.TCGETS); err == nil && !t.isWhole() {
		modes.Oflag = before.Oflag
		_ = unix.IoctlSetTermios(fd, unix.TCSETS, modes)
	}
	t.resize()
	t.reading.Do(func() {
		go io.Copy(t.master, t.user) //nolint:errcheck // it ends with the process
	})
}

func (t *terminal) detach() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.saved != nil {
		_ = term.Restore(int(t.user.Fd()), t.saved)
		t.saved = nil
	}
}

// suspend gives the terminal back, and stops this process as Ctrl-Z would. It returns once that is continued, or at
// once if there is no shell to continue it.
func (t *terminal) suspend() {
	t.detach()
	_ = unix.Tgkill(os.Getpid(), unix.Gettid(), unix.SIGTSTP)
}

// close shows the last of the output, and restores the user's terminal.
func (t *terminal) close() {
	if t == nil {
		return
	}
	_ = t.slave.Close()
	<-t.drained
	t.mu.Lock()
	t.isClosed = true
	t.mu.Unlock()
	t.detach()
	_ = t.master.Close()
}
