// Package egress is the HTTP proxy that is a confined program's only way to the network.
package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/net/netutil"

	"github.com/tollbar/tollbar/internal/outside/outbound"
)

const (
	// maxConnections is how many connections one listener serves at once. Others wait.
	maxConnections = 512
	dialTimeout    = 10 * time.Second
)

// Refusal is a connection that the proxy did not make.
type Refusal struct {
	Host string
	Port uint16
	// Message says why, and what to add to the policy.
	Message string
}

func (r *Refusal) Error() string { return r.Message }

// Proxy connects to the listed hosts, and to no others.
type Proxy struct {
	Hosts Hosts
	// Refused is told of each refusal before the client is.
	Refused func(context.Context, *Refusal)

	// Tests replace these.
	resolve func(ctx context.Context, network, name string) ([]netip.Addr, error)
	dial    func(ctx context.Context, network, address string) (net.Conn, error)
}

// New returns a proxy that uses the machine's resolver.
func New(hosts Hosts, refused func(context.Context, *Refusal)) *Proxy {
	dialer := &net.Dialer{Timeout: dialTimeout}
	return &Proxy{Hosts: hosts, Refused: refused, resolve: net.DefaultResolver.LookupNetIP, dial: dialer.DialContext}
}

// Serve answers CONNECT and plain HTTP requests until the listener is closed.
func (p *Proxy) Serve(listener net.Listener) {
	quiet := slog.NewLogLogger(slog.DiscardHandler, slog.LevelError) // the terminal is the program's
	transport := &http.Transport{DialContext: p.connect, DisableCompression: true, IdleConnTimeout: time.Minute}
	defer transport.CloseIdleConnections()
	plain := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.RawQuery = r.In.URL.RawQuery },
		Transport: transport, FlushInterval: -1, ErrorLog: quiet, ErrorHandler: fail,
	}
	handle := func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodConnect:
			p.tunnel(w, r)
		case r.URL.IsAbs():
			plain.ServeHTTP(w, r)
		default:
			http.Error(w, "tollbar: this is the proxy of `tollbar run`; ask it for a whole URL", http.StatusBadRequest)
		}
	}
	server := &http.Server{Handler: http.HandlerFunc(handle), ReadHeaderTimeout: time.Minute, ErrorLog: quiet}
	_ = server.Serve(netutil.LimitListener(listener, maxConnections)) // it always ends in an error
}

// Forward joins each connection to the same address on this side, until the listener is closed.
func (p *Proxy) Forward(listener net.Listener, to netip.AddrPort) {
	Join(listener, func() (net.Conn, error) {
		// The client has found this address open, so it will not try the other, where the server may be.
		if slices.Contains(addressesOf("localhost"), to.Addr()) {
			return p.connect(context.Background(), "tcp", fmt.Sprintf("localhost:%d", to.Port()))
		}
		return p.connect(context.Background(), "tcp", to.String())
	})
}

// Join copies between each of a listener's connections and one from dial, until the listener is closed.
func Join(listener net.Listener, dial func() (net.Conn, error)) {
	slots := make(chan struct{}, maxConnections)
	for {
		client, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(50 * time.Millisecond) // out of descriptors
			continue
		}
		slots <- struct{}{}
		go func() {
			defer func() { <-slots }()
			defer client.Close()
			if server, err := dial(); err == nil {
				splice(client, client, server)
			}
		}()
	}
}

func fail(w http.ResponseWriter, _ *http.Request, err error) {
	status := http.StatusBadGateway
	if _, isRefusal := errors.AsType[*Refusal](err); isRefusal {
		status = http.StatusForbidden
	}
	http.Error(w, "tollbar: "+err.Error(), status)
}

func (p *Proxy) tunnel(w http.ResponseWriter, r *http.Request) {
	// A client that has sent all it has may close its half, which would end the request's context.
	server, err := p.connect(context.WithoutCancel(r.Context()), "tcp", r.URL.Host)
	if err != nil {
		fail(w, r, err)
		return
	}
	defer server.Close()
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	if _, err := io.WriteString(client, "HTTP/1.1 200 Connection established\r\n\r\n"); err == nil {
		splice(client, io.MultiReader(io.LimitReader(buffered, int64(buffered.Reader.Buffered())), client), server)
	}
}

// splice copies both ways until both have ended, and closes the server's connection.
func splice(client net.Conn, fromClient io.Reader, server net.Conn) {
	defer server.Close()
	pass := func(to net.Conn, from io.Reader) {
		_, err := io.Copy(to, from)
		if half, ok := to.(interface{ CloseWrite() error }); ok && err == nil {
			_ = half.CloseWrite()
		} else {
			_ = to.Close()
		}
	}
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		pass(server, fromClient)
	}()
	pass(client, server)
	<-sent
}

// connect checks a target, and dials the addresses that it checked, so that a second answer of DNS changes nothing.
func (p *Proxy) connect(ctx context.Context, _, target string) (conn net.Conn, err error) {
	addresses, err := p.check(ctx, target)
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		p.Refused(context.WithoutCancel(ctx), refusal)
	}
	for _, address := range addresses {
		conn, err = p.dial(ctx, "tcp", address.String())
		if err == nil {
			break
		}
	}
	return conn, err
}

// check returns the addresses of an allowed target. A name that is not listed is never looked up, since a query
// would carry it out.
func (p *Proxy) check(ctx context.Context, target string) (allowed []netip.AddrPort, err error) {
	h, err := parseHost(target)
	if err != nil || h.port == 0 || len(h.name) > 253 {
		return nil, &Refusal{Message: fmt.Sprintf("%.100q is not a host and a port", target)}
	}
	addresses := addressesOf(h.name)
	isLiteral := addresses != nil
	notListed := &Refusal{
		h.name, h.port, fmt.Sprintf("%s was refused. To allow it, add it to `hosts` in the policy", h),
	}
	if !isLiteral {
		if !p.Hosts.lists(h) {
			return nil, notListed
		}
		if addresses, err = p.resolve(ctx, "ip", h.name); err != nil || len(addresses) == 0 {
			return nil, errors.Join(fmt.Errorf("%s has no address", h.name), err)
		}
	}
	for _, address := range addresses {
		at := netip.AddrPortFrom(address.Unmap(), h.port)
		if p.Hosts.listsAddress(at) || p.Hosts.lists(h) && outbound.IsPublic(at.Addr()) && !isOwn(at.Addr()) {
			allowed = append(allowed, at)
		}
	}
	switch {
	case allowed != nil:
		// IPv4 comes first, since a broken route for IPv6 is common and costs a timeout.
		slices.SortStableFunc(allowed, func(a, b netip.AddrPort) int { return a.Addr().BitLen() - b.Addr().BitLen() })
		return allowed, nil
	case isLiteral:
		return nil, notListed
	}
	return nil, &Refusal{h.name, h.port, fmt.Sprintf(
		"%s was refused, since it resolves to the private address %s. To allow that, add the address to `hosts` too",
		h, host{name: addresses[0].Unmap().String(), port: h.port})}
}
