package gate_test

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/control"
	"github.com/tollbar/tollbar/internal/state/keys"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func (f *fixture) setFrozen(who control.Freeze, frozen bool) {
	_, err := f.Operator("boss").SetFrozen(context.Background(), who, frozen)
	testkit.Check(f.t, err)
}

func TestAFreezeStopsOnlyWhomItNamesEvenInADryRun(t *testing.T) {
	f := newFixture(t, "mode: dry-run\n"+anything)
	for stopped, who := range map[string]control.Freeze{"au av": {Agent: "a"}, "au bu": {User: "u"}, "au": {Agent: "a", User: "u"}} {
		f.reopen(anything).setFrozen(who, true)
		for _, caller := range []string{"au", "av", "bu", "bv"} {
			want := map[bool]string{true: "deny frozen", false: "allow"}[strings.Contains(stopped, caller)]
			f.expect(want, fmt.Sprintf(`"caller":{"agent":"%c","user":"%c"},"tool":"t"`, caller[0], caller[1]))
		}
		f.setFrozen(who, false)
		f.expect("allow", callOf("t", ""))
	}
}

func TestAFreezeCatchesACallThatIsBeingJudged(t *testing.T) {
	var f *fixture
	source := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		f.setFrozen(control.Freeze{User: "u"}, true)
		fmt.Fprint(w, "true")
	}))
	defer source.Close()
	f = newFixture(t, fmt.Sprintf("facts: {slow: {http: %q}}\ntools: {t: {schema: true, rules: [{require: facts.slow}]}}", source.URL))
	f.expect("deny frozen", callOf("t", ""))
}

func TestIdleSessionsEndAndLimitsStay(t *testing.T) {
	f := newFixture(t, "session_expiry: 1h"+personal)
	testkit.Check(t, f.StopChores())
	idle, caller := f.live("idle"), &event.Caller{User: "u"}
	defaultSession := func() string {
		id, err := f.reopen(anything).DefaultSession(t.Context(), caller, "token", time.Hour)
		testkit.Check(t, err)
		return id
	}
	first := defaultSession()
	f.advance(50 * time.Minute)
	busy, same := f.live("busy"), defaultSession()
	f.advance(50 * time.Minute)
	f.expect("deny limit_exceeded a", busy+callOf("pay", `{"account":1}`)) // a denied call is a sign of life too
	defaultSession()
	f.advance(50 * time.Minute)
	testkit.Check(t, f.Sweep(t.Context()))
	f.expect("deny rule_error known", idle+callOf("pay", `{"account":1}`))
	f.expect("deny limit_exceeded a", busy+callOf("pay", `{"account":1}`))
	stillSame := defaultSession()
	f.advance(2 * time.Hour)
	if first != same || first != stillSame || first == defaultSession() || f.used() != "1 1 1 1 1 1" {
		t.Errorf("the sessions are %s, %s and %s, and %s is used", first, same, stillSame, f.used())
	}
}

func TestARetryAfterASignerFailsIsDecidedAgain(t *testing.T) {
	f := newFixture(t, paying)
	f.useDevice(keys.Owner{Agent: "a"})
	send := func() event.Decision {
		return f.Handle(t.Context(), &event.Event{
			Type: event.Call, Caller: event.Caller{Agent: "a", User: "u"}, Tool: "pay", Arguments: []byte(`{"n":5,"id":1}`), Host: event.Host{Once: &event.Once{Key: "k"}},
		})
	}
	var got []string
	for _, down := range []bool{true, false, true, false} {
		f.device.down.Store(down)
		got = append(got, summary(send()), f.used())
	}
	testkit.Contains(t, fmt.Sprint(got), "[deny unavailable 0 allow 5 deny unavailable 5 allow 5]")
}

func TestARequestIsAnnouncedSignedAndUntilItIsHeard(t *testing.T) {
	var tries atomic.Int64
	lastRuling := make(chan string, 9)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mac := hmac.New(sha256.New, []byte("key"))
		fmt.Fprintf(mac, "%s.%s.%s", r.Header.Get("webhook-id"), r.Header.Get("webhook-timestamp"), body)
		if r.URL.Path == "/json" && (tries.Add(1) == 1 || r.Header.Get("webhook-signature") != "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil))) {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		lastRuling <- string(body)
	}))
	defer receiver.Close()
	text := fmt.Sprintf("webhooks: [{url: %s/json, secret: whsec_a2V5}, {url: %[1]s/slack, format: slack}]\ntools: {t: {schema: true, ask: true}}", receiver.URL)
	f, call := newFixture(t, text), callOf("t", `{"to":"<!channel>\n\u202e"}`)
	id := f.expect(asks, call).Approval
	f.expect(asks, call)
	testkit.Contains(t, <-lastRuling, `asks to run t (request `+id+`).\nArguments: {\"to\":\"&lt;!channel&gt;\\n\\u202e\"}\nNeeds any approver`)
	f.Close()

	f.advance(time.Minute) // and another process takes over
	testkit.Check(t, f.reopen(text).Close())
	testkit.Contains(t, <-lastRuling, `{"data":{"id":"`+id+`","status":"pending"`)
	f.advance(10 * time.Minute)
	if testkit.Check(t, f.reopen(text).Close()); len(lastRuling) > 0 || tries.Load() != 2 {
		t.Errorf("%d more were heard, after %d tries", len(lastRuling), tries.Load())
	}
}

func TestWhatAnotherProcessOrdersHoldsForTheNextCall(t *testing.T) {
	const text = `tools: {read: {schema: true}}`
	f := newFixture(t, text)
	other := f.reopen(text)
	for _, frozen := range []bool{true, false, true} {
		f.send(callOf("read", ""))
		_, err := other.Operator("boss").SetFrozen(t.Context(), control.Freeze{User: "u"}, frozen)
		testkit.Check(t, err)
		f.expect(map[bool]string{true: "deny frozen", false: "allow"}[frozen], callOf("read", ""))
	}
}
