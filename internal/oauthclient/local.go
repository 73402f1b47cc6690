package oauthclient

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/credential"
)

// LocalSignIn is a sign-in whose user comes back to a port of this machine (RFC 8252).
type LocalSignIn struct {
	URL string // the issuer's page, for a user who is shown it directly
	// Link leads to URL, for a user who gets it through an agent, which may pass it on to anyone. It opens only on this
	// machine, and the answer then counts only from the browser that opened it.
	Link string

	service *Service
	scopes  []string // that its challenge asked for
	state   string
	browser string // the secret in the cookie that Link sets
	opened  atomic.Bool
	ended   context.Context
	end     context.CancelCauseFunc
	closed  chan struct{}

	answering sync.Mutex
}

var (
	errSignedIn = errors.New("the user has signed in")
	errTooLate  = fmt.Errorf("nobody signed in within %.0f minutes", credential.SignInTime.Minutes())
	errReplaced = errors.New("the server has asked for more scopes")
)

// BeginLocal starts a sign-in, or returns the one that is open for the same user, server and scopes.
// It listens until that ends, its time is over, or ctx ends.
func (s *Service) BeginLocal(
	ctx context.Context, server policy.Server, user string, c Challenge,
) (*LocalSignIn, error) {
	if server.Auth == nil {
		return nil, errNoSignIn
	}
	owner := ownerOf(server, user)
	slot := s.localSlot(owner)
	slot.Lock()
	defer slot.Unlock()
	a, err := s.account(ctx, server, user)
	if err != nil {
		return nil, err
	}
	scopes := union(c.Scopes)
	if a != nil {
		scopes = union(scopes, a.Wanted)
	}
	if open := slot.open; open != nil {
		if open.ended.Err() == nil && hasAll(open.scopes, scopes) {
			return open, nil
		}
		open.end(errReplaced)
		<-open.closed // which frees its port
	}

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:"+strconv.Itoa(server.Auth.RedirectPort))
	if err != nil {
		return nil, fmt.Errorf("the port for the issuer's answer cannot be opened: %w", err)
	}
	redirect := "http://" + listener.Addr().String() + "/callback"
	link, err := s.Begin(ctx, SignIn{Server: server, User: user, Challenge: c, RedirectURL: redirect})
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	parsed, _ := url.Parse(link) // Begin has checked it
	l := &LocalSignIn{
		URL: link, service: s, scopes: scopes, state: parsed.Query().Get("state"), closed: make(chan struct{}),
	}
	start := "/start/" + rand.Text()
	l.Link, l.browser = "http://"+listener.Addr().String()+start, rand.Text()
	l.ended, l.end = context.WithCancelCause(ctx)
	go l.serve(listener, start)
	slot.open = l
	return l, nil
}

func (s *Service) localSlot(owner credential.Owner) *localSlot {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.local[owner] == nil {
		s.local[owner] = new(localSlot)
	}
	return s.local[owner]
}

// localSlot holds the latest local sign-in of a user at a server.
type localSlot struct {
	sync.Mutex
	open *LocalSignIn
}

func (l *LocalSignIn) serve(listener net.Listener, start string) {
	defer close(l.closed)
	routes := http.NewServeMux()
	routes.HandleFunc("GET "+start, l.start)
	routes.HandleFunc("GET /callback", l.callback)
	server := &http.Server{Handler: routes, ReadHeaderTimeout: requestTimeout}
	go func() { l.end(server.Serve(listener)) }()
	timer := time.AfterFunc(credential.SignInTime, func() { l.end(errTooLate) })
	defer timer.Stop()
	<-l.ended.Done()
	ctx, cancel := context.WithTimeout(context.Background(), time.Second) // for the last page to reach the browser
	defer cancel()
	_, _ = server.Shutdown(ctx), server.Close() // nothing is left to lose
}

// cookieName differs between sign-ins, since all ports of a host share their cookies.
func (l *LocalSignIn) cookieName() string { return "tollbar_" + l.state[:8] }

func (l *LocalSignIn) start(w http.ResponseWriter, r *http.Request) {
	l.opened.Store(true)
	w.Header().Set("Cache-Control", "no-store")
	http.SetCookie(w, &http.Cookie{
		Name: l.cookieName(), Value: l.browser, Path: "/callback", MaxAge: int(credential.SignInTime.Seconds()),
		HttpOnly: true, SameSite: http.SameSiteLaxMode,
	})
	http.Redirect(w, r, l.URL, http.StatusSeeOther)
}

func (l *LocalSignIn) isFromItsBrowser(r *http.Request) bool {
	cookie, err := r.Cookie(l.cookieName())
	return !l.opened.Load() || err == nil && subtle.ConstantTimeCompare([]byte(cookie.Value), []byte(l.browser)) == 1
}

func (l *LocalSignIn) callback(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	if !l.isFromItsBrowser(r) {
		http.Error(w, "You are not signed in: "+ErrUnknownSignIn.Error()+".", http.StatusBadRequest)
		return
	}
	if err := l.Answer(r.Context(), r.URL.Query()); err != nil {
		http.Error(w, "You are not signed in: "+err.Error()+".", http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprintln(w, "You are signed in, and can close this page.")
}

// Answer ends the sign-in with the query that the issuer sent its user back with. Any other leaves it open.
func (l *LocalSignIn) Answer(ctx context.Context, query url.Values) error {
	if subtle.ConstantTimeCompare([]byte(query.Get("state")), []byte(l.state)) != 1 {
		return ErrUnknownSignIn
	}
	l.answering.Lock() // a browser may ask twice, and the second must not end it first
	defer l.answering.Unlock()
	_, err := l.service.Finish(ctx, query, "")
	l.end(cmp.Or(err, errSignedIn))
	return err
}

// Done is closed once the sign-in has ended, and its port is free.
func (l *LocalSignIn) Done() <-chan struct{} { return l.closed }

// Err says, once Done is closed, why the user has not signed in. It is nil if they have.
func (l *LocalSignIn) Err() error {
	if cause := context.Cause(l.ended); !errors.Is(cause, errSignedIn) {
		return cause
	}
	return nil
}
