package helper

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// What the init and the supervisor tell each other.
const (
	WordListener = "listener" // with a socket, and the address that it stands for
	WordReady    = "ready"    // with the init's own pidfd
	WordStart    = "start"
	WordSignal   = "signal" // with its number
	WordStopped  = "stopped"
	WordFailed   = "failed" // with the cause
)

const configFD = 4

// The names of the two listeners that every run may have.
const (
	ProxyListener = "proxy"
	HookListener  = "hook"
)

// Address is where the init is to listen, and the name under which it hands the listener over.
type Address struct {
	Name string
	IP   []byte
	Port int
}

// hookAddress is where the hook finds the gate if it may make no Unix socket. The relay's client has it too.
var hookAddress = Address{HookListener, []byte{127, 84, 66, 1}, 61984}

// InitConfig says what the init starts, and what it sets up first.
type InitConfig struct {
	Command, Env    []string
	Dir, Path       string
	Forwarded       []Address // loopback addresses that lead to the same ones outside
	Links           []string
	Watched         []Watched
	WithoutLandlock bool
}

// runInit is process 1 of the confinement, and returns the program's exit code. When it ends, the kernel ends the rest.
func runInit(c Channel) int {
	if os.Getpid() != 1 {
		fmt.Fprintf(os.Stderr, "tollbar: only `tollbar run` may set %s\n", RoleVariable)
		return 2
	}
	runtime.LockOSThread()
	fail := func(err error) int {
		_ = c.Send(WordFailed, err.Error(), NoFD)
		return 2
	}
	config, err := prepare(c)
	if err != nil {
		return fail(fmt.Errorf("the program cannot be confined, so it was not started: %w", err))
	}
	pid, err := startProgram(config)
	if err != nil {
		fmt.Fprintf(os.Stderr, "tollbar: %v\n", err)
		if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
			return 127
		}
		return 126
	}
	go passSignals(c, pid)
	return reap(c, pid)
}

// prepare makes the listeners, restricts this thread, and waits for the word to start.
func prepare(c Channel) (config InitConfig, err error) {
	// The program has the same user, and must not be able to trace the init, or end it.
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGABRT)
	err = errors.Join(
		gob.NewDecoder(os.NewFile(configFD, "config")).Decode(&config),
		// This also covers those that the user's shell left open.
		unix.CloseRange(channelFD, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC),
	)
	if err != nil {
		return config, err
	}
	canScope := !config.WithoutLandlock && CanScopeSockets()
	proxy, err := listenAll(c, config.Forwarded, canScope)
	if err != nil {
		return config, err
	}
	config.Env = append(config.Env, proxyVariables(proxy)...)
	if err := keepMounts(c, config); err != nil {
		return config, err
	}
	if err := errors.Join(unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0), restrict(canScope)); err != nil {
		return config, err
	}
	self, err := unix.PidfdOpen(1, 0)
	if err == nil {
		err = c.Send(WordReady, "", self)
	}
	if err == nil {
		_, err = c.Receive()
	}
	return config, err
}

// listenAll hands the supervisor its listeners, and returns the proxy's address.
func listenAll(c Channel, forwarded []Address, canScope bool) (proxy string, err error) {
	for _, address := range forwarded {
		// One that cannot be bound, as with no IPv6 or a port below 1024, is still reached through the proxy.
		_, _ = listen(c, address)
	}
	if !canScope {
		if _, err := listen(c, hookAddress); err != nil {
			return "", err
		}
	}
	port, err := listen(c, Address{ProxyListener, []byte{127, 0, 0, 1}, 0})
	return "127.0.0.1:" + strconv.Itoa(port), err
}

// listen hands the supervisor a listener, and returns its port if it is for IPv4.
func listen(c Channel, a Address) (port int, err error) {
	var address unix.Sockaddr
	family := unix.AF_INET
	if len(a.IP) == 4 {
		address = &unix.SockaddrInet4{Addr: [4]byte(a.IP), Port: a.Port}
	} else {
		family, address = unix.AF_INET6, &unix.SockaddrInet6{Addr: [16]byte(a.IP), Port: a.Port}
	}
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	if err := unix.Bind(fd, address); err != nil {
		return 0, err
	}
	if err := unix.Listen(fd, unix.SOMAXCONN); err != nil {
		return 0, err
	}
	address, err = unix.Getsockname(fd)
	if bound, ok := address.(*unix.SockaddrInet4); ok {
		port = bound.Port
	}
	return port, errors.Join(err, c.Send(WordListener, a.Name, fd))
}

// startProgram starts the program from this thread, whose restrictions it inherits, as a job of its own.
func startProgram(config InitConfig) (pid int, err error) {
	if err := errors.Join(os.Chdir(config.Dir), os.Setenv("PATH", config.Path)); err != nil {
		return 0, err
	}
	cmd := exec.Command(config.Command[0], config.Command[1:]...)
	if errors.Is(cmd.Err, exec.ErrDot) { // as a shell would have it
		cmd.Err = nil
	}
	cmd.Env = config.Env
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if fd := slices.IndexFunc([]*os.File{os.Stdin, os.Stdout, os.Stderr}, isTerminal); fd >= 0 {
		if err := unix.IoctlSetInt(fd, unix.TIOCSCTTY, 0); err != nil {
			return 0, fmt.Errorf("the terminal: %w", err)
		}
		cmd.SysProcAttr.Foreground, cmd.SysProcAttr.Ctty = true, fd
	}
	if err := cmd.Start(); err != nil {
		if inner, ok := errors.AsType[*exec.Error](err); ok {
			return 0, fmt.Errorf("%s: %w", strings.TrimSpace(inner.Name), inner.Err)
		}
		return 0, err
	}
	return cmd.Process.Pid, nil
}

// passSignals sends the program each signal that the supervisor got, and ends everything once that has gone.
func passSignals(c Channel, pid int) {
	for {
		m, err := c.Receive()
		if err != nil {
			os.Exit(128 + int(unix.SIGKILL))
		}
		number, _ := strconv.Atoi(m.Text)
		switch sig := syscall.Signal(number); sig {
		case unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2:
			_ = unix.Kill(pid, sig)
		default: // a terminal sends these to the whole job
			if unix.Kill(-pid, sig) != nil {
				_ = unix.Kill(pid, sig)
			}
		}
	}
}

// reap waits for every process that ends, until the program does.
func reap(c Channel, program int) int {
	for {
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(-1, &status, syscall.WUNTRACED, nil) // it can only be interrupted
		switch {
		case pid != program:
		case status.Stopped():
			_ = c.Send(WordStopped, "", NoFD)
		default:
			return ExitCode(status)
		}
	}
}

// proxyVariables send clients to the proxy, but for loopback, where the program's own servers are.
func proxyVariables(address string) (env []string) {
	for name, value := range map[string]string{
		"HTTP_PROXY": "http://" + address, "HTTPS_PROXY": "http://" + address, "NO_PROXY": "localhost,127.0.0.1,::1",
	} {
		env = append(env, name+"="+value, strings.ToLower(name)+"="+value)
	}
	return append(env, "NODE_USE_ENV_PROXY=1")
}

// ExitCode returns what a shell would give as the exit code of a process.
func ExitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }
