package gate_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// listener receives webhooks.
type listener struct {
	*httptest.Server
	mu     sync.Mutex
	isDown bool
	posts  []heardPost
}

type heardPost struct {
	Type, URL, Command string
	Data               approval.Request

	header http.Header
	body   []byte
}

func newListener(t *testing.T) *listener {
	l := new(listener)
	l.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		post := heardPost{header: r.Header}
		post.body, _ = io.ReadAll(r.Body)
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.isDown || json.Unmarshal(post.body, &post) != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		l.posts = append(l.posts, post)
	}))
	t.Cleanup(l.Close)
	return l
}

func (l *listener) setDown(isDown bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.isDown = isDown
}

func (l *listener) about(id string) []heardPost {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(l.posts), func(p heardPost) bool { return p.Data.ID != id })
}

// expect checks the type, status and number of votes of each post about a request.
func (l *listener) expect(t *testing.T, id, want string) {
	t.Helper()
	var got []string
	seen := map[string]bool{}
	for _, p := range l.about(id) {
		got = append(got, fmt.Sprint(strings.TrimPrefix(p.Type, "approval."), " ", p.Data.Status, " ", len(p.Data.Votes)))
		if seen[p.header.Get("Webhook-Id")] || !strings.HasPrefix(string(p.Data.Arguments), "{") {
			t.Errorf("a post repeats an id, or lacks the arguments: %s", p.body)
		}
		seen[p.header.Get("Webhook-Id")] = true
	}
	if strings.Join(got, ", ") != want {
		t.Errorf("heard %q, and not %q", got, want)
	}
}

func (l *listener) policy(secret string) string {
	return fmt.Sprintf(`
webhooks: {url: %s, secret: %q}
approval_expiry: 1h
tools:
  t: {schema: true, ask: true}
  two: {schema: true, rules: [{require: false, else: ask, quorum: 2}]}
  own: {schema: true, rules: [{require: false, else: ask, approvers: [user]}]}
  read: {schema: true}
  later: {schema: true, rules: [{require: 'session.called("read") > 0', else: ask}]}`, l.URL, secret)
}

// announceDue lets time pass, and has three replicas send what is due then, all at once.
func (f *fixture) announceDue(after time.Duration, text string) {
	f.advance(after)
	var closing sync.WaitGroup
	for _, replica := range []*fixture{f.reopen(text), f.reopen(text), f.reopen(text)} {
		closing.Go(func() { replica.Close() })
	}
	closing.Wait()
}

func TestEachAnswerIsAnnouncedInOrderAfterAnOutage(t *testing.T) {
	l := newListener(t)
	l.setDown(true)
	text := l.policy("key")
	f := newFixture(t, text)
	two, own, later := f.send(callOf("two", "")).Approval, f.send(callOf("own", "")).Approval, f.send(callOf("later", "")).Approval
	f.expect("allow", `"type":"confirm","approved":false,"approval":"`+own+`"`)
	f.expect("allow", callOf("read", ""))
	f.expect("allow", callOf("later", ""))
	f.Close()

	bare := f.reopen("tools: {}") // whoever answers need not know the webhooks
	for _, name := range []string{"ana", "bo"} {
		p := approval.Approver{Caller: event.Caller{User: name}, Name: name, Authority: approval.AsApprover}
		_, err := bare.Operator("").AnswerAs(t.Context(), p, two, approval.Answer{Status: approval.Approved})
		testkit.Check(t, err)
	}
	bare.Close()
	f = f.reopen(text)
	f.expect("allow", callOf("two", ""))
	f.Close()

	l.setDown(false)
	for _, after := range []time.Duration{10 * time.Minute, 2 * time.Hour} {
		f.announceDue(after, text)
		l.expect(t, two, "requested pending 0, progressed pending 1, approved approved 2")
		l.expect(t, own, "requested pending 0, denied denied 1")
		l.expect(t, later, "requested pending 0, superseded superseded 0")
	}
	if left := f.reopen(text).stored("announcements"); left != "" {
		t.Errorf("rows are left: %s", left)
	}
}

