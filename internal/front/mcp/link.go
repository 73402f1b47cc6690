package mcp

import (
	"context"
	"errors"
	"io"
	"log/slog"

	"github.com/tollbar/tollbar/internal/event/wire"
	"github.com/tollbar/tollbar/internal/oauthclient"
	"github.com/tollbar/tollbar/internal/outside/child"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// link is a connection to a server, as lines of JSON-RPC, however it is reached.
type link struct {
	in    io.WriteCloser
	out   io.Reader
	ended <-chan struct{}
	// stop ends it with all that it started, and says how it ended.
	stop func() string
	// hub joins the servers, if they have names. It holds their messages to the policy's sizes.
	hub *hub
}

// stopWhenEnded stops the link once its server has exited, since a child of the server may keep its output open.
func (l *link) stopWhenEnded() {
	<-l.ended
	l.stop()
}

// sizes returns what to hold a link's messages to.
func (l *link) sizes(p *policy.Policy) strictjson.Options {
	if l.hub != nil {
		return checked
	}
	return p.Sizes
}

// dialer has what a connection to a server needs, beside the server's settings.
type dialer struct {
	credentials *oauthclient.Service
	pool        *pool // nil if there is only one session
	sizes       strictjson.Options
	log         *slog.Logger
	who         *requester // nil for a connection that is no one caller's
}

// connect reaches one server that has no name, or joins those that have into one.
func (d dialer) connect(servers []policy.Server, p *policy.Policy) (*link, error) {
	if len(servers) == 1 && servers[0].Name == "" {
		return d.dial(servers[0])
	}
	return d.join(servers, p), nil
}

// dial connects to one server.
func (d dialer) dial(s policy.Server) (*link, error) {
	if s.URL != "" {
		return d.dialURL(s), nil
	}
	if d.who != nil {
		if err := d.who.stored.noteProcess(); err != nil {
			return nil, err
		}
	}
	s, err := s.Prepared()
	if err != nil {
		return nil, err
	}
	process, err := child.Start(s.Command, s.Dir, s.Environment(), s.Stderr)
	if err != nil {
		return nil, err
	}
	return &link{process.Stdin, process.Stdout, process.Exited(), process.Stop, nil}, nil
}

// virtualServer is a server that this process implements, by passing messages on to others.
type virtualServer struct {
	ctx context.Context
	end context.CancelCauseFunc
	out writer
}

// start hands each message to take, in order, and calls finish once it has ended.
func (s *virtualServer) start(take func(*message), finish func()) *link {
	fromGate, in := io.Pipe()
	out, toGate := io.Pipe()
	s.ctx, s.end = context.WithCancelCause(context.Background())
	s.out.to = toGate
	go func() {
		lines := wire.NewLines(fromGate, checked.Bytes)
		for line, err := lines.Next(); err == nil; line, err = lines.Next() {
			take(parseMessage(line, checked))
		}
		s.end(errors.New("its input ended"))
	}()
	ended := make(chan struct{})
	context.AfterFunc(s.ctx, func() {
		defer close(ended)
		_, _ = fromGate.Close(), toGate.Close() // closing a pipe never fails
		finish()
	})
	return &link{in, out, ended, func() string {
		s.end(errors.New("it was stopped"))
		<-ended
		return context.Cause(s.ctx).Error()
	}, nil}
}
