package mcp

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tollbar/tollbar/internal/event/wire"
)

const (
	keepAliveEvery = 15 * time.Second
	maxBacklog     = 64 // messages that wait for a client to listen
)

// session is one proxy behind the endpoint. It is that proxy's client, and
// sends each message on the HTTP request that it belongs to.
type session struct {
	endpoint *Endpoint
	key      sessionKey
	proxy    *proxy
	link     *link
	ctx      context.Context
	stop     context.CancelFunc // in this process; see endForGood
	ready    chan struct{}      // closed once it is stored, or resumed

	stored    *stored
	following following

	mu        sync.Mutex
	streams   []*stream // oldest first
	backlog   [][]byte
	holders   int // its open requests
	listeners int // those of them that only listen
	used      time.Time
	lastID    int64
	tokens    []token // oldest first
}

// stream carries messages to the response of one HTTP request.
type stream struct {
	id, progress string // as the server knows them, by idKey; no id for a GET
	isOneAnswer  bool   // the client takes no events
	// In a shared session, clients' ids and tokens may clash, so the server gets ours. These are the client's.
	ownID, ownProgress json.RawMessage

	lines  chan []byte
	answer chan []byte // nil if the request was cancelled
	gone   chan struct{}
}

func isListener(t *stream) bool { return t.id == "" }

func newSession(e *Endpoint, key sessionKey, l *link, config Config) *session {
	s := &session{endpoint: e, key: key, link: l, holders: 1, ready: make(chan struct{}), stored: config.who.stored}
	row, _ := s.stored.latest()
	s.following.touched, s.following.lastMessage, s.following.toolChanges = time.Now(), row.LastMessage, row.ToolChanges
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.proxy = newProxy(config, s, l)
	return s
}

// followPolicy brings the session's servers into line with a reloaded policy, and with its caller's latest grants.
func (s *session) followPolicy() {
	if s.link.hub != nil {
		s.link.hub.follow()
	}
}

// hold counts a request as open until release, and reports whether the session still runs.
func (s *session) hold() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.holders++
	return s.ctx.Err() == nil
}

func (s *session) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.holders, s.used = s.holders-1, time.Now()
}

// lastUse returns when the session's last request ended, and whether it has none now, or with mayListen only listeners.
func (s *session) lastUse(mayListen bool) (used time.Time, isIdle bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil { // it has ended, though its streams may still be closing
		return time.Time{}, true
	}
	isUnused := s.holders == 0 || mayListen && s.holders == s.listeners
	return s.used, isUnused && !s.proxy.isBusy()
}

// attach opens a stream for a request, or for a GET if m is nil. It also returns the message as the proxy is to get it.
// The stream is nil if the id is in use.
func (s *session) attach(m *message, isOneAnswer bool) (*stream, *message) {
	t := &stream{
		isOneAnswer: isOneAnswer, lines: make(chan []byte, maxBacklog), answer: make(chan []byte, 1),
		gone: make(chan struct{}),
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if m == nil {
		for _, line := range s.backlog {
			t.lines <- line
		}
		s.streams, s.backlog = append(s.streams, t), nil
		return t, nil
	}
	token := m.progressToken()
	if s.key.id == "" {
		s.lastID++
		ours := json.RawMessage(strconv.FormatInt(s.lastID, 10))
		t.ownID, t.ownProgress, token = m.id, token, ours
		if m.invalid == nil {
			line := checked.Edit(m.With("id", ours).JSON(), func(json.RawMessage) json.RawMessage {
				return ours
			}, "params", "_meta", "progressToken")
			m = parseMessage(wire.Line{Data: line}, checked)
		}
		m.id = ours
	}
	t.id, t.progress = idKey(m.id), idKey(token)
	if s.withID(m.id) != nil {
		return nil, m
	}
	s.streams = append(s.streams, t)
	return t, m
}

func (s *session) detach(t *stream) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(t.gone)
	s.streams = slices.DeleteFunc(s.streams, func(other *stream) bool { return other == t })
}

// newest returns the latest stream that fits, or nil. The caller holds s.mu.
func (s *session) newest(fits func(*stream) bool) *stream {
	for _, t := range slices.Backward(s.streams) {
		if fits(t) {
			return t
		}
	}
	return nil
}

func (s *session) withID(id json.RawMessage) *stream {
	key := idKey(id)
	return s.newest(func(t *stream) bool { return key != "" && t.id == key })
}

func (s *session) answer(id json.RawMessage, line []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.withID(id); t != nil {
		t.answer <- line
		s.streams = slices.DeleteFunc(s.streams, func(other *stream) bool { return other == t })
	}
}

// tell sends a message on the stream that it belongs to. It waits for a slow client, which holds up only its own
// session.
func (s *session) tell(about json.RawMessage, line []byte) {
	m := parseMessage(wire.Line{Data: line}, checked)
	if m.method == toolsChangedMethod {
		s.following.hasNewTools.Store(true)
	}
	t := s.choose(about, m)
	if t == nil {
		return
	}
	if t.ownID != nil {
		line = checked.Edit(line, func(json.RawMessage) json.RawMessage {
			return t.ownID
		}, "params", "_meta", metaPrefix+"subscriptionId")
		line = checked.Edit(line, func(json.RawMessage) json.RawMessage {
			return t.ownProgress
		}, "params", "progressToken")
	}
	select {
	case t.lines <- line:
	case <-t.gone:
	}
}

// choose finds a message's stream. Over stdio a server does not say which
// request it speaks of, so the newest is taken, where they are all one client's.
func (s *session) choose(about json.RawMessage, m *message) (t *stream) {
	s.mu.Lock()
	defer s.mu.Unlock()
	isRequest := func(t *stream) bool { return t.id != "" && !t.isOneAnswer }
	token := m.params.Get("progressToken")
	switch isNews := strings.HasSuffix(m.method, "/list_changed") || m.method == "notifications/resources/updated"; {
	case about != nil:
		t = s.withID(about)
	case subscriptionOf(m) != nil:
		t = s.withID(subscriptionOf(m))
	case token != nil:
		t = s.newest(func(t *stream) bool {
			return t.progress == idKey(token) && (t.ownID == nil || t.ownProgress != nil)
		})
	case s.key.id == "":
		if len(s.streams) == 1 && !isNews {
			t = s.streams[0]
		}
	case !isNews || s.newest(isListener) == nil:
		t = s.newest(isRequest)
	}
	if t != nil && !t.isOneAnswer || s.key.id == "" && t == nil {
		return t
	}
	t = s.newest(isListener)
	if t == nil && s.key.id != "" && token == nil {
		s.backlog = append(s.backlog[max(len(s.backlog)-maxBacklog+1, 0):], m.line)
	}
	return t
}
