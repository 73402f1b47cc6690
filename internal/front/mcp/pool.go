package mcp

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// How long a server's list stands in for asking it. A command is costly to start, and its list seldom changes.
const (
	commandMemory = 10 * time.Minute
	urlMemory     = time.Minute
)

// silenceMemory is how long a server still counts as hung after the last request that it left unanswered.
const silenceMemory = 2 * maxRetryPause

// pool has what an endpoint's sessions have in common about each server. Over stdio there is one session, and no pool.
type pool struct {
	mu      sync.Mutex
	servers []*pooled
}

// pooled is one server, as all sessions know it. It holds nothing that depends on a caller.
type pooled struct {
	policy.Server
	hello atomic.Pointer[strictjson.Object] // its latest result of initialize

	ctx     context.Context // done once the policy no longer has it
	end     context.CancelFunc
	running sync.WaitGroup // its shared connections

	mu          sync.Mutex
	silentSince time.Time // of the first request since its last answer
	lastWaited  time.Time
	lastAnswer  time.Time
	answers     boundedMap[*remembered]
	asking      map[string]chan struct{} // closed once the session that asks for all has finished
	shared      map[bool]*sharedServer   // by whether it speaks the newer protocol
}

// remembered is how a server answered a request, on a connection that no caller had used.
type remembered struct {
	part
	time time.Time
	// outdated is done once the server has answered otherwise.
	outdated context.Context
	outdate  context.CancelFunc
}

func (r *remembered) isSameAnswer(other part) bool {
	isSame := func(a, b strictjson.Member) bool { return a.Name == b.Name && bytes.Equal(a.Value, b.Value) }
	return r.err == nil && other.err == nil && sameItems(r.items, other.items) &&
		slices.EqualFunc(r.result, other.result, isSame)
}

// of returns the entry for a server's settings, or nil if there is no pool.
func (p *pool) of(s policy.Server) *pooled {
	if p == nil {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, known := range p.servers {
		if known.IsSame(s) {
			return known
		}
	}
	added := &pooled{Server: s, asking: map[string]chan struct{}{}, shared: map[bool]*sharedServer{}}
	added.ctx, added.end = context.WithCancel(context.Background())
	p.servers = append(p.servers, added)
	return added
}

// keepOnly forgets every other server, and waits until their shared connections have ended.
func (p *pool) keepOnly(servers []policy.Server) {
	var removed []*pooled
	p.mu.Lock()
	p.servers = slices.DeleteFunc(p.servers, func(known *pooled) bool {
		if slices.ContainsFunc(servers, known.IsSame) {
			return false
		}
		removed = append(removed, known)
		return true
	})
	p.mu.Unlock()
	for _, known := range removed {
		known.mu.Lock() // so that nothing starts from now on
		known.end()
		known.mu.Unlock()
	}
	for _, known := range removed {
		known.running.Wait()
	}
}

// noteAsked notes a request, and returns since when the server has answered none.
func (p *pooled) noteAsked() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.silentSince.IsZero() || len(p.asking) == 0 && time.Since(p.lastWaited) > silenceMemory {
		p.silentSince = time.Now()
	}
	p.lastWaited = time.Now()
	return p.silentSince
}

// noteOutcome notes how a request ended. Even a refusal shows that the server does not hang. A session that leaves
// before the server is late shows nothing.
func (p *pooled) noteOutcome(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lastWaited = time.Now()
	switch {
	case !isUnanswered(err):
		p.silentSince, p.lastAnswer = time.Time{}, time.Now()
	case time.Since(p.silentSince) < graceOf(p.Server):
		p.silentSince = time.Time{}
	}
}

func (p *pooled) hasAnsweredAfter(t time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lastAnswer.After(t)
}

// recall returns an answer that is recent enough, where a failure must be from after failedSince. If there is none, it
// lets one caller ask the server: that one gets a function to call when it has finished, and the others wait for it.
// It returns neither if ctx ends.
func (p *pooled) recall(ctx context.Context, key string, failedSince time.Time) (known *remembered, finish func()) {
	memory := commandMemory
	if p.URL != "" {
		memory = urlMemory
	}
	for ctx.Err() == nil {
		p.mu.Lock()
		known, underWay := p.answers.get(key), p.asking[key]
		switch {
		case known != nil && known.isFailure() && known.time.After(failedSince),
			known != nil && !known.isFailure() && time.Since(known.time) < memory:
			p.mu.Unlock()
			return known, nil
		case underWay == nil:
			done := make(chan struct{})
			p.asking[key] = done
			p.mu.Unlock()
			return nil, func() {
				p.mu.Lock()
				defer p.mu.Unlock()
				delete(p.asking, key)
				close(done)
			}
		}
		p.mu.Unlock()
		select {
		case <-underWay:
		case <-ctx.Done():
		}
	}
	return nil, nil
}

// remember keeps an answer for other sessions. Equal answers share one copy, since a client can make up any number of
// capabilities, and so of keys.
func (p *pooled) remember(key string, answer part) {
	answer.from = nil
	for _, known := range p.answers.all() {
		if known.isSameAnswer(answer) {
			answer = known.part
			break
		}
	}
	now := &remembered{part: answer, time: time.Now()}
	p.mu.Lock()
	defer p.mu.Unlock()
	before := p.answers.get(key)
	if before != nil && sameItems(before.items, answer.items) {
		now.outdated, now.outdate = before.outdated, before.outdate
		p.answers.put(key, now)
		return
	}
	now.outdated, now.outdate = context.WithCancel(context.Background())
	if lost := p.answers.put(key, now); lost != nil {
		lost.outdate()
	}
}
