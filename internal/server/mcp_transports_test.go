package server

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestANamedServerThatForgetsItsSessionIsJoinedAgain(t *testing.T) {
	crm := newUpstream(t, "crm")
	s := newSite(t, fmt.Sprintf("servers: {crm: {url: %q}}\ntools: {crm__add: {limits: [{name: two, max: 2}]}}", crm.URL))
	session := s.connect(s.token("agent a u"), oldEra, nil)
	testkit.Contains(t, call(t, session, "crm__add", "before"), "before")
	for forgotten := range crm.tools.Sessions() {
		forgotten.Close()
	}
	testkit.Contains(t, call(t, session, "crm__add", "after"), "after")
	testkit.Contains(t, call(t, session, "crm__add", "third"), "limit_exceeded")
	testkit.Contains(t, crm.seen(), `[add{"text":"before"} add{"text":"after"}]`)
}

// The SDK's client tries the newer protocol first, which such a server does not have.
func TestAClientOfBothErasReachesAServerOverSSE(t *testing.T) {
	crm := newUpstream(t, "crm")
	old := httptest.NewServer(sdk.NewSSEHandler(func(*http.Request) *sdk.Server { return crm.tools }, nil))
	t.Cleanup(func() {
		old.CloseClientConnections()
		old.Close()
	})
	for tool, s := range map[string]*site{
		"add":      newSite(t, "tools: {add: {}}", only(old.URL)),
		"crm__add": newSite(t, fmt.Sprintf("servers: {crm: {url: %q}}\ntools: {crm__add: {}}", old.URL)),
	} {
		transport := &sdk.StreamableClientTransport{
			Endpoint: s.url + "/mcp", HTTPClient: &http.Client{Transport: bearer(s.token("agent a u"))},
		}
		session, err := sdk.NewClient(&sdk.Implementation{Name: "test", Version: "1"}, nil).Connect(t.Context(), transport, nil)
		testkit.Check(t, err)
		testkit.Contains(t, call(t, session, tool, "hello"), `{"text":"hello"}`)
		session.Close()
	}
}
