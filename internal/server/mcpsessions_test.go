package server

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/state/mcpsession"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// startSession makes a handshake, and returns its session's id.
func (s *site) startSession(token string) string {
	request, _ := http.NewRequestWithContext(s.t.Context(), http.MethodPost, s.url+"/mcp", strings.NewReader(initialize))
	request.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}}
	response, err := http.DefaultClient.Do(request)
	testkit.Check(s.t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		s.t.Fatalf("a handshake got %s", response.Status)
	}
	return response.Header.Get("Mcp-Session-Id")
}

// rowsIn counts the rows of a table.
func (s *site) rowsIn(table string) int {
	rows, err := s.gate.View(s.t.Context()).Scan(store.Range{Table: table, Limit: 1000})
	testkit.Check(s.t, err)
	return len(rows)
}

func TestTheLimitOfSessionsThatATokenLeavesInTheState(t *testing.T) {
	t.Parallel()
	const inMemory, unloaded = 4, 256
	const ping = `{"jsonrpc":"2.0","id":1,"method":"ping"}`
	limited := func(c *Config) { c.MCP.MaxSessions = 4 * inMemory }
	s := newSite(t, "tools: {add: {}}", only(newUpstream(t, "crm").URL), limited)
	token, other := s.token("agent a u"), s.token("agent a u")
	others, used := s.startSession(other), s.startSession(token)
	var ids []string
	for len(ids) < inMemory+unloaded-1 {
		ids = append(ids, s.startSession(token))
	}
	if rows := s.rowsIn("mcp_sessions"); rows != 1+inMemory+unloaded {
		t.Fatalf("%d sessions are stored", rows)
	}
	s.expect("200", token, mcpPost, ping, "Mcp-Session-Id", used)
	for range 50 {
		s.startSession(token)
	}
	testkit.Eventually(t, "the oldest to end", func() bool { return s.rowsIn("mcp_sessions") == 1+inMemory+unloaded })
	s.expect("404", token, mcpPost, ping, "Mcp-Session-Id", ids[0])
	s.expect("200", token, mcpPost, ping, "Mcp-Session-Id", ids[100])
	s.expect("200", token, mcpPost, ping, "Mcp-Session-Id", used)
	s.expect("200", other, mcpPost, ping, "Mcp-Session-Id", others)
}

func TestTheSweepDeletesOnlyTheSessionsAndCallsThatHaveExpired(t *testing.T) {
	t.Parallel()
	s := newSite(t, "session_expiry: 1s")
	state := s.gate.MCPSessions()
	for key, life := range map[string]time.Duration{"brief": time.Millisecond, "lasting": time.Hour} {
		testkit.Check(t, state.Create(t.Context(), key, mcpsession.Session{Hello: []byte("{}"), Idle: life}))
		testkit.Check(t, state.PutCall(t.Context(), key, "task", "u", "data", life))
	}
	testkit.Eventually(t, "a sweep", func() bool { return s.rowsIn("mcp_sessions") == 1 && s.rowsIn("mcp_calls") == 1 })
	_, err := state.Get(t.Context(), "lasting")
	testkit.Check(t, err)
	if found, err := state.GetCall(t.Context(), "lasting", "task", new(string)); !found {
		t.Errorf("the lasting call has gone: %v", err)
	}
}