func TestAnExpiryIsAnnouncedToThoseWhoHeardOfTheRequest(t *testing.T) {
	l := newListener(t)
	text := l.policy("key")
	f := newFixture(t, text)
	heard := f.send(callOf("t", "")).Approval
	f.Close()
	f.announceDue(59*time.Minute, text)
	l.expect(t, heard, "requested pending 0")

	l.setDown(true)
	f = f.reopen(text)
	unheard := f.send(callOf("two", "")).Approval
	f.Close()
	f.announceDue(2*time.Minute, text)
	l.setDown(false)
	f.announceDue(time.Hour, text)
	l.expect(t, heard, "requested pending 0, expired expired 0")
	l.expect(t, unheard, "")
}

func TestAnAnswerIsTriedForADayAfterItsRequestExpires(t *testing.T) {
	for after, want := range map[time.Duration]string{
		25 * time.Hour: "requested pending 0, denied denied 1", 25*time.Hour + time.Second: "",
	} {
		l := newListener(t)
		l.setDown(true)
		f := newFixture(t, l.policy("key"))
		d := f.send(callOf("t", ""))
		f.answer(d, approval.Denied)
		f.Close()
		l.setDown(false)
		f.announceDue(after, l.policy("key"))
		l.expect(t, d.Approval, want)
	}
}

func TestWhatIsQueuedAboutAUserIsErasedWithThem(t *testing.T) {
	l := newListener(t)
	l.setDown(true)
	f := newFixture(t, l.policy("key"))
	d := f.send(callOf("t", ""))
	f.answer(d, approval.Denied)
	testkit.Contains(t, f.stored("announcements"), `"user":"u"`)
	_, err := f.Operator("boss").EraseUser(t.Context(), "u", "")
	testkit.Check(t, err)
	if left := f.stored("announcements"); left != "" {
		t.Errorf("rows are left: %s", left)
	}
}

func TestAGateThatServesNothingLinksToTheStatesServer(t *testing.T) {
	l := newListener(t)
	text := l.policy("key")
	first := newFixture(t, text)
	first.Close()
	for i, base := range []string{"https://gate.example/console/approvals/", ""} {
		config := gate.Config{State: first.state, Remote: true, RequestsURL: base, Clock: func() time.Time {
			return time.Unix(1_700_000_000, 0)
		}}
		server, err := gate.Open(context.Background(), loadPolicy(t, text), config)
		testkit.Check(t, err)
		testkit.Check(t, server.Close())
		f := first.reopen(text)
		id := f.send(callOf("t", fmt.Sprintf(`{"n":%d}`, i))).Approval
		f.Close()
		post := l.about(id)[0]
		if strings.TrimSuffix(post.URL, id) != base || post.Command != "tollbar approvals show "+id {
			t.Errorf("under %q, the post is %s", base, post.body)
		}
	}
}

func TestTheStandardWebhooksLibraryVerifiesAPost(t *testing.T) {
	const encoded = "c2l4dGVlbiBieXRlIGtleQ=="
	library := func(secret string) *standardwebhooks.Webhook {
		verifier, err := standardwebhooks.NewWebhook(secret)
		testkit.Check(t, err)
		return verifier
	}
	raw, err := standardwebhooks.NewWebhookRaw([]byte("not-base64"))
	testkit.Check(t, err)
	for secret, verifier := range map[string]*standardwebhooks.Webhook{
		"whsec_" + encoded: library("whsec_" + encoded), encoded: library(encoded),
		strings.TrimRight(encoded, "="): library(encoded), encoded + "\n": library(encoded), "not-base64": raw,
	} {
		l := newListener(t)
		f := newFixture(t, l.policy(secret))
		id := f.send(callOf("t", "")).Approval
		f.Close()
		post := l.about(id)[0]
		if err := verifier.Verify(post.body, post.header); err != nil {
			t.Errorf("with the secret %q: %v", secret, err)
		}
		if library("b3RoZXI=").Verify(post.body, post.header) == nil {
			t.Error("another secret verifies it too")
		}
	}
}
