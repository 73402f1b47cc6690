package mcp

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tollbar/tollbar/internal/policy"
)

func TestHowLongAListWaitsForASilentServer(t *testing.T) {
	const never = time.Hour
	for name, c := range map[string]struct {
		url                         string
		silentFor, other, its, want time.Duration
	}{
		"a command that starts in time":    {"", 0, 1, 3 * time.Second, 3 * time.Second},
		"a command that hangs":             {"", 0, 1, never, commandGrace},
		"a URL that hangs":                 {"http://x", 0, 1, never, urlGrace},
		"one that is known to hang":        {"", time.Minute, time.Second, never, time.Second},
		"a machine that slows all of them": {"", 0, 6 * time.Second, never, 12 * time.Second},
		"no answer at all":                 {"", 0, never, never, memberTimeout},
	} {
		synctest.Test(t, func(t *testing.T) {
			answerAfter := func(url string, delay, silentFor time.Duration) *attempt {
				from := &member{Server: policy.Server{URL: url}}
				a := &attempt{from: from, silentSince: time.Now().Add(-silentFor), done: make(chan struct{})}
				time.AfterFunc(delay, func() { close(a.done) })
				return a
			}
			h, began := &hub{virtualServer: virtualServer{ctx: t.Context()}}, time.Now()
			h.awaitEnough([]*attempt{answerAfter("", c.other, 0), answerAfter(c.url, c.its, c.silentFor)})
			if got := time.Since(began); got != c.want {
				t.Errorf("%s: waited %v, want %v", name, got, c.want)
			}
		})
	}
}

func TestACallTimesOutUnlessItMakesProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := listed(t, "tools: {pay: {limits: [{name: once, max: 2, window: 1d, release: on-error}]}}")
		const params = `{"name":"pay","_meta":{"progressToken":1}}`
		s.client.say(request("1", "tools/call", params))
		s.server.hears("tools/call")
		for range 3 {
			time.Sleep(policy.DefaultCallTimeout - 1)
			s.server.say(notification("notifications/progress", `{"progressToken":1}`))
			s.client.hears("progress")
		}
		s.server.say(response("1", done))
		s.client.hears("done")

		s.client.say(request("2", "tools/call", params))
		s.server.hears("tools/call")
		time.Sleep(policy.DefaultCallTimeout + 1)
		s.server.hears("notifications/cancelled", `"requestId":2`)
		s.client.hears(refused, "timed out", "may have run")
		s.server.say(response("2", done))
		s.client.say(request("3", "tools/call", params))
		s.client.hears("limit_exceeded")
		s.quiet()
	})
}

func TestShortenedNamesAreStableAndDistinct(t *testing.T) {
	fits, long := "s__"+strings.Repeat("x", 61), "s__"+strings.Repeat("x", 62)
	// Clients store these names. The digest is that of `printf %s NAME | sha256sum`.
	if got := clientName(long); clientName(fits) != fits || got != long[:51]+"_382c910fefaf" {
		t.Errorf("got %s and %s", clientName(fits), got)
	}
	for _, other := range []string{long + "y", clientName(long)} {
		if got := clientName(other); len(got) != maxToolName || got == clientName(long) {
			t.Errorf("%s is shown as %s", other, got)
		}
	}
}
