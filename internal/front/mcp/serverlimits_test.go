package mcp

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestTheLimitOfAListsBytes(t *testing.T) {
	testkit.Slow(t)
	s := newScene(t, "tools: {one: {}}")
	for extra, want := range []string{`"tools":[]`, "or 32 MiB"} {
		s.client.say(request(fmt.Sprint(extra), "tools/list", `{}`))
		blank := strings.Repeat(" ", 8<<20-len("[]"))
		for i := range 3 {
			s.server.answers(fmt.Sprintf(`{"tools":[%s],"nextCursor":"%d"}`, blank, i), "tools/list")
		}
		s.server.answers(`{"tools":[`+blank+strings.Repeat(" ", extra)+`]}`, "tools/list")
		s.client.hears(want)
	}
}

func TestTheLimitOfRequestsForOneAnswer(t *testing.T) {
	exchange := func(needed int64) error {
		var requests atomic.Int64
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			io.WriteString(w, "id: 1\nretry: 0\n\n")
			if requests.Add(1) == needed {
				fmt.Fprintf(w, "data: %s\n\n", response("1", `{}`))
			}
		}))
		defer server.Close()
		r := &remote{server: policy.Server{URL: server.URL}, limit: 1 << 10, dialer: dialer{log: slog.New(slog.DiscardHandler)}}
		ping := &message{id: []byte("1"), method: "ping", line: []byte(request("1", "ping", `{}`))}
		_, err := r.exchange(t.Context(), new(remoteSession), ping, &largeReader{ctx: t.Context()})
		return err
	}
	testkit.Check(t, exchange(100))
	testkit.Refused(t, exchange(101), "keeps ending early")
}

func TestTheLimitOfAFormsText(t *testing.T) {
	s := newScene(t, "tools: {pay: {schema: true, ask: true}}")
	p := &proxy{Config: Config{Gate: s.gate.Gate}}
	formText := func(padding int) string {
		arguments := []byte(`{"a":"` + strings.Repeat("x", padding) + `"}`)
		d := s.gate.Handle(t.Context(), &event.Event{Type: event.Call, Tool: "pay", Arguments: arguments})
		return members(p.question(t.Context(), d.Approval).Get("params")).Text("message")
	}
	room := 16<<10 - len(formText(0))
	if got := len(formText(room)); got != 16<<10 {
		t.Errorf("at the limit, the form has %d bytes", got)
	}
	if got := len(formText(room + 1)); got != 0 {
		t.Errorf("past the limit, there is a form of %d bytes", got)
	}
}
