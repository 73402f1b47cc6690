package mcp

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// newShared returns a shared server that the test plays.
func newShared(t *testing.T, isNewEra bool) (*sharedServer, *side) {
	server, fromServer, toServer := newSide(t)
	s := newSharedServer(t.Context(), isNewEra)
	s.server = newUpstream(toServer, slog.New(slog.DiscardHandler))
	go s.server.listen(fromServer, checked, s.fromServer)
	return s, server
}

// newTenant returns one session's side of a shared server, and what ends it.
func newTenant(t *testing.T, s *sharedServer) (*side, func() string) {
	l := s.addTenant()
	session, fromSession, toSession := newSide(t)
	go io.Copy(l.in, fromSession)
	go io.Copy(toSession, l.out)
	t.Cleanup(func() { l.stop() })
	return session, l.stop
}

// allQuiet shows that no session has been sent anything else, by a notification that all get.
func allQuiet(server *side, sessions ...*side) {
	server.t.Helper()
	server.say(notification("notifications/tools/list_changed", `{"_meta":{"note":"private"}}`))
	for _, session := range sessions {
		session.hears("list_changed", "!private")
	}
}

func idOf(line string) string { return string(strictjson.Skim([]byte(line)).ID()) }

func TestSessionsOfASharedServerKeepTheirRequestsApart(t *testing.T) {
	s, server := newShared(t, false)
	ann, _ := newTenant(t, s)
	bob, leave := newTenant(t, s)
	const params = `{"name":"pay","_meta":{"progressToken":"p"}}`
	ann.say(request("7", "tools/call", params))
	anns := idOf(server.hears(`!"p"`))
	bob.say(request("7", "tools/call", params))
	bobs := idOf(server.hears())

	server.say(notification("notifications/progress", `{"progressToken":`+anns+`,"message":"for ann"}`))
	ann.hears(`"progressToken":"p"`, "for ann")
	server.say(notification("notifications/message", `{"data":"whose?"}`))
	for _, method := range []string{"elicitation/create", "sampling/createMessage", "roots/list"} {
		server.say(request(`"q"`, method, `{}`))
		server.hears(`"q"`, "cannot ask")
	}
	bob.say(response(`"q"`, `{}`))
	bob.say(notification("notifications/roots/list_changed", `{}`))
	bob.say(notification("notifications/cancelled", `{"requestId":`+anns+`}`))
	bob.say(notification("notifications/cancelled", `{"requestId":7}`))
	server.hears(`"requestId":` + bobs)
	server.say(response(bobs, done))
	server.say(response(anns, done))
	ann.hearsExactly(response("7", done))
	allQuiet(server, ann, bob)

	bob.say(request("8", "tools/call", params))
	bobs = idOf(server.hears("tools/call"))
	leave()
	server.hears(`"requestId":` + bobs)
}

func TestSessionsOfASharedServerKeepTheirTasksAndResourcesApart(t *testing.T) {
	s, server := newShared(t, false)
	ann, _ := newTenant(t, s)
	bob, _ := newTenant(t, s)
	for session, want := range []string{"taskId", "another session has a task"} {
		who := []*side{ann, bob}[session]
		who.say(call(1, "pay", `{}`))
		server.answers(`{"task":{"taskId":"t"}}`)
		who.hears(want)
	}
	server.say(notification("notifications/tasks/status", `{"taskId":"t"}`))
	ann.hears("tasks/status")
	bob.say(request("2", "tasks/cancel", `{"taskId":"t"}`))
	bob.hears("no task with this id")
	bob.say(request("3", "tools/call", `{"_meta":{"io.modelcontextprotocol/related-task":{"taskId":"t"}}}`))
	bob.hears("no task with this id")

	const uri = `{"uri":"file:///a"}`
	ann.say(request("4", "resources/subscribe", uri))
	server.answers(`{}`, "resources/subscribe")
	ann.hears("result")
	bob.say(request("4", "resources/unsubscribe", uri))
	bob.hears("result")
	server.say(notification("notifications/resources/updated", uri))
	ann.hears("updated")
	ann.say(request("5", "resources/unsubscribe", uri))
	server.answers(`{}`, "resources/unsubscribe")
	ann.hears("result")
	allQuiet(server, ann, bob)
}

func TestASubscriptionToASharedServerIsOneSessions(t *testing.T) {
	s, server := newShared(t, true)
	ann, _ := newTenant(t, s)
	bob, _ := newTenant(t, s)
	ann.say(request(`"mine"`, "subscriptions/listen", `{`+newEra+`}`))
	id := idOf(server.hears())
	server.say(notification("notifications/resources/updated", `{"_meta":{"`+metaPrefix+`subscriptionId":`+id+`}}`))
	ann.hears(`subscriptionId":"mine"`)
	bob.say(request("1", "initialize", `{}`))
	bob.hears("in one protocol")
	allQuiet(server, ann, bob)
}

func TestASessionThatDoesNotReadHoldsUpNoOther(t *testing.T) {
	for unread, isEnded := range map[int]bool{maxUnreadBytes>>20 - 1: false, maxUnreadBytes>>20 + 4: true} {
		s, server := newShared(t, false)
		slow := s.addTenant()
		fmt.Fprintln(slow.in, request("1", "tools/call", `{"_meta":{"progressToken":1}}`))
		id := idOf(server.hears())
		progress := notification("notifications/progress", `{"progressToken":`+id+`,"message":"`+strings.Repeat("x", 1<<20)+`"}`)
		for range unread {
			server.say(progress)
		}
		bob, _ := newTenant(t, s)
		allQuiet(server, bob)
		if how := slow.stop(); strings.Contains(how, "does not read") != isEnded {
			t.Errorf("with %d MiB unread, the session's link ended because %s", unread, how)
		}
	}
}

func TestASharedServerEndsOnlyWhenNoSessionHasItForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSharedServer(context.Background(), false)
		l := s.addTenant()
		time.Sleep(2 * sharedIdleTime)
		l.stop()
		time.Sleep(sharedIdleTime - 1)
		if s.ctx.Err() != nil {
			t.Error("it ended early")
		}
		time.Sleep(2 * time.Nanosecond)
		if s.ctx.Err() == nil {
			t.Error("it outlasted the limit")
		}
	})
}
