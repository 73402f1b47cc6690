package server

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/admission"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

const (
	mib       = 1 << 20
	payPolicy = "tools: {pay: {schema: true}}\n"
)

// limit gives each token one slot and little buffer space. Requests wait for room for so long.
func (s *site) limit(queue time.Duration) {
	limits := admission.Limits{Slots: 1, Buffers: 4 * mib, Working: 1 << 30, Queue: queue}
	s.load.pool = admission.NewPool(limits, s.load.shedding.noteRefusal)
}

// job starts a job of a token's, as a request would.
func (s *site) job(token string) context.Context {
	id, _, _ := strings.Cut(token, ".")
	ctx, end := s.load.pool.Begin(s.t.Context(), id)
	s.t.Cleanup(end)
	return ctx
}

// stall sends an event but for its last bytes, and reads nothing.
func (s *site) stall(token, event string, withheld int) net.Conn {
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
	testkit.Check(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	const head = "POST /v1/events HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nAuthorization: Bearer %s\r\n" +
		"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%s"
	_, err = fmt.Fprintf(conn, head, token, len(event), event[:len(event)-withheld])
	testkit.Check(s.t, err)
	return conn
}

func payOfSize(size int) string {
	const start, end = `{"tool":"pay","arguments":{"note":"`, `"}}`
	return start + strings.Repeat(" ", size-len(start+end)) + end
}

func TestATokenThatHoldsItsSlotsIsRefusedOnEveryRoute(t *testing.T) {
	t.Parallel()
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, `{"choices":[]}`) }))
	defer provider.Close()
	s := newSite(t, payPolicy+"models: {m: {url: "+provider.URL+"}}", only(newUpstream(t, "crm").URL))
	s.limit(0)
	busy, other, admin := s.token("agent a u"), s.token("agent b v"), s.token("admin - m")
	s.expect("200|!shedding", "", "GET /readyz", "")
	s.expect("200|tollbar_shedding 0", admin, "GET /metrics", "")

	testkit.Check(t, admission.Run(s.job(busy)))
	for _, c := range []struct{ status, request, body string }{
		{"429", events, pay},
		{"429", "GET /v1/openapi.json", ""},
		{"429", mcpPost, initialize},
		{"429", "POST /models/m/chat/completions", `{"messages":[]}`},
		{"200", "POST /v1/hooks/claude-code", `{"hook_event_name":"PreToolUse","tool_name":"pay","tool_input":{}}`},
	} {
		s.expect(c.status+"|its share of the cores", busy, c.request, c.body)
		s.expect("200|!its share of the cores", other, c.request, c.body)
	}
	s.expect(`200|"shedding":true`, "", "GET /readyz", "")
	s.expect(`200|tollbar_shedding 1|tollbar_shed_total{resource="cores"} 5`, admin, "GET /metrics", "")
}

func TestAServerThatSeveralTokensFillIsNotReady(t *testing.T) {
	t.Parallel()
	s := newSite(t, payPolicy)
	s.limit(0)
	token := s.token("agent a u")
	testkit.Check(t, admission.Reserve(s.job("first"), 3*mib/2))
	s.expect(allowed, token, events, payOfSize(5*mib/4))
	s.expect("503|--max-memory", token, events, payOfSize(5*mib/4+1))
	s.expect(`200|"shedding":true`, "", "GET /readyz", "")

	testkit.Check(t, admission.Reserve(s.job("second"), mib))
	s.expect("503|--max-memory", token, events, payOfSize(mib))
	s.expect("503|overloaded", "", "GET /readyz", "")
	s.expect("200|tollbar_shedding 2", s.token("admin - m"), "GET /metrics", "")
	s.expect(allowed, token, events, pay)
}

// Each service answers only once two calls of one token, which has one slot, wait for it.
func TestWaitingHoldsNoSlot(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ policy, request, body, answer, want string }{
		{"facts: {f: {http: '%s/{key}'}}\ntools: {pay: {schema: true, rules: [{name: r, require: 'facts.f[\"k\"].ok'}]}}", events, pay, `{"ok":true}`, allowed},
		{"tools: {pay: {schema: true, rules: [{name: r, hook: '%s'}]}}", events, pay, `{"decision":"allow"}`, allowed},
		{"models: {m: {url: '%s'}}", "POST /models/m/chat/completions", `{"messages":[]}`, `{"choices":[]}`, "200"},
	} {
		var arrived, calling sync.WaitGroup
		arrived.Add(2)
		service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			arrived.Done()
			arrived.Wait()
			io.WriteString(w, c.answer)
		}))
		s := newSite(t, fmt.Sprintf(c.policy, service.URL))
		s.limit(time.Minute)
		token := s.token("agent a u")
		for range 2 {
			calling.Go(func() { s.expect(c.want, token, c.request, c.body) })
		}
		calling.Wait()
		service.Close()
	}

	s := newSite(t, "tools: {pay: {schema: true, ask: true}, look: {schema: true}}")
	s.limit(time.Minute)
	token := s.token("agent a u")
	var waiting sync.WaitGroup
	waiting.Go(func() { s.expect(asks, token, events+"?wait=10m", pay) })
	s.awaitRequest()
	s.expect(allowed, token, events, `{"tool":"look"}`)
	s.stop()
	waiting.Wait()
}

