package mcp

import (
	"log/slog"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/mcpsession"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// replicaOf returns a scene whose proxy stores its calls in a gate's state, for the same session as all others.
func replicaOf(t *testing.T, g *gate.Instance) *scene {
	client, fromClient, toClient := newSide(t)
	server, fromServer, toServer := newSide(t)
	config := Config{Gate: g.Gate, Caller: event.Caller{User: "u"}, Session: "s", Log: slog.New(slog.DiscardHandler)}
	proxy := newProxy(config, &writer{to: toClient}, &link{in: toServer})
	proxy.who.stored = &stored{state: g.MCPSessions(), key: mcpsession.Key("a token", "", "s")}
	go proxy.listen(t.Context(), fromClient)
	go proxy.server.listen(fromServer, g.Policy.Sizes, proxy.fromServer)
	return &scene{client, server, g}
}

func TestATaskCanBeTakenOverForADayAndGoesOnWhereItStarted(t *testing.T) {
	folder := testkit.Files(t, "p.yaml", "{version: 1, tools: {pay: {}}}")
	p, err := policy.Load(filepath.Join(folder, "p.yaml"), policy.Options{})
	testkit.Check(t, err)
	start := time.Now()
	var ahead atomic.Int64
	clock := func() time.Time { return start.Add(time.Duration(ahead.Load())) }
	g, err := gate.Open(t.Context(), p, gate.Config{State: store.InMemory, Clock: clock})
	testkit.Check(t, err)
	t.Cleanup(func() { g.Close() })

	first := replicaOf(t, g)
	first.client.say(request("1", "tools/call", `{"name":"pay","task":{}}`))
	first.server.answers(strings.ReplaceAll(tools, "\n", ""), "tools/list")
	first.server.answers(`{"task":{"taskId":"t1","status":"working"}}`, "tools/call")
	first.client.hears(`"t1"`)
	status := request("2", "tasks/get", `{"taskId":"t1"}`)

	ahead.Store(int64(24*time.Hour - time.Second))
	early := replicaOf(t, g)
	early.client.say(status)
	early.server.hears("tasks/get")

	ahead.Store(int64(24*time.Hour + time.Second))
	late := replicaOf(t, g)
	late.client.say(status)
	late.client.hears("no task")

	testkit.Check(t, mcpsession.Sweep(t.Context(), g.State().Store))
	first.client.say(request("3", "tasks/result", `{"taskId":"t1"}`))
	first.server.answers(done, "tasks/result")
	first.client.hears("done", "!"+refused)
}
