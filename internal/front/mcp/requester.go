package mcp

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tollbar/tollbar/internal/admission"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/oauthclient"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/server/identity"
	"github.com/tollbar/tollbar/internal/state/signinlink"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// How often a session reads whether its user has signed in: while a link that it gave out is open, and otherwise.
const (
	eagerPoll = 500 * time.Millisecond
	idlePoll  = 10 * time.Second
)

// requester is the caller for whom a session reaches its servers. It knows which of them wait for a sign-in.
type requester struct {
	gate        *gate.Gate
	stored      *stored // nil over stdio
	credentials *oauthclient.Service
	latest      atomic.Pointer[presented]
	// makeLink returns the URL at which the user signs in to a server.
	makeLink func(context.Context, policy.Server, oauthclient.Challenge) (string, error)
	// watch, if set, runs in the background for each sign-in that is wanted.
	watch func(*wantedSignIn)

	mu      sync.Mutex
	servers map[string]policy.Server // those with `auth` that it has reached, by name
	waiting map[string]*wantedSignIn
	asked   map[string]bool // the servers that have ever waited
}

// presented is what a caller's latest request showed. A JWT is renewed during a session.
type presented struct {
	caller   event.Caller
	upstream oauthclient.Caller
	linkURL  string // that a link's code follows, over HTTP
}

// wantedSignIn is a server's wait for the user to sign in. The requester's lock guards its changing fields.
type wantedSignIn struct {
	server    string
	hurried   chan struct{} // cuts an idlePoll short
	announced chan struct{} // closed once the client has been told of the sign-in

	challenge     oauthclient.Challenge
	eagerUntil    time.Time
	elicitationID string
}

// localRequester returns the requester of whoever started this process. Their links lead to a port of this machine,
// and work until ctx ends.
func localRequester(ctx context.Context, config Config) *requester {
	credentials, caller := config.Credentials, config.Caller
	who := &requester{gate: config.Gate, credentials: credentials}
	who.latest.Store(&presented{caller: caller, upstream: oauthclient.LocalCaller(caller.User)})
	who.makeLink = func(_ context.Context, s policy.Server, c oauthclient.Challenge) (string, error) {
		begun, err := credentials.BeginLocal(ctx, s, caller.User, c)
		if err != nil {
			return "", err
		}
		return begun.Link, nil
	}
	return who
}

// requesterOf returns the requester of a session over HTTP. Its links lead to pages that any replica serves.
func (e *Endpoint) requesterOf(r *web.Request, k *stored) *requester {
	who := &requester{gate: e.Gate, stored: k, credentials: e.config.Credentials}
	e.renew(who, r)
	who.makeLink = func(ctx context.Context, s policy.Server, c oauthclient.Challenge) (string, error) {
		shown := who.latest.Load()
		code, err := e.config.Links.Offer(ctx, signinlink.Link{
			Server: s.Name, User: shown.caller.User, Person: shown.caller.Person(), HasJWT: shown.upstream.JWT != "",
			Metadata: c.Metadata, Scopes: c.Scopes,
		})
		if err != nil {
			e.log.Error("a link cannot be stored", "cause", err)
			return "", errors.New("the gate is unavailable just now; its log has the cause")
		}
		return shown.linkURL + code, nil
	}
	return who
}

// renew notes the caller and the JWT of a request.
func (e *Endpoint) renew(who *requester, r *web.Request) {
	_, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	bearer = strings.TrimSpace(bearer)
	if identity.IsToken(bearer) {
		bearer = ""
	}
	upstream := oauthclient.Caller{User: r.Who.Caller.User, JWT: bearer}
	who.latest.Store(&presented{caller: r.Who.Caller, upstream: upstream, linkURL: e.config.LinkURL(r.Request)})
}

// decidingClaims returns a caller's claims as a key, or "" if they change nothing that a server is sent.
func (e *Endpoint) decidingClaims(who *identity.Principal) string {
	if who.Caller.Claims == nil {
		return ""
	}
	servers := e.Gate.Current().Policy.WrittenServers()
	if e.config.Server != nil {
		servers = []policy.Server{*e.config.Server}
	}
	if !slices.ContainsFunc(servers, policy.Server.DependsOnClaims) {
		return ""
	}
	return strictjson.Digest(who.LastingClaims())
}

// shown returns what the caller last showed. A nil requester has shown nothing.
func (who *requester) shown() *presented {
	if who == nil {
		return new(presented)
	}
	return who.latest.Load()
}

