package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// How long the other servers' answers wait for one that is silent. A command may have to start first.
const (
	commandGrace = 4 * time.Second
	urlGrace     = 2 * time.Second
)

const (
	// memberTimeout is the longest that a client waits for a server to start and list.
	memberTimeout = 30 * time.Second
	// maxRetryPause is the longest time between tries of a server that a client's list lacks.
	maxRetryPause = 30 * time.Second
)

var errLate = errors.New("it has not answered yet")

// part is one server's answer.
type part struct {
	from   *member
	result strictjson.Object
	items  []json.RawMessage
	err    error
}

// isFailure reports whether the server is down, as opposed to lacking the method or the protocol's version.
func (p part) isFailure() bool {
	refusal, isRefused := errors.AsType[*serverError](p.err)
	return p.err != nil && (!isRefused || !refusal.isAboutVersion() && errorCode(refusal.raw) != methodNotFound)
}

// isUnanswered reports whether the gate gave up on a request.
func isUnanswered(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) || errors.Is(err, errRemoved)
}

func sameItems(a, b []json.RawMessage) bool {
	return slices.EqualFunc(a, b, func(x, y json.RawMessage) bool { return bytes.Equal(x, y) })
}

// attempt is a request to one server, which goes on whether or not anyone waits for it.
type attempt struct {
	from        *member
	askedSince  time.Time // when this session's oldest open request to the server began
	silentSince time.Time // the same, or earlier if the server had left another session unanswered
	done        chan struct{}
	answer      part
}

// attemptKey is the same for requests that one answer can serve.
type attemptKey struct {
	method   string
	isNewEra bool
	on       *connection
	changes  int64
}

func (a *attempt) isDone() bool {
	select {
	case <-a.done:
		return true
	default:
		return false
	}
}

// lateAt returns when an attempt is late. Other sessions' waits count only until the server has answered one of them.
func (a *attempt) lateAt(patience time.Duration) time.Time {
	since := a.silentSince
	if p := a.from.pooled; p != nil && p.hasAnsweredAfter(since) {
		since = a.askedSince
	}
	return since.Add(max(graceOf(a.from.Server), patience))
}

// gather asks every server at once, and returns without those that are late. They are watched, and so are those that
// fail, so that the client hears when they have something to list.
func (h *hub) gather(method string, params strictjson.Object) (parts []part) {
	var attempts []*attempt
	for _, m := range h.members() {
		if m.offers(merging[method].feature) {
			attempts = append(attempts, h.begin(m, method, params, time.Now()))
		}
	}
	h.awaitEnough(attempts)
	for _, a := range attempts {
		isDone := a.isDone()
		var p part
		if isDone {
			p = a.answer
		} else {
			p = h.standIn(a.from, method, params)
		}
		if merging[method].list != "" && (!isDone || p.isFailure() && !isAboutCredentials(p.err)) {
			h.watch(a, method, params, p.items)
		}
		parts = append(parts, p)
	}
	return parts
}