func TestAStalledUploadGivesWay(t *testing.T) {
	t.Parallel()
	s := newSite(t, payPolicy)
	s.limit(0)
	staller := s.token("agent a u")
	conn := s.stall(staller, payOfSize(3*mib/2), 1)
	testkit.Eventually(t, "the upload", func() bool { return s.load.pool.Usage().Buffers > 0 })
	s.expect("429|bodies and answers", staller, events, payOfSize(mib))
	s.expect(allowed, s.token("agent b v"), events, payOfSize(5*mib/4+1))
	answer, _ := io.ReadAll(conn)
	if !fits(string(answer), "HTTP/1.1 408|too slowly") {
		t.Errorf("the stalled upload got %s", answer)
	}
}

func TestAnUnreadAnswerGivesWay(t *testing.T) {
	t.Parallel()
	s := newSite(t, payPolicy)
	s.limit(time.Minute)
	conn := s.stall(s.token("agent a u"), payOfSize(12*mib), 0) // more than the sockets hold
	_, err := conn.Read(make([]byte, 1))
	testkit.Check(t, err)
	s.expect(allowed, s.token("agent b v"), events, payOfSize(5*mib/4+1))
	testkit.Eventually(t, "both requests to end", func() bool { return s.load.requests.Load() == 0 })
	if read, _ := io.Copy(io.Discard, conn); read >= 12*mib {
		t.Error("the whole answer was kept")
	}
}

func TestStalledRequestsGiveWayAtTheMostRequests(t *testing.T) {
	t.Parallel()
	s := newSite(t, payPolicy, func(c *Config) { c.MaxRequests = 4 })
	s.limit(time.Minute)
	for _, token := range []string{s.token("agent a u"), s.token("agent b v")} {
		s.stall(token, payOfSize(mib/4), 1)
		s.stall(token, payOfSize(mib/4), 1)
	}
	testkit.Eventually(t, "the uploads", func() bool { return s.load.pool.Usage().Buffers == mib })
	s.expect(allowed, s.token("agent c w"), events, pay)
}

func TestAnIdleSessionGivesWayToAnotherToken(t *testing.T) {
	t.Parallel()
	s := newSite(t, "tools: {add: {}}", only(newUpstream(t, "crm").URL), func(c *Config) { c.MCP.MaxSessions = 4 })
	const ping = `{"jsonrpc":"2.0","id":1,"method":"ping"}`
	var tokens, ids []string
	for i := range 5 {
		tokens = append(tokens, s.token("agent a u"))
		ids = append(ids, s.connect(tokens[i], oldEra, nil).ID()) // it listens, as most clients do
	}
	for i := range ids { // the one that gave way is resumed, in place of another
		s.expect("200", tokens[i], mcpPost, ping, "Mcp-Session-Id", ids[i])
		if open := s.mcp.Sessions(); open > 4 {
			t.Errorf("%d sessions are open", open)
		}
	}
}

func TestValuesAreLimitedOnEveryFront(t *testing.T) {
	t.Parallel()
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, `{"choices":[]}`) }))
	defer provider.Close()
	s := newSite(t, payPolicy+"sizes: {values: 100}\nmodels: {m: {url: "+provider.URL+"}}", only(newUpstream(t, "crm").URL))
	token := s.token("agent a u")
	s.expect(allowed, token, events, `{"id":1,"tool":"pay"}`)
	for _, c := range []struct {
		request, body string
		values        int // beside the items
	}{
		{events, `{"tool":"pay","arguments":{"v":[%s]}}`, 4},
		{events, `{"type":"result","id":1,"result":[%s]}`, 4},
		{events, `{"type":"tools","tools":[{"name":"x","inputSchema":{"examples":[%s]}}]}`, 7},
		{mcpPost, `{"jsonrpc":"2.0","id":1,"method":"ping","params":{"v":[%s]}}`, 6},
		{"POST /v1/hooks/claude-code", `{"hook_event_name":"PreToolUse","tool_name":"pay","tool_input":{"v":[%s]}}`, 5},
		{"POST /models/m/chat/completions", `{"messages":[],"v":[%s]}`, 3},
	} {
		items := strings.Repeat("1,", 99-c.values) + "1"
		s.expect("200|!sizes.values", token, c.request, fmt.Sprintf(c.body, items))
		s.expect("|100 values (sizes.values)", token, c.request, fmt.Sprintf(c.body, items+",1"))
	}
}
