package client

import (
	"errors"
	"os"
	"syscall"
)

// dial connects to a socket whose server is outside this process's PID namespace, as the gate of `tollbar run` is.
// A server that the agent started is inside it, so setting the variable cannot give the agent's own answers to the
// hook.
func dial(socket string) (*os.File, error) {
	fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC|syscall.SOCK_NONBLOCK, 0)
	if errors.Is(err, syscall.EAFNOSUPPORT) {
		return dialLoopback()
	} else if err != nil {
		return nil, err
	}
	if err := connect(fd, socket); err != nil {
		return nil, errors.Join(err, syscall.Close(fd))
	}
	return os.NewFile(uintptr(fd), socket), nil
}

// connect never waits: a Unix socket connects at once, or fails because its queue is full.
func connect(fd int, socket string) error {
	if err := syscall.Connect(fd, &syscall.SockaddrUnix{Name: socket}); err != nil {
		return err
	}
	server, err := syscall.GetsockoptUcred(fd, syscall.SOL_SOCKET, syscall.SO_PEERCRED)
	if err != nil {
		return err
	}
	// The kernel gives 0 for a process that has no id in this namespace.
	if server.Pid != 0 {
		return errors.New("its server is not outside the confinement")
	}
	return nil
}

// dialLoopback is for older kernels, where `tollbar run` forbids Unix sockets. It listens at this address before the
// agent starts, so no server of the agent's can be there.
func dialLoopback() (*os.File, error) {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	err = syscall.Connect(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 84, 66, 1}, Port: 61984})
	if err == nil {
		err = syscall.SetNonblock(fd, true)
	}
	if err != nil {
		return nil, errors.Join(err, syscall.Close(fd))
	}
	return os.NewFile(uintptr(fd), "loopback"), nil
}
