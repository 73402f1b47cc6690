package helper

import (
	"errors"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// RoleVariable makes this program the init or the janitor of a run.
const RoleVariable = "TOLLBAR_CONFINE_ROLE"

// channelFD is where each helper finds its channel to the supervisor.
const channelFD = 3

// init turns the process into a helper, if it was started as one. Here it need not wait for the rest of the program
// to start, and any program that imports this package can be the helper.
func init() { //nolint:gochecknoinits // as said
	switch os.Getenv(RoleVariable) {
	case "init":
		os.Exit(runInit(channelFD))
	case "janitor":
		os.Exit(runJanitor(channelFD))
	}
}

// Channel is one end of a pair of sockets, which carries short messages, each with at most one descriptor.
type Channel int

// Message is a word, and what it is about.
type Message struct {
	Word, Text string
	FD         int // or NoFD
}

// NoFD stands for no descriptor.
const NoFD = -1

// NewChannel returns the supervisor's end, and the helper's.
func NewChannel() (Channel, *os.File, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, nil, err
	}
	return Channel(pair[0]), os.NewFile(uintptr(pair[1]), "channel"), nil
}

// Send sends one message.
func (c Channel) Send(word, text string, fd int) error {
	var rights []byte
	if fd != NoFD {
		rights = unix.UnixRights(fd)
	}
	return unix.Sendmsg(int(c), []byte(word+" "+text), rights, nil, unix.MSG_NOSIGNAL)
}

// Receive returns the next message, or io.EOF once the other end is closed.
func (c Channel) Receive() (Message, error) {
	data, control := make([]byte, 2*unix.PathMax), make([]byte, unix.CmsgSpace(4))
	n, controlSize, _, _, err := unix.Recvmsg(int(c), data, control, unix.MSG_CMSG_CLOEXEC)
	switch {
	case errors.Is(err, unix.EINTR):
		return c.Receive()
	case err != nil:
		return Message{}, err
	case n == 0:
		return Message{}, io.EOF
	}
	m := Message{FD: NoFD}
	m.Word, m.Text, _ = strings.Cut(string(data[:n]), " ")
	if controlSize == 0 {
		return m, nil
	}
	parts, err := unix.ParseSocketControlMessage(control[:controlSize])
	if err != nil {
		return m, err
	}
	fds, err := unix.ParseUnixRights(&parts[0])
	if err == nil {
		m.FD = fds[0]
	}
	return m, err
}

// Close closes this end.
func (c Channel) Close() { _ = unix.Close(int(c)) }