// note remembers how an attempt to use a server's credentials went.
func (who *requester) note(s policy.Server, err error) {
	if who == nil || s.Auth == nil {
		return
	}
	who.mu.Lock()
	defer who.mu.Unlock()
	if who.servers == nil {
		who.servers, who.waiting = map[string]policy.Server{}, map[string]*wantedSignIn{}
		who.asked = map[string]bool{}
	}
	who.servers[s.Name] = s
	refused, ok := errors.AsType[*oauthclient.SignInError](err)
	if !ok {
		return
	}
	w := who.waiting[s.Name]
	if w == nil {
		w = &wantedSignIn{server: s.Name, hurried: make(chan struct{}, 1), announced: make(chan struct{})}
		who.waiting[s.Name], who.asked[s.Name] = w, true
		if who.watch != nil {
			go who.watch(w)
		}
	}
	if refused.Challenge.Metadata != "" || refused.Challenge.Scopes != nil {
		w.challenge = refused.Challenge
	}
}

// reached returns the settings with which a server was last reached. They have no Auth if it needs none.
func (who *requester) reached(server string) policy.Server {
	if who == nil {
		return policy.Server{}
	}
	who.mu.Lock()
	defer who.mu.Unlock()
	return who.servers[server]
}

func (who *requester) signsInTo(server string) bool {
	auth := who.reached(server).Auth
	return auth != nil && auth.Kind == policy.OAuth
}

// wanted returns the sign-in that a server waits for, or nil.
func (who *requester) wanted(server string) *wantedSignIn {
	if who == nil {
		return nil
	}
	who.mu.Lock()
	defer who.mu.Unlock()
	return who.waiting[server]
}

// hasAsked reports whether a server has wanted a sign-in during this session.
func (who *requester) hasAsked(server string) bool {
	who.mu.Lock()
	defer who.mu.Unlock()
	return who.asked[server]
}

// prepare gets the token that a request to a server will need, and returns a credentialError if there is none.
func (who *requester) prepare(ctx context.Context, server string) error {
	s := who.reached(server)
	if s.Auth == nil {
		return nil
	}
	err := admission.Wait(ctx, func() error { return who.credentials.Ready(ctx, s, who.shown().upstream) })
	who.note(s, err)
	return asCredentialError(err)
}

// link returns the URL at which the user signs in to a server.
func (who *requester) link(ctx context.Context, server string) (string, error) {
	if w := who.wanted(server); w != nil {
		who.hurry(w)
	}
	return who.makeLink(ctx, who.reached(server), who.challengeOf(server))
}

// challengeOf returns what a server has said of the sign-in that it waits for, if anything.
func (who *requester) challengeOf(server string) oauthclient.Challenge {
	who.mu.Lock()
	defer who.mu.Unlock()
	if w := who.waiting[server]; w != nil {
		return w.challenge
	}
	return oauthclient.Challenge{}
}

// hurry has a sign-in watched closely, since the user is about to do it.
func (who *requester) hurry(w *wantedSignIn) {
	who.mu.Lock()
	defer who.mu.Unlock()
	w.eagerUntil = time.Now().Add(signinlink.Life)
	select {
	case w.hurried <- struct{}{}:
	default:
	}
}

// elicitation returns the id under which a sign-in's end is announced. That is fresh, unless the sign-in has one.
func (who *requester) elicitation(server, fresh string) string {
	who.mu.Lock()
	defer who.mu.Unlock()
	w := who.waiting[server]
	if w == nil {
		return fresh
	}
	if w.elicitationID == "" {
		w.elicitationID = fresh
	}
	return w.elicitationID
}

// awaitSignIn reads the state until the user has signed in, which they may do at any replica or terminal. It then ends
// the wait, so that w changes no more. It returns false if stop is closed first.
func (who *requester) awaitSignIn(w *wantedSignIn, stop <-chan struct{}) bool {
	for {
		pause := idlePoll
		who.mu.Lock()
		if time.Now().Before(w.eagerUntil) {
			pause = eagerPoll
		}
		who.mu.Unlock()
		select {
		case <-stop:
			return false
		case <-w.hurried:
		case <-time.After(pause):
		}
		// After an error it is read again.
		isDone, _ := who.credentials.IsSignedIn(context.Background(), who.reached(w.server), who.shown().caller.User)
		if isDone {
			who.mu.Lock()
			defer who.mu.Unlock()
			delete(who.waiting, w.server)
			return true
		}
	}
}
