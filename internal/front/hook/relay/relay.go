// Package relay answers hooks for a program that `tollbar run` confines, over a private Unix socket.
//
// Whatever runs in the confinement can connect, and cannot be told from the host. So the socket takes only hook events,
// the caller is fixed, and an event reaches only the sessions of this project's confined runs.
package relay

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"golang.org/x/net/netutil"
	"golang.org/x/time/rate"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/front/deadline"
	"github.com/tollbar/tollbar/internal/front/hook"
	"github.com/tollbar/tollbar/internal/front/hook/relay/client"
	"github.com/tollbar/tollbar/internal/logging"
	"github.com/tollbar/tollbar/internal/text/textfile"
)

// Variable is the environment variable that gives the confined program the socket's path.
const Variable = client.Variable

const (
	// maxConnections is how many events are read or decided at once. Others wait.
	maxConnections = 32
	// Events past a burst wait for their turn, since each leaves a record. A large one counts once for each eventUnit.
	eventsPerSecond = 50
	eventBurst      = 5000
	eventUnit       = 64 << 10
	// maxTimeout is the most that `hook --timeout` takes.
	maxTimeout = 10 * time.Minute
)

// Config says who answers, and for whom.
type Config struct {
	// Handler has the gate and the caller. Each request names its own Host.
	Handler hook.Handler
	// Root is the project's folder, in full and with its links followed.
	Root string
	// Refresh, if set, is called before each event to put a changed policy in force. An error refuses the event.
	Refresh func(context.Context) error
}

// Server answers the hooks of one confined program.
type Server struct {
	config   Config
	listener net.Listener
	turns    *rate.Limiter
	sessions *sessions
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// Listen makes a socket and answers on it until Close. The socket's folder must be private to the user, and its path
// shorter than 108 bytes. Hooks accept the server only from within a PID namespace of their own.
func Listen(ctx context.Context, socket string, config Config) (*Server, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", socket)
	if err != nil {
		return nil, fmt.Errorf("the hook's socket cannot be made: %w", err)
	}
	s := &Server{
		config: config, listener: netutil.LimitListener(listener, maxConnections),
		turns: rate.NewLimiter(eventsPerSecond, eventBurst), sessions: newSessions(config.Root),
	}
	s.config.Handler.Confined = true
	s.config.Handler.Admit = s.sessions.admit
	// The program may outlive a signal that ends ctx, and still needs its hooks.
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.running.Go(func() { s.accept(ctx) })
	return s, nil
}

// Close removes the socket, and refuses the events that are under way. The gate stays open.
func (s *Server) Close() error {
	s.stop()
	err := s.listener.Close()
	s.running.Wait()
	return err
}

func (s *Server) accept(ctx context.Context) {
	for ctx.Err() == nil {
		conn, err := s.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(50 * time.Millisecond) // out of descriptors
			continue
		}
		s.running.Go(func() { s.serve(ctx, conn) })
	}
}

// serve answers the one request of a connection. A client that gets no whole reply refuses.
func (s *Server) serve(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	forget := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer forget()

	_ = conn.SetReadDeadline(time.Now().Add(hook.Deadline))
	kind := client.Answered
	reply, err := s.answer(ctx, bufio.NewReader(conn))
	if err != nil {
		logging.Refused(ctx, event.Unavailable)
		kind, reply = client.Refused, []byte(err.Error())
	}
	_ = conn.SetWriteDeadline(time.Now().Add(hook.Deadline))
	_, _ = fmt.Fprintf(conn, "%s %d\n%s", kind, len(reply), reply)
}

func (s *Server) answer(ctx context.Context, request *bufio.Reader) ([]byte, error) {
	h, err := readHeader(request)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, h.timeout)
	defer cancel()
	if s.config.Refresh != nil {
		_, err := deadline.Run(ctx, func() (any, error) { return nil, s.config.Refresh(ctx) })
		if err != nil {
			return nil, err
		}
	}
	handler := s.config.Handler
	handler.Host = h.host
	sizes := handler.Gate.Current().Policy.Sizes
	sent := make([]byte, min(h.size, sizes.Bytes+1))
	if _, err := io.ReadFull(request, sent); err != nil {
		return nil, client.ErrUnfinished
	}
	if err := s.turns.WaitN(ctx, 1+len(sent)/eventUnit); err != nil {
		return nil, fmt.Errorf("the confined program sends more than %d hook events a second; wait, and try again",
			eventsPerSecond)
	}
	data, _ := io.ReadAll(textfile.Decode(bytes.NewReader(sent))) // a part of an event is refused as such
	reply := hook.InTime(ctx, h.host, data, func(ctx context.Context) ([]byte, error) {
		return handler.Answer(ctx, data), nil
	})
	if len(sent) < h.size {
		// The gate has recorded it. Only the client has the whole event, which decides the refusal's form.
		return nil, fmt.Errorf("in the event, %w", sizes.TooLarge())
	}
	return reply, nil
}

// header is the first line of a request.
type header struct {
	host    string
	timeout time.Duration
	size    int
}

func readHeader(request *bufio.Reader) (h header, err error) {
	var milliseconds int64
	line, err := request.ReadSlice('\n')
	if err == nil {
		_, err = fmt.Sscanf(string(line), "%s %d %d\n", &h.host, &milliseconds, &h.size)
	}
	if err != nil || h.size < 0 || milliseconds < 0 {
		return h, errors.New("this socket takes only the events that `tollbar hook` sends")
	}
	h.timeout = time.Duration(min(milliseconds, maxTimeout.Milliseconds())) * time.Millisecond
	return h, hook.CheckHost(h.host)
}
