// Package mcp puts the gate between an MCP client and a server. It relays raw
// JSON-RPC, so whatever it does not guard arrives byte for byte.
package mcp

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tollbar/tollbar/internal/admission"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/event/wire"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/oauthclient"
	"github.com/tollbar/tollbar/internal/policy"
)

// After the client's input ends, requests get drainTime to finish, and then the
// server gets exitTime to leave by itself.
const (
	drainTime = 5 * time.Second
	exitTime  = 2 * time.Second
)

// pipeSize is how much a pipe holds on Linux.
const pipeSize = 64 << 10

// drainLimit returns how long open requests get once the input has ended. That is longer for a file, which ends at once
// and does not mean that anyone wants us gone.
func drainLimit(in io.Reader) time.Duration {
	if f, ok := in.(*os.File); ok {
		if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
			return 2 * listingTimeout
		}
	}
	return drainTime
}

// Config says who is on the client's side.
type Config struct {
	Gate    *gate.Gate
	Caller  event.Caller
	Session string
	Wait    time.Duration // for a person's answer
	// CallTimeout is for a server that has no `timeout`. 0 means policy.DefaultCallTimeout.
	CallTimeout time.Duration
	Log         *slog.Logger
	Share       admission.Share // of a server that has other clients
	Credentials *oauthclient.Service

	who *requester
}

// client sends messages to the MCP client, over any transport.
type client interface {
	// answer ends a request. A nil line means that it was cancelled.
	answer(id json.RawMessage, line []byte)
	// tell sends anything else, which may be about a request.
	tell(about json.RawMessage, line []byte)
}

// origin is who sent a message.
type origin struct {
	caller        event.Caller
	request       context.Context // has the job that holds their message
	waitCtx       context.Context // done once they would not hear of an approval
	takesNoEvents bool            // they take the answer and nothing else
	traceparent   string
	headers       http.Header // of their request, over HTTP
	isValid       func() bool // whether their token still is; nil if they have none
}

type proxy struct {
	Config
	client client
	server *upstream
	hub    *hub // nil if there is one server, which has no name

	mu      sync.Mutex
	open    map[string]*exchange // the client's unanswered requests, by idKey
	closing bool
	working sync.WaitGroup

	idleWorkers chan func() // on which goroutines that have answered a request wait for another

	listing sync.Mutex
	listed  atomic.Pointer[lastListing] // nil unless the last listing succeeded
	changes atomic.Int64                // how often the server has said that its tools changed

	elicits        atomic.Bool // the handshake offered forms
	opensURLs      atomic.Bool // and URLs
	questionPrefix string      // a server behind us may be a gate too
	questions      boundedMap[chan *message]

	continuations boundedMap[*running]
	declined      boundedMap[*running] // by their servers, and not yet repeated; by the call's id
	tasks         boundedMap[*running]
	ownTasks      boundedMap[*running] // whose results the gate has made
	// A late answer to a cancelled request must not pass for that of a new one.
	cancelled boundedMap[bool]
	// The ids and progress tokens of the server's requests to this client, by idKey.
	serverRequests, serverTokens boundedMap[bool]
}

func newProxy(config Config, to client, l *link) *proxy {
	if config.who == nil {
		config.who = localRequester(context.Background(), config)
	}
	config.Gate = config.Gate.ForServer()
	p := &proxy{
		Config: config, client: to, server: newUpstream(l.in, config.Log), hub: l.hub,
		open: map[string]*exchange{}, questionPrefix: ownPrefix + rand.Text() + "/", idleWorkers: make(chan func()),
	}
	p.who.watch = p.announceSignIn
	return p
}

func (p *proxy) policy() *policy.Policy { return p.Gate.Current().Policy }

// ServeStdio reaches the servers and guards them, until the client's input
// ends, they do, or ctx is cancelled. It leaves no process behind.
func ServeStdio(ctx context.Context, config Config, in io.Reader, out io.Writer, servers []policy.Server) error {
	ctx, stop := context.WithCancel(ctx) // which closes any port that waits for a sign-in
	defer stop()
	config.who = localRequester(ctx, config)
	d := dialer{sizes: config.Gate.Policy.Sizes, log: config.Log, credentials: config.Credentials, who: config.who}
	l, err := d.connect(servers, config.Gate.Policy)
	if err != nil {
		return err
	}
	p := newProxy(config, &writer{to: out}, l)
	work, abandon := context.WithCancel(ctx)
	defer abandon()
	clientDone := inBackground(func() { p.listen(work, in) })
	fromServer := bufio.NewReaderSize(l.out, pipeSize) // so that a long result takes one read
	serverDone := inBackground(func() { p.server.listen(fromServer, l.sizes(config.Gate.Policy), p.fromServer) })

	serverLeftFirst := false
	select {
	case <-ctx.Done():
	case <-l.ended:
		serverLeftFirst = true
	case <-serverDone:
		serverLeftFirst = true
	case <-clientDone:
		if await(ctx, p.drain(), drainLimit(in)) {
			go p.server.closeInput()
			await(ctx, l.ended, exitTime)
		} else if ctx.Err() == nil {
			p.Log.Warn("the client's input has ended, so the server is stopped with requests unanswered")
		}
	}
	ending := l.stop()
	await(ctx, serverDone, exitTime)
	await(context.WithoutCancel(ctx), p.drain(), exitTime/4)
	p.endRemaining()
	if serverLeftFirst {
		return fmt.Errorf("%w (%s)", errServerGone, ending)
	}
	return nil
}

func (p *proxy) listen(ctx context.Context, in io.Reader) {
	waitCtx, stop := context.WithCancel(ctx)
	defer stop()
	sizes, from := p.policy().Sizes, &origin{caller: p.Caller, request: ctx, waitCtx: waitCtx}
	lines := wire.NewLines(in, sizes.Bytes)
	for line, err := lines.Next(); err == nil; line, err = lines.Next() {
		m := parseMessage(line, sizes)
		m.from = from
		p.fromClient(ctx, m)
		// A read of standard input blocks its thread, so the request would wait for another thread to wake.
		runtime.Gosched()
	}
}

// isBusy reports whether a request other than a subscription is unanswered.
func (p *proxy) isBusy() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, x := range p.open {
		if x.awaited {
			return true
		}
	}
	return false
}

// drain stops taking requests, and returns a channel that is closed when all are answered.
func (p *proxy) drain() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closing = true
	return inBackground(p.working.Wait)
}

func inBackground(work func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	return done
}

func await(ctx context.Context, done <-chan struct{}, limit time.Duration) bool {
	select {
	case <-done:
		return true
	case <-ctx.Done():
	case <-time.After(limit):
	}
	return false
}
