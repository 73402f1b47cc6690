// Package client sends a hook's event to the gate of `tollbar run`, over that run's private socket.
//
// A request is the line "HOST MILLISECONDS SIZE", and then the event. A reply is the line "answer SIZE" and what the
// hook must print, or "refuse SIZE" and the cause.
package client

import (
	"bufio"
	"errors"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/front/hook/hostenv"
)

// Variable is the environment variable by which `tollbar run` gives the socket's path.
const Variable = "TOLLBAR_HOOK_SOCKET"

// The first word of a reply.
const (
	Answered = "answer"
	Refused  = "refuse"
)

// ErrUnfinished says that an event's sender stopped part of the way.
var ErrUnfinished = errors.New("the event did not end in time")

var errNoAnswer = errors.New("the gate of `tollbar run` did not answer; start the agent again with `tollbar run`")

// Ask has the gate at a socket answer a host's event before end, and returns what to print. After an error, the caller
// must print a refusal.
func Ask(socket, host string, event []byte, end time.Time) ([]byte, error) {
	conn, err := dial(socket)
	if err != nil {
		return nil, errors.New(Variable + " does not lead to the gate of `tollbar run` (" + err.Error() +
			"); start the agent with `tollbar run`, or unset the variable")
	}
	defer conn.Close()
	if err := conn.SetDeadline(end); err != nil {
		return nil, err
	}
	return Exchange(conn, host, hostenv.Annotate(host, event), time.Until(end))
}

// Exchange sends one request, which the gate has so long to decide, and reads its reply.
func Exchange(conn io.ReadWriter, host string, event []byte, within time.Duration) ([]byte, error) {
	header := host + " " + strconv.FormatInt(within.Milliseconds(), 10) + " " + strconv.Itoa(len(event)) + "\n"
	// A gate that refuses early stops reading, and its reply says why.
	_, _ = conn.Write(append([]byte(header), event...))

	reply := bufio.NewReader(conn)
	line, err := reply.ReadSlice('\n')
	if err != nil {
		return nil, errNoAnswer
	}
	kind, number, _ := strings.Cut(strings.TrimSpace(string(line)), " ")
	size, err := strconv.ParseInt(number, 10, 64)
	if err != nil {
		return nil, errNoAnswer
	}
	body, err := io.ReadAll(io.LimitReader(reply, size))
	switch {
	case err != nil || int64(len(body)) != size:
		return nil, errNoAnswer
	case kind != Answered:
		return nil, errors.New(string(body))
	}
	return body, nil
}