// awaitEnough waits until every attempt has ended or is late. An attempt is late once its server has been silent for
// its grace, and for twice as long as any other took, since a busy machine slows them all. While there is no answer at
// all, nobody is held up, so only memberTimeout applies.
func (h *hub) awaitEnough(attempts []*attempt) {
	began, ended := time.Now(), make(chan *attempt, len(attempts))
	ctx, stop := context.WithTimeout(h.ctx, memberTimeout)
	defer stop()
	for _, a := range attempts {
		go func() {
			select {
			case <-a.done:
				ended <- a
			case <-ctx.Done():
			}
		}()
	}
	patience := memberTimeout
	if h.hasOwn {
		patience = 0
	}
	for waiting := slices.Clone(attempts); len(waiting) > 0; {
		var longest time.Duration
		for _, a := range waiting {
			longest = max(longest, time.Until(a.lateAt(patience)))
		}
		select {
		case a := <-ended:
			waiting = slices.DeleteFunc(waiting, func(other *attempt) bool { return other == a })
			if a.answer.err == nil || needsSignIn(a.answer.err) { // its link is worth having soon
				patience = 2 * time.Since(began)
			}
		case <-time.After(longest):
			isAwaited := func(a *attempt) bool { return a.isDone() || time.Now().Before(a.lateAt(patience)) }
			if !slices.ContainsFunc(waiting, isAwaited) {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

func graceOf(s policy.Server) time.Duration {
	if s.URL != "" {
		return urlGrace
	}
	return commandGrace
}

// begin asks one server in the background, unless the same is being asked already. Another session's failure is taken
// for the answer if it came after failedSince.
func (h *hub) begin(m *member, method string, params strictjson.Object, failedSince time.Time) *attempt {
	key := attemptKey{method, protocolParams(params) != nil, m.current.Load(), m.changes.Load()}
	m.mu.Lock()
	defer m.mu.Unlock()
	if a := m.attempts[key]; a != nil {
		return a
	}
	now := time.Now()
	a := &attempt{from: m, askedSince: now, silentSince: now, done: make(chan struct{})}
	for _, earlier := range m.attempts {
		a.askedSince = earliest(a.askedSince, earlier.askedSince)
		a.silentSince = earliest(a.silentSince, earlier.silentSince)
	}
	if m.pooled != nil && !m.isUsed() { // one that is used may be busy with this session's call
		a.silentSince = earliest(a.silentSince, m.pooled.noteAsked())
	}
	m.attempts[key] = a
	go func() {
		a.answer = h.fetch(m, method, params, failedSince)
		if m.pooled != nil {
			m.pooled.noteOutcome(a.answer.err)
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.attempts, key)
		close(a.done)
	}()
	return a
}

func earliest(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// fetch gets one server's answer. A session that has not reached the server takes what another was told, and so need
// not start it.
func (h *hub) fetch(m *member, method string, params strictjson.Object, failedSince time.Time) part {
	key := h.memoryKey(m, method, params)
	if key != "" && m.current.Load() == nil && !m.isShared() {
		known, finish := m.pooled.recall(m.ctx, key, failedSince)
		switch {
		case known != nil:
			p := known.part
			p.from = m
			if method == "tools/list" {
				m.noteRecalled(p)
			}
			h.announceOnChange(m, method, known)
			return p
		case finish != nil:
			defer finish()
		}
	}
	p := h.ask(m, method, params)
	if key != "" && !m.isUsed() && !m.isRemoved() {
		m.pooled.remember(key, p)
	}
	return p
}

// isSameForAll reports whether a server would say the same to another caller's client that has these params.
func (h *hub) isSameForAll(m *member, params strictjson.Object) bool {
	hasRoots := members(capabilitiesIn(params)).Get("roots") != nil
	return m.pooled != nil && !m.DependsOnCaller() && !hasRoots && !hasOwnMeta(params)
}

// hasOwnMeta reports whether a request's _meta has a key that is not the protocol's, such as a tenant or a language.
func hasOwnMeta(params strictjson.Object) bool {
	standard := []string{"progressToken", "traceparent", "tracestate", "baggage"}
	return slices.ContainsFunc(members(params.Get("_meta")), func(m strictjson.Member) bool {
		return !strings.HasPrefix(m.Name, metaPrefix) && !slices.Contains(standard, m.Name)
	})
}

// capabilitiesIn returns the client's capabilities, from a request of the newer protocol or from initialize.
func capabilitiesIn(params strictjson.Object) json.RawMessage {
	if own := valueAt(params.Get("_meta"), metaPrefix+"clientCapabilities"); own != nil {
		return own
	}
	return params.Get("capabilities")
}

// memoryKey returns the key under which sessions share the answer to a request, or "" if they must not.
// Servers list other tools for a client with other capabilities.
func (h *hub) memoryKey(m *member, method string, params strictjson.Object) string {
	client, version := params, members(params.Get("_meta")).Text(metaPrefix+"protocolVersion")
	if handshake := h.handshake.Load(); handshake != nil {
		if version != "" {
			return ""
		}
		client, version = *handshake, "initialize "+handshake.Text("protocolVersion")
	}
	isPlain := method == "initialize" || len(params.Without("_meta").Without("cursor")) == 0
	if !merging[method].isStable || !isPlain || hasOwnMeta(params) || !h.isSameForAll(m, client) {
		return ""
	}
	capabilities, _ := checked.Parse(capabilitiesIn(client)) // none count as null
	return strictjson.Digest([]any{method, version, capabilities})
}

// ask puts a request to the session's own connection to a server.
func (h *hub) ask(m *member, method string, params strictjson.Object) part {
	how := merging[method]
	if protocolParams(params) != nil {
		h.isNewEra.Store(true)
	}
	c, err := h.connection(m.ctx, m)
	p := part{from: m, err: err}
	if err == nil && method == "initialize" {
		p.result = *c.hello.Load()
		return p
	}
	if err == nil {
		h.greet(c)
	}
	asked, changes := time.Now(), m.changes.Load()
	switch {
	case err != nil:
	case !m.offers(how.feature):
		p.err = &serverError{errorObject(methodNotFound, "it has no "+how.feature)}
	case how.list != "":
		p.result, p.items, p.err = c.listAll(m.ctx, method, how.list, params)
	default:
		ctx, cancel := context.WithTimeout(m.ctx, listingTimeout)
		defer cancel()
		p.result, p.err = c.request(ctx, method, params)
	}
	// Removing a member also stops its server. That end must not be taken for the server's own answer.
	if errors.Is(p.err, errServerGone) && m.isRemoved() {
		p.err = errRemoved
	}
	if method == "tools/list" {
		h.noteListed(p, &toolList{from: c, changes: changes, asked: asked, params: params})
	}
	return p
}

// standIn returns what to list for a server that is late: the tools that it last listed, or else its pinned ones.
// No call is judged by these.
func (h *hub) standIn(m *member, method string, params strictjson.Object) part {
	if method != "tools/list" {
		return part{from: m, err: errLate}
	}
	var items []json.RawMessage
	var known *remembered
	if key := h.memoryKey(m, method, params); key != "" {
		known = m.pooled.answers.get(key)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case known != nil:
		items = known.items // none if it has failed
	case m.failed.IsZero():
		items = pinnedTools(h.who.gate.Current().Policy, m.Name)
	}
	if items != nil {
		m.tools.CompareAndSwap(nil, &toolList{items: items})
	}
	if l := m.tools.Load(); l != nil {
		return part{from: m, items: l.items}
	}
	return part{from: m, err: errLate}
}

// watch follows an attempt that is late or has failed, and tries again until the server answers. It tells the client
// whenever the list is not the one that it has.
func (h *hub) watch(a *attempt, method string, params strictjson.Object, shown []json.RawMessage) {
	m := a.from
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.isWatched[method] {
		return
	}
	m.isWatched[method] = true
	go func() {
		for pause := retryPause; ; pause = min(2*pause, maxRetryPause) {
			<-a.done
			isLast := !a.answer.isFailure() || isAboutCredentials(a.answer.err) || m.isRemoved()
			if isLast {
				m.mu.Lock()
				m.isWatched[method] = false
				m.mu.Unlock()
			}
			if !m.isRemoved() && (!sameItems(shown, a.answer.items) || needsSignIn(a.answer.err)) {
				h.announce(merging[method].feature)
			}
			if isLast {
				return
			}
			failed := time.Now()
			await(m.ctx, nil, pause)
			shown, a = a.answer.items, h.begin(m, method, params, failed)
		}
	}()
}

// announceOnChange tells the client when another session learns that a list which it was given from memory has changed.
func (h *hub) announceOnChange(m *member, method string, known *remembered) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if stop := m.stopAlerts[method]; stop != nil {
		stop()
	}
	if merging[method].list != "" && !known.isFailure() && !m.isRemoved() {
		m.stopAlerts[method] = context.AfterFunc(known.outdated, func() {
			if m.current.Load() == nil {
				h.announce(merging[method].feature)
			}
		})
	}
}

// sortParts splits a request's parts into those that have answered, and the names of the servers that are missing.
// It fails if the client should try another protocol, or if every server is down.
func (h *hub) sortParts(method string, parts []part) (answered []part, missing []string, err error) {
	var failure error
	hasHope := h.hasOwn
	for _, p := range parts {
		refusal, isRefused := errors.AsType[*serverError](p.err)
		switch {
		case p.err == nil:
			answered = append(answered, p)
		case needsSignIn(p.err):
			missing, hasHope = append(missing, p.from.Name), true
		case isRefused && !isAboutCredentials(p.err) && (method == "server/discover" || refusal.isAboutVersion()):
			return nil, nil, refusal
		case !p.isFailure() && method != "initialize":
		default:
			h.log.Warn("a server is left out", "server", p.from.Name, "method", method, "cause", p.err)
			missing, hasHope = append(missing, p.from.Name), hasHope || errors.Is(p.err, errLate)
			failure = errors.Join(failure, fmt.Errorf("%s: %w", p.from.Name, p.err))
		}
	}
	if answered == nil && failure != nil && !hasHope {
		return nil, nil, &serverError{errorObject(internalError, failure.Error())}
	}
	return answered, missing, nil
}
