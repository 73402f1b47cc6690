package mcp

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/server/identity"
)

const (
	// recheckEvery is how long a session can outlast its token.
	recheckEvery = 3 * time.Second
	// maxTokens is how many of a session's latest JWTs can keep it alive.
	maxTokens = 4
)

// token is a credential with which a session has been used.
type token struct {
	header  string
	isJWT   bool
	recheck func(context.Context) error
}

// run serves the session until it is stopped or idle, or its token or its server ends, and then cleans up.
func (s *session) run() {
	p := s.proxy
	serverDone := inBackground(func() { p.server.listen(s.link.out, s.link.sizes(p.policy()), p.fromServer) })
	watched := inBackground(s.watch)
	select {
	case <-s.link.ended:
	case <-serverDone:
	case <-s.ctx.Done():
		p.cancelRunning()
	}
	s.stop()
	s.stored.isStopped.Store(true)
	<-watched
	if s.stored.hasProcess.Load() { // it cannot go on elsewhere
		s.endForGood()
	}
	s.link.stop()
	await(context.Background(), serverDone, exitTime)
	await(context.Background(), p.drain(), exitTime)
	p.endRemaining()
}

// watch stops the session once it is idle, has ended elsewhere, or has no valid token.
func (s *session) watch() {
	select {
	case <-s.ready:
	case <-s.ctx.Done():
	}
	idle, rechecked := s.endpoint.Idle, time.Now()
	for !await(s.ctx, s.ctx.Done(), min(pollBusy, idle/20)) && s.ctx.Err() == nil {
		used, isIdle := s.lastUse(false)
		if s.stored.hasRow {
			if err := s.keepInStep(); isGone(err) { // after any other error, the next turn tries again
				s.stop()
			}
		} else if isIdle && !used.IsZero() && time.Since(used) > idle {
			s.endForGood()
		}
		if time.Since(rechecked) >= recheckEvery {
			rechecked = time.Now()
			s.recheck()
		}
	}
}

// endForGood stops the session here, and ends it on every replica.
func (s *session) endForGood() {
	if !s.stored.isEnded.Load() {
		if _, err := s.stored.end(); err != nil {
			s.proxy.Log.Warn("a session that has ended stays in the state until it expires", "cause", err)
		}
	}
	s.stop()
}

// useWith notes the caller and the token of a request. A caller whose grants have changed is told to list again.
func (s *session) useWith(r *web.Request) {
	who := s.proxy.who
	before := who.latest.Load().caller.Grants
	s.endpoint.renew(who, r)
	header := r.Header.Get("Authorization")
	s.mu.Lock()
	if !slices.ContainsFunc(s.tokens, func(t token) bool { return t.header == header }) {
		latest := token{header: header, isJWT: !identity.IsToken(r.Who.ID), recheck: r.Recheck}
		s.tokens = append(slices.Clone(s.tokens[max(len(s.tokens)-maxTokens+1, 0):]), latest)
	}
	s.mu.Unlock()
	if s.key.id != "" && !slices.Equal(before, r.Who.Caller.Grants) {
		go s.tell(nil, toolsChanged)
	}
}

// recheck stops the session if none of its tokens is valid any more. After a JWT it stays in the state, since its
// holder may come back with a new one.
func (s *session) recheck() {
	s.mu.Lock()
	tokens := s.tokens
	s.mu.Unlock()
	for _, t := range slices.Backward(tokens) {
		if err := t.recheck(s.ctx); !errors.As(err, new(*web.Failure)) { // an outage ends nothing
			return
		}
	}
	switch {
	case len(tokens) == 0:
	case tokens[0].isJWT:
		s.stop()
	default:
		s.endForGood()
	}
}

// cancelRunning tells the servers to stop work on the client's open requests, and gives them a moment to hear it.
// A server that outlives this connection would go on.
func (p *proxy) cancelRunning() {
	var running []*exchange
	p.mu.Lock()
	for _, x := range p.open {
		if x.awaited && p.server.isPending(x.id) {
			running = append(running, x)
		}
	}
	p.mu.Unlock()
	if running == nil {
		return
	}
	go func() { // the server may have stopped reading
		for _, x := range running {
			p.server.send(cancellation(x.id))
		}
	}()
	await(context.Background(), p.drain(), exitTime/4)
}
