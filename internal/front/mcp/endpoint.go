package mcp

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/tollbar/tollbar/internal/admission"
	"github.com/tollbar/tollbar/internal/event/wire"
	"github.com/tollbar/tollbar/internal/front/sse"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/logging"
	"github.com/tollbar/tollbar/internal/oauthclient"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/server/identity"
	"github.com/tollbar/tollbar/internal/state/signinlink"
	"github.com/tollbar/tollbar/internal/text/lazy"
)

// Path is where MCP is served.
const Path = "/mcp"

var versionSyntax = lazy.Regexp(`^(20[2-9][0-9]-[01][0-9]-[0-3][0-9])?$`)

// HTTPConfig says what an Endpoint guards.
type HTTPConfig struct {
	Credentials *oauthclient.Service
	Links       signinlink.Links
	LinkURL     func(*http.Request) string // that the code of a link follows

	Server      *policy.Server // nil for the policy's servers
	MaxSessions int
	CallTimeout time.Duration // see Config
}

// Endpoint serves MCP over Streamable HTTP, in both eras. No two callers share a connection to a server,
// unless the policy says that it is shared.
type Endpoint struct {
	*web.Service
	config  HTTPConfig
	log     *slog.Logger
	replica string // names this process in the state
	pool    pool

	unloaded unloadedSessions

	mu       sync.Mutex
	sessions map[sessionKey]*session
	running  sync.WaitGroup
}

// sessionKey identifies a token's session by the id from the older protocol's handshake, or else by the gate's session.
// Without a handshake, JWTs of one owner with other grants get other sessions, since they may use other servers.
// So do those with other claims, if a server's headers or tokens are made from the JWT that a session last saw.
type sessionKey struct{ owner, id, shared, grants, claims string }

// NewEndpoint returns an Endpoint. It starts no server until a client needs it.
func NewEndpoint(s *web.Service, config HTTPConfig, log *slog.Logger) *Endpoint {
	return &Endpoint{Service: s, config: config, log: log, replica: rand.Text(), sessions: map[sessionKey]*session{}}
}

// Routes returns the endpoint's routes.
func (e *Endpoint) Routes() []web.Route {
	return []web.Route{
		{Pattern: "POST " + Path, Roles: identity.Callers, Handle: e.post, Refuse: refuse},
		{Pattern: "GET " + Path, Roles: identity.Callers, Handle: e.listen, Refuse: refuse},
		{Pattern: "DELETE " + Path, Roles: identity.Callers, Handle: e.end, Refuse: refuse},
	}
}

// refuse sends a failure as a JSON-RPC error.
func refuse(w http.ResponseWriter, _ *http.Request, f *web.Failure) {
	line := errorLine(nil, invalidRequest, f.Message)
	if f.Status >= http.StatusInternalServerError {
		line = errorLine(nil, internalError, "unavailable: "+f.Message)
	}
	_ = web.JSON(w, f.Status, json.RawMessage(line)) // it always encodes
}

func (e *Endpoint) post(w http.ResponseWriter, r *web.Request) error {
	sizes := e.Gate.Current().Policy.Sizes
	body, err := r.Body(w, sizes.Bytes)
	if err != nil {
		return err
	}
	m := parseMessage(wire.Line{Data: body}, sizes)
	sse.OneLine(body) // after the parse, so that a line end inside a string is still an error
	reject := func(code int, why string) error {
		logging.RefusedWith(r.Context(), http.StatusBadRequest, "")
		return web.JSON(w, http.StatusBadRequest, json.RawMessage(errorLine(m.id, code, why)))
	}
	wrongHeader := mismatch(r.Header, m)
	switch isCall := m.method == "tools/call" && m.id != nil; {
	case m.invalid != nil && !isCall: // a call goes on, to be denied and recorded
		return reject(invalidRequest, "the message cannot be read: "+m.invalid.Error())
	case m.method == "initialize" && m.id == nil:
		return reject(invalidRequest, "initialize needs an id")
	case !versionSyntax().MatchString(r.Header.Get(versionHeader)):
		return reject(invalidRequest, "the header "+versionHeader+" names no version")
	case m.invalid == nil && wrongHeader != "":
		return reject(headerMismatch, "the header "+wrongHeader+" is missing, or disagrees with the body")
	}
	s, err := e.sessionFor(r, m)
	if err != nil {
		return err
	}
	defer s.release()
	return s.post(w, r, m)
}

// sessionFor returns a session that is held for the request.
func (e *Endpoint) sessionFor(r *web.Request, m *message) (*session, error) {
	isNewEra := m.version() != "" || r.Header.Get(versionHeader) >= newEraVersion
	if m.method == "initialize" {
		name, err := r.NamedSession()
		if err != nil {
			return nil, err
		}
		// The id stays out of the records, so a session that has no name gets another.
		return e.start(sessionKey{owner: r.Who.ID, id: rand.Text()}, r, cmp.Or(name, "mcp-"+rand.Text()), m.params)
	}
	if r.Header.Get(sessionHeader) != "" && !isNewEra {
		return e.find(r)
	}
	name, err := e.Session(r, &r.Who.Caller)
	if err != nil {
		return nil, err
	}
	key := sessionKey{owner: r.Who.ID, shared: name, grants: e.decidingGrants(r.Who.Caller.Grants)}
	key.claims = e.decidingClaims(r.Who)
	s, isNew, err := e.open(key, r, name, e.storedAs(key))
	if isNew {
		close(s.ready)
	}
	return s, err
}

