package mcp

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tollbar/tollbar/internal/event/wire"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/state/keys"
	"github.com/tollbar/tollbar/internal/state/mcpsession"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// This file keeps in step the replicas that serve one session. Each reads the session's row from time to time, and
// finds there the messages that were given to another replica but that only it can deliver.

// The shortest and the longest time between two reads of a session's row. See pollEvery.
const (
	pollBusy = 200 * time.Millisecond
	pollIdle = 3 * time.Second
)

// following is what a replica has seen of a session's row, and has yet to put there.
type following struct {
	hasNewTools atomic.Bool

	mu          sync.Mutex
	lastMessage int64
	toolChanges int64
	touched     time.Time
}

// mayDeliver reports whether a client's message can be delivered here. A response or a cancellation can only where its
// request is open.
func (p *proxy) mayDeliver(m *message) bool {
	switch {
	case m.method == "" && m.id != nil:
		question, _ := strictjson.String(m.id)
		return p.questions.get(question) != nil || p.serverRequests.get(idKey(m.id))
	case m.method == "notifications/cancelled" && m.id == nil:
		p.mu.Lock()
		defer p.mu.Unlock()
		return p.open[idKey(m.params.Get("requestId"))] != nil
	}
	return true
}

// passOn stores a client's message if its request may be open on another replica, and reports whether it has.
func (s *session) passOn(ctx context.Context, m *message) (bool, error) {
	if s.proxy.mayDeliver(m) || !s.stored.hasRow || !s.stored.isPortable() {
		return false, nil
	}
	if len(m.line) > mcpsession.MaxMessageBytes {
		const format = "this replica does not have the request, and can pass on only %d MiB; " +
			"route requests by the header Authorization"
		return false, web.Fail(http.StatusRequestEntityTooLarge, format, mcpsession.MaxMessageBytes>>20)
	}
	return true, withStatus(s.send(ctx, false, m.line))
}

// send stores messages for another replica.
func (s *session) send(ctx context.Context, isForClient bool, lines ...[]byte) error {
	var encrypted []keys.Ciphertext
	for _, line := range lines {
		one, err := s.stored.state.Encrypt(ctx, s.stored.key, json.RawMessage(line))
		if err != nil {
			return err
		}
		encrypted = append(encrypted, one)
	}
	_, err := s.stored.change(ctx, func(row *mcpsession.Session) error {
		for _, line := range encrypted {
			row.Send(line, isForClient)
		}
		return nil
	})
	return err
}

// keepInStep tells the other replicas what has happened here, and acts on what has happened there.
func (s *session) keepInStep() error {
	row, _ := s.stored.latest()
	if err := s.touch(); err != nil {
		return err
	}
	if row.IsResumed {
		if err := s.publish(); err != nil {
			return err
		}
	}
	return s.follow(s.ctx, min(pollEvery(s.proxy.isBusy(), row.IsResumed), s.endpoint.Idle/10))
}

// pollEvery returns how often to read a session's row. Messages are likely only while it has open requests, and once
// another process has served it.
func pollEvery(isBusy, isResumed bool) time.Duration {
	switch {
	case isBusy && isResumed:
		return pollBusy
	case isBusy || isResumed:
		return leaseTime
	}
	return pollIdle
}

// touch keeps a session that is in use here from expiring.
func (s *session) touch() error {
	used, isIdle := s.lastUse(false)
	f := &s.following
	f.mu.Lock()
	defer f.mu.Unlock()
	if isIdle && used.Before(f.touched) || time.Since(f.touched) < s.endpoint.Idle/20 {
		return nil
	}
	now := time.Now()
	_, err := s.stored.change(s.ctx, func(*mcpsession.Session) error { return nil })
	if err == nil {
		f.touched = now
	}
	return err
}

// publish stores that the tools have changed, and the messages for which no stream is open here.
func (s *session) publish() error {
	if s.following.hasNewTools.Swap(false) {
		_, err := s.stored.change(s.ctx, func(row *mcpsession.Session) error {
			row.ToolChanges++
			return nil
		})
		if err != nil {
			s.following.hasNewTools.Store(true)
			return err
		}
	}
	s.mu.Lock()
	backlog := s.backlog
	s.backlog = nil
	s.mu.Unlock()
	backlog = slices.DeleteFunc(backlog, func(line []byte) bool { return len(line) > mcpsession.MaxMessageBytes })
	if len(backlog) == 0 {
		return nil
	}
	return s.send(s.ctx, true, backlog...)
}

// follow acts on a copy of the session's row that is no older than maxAge. It stops a session that has gone.
func (s *session) follow(ctx context.Context, maxAge time.Duration) error {
	if !s.stored.hasRow {
		return nil
	}
	row, err := s.stored.get(ctx, maxAge)
	if isGone(err) {
		s.stop()
	}
	if err != nil {
		return err
	}
	f := &s.following
	f.mu.Lock()
	defer f.mu.Unlock()
	if row.ToolChanges > f.toolChanges {
		f.toolChanges = row.ToolChanges
		s.proxy.doubtTools()
	}
	return s.receive(ctx, row)
}

// doubtTools makes the next call of each server list its tools first.
func (p *proxy) doubtTools() {
	p.changes.Add(1)
	if p.hub != nil {
		for _, m := range p.hub.members() {
			m.changes.Add(1)
		}
	}
}

// receive delivers the stored messages that are for this replica. It looks at a client's message only once, since a
// later request could have the same id. The caller holds s.following.mu.
func (s *session) receive(ctx context.Context, row mcpsession.Session) error {
	var ours []int64
	lines := map[int64]*message{}
	for _, sent := range row.Messages {
		if sent.IsForClient && !s.hasListener() || !sent.IsForClient && sent.Number <= s.following.lastMessage {
			continue
		}
		var line json.RawMessage
		if err := s.stored.state.Decrypt(ctx, s.stored.key, sent.Line, &line); err != nil {
			s.proxy.Log.Warn("a message from another replica cannot be read", "cause", err)
			continue
		}
		m := parseMessage(wire.Line{Data: line}, checked)
		if sent.IsForClient || s.proxy.mayDeliver(m) {
			ours, lines[sent.Number] = append(ours, sent.Number), m
		}
	}
	var taken []mcpsession.Message
	if ours != nil {
		_, err := s.stored.change(ctx, func(row *mcpsession.Session) error {
			taken = row.Take(ours)
			return nil
		})
		if err != nil {
			return err
		}
	}
	s.following.lastMessage = max(s.following.lastMessage, row.LastMessage)
	for _, sent := range taken {
		s.deliver(lines[sent.Number], sent.IsForClient)
	}
	return nil
}

// deliver hands a message from another replica to the client's stream, or to the proxy.
func (s *session) deliver(m *message, isForClient bool) {
	if !isForClient {
		m.from = &origin{caller: s.proxy.who.latest.Load().caller, request: s.ctx, waitCtx: s.ctx}
		s.proxy.fromClient(s.ctx, m)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.newest(isListener); t != nil {
		select {
		case t.lines <- m.line:
		default: // the client is not reading
		}
	}
}

func (s *session) hasListener() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.newest(isListener) != nil
}
