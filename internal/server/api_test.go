package server

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/admin"
	"github.com/tollbar/tollbar/internal/server/identity"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestOnlyJSONIsRead(t *testing.T) {
	t.Parallel()
	s := newSite(t, "sizes: {event: 1KiB}\ntools: {pay: {schema: true}}")
	token := s.token("agent a u")
	s.expect(allowed, token, events, "\ufeff{\r\n\"tool\": \"pay\"}\r\n", "Content-Type", "APPLICATION/JSON; charset=UTF-8")
	for _, kind := range []string{"text/plain", "", "application/json; charset=utf-16", "application/jsonp"} {
		s.expect(`415|"decision":"deny"`, token, events, pay, "Content-Type", kind)
	}
	s.expect(`413|"decision":"deny"`, token, events, pay+strings.Repeat(" ", 1024))
	s.expect("200|request_invalid", token, events, pay+pay)
	s.expect("400|wait must be", token, events+"?wait=1h", pay)
}

func TestARetryUnderOneKeyIsChargedAndSignedOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t, "tools: {pay: {schema: true, permit: true, limits: [{name: twice, max: 2}]}}")
	token := s.token("agent a u pay")
	answers := map[string]bool{}
	var mu sync.Mutex
	var all sync.WaitGroup
	for range 20 {
		all.Go(func() {
			got := s.expect(allowed+`|"permit"`, token, events, pay, "Idempotency-Key", "k")
			mu.Lock()
			defer mu.Unlock()
			answers[got] = true
		})
	}
	if all.Wait(); len(answers) != 1 {
		t.Errorf("there are %d answers", len(answers))
	}
	s.expect("200|for another event", token, events, `{"tool":"pay","arguments":{"n":1}}`, "Idempotency-Key", "k")
	s.expect("200|for another event", s.token("agent a u"), events, pay, "Idempotency-Key", "k")
	if answers[s.expect(allowed, s.token("agent a v pay"), events, pay, "Idempotency-Key", "k")] {
		t.Error("another user got that answer")
	}
	s.expect("200|limit_exceeded", token, events, pay, "Idempotency-Key", "l")
	for range 2 {
		s.expect(allowed, token, events, `{"type":"result","result":1}`, "Idempotency-Key", "r")
	}
	s.expect("200", s.token("admin - -"), "POST /v1/freeze", `{"user":"u"}`)
	s.expect(`200|"frozen"|!permit`, token, events, pay, "Idempotency-Key", "k")
}

const twoAsks = `
tools:
  pay:
    schema: true
    rules:
      - {name: money, require: false, else: ask, approvers: [manager, lead]}
      - {name: consent, require: false, else: ask, approvers: [user]}
  any: {schema: true, ask: true}`

func TestEachAskNeedsItsOwnApprover(t *testing.T) {
	t.Parallel()
	s := newSite(t, twoAsks)
	agent := s.token("agent a u manager")
	id := approvalIn(s.expect(asks+`|"confirmable":true`, agent, events, pay))
	approve := "POST /v1/approvals/" + id + "/approve"
	s.expect("404", s.token("agent a other manager"), approve, "")
	s.expect("404", s.token("host b - manager"), "GET /v1/approvals/"+id, "")
	s.expect("403", s.token("approver - eve user"), approve, "")
	s.expect(`200|"approvals":[]`, s.token("approver - eve"), "GET /v1/approvals", "")

	// The user's own grant counts for nothing here, in either role.
	s.expect(`200|"status":"pending"`, s.token("approver - u manager"), approve, "")
	s.expect(`409|already approved by you`, agent, approve, "")
	s.expect(asks+"|!confirmable|"+id, agent, events, pay)
	s.expect(`200|"status":"approved"|"by":"lee, u"`, s.token("approver - lee lead"), approve, "")
	s.expect(allowed, agent, events, pay)
	s.expect("409|used", s.token("approver - lee lead"), approve, "")

	id = approvalIn(s.do(agent, events, pay))
	confirm := func(approved bool) string {
		return fmt.Sprintf(`{"type":"confirm","approval":%q,"approved":%t}`, id, approved)
	}
	s.expect(allowed, agent, events, confirm(false))
	s.expect("409|was denied by u", s.token("approver - lee lead"), "POST /v1/approvals/"+id+"/approve", "")
	s.expect(`200|"deny"|An approver refused`, agent, events, pay)

	id = approvalIn(s.do(agent, events, `{"tool":"any"}`))
	s.expect("200|it is your own", agent, events, confirm(true))
	s.expect("403|it is your own", s.token("approver - u"), "POST /v1/approvals/"+id+"/approve", "")
	s.expect("403|it is your own", s.token("host a -"), "POST /v1/approvals/"+id+"/approve", "")
	s.expect(`200|"approved"`, s.token("approver - eve"), "POST /v1/approvals/"+id+"/approve", "")
}

func TestACallerCanWaitForTheAnswer(t *testing.T) {
	t.Parallel()
	s := newSite(t, "tools: {pay: {schema: true, ask: true, permit: true}}")
	token := s.token("agent a u")
	s.expect(asks, token, events+"?wait=0.05", pay)
	for _, c := range []struct {
		answer approval.Status
		want   string
	}{{approval.Approved, allowed}, {approval.Denied, `200|"decision":"deny"`}} {
		done := make(chan string)
		go func() { done <- s.expect(c.want, token, events+"?wait=1m", pay, "Idempotency-Key", string(c.answer)) }()
		s.answer(s.awaitRequest(), c.answer)
		if first := <-done; first != s.do(token, events, pay, "Idempotency-Key", string(c.answer)) {
			t.Errorf("a retry does not get %s", first)
		}
	}
}