// decidingGrants returns, as a key, those of a caller's grants that may decide which servers it has.
func (e *Endpoint) decidingGrants(grants []string) string {
	if e.config.Server != nil {
		return ""
	}
	p := e.Gate.Current().Policy
	isIdle := func(grant string) bool { return !p.NeedsGrant(grant) }
	return fmt.Sprintf("%q", slices.DeleteFunc(slices.Sorted(slices.Values(grants)), isIdle))
}

// open returns the session that has a key, held for a request. If it is new, the caller must make it ready.
func (e *Endpoint) open(key sessionKey, r *web.Request, name string, k *stored) (s *session, isNew bool, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if s := e.sessions[key]; s != nil && s.hold() {
		s.useWith(r)
		return s, false, nil
	}
	if err := e.makeRoom(key.owner); err != nil {
		return nil, false, err
	}
	p := e.Gate.Current().Policy
	servers, err := p.Servers()
	if e.config.Server != nil {
		servers, err = []policy.Server{*e.config.Server}, nil
	}
	if err == nil && servers == nil && p.SandboxTools() == nil {
		return nil, false, web.Fail(http.StatusNotFound,
			"there is no MCP server here; name some under `servers` in the policy")
	} else if err != nil {
		return nil, false, err
	}
	who := e.requesterOf(r, k)
	d := dialer{pool: &e.pool, sizes: p.Sizes, log: e.log, credentials: e.config.Credentials, who: who}
	l, err := d.connect(servers, p)
	if err != nil {
		return nil, false, err
	}
	config := Config{
		Gate: e.Gate, Caller: r.Who.Caller, Session: name, Wait: e.Wait, Log: e.log,
		Share: admission.ShareOf(r.Context()),
	}
	config.who, config.CallTimeout = who, e.config.CallTimeout
	s = newSession(e, key, l, config)
	s.useWith(r)
	e.sessions[key] = s
	e.running.Go(func() {
		s.run()
		e.remove(s)
	})
	return s, true, nil
}

// remove forgets a session that has stopped.
func (e *Endpoint) remove(s *session) {
	e.mu.Lock()
	if e.sessions[s.key] == s {
		delete(e.sessions, s.key)
	}
	_, isResumed := e.sessions[s.key]
	e.mu.Unlock()
	if isResumed {
		return
	}
	if err := e.noteUnloaded(s); err != nil {
		e.log.Warn("an unused session stays in the state until it expires", "cause", err)
	}
}

// makeRoom frees a place for an owner's new session, or fails. It stops an idle session if it must, since many clients
// never end theirs: that of an owner who has more, or else the owner's own. One that is in the state can be resumed.
func (e *Endpoint) makeRoom(owner string) error {
	if e.Stopping.Err() != nil {
		return web.Fail(http.StatusServiceUnavailable, "the server is shutting down")
	}
	counts := map[string]int{}
	for key := range e.sessions {
		counts[key.owner]++
	}
	own, most := counts[owner], cmp.Or(e.config.MaxSessions/4, 1)
	if own < most && len(e.sessions) < e.config.MaxSessions {
		return nil
	}
	idle := e.idlest(counts, func(other string) bool { return counts[other] > own }, true)
	if idle == nil {
		idle = e.idlest(counts, func(other string) bool { return other == owner }, false)
	}
	if idle != nil {
		idle.stop()
		delete(e.sessions, idle.key)
		return nil
	}
	e.Shed("sessions")
	if own >= most {
		return web.Fail(http.StatusTooManyRequests, "this token has %d sessions in use, which is the most", most)
	}
	return web.Fail(http.StatusServiceUnavailable, "%d sessions are in use, which is the most", e.config.MaxSessions)
}

// idlest returns an idle session of the owners that may lose one, or nil. It takes the owner who has the most, and of
// those the least recently used.
func (e *Endpoint) idlest(counts map[string]int, mayLose func(owner string) bool, mayListen bool) (idlest *session) {
	var idlestUse time.Time
	for key, s := range e.sessions {
		used, isIdle := s.lastUse(mayListen)
		if !isIdle || !mayLose(key.owner) {
			continue
		}
		if idlest == nil ||
			cmp.Or(cmp.Compare(counts[idlest.key.owner], counts[key.owner]), used.Compare(idlestUse)) < 0 {
			idlest, idlestUse = s, used
		}
	}
	return idlest
}

func (e *Endpoint) listen(w http.ResponseWriter, r *web.Request) error {
	s, err := e.find(r)
	if err != nil {
		return err
	}
	defer s.release()
	ctx, stop := e.WaitContext(r, 24*time.Hour)
	defer stop()
	defer s.listening(ctx, stop)()
	s.listen(ctx, w)
	return nil
}

func (e *Endpoint) all() []*session {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Collect(maps.Values(e.sessions))
}

// Sessions counts the open sessions.
func (e *Endpoint) Sessions() int { return len(e.all()) }

// ToolsChanged ends the servers that a reloaded policy lacks, and tells the clients to list again.
func (e *Endpoint) ToolsChanged() {
	for _, s := range e.all() {
		s.followPolicy()
		if s.key.id != "" {
			go s.tell(nil, toolsChanged)
		} else if s.link.hub != nil {
			go s.link.hub.announce("tools")
		}
	}
	servers, _ := e.Gate.Current().Policy.Servers() // on an error the sessions have none either
	e.pool.keepOnly(servers)
}

// Close stops every session and its servers. Those that are in the state stay there. Stopping must be done by then.
func (e *Endpoint) Close() {
	for _, s := range e.all() {
		s.stop()
	}
	e.running.Wait()
	e.pool.keepOnly(nil)
}
