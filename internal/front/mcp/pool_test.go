package mcp

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// played is one session's hub under serve, with one command that the test plays.
type played struct {
	*hub
	member *member
	server *side
	ended  context.Context // done once the command has been stopped
}

func newPlayed(t *testing.T, common *pool) *played {
	h := &hub{dialer: dialer{pool: common, sizes: checked, log: slog.New(slog.DiscardHandler)}}
	h.ctx, h.out.to = t.Context(), io.Discard
	m := h.newMember(policy.Server{Name: "s", Command: []string{"s"}})
	h.joined.Store(&[]*member{m})
	server, fromServer, toServer := newSide(t)
	ended, end := context.WithCancel(t.Context())
	l := &link{in: toServer, out: fromServer, ended: ended.Done(), stop: func() string {
		end()
		server.out.Close()
		return "stopped"
	}}
	c := &connection{upstream: newUpstream(l.in, h.log), link: l}
	m.current.Store(c)
	go h.readFrom(m, c)
	if err := h.connect(m); err != nil {
		t.Fatal(err)
	}
	return &played{h, m, server, ended}
}

// list asks for the server's resources, and reports on the channel whether they came in time.
func (p *played) list() <-chan bool {
	p.hasOwn = true // as if another server had answered at once
	a, inTime := p.begin(p.member, "resources/list", nil, time.Now()), make(chan bool, 1)
	go func() {
		p.awaitEnough([]*attempt{a})
		inTime <- a.isDone()
	}()
	return inTime
}

const noResources = `{"resources":[]}`

func TestACommandEndsAfterAMinuteUnlessItMayHoldTheSessionsState(t *testing.T) {
	for name, c := range map[string]struct {
		then    func(*played)
		isEnded bool
	}{
		"only listed":       {func(*played) {}, true},
		"it pings":          {func(p *played) { p.server.say(request("1", "ping", `{}`)) }, true},
		"called":            {func(p *played) { p.inUse(p.member) }, false},
		"it asks the user":  {func(p *played) { p.server.say(request("1", "elicitation/create", `{}`)) }, false},
		"it is being asked": {func(p *played) { time.Sleep(time.Second); p.list() }, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			p, deadline := newPlayed(t, new(pool)), time.Now().Add(unusedTime)
			p.list()
			p.server.answers(noResources)
			synctest.Wait()
			c.then(p)
			time.Sleep(time.Until(deadline) - 1)
			synctest.Wait()
			if p.ended.Err() != nil {
				t.Errorf("%s: it ended early", name)
			}
			time.Sleep(2 * time.Nanosecond)
			synctest.Wait()
			if isEnded := p.ended.Err() != nil; isEnded != c.isEnded {
				t.Errorf("%s: it has ended: %t", name, isEnded)
			}
		})
	}
}

func TestAServerThatAnswersOneSessionIsNotSilentForAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		common := new(pool)
		first, second := newPlayed(t, common), newPlayed(t, common)
		first.list()
		time.Sleep(2 * time.Second)
		inTime := second.list()
		time.Sleep(time.Second)
		first.server.answers(noResources)
		time.Sleep(2 * time.Second)
		second.server.answers(noResources)
		if !<-inTime {
			t.Error("a command that takes 3 s was left out")
		}
	})
}

func TestASessionThatLeavesEarlyDoesNotMakeAServerHung(t *testing.T) {
	for stays, isWaitedFor := range map[time.Duration]bool{commandGrace - 1: true, commandGrace + 1: false} {
		synctest.Test(t, func(t *testing.T) {
			common := new(pool)
			first, second := newPlayed(t, common), newPlayed(t, common)
			first.list()
			time.Sleep(stays)
			first.member.remove(errRemoved)
			time.Sleep(10 * time.Second)
			inTime := second.list()
			time.Sleep(time.Second)
			second.server.answers(noResources)
			if got := <-inTime; got != isWaitedFor {
				t.Errorf("after a session that waited %v, the next waits for the server: %t", stays, got)
			}
		})
	}
}

func TestAListIsRememberedOnlyIfNothingOfItsCallersShapedIt(t *testing.T) {
	h := &hub{dialer: dialer{pool: new(pool)}}
	h.ctx = t.Context()
	m := h.newMember(policy.Server{Name: "s"})
	for params, isRemembered := range map[string]bool{
		`{}`:                            true,
		`{` + newEra + `}`:              true,
		`{"_meta":{"traceparent":"x"}}`: true,
		`{"_meta":{"tenant":"acme"}}`:   false,
		`{"tenant":"acme"}`:             false,
	} {
		if key := h.memoryKey(m, "tools/list", members([]byte(params))); (key != "") != isRemembered {
			t.Errorf("%s has the key %q", params, key)
		}
	}
	h.noteHandshake(strictjson.Object{}.With("_meta", []byte(`{"tenant":"acme"}`)))
	if h.memoryKey(m, "tools/list", nil) != "" {
		t.Error("a list is remembered after a handshake that names a tenant")
	}
}

func TestClientsThatAreListedTheSameShareOneCopy(t *testing.T) {
	p := new(pool).of(policy.Server{})
	for key, tool := range map[string]string{"a": "1", "b": "1", "c": "2"} {
		p.remember(key, part{items: []json.RawMessage{[]byte(tool)}})
	}
	first := func(key string) *byte { return &p.answers.get(key).items[0][0] }
	if first("a") != first("b") || *first("a") != '1' || *first("c") != '2' {
		t.Error("equal lists are kept twice, or others are mixed up")
	}
}