func TestATokenThatIsRevokedWhileItWaitsSpendsNoApproval(t *testing.T) {
	t.Parallel()
	s := newSite(t, "tools: {pay: {schema: true, ask: true}}", func(c *Config) { c.Wait = time.Minute })
	token, done := s.token("agent a u"), make(chan string)
	go func() { done <- s.expect(asks, token, events, pay) }()
	id := s.awaitRequest()
	identity.RevokeToken(t.Context(), s.gate.State().Store, token, "")
	s.answer(id, approval.Approved)
	<-done
	s.expect(allowed, s.token("agent a u"), events, pay)
}

func TestNobodyFreesThemselves(t *testing.T) {
	t.Parallel()
	s := newSite(t, "tools: {pay: {schema: true, ask: true, approvers: user}}")
	alone := s.token("agent a -")
	id := approvalIn(s.do(alone, events, pay))
	s.expect("403|no user", alone, "POST /v1/approvals/"+id+"/approve", "")
	s.expect("200|no user", alone, events, `{"type":"confirm","approved":true,"approval":"`+id+`"}`)

	admin := s.token("admin - m")
	s.expect("200", admin, "POST /v1/freeze", `{"user":"m"}`)
	s.expect("403", admin, "POST /v1/unfreeze", `{"user":"m"}`)
	s.expect("200|frozen", s.token("host h m"), events, `{"tool":"pay","caller":{}}`)
}

func TestTooMuchIsTurnedAway(t *testing.T) {
	t.Parallel()
	s := newSite(t, "tools: {pay: {schema: true, ask: true}}", func(c *Config) { c.MaxRequests = 2 })
	slow, err := identity.CreateToken(t.Context(), s.gate.State().Store, &identity.Token{Roles: []identity.Role{identity.Agent}, Rate: 1}, time.Hour, "")
	testkit.Check(t, err)
	testkit.Eventually(t, "a 429", func() bool { return strings.Contains(s.do(slow, events, `{"tool":"x"}`), "1 requests a second") })

	var waiting sync.WaitGroup
	first := s.token("agent a u")
	for i, token := range []string{first, s.token("agent a v")} {
		waiting.Go(func() { s.expect(asks, token, events+"?wait=1m", pay) })
		testkit.Eventually(t, "the wait", func() bool {
			requests, _ := admin.Of(s.gate, "").Approvals(t.Context(), false)
			return len(requests) > i
		})
		s.expect([]string{"429", "503"}[i]+`|"reason":"unavailable"`, []string{first, s.token("agent b w")}[i], events, pay)
	}
	s.expect("200", "", "GET /readyz", "")
	s.expect("200|ap_", s.token("approver - boss"), "GET /v1/approvals", "")
	s.stop()
	waiting.Wait()
	s.expect("503|shutting down", "", "GET /readyz", "")
}

func TestASessionComesFromTheEventTheHeaderOrTheToken(t *testing.T) {
	t.Parallel()
	s := newSite(t, "tools: {pay: {schema: true, limits: [{name: once, per: session.id, max: 1}]}}")
	token := s.token("agent a u")
	for _, want := range []string{allowed, "200|limit_exceeded"} {
		s.expect(want, token, events, pay)
		s.expect(want, token, events, pay, "Tollbar-Session", "h")
		s.expect(want, token, events, `{"tool":"pay","session":"e"}`, "Tollbar-Session", "h")
	}
	s.expect(allowed, s.token("agent a u"), events, pay)
}

func TestRecordsComeInPages(t *testing.T) {
	t.Parallel()
	s := newSite(t, "tools: {pay: {schema: true}}")
	agent, admin := s.token("agent a u"), s.token("admin - -")
	for _, tool := range []string{"pay", "x", "pay", "pay"} {
		s.do(agent, events, `{"tool":"`+tool+`"}`)
	}
	s.expect(`200|"id":5,|"id":7,|!"id":6,|"next":7,"more":true`, admin, "GET /v1/records?decision=allow&limit=2", "")
	s.expect(`200|"id":8,|"next":8,"more":false`, admin, "GET /v1/records?decision=allow&limit=2&after=7", "")
	s.expect("400", admin, "GET /v1/records?decison=allow", "")
	s.expect("404", admin, "GET /v1/records/99", "")
}

func TestMetricsAndSpansTellOfDecisionsAndOfNoUser(t *testing.T) {
	sent := make(chan string, 10)
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		sent <- string(body)
	}))
	defer collector.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
	s := newSite(t, "tools: {pay: {schema: true}}")
	token := s.token("agent a secret-user")
	s.expect(allowed, token, events, pay, "Traceparent", fmt.Sprintf("00-%x-%x-01", "the caller trace", "its span"))
	s.do(token, events, `{"tool":"secret-name"}`)
	s.do("", events, pay)
	s.expect(`200|tollbar_decisions_total{decision="allow",reason="ok",rule="",tool="pay",type="call"} 1|status="401"} 1|!secret`, s.token("monitor - -"), "GET /metrics", "")
	testkit.Check(t, s.telemetry.Close(time.Minute))
	if spans := <-sent; !strings.Contains(spans, "the caller trace") || !strings.Contains(spans, "its span") || !strings.Contains(spans, "tollbar.decision") || strings.Contains(spans, "secret") {
		t.Errorf("the spans are %q", spans)
	}
}
