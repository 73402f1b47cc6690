package mcp

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

func TestTheLimitsOfRestoredSubscriptions(t *testing.T) {
	r := &remote{subscriptions: map[string]bool{}}
	isKept := func(uri string) bool {
		r.note(nil, ownRequest("resources/subscribe", strictjson.Object{}.With("uri", quote(uri))), members([]byte(`{}`)))
		return r.subscriptions[uri]
	}
	if !isKept(strings.Repeat("x", 8<<10)) || isKept(strings.Repeat("x", 8<<10+1)) {
		t.Error("the limit of a URI is not 8 KiB")
	}
	for n := 2; n <= 1025; n++ {
		if isKept(fmt.Sprint(n)) != (n <= 1024) {
			t.Fatalf("subscription %d is on the wrong side of the limit", n)
		}
	}
}

// slowGreeter serves URLs such as slow://5s with no network, and takes that long to answer initialize.
type slowGreeter struct{}

func init() {
	httpClient.Transport.(sendOnce).next.(*http.Transport).RegisterProtocol("slow", slowGreeter{})
}

func (slowGreeter) RoundTrip(r *http.Request) (*http.Response, error) {
	var body []byte
	if r.Body != nil {
		body, _ = io.ReadAll(r.Body)
	}
	if members(body).Text("method") != "initialize" {
		return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
	}
	delay, _ := time.ParseDuration(r.URL.Host)
	await(r.Context(), nil, delay)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	answer := response(string(members(body).ID()), `{"protocolVersion":"2025-11-25"}`)
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(answer))}, nil
}

func TestTheTimeLimitOfANewSession(t *testing.T) {
	for delay, want := range map[string]string{"29s": "", "31s": "cannot be started"} {
		synctest.Test(t, func(t *testing.T) {
			r := &remote{server: policy.Server{URL: "slow://" + delay}, limit: 1 << 10, session: newRemoteSession()}
			r.ctx, r.log, r.out.to = t.Context(), slog.New(slog.DiscardHandler), io.Discard
			r.session.lose()
			_, err := r.sessionFor(t.Context(), ownRequest("ping", nil))
			testkit.Refused(t, err, want)
		})
	}
}
