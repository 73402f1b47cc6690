package server

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/tollbar/tollbar/internal/server/identity"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/internal/testing/testkit/oauthserver"
)

func startIssuer(t *testing.T) (*issuer, *identity.OIDC) {
	i := new(issuer)
	i.Server = httptest.NewServer(i)
	t.Cleanup(i.Close)
	i.key.Store(newKey())
	return i, &identity.OIDC{Issuer: i.URL, Audience: "gate", UserClaim: "sub", AgentClaim: "azp", GrantsClaim: "scope"}
}

func TestClientsAreToldWhichScopesToAskFor(t *testing.T) {
	t.Parallel()
	i, oidc := startIssuer(t)
	challenge := func(s *site, method, path, token string) string {
		request, err := http.NewRequest(method, s.url+path, nil)
		testkit.Check(t, err)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(request)
		testkit.Check(t, err)
		defer response.Body.Close()
		return response.Header.Get("WWW-Authenticate")
	}
	s := newSite(t, "", func(c *Config) { c.OIDC, c.AgentScopes = oidc, []string{"api://gate/tollbar-agent", "pay"} })
	rest := `resource_metadata="` + s.url + `/.well-known/oauth-protected-resource/mcp", ` +
		`scope="api://gate/tollbar-agent pay"`
	testkit.Contains(t, challenge(s, "POST", "/mcp", "x"), `error="invalid_token", `+rest)
	testkit.Contains(t, challenge(s, "POST", "/mcp", i.sign(i.key.Load(), nil)), `error="insufficient_scope", `+rest)
	s.expect(`200|"scopes_supported":["api://gate/tollbar-agent","pay"]`, "",
		"GET /.well-known/oauth-protected-resource/mcp", "")

	// That scope would take an approver's role away, and means nothing without an issuer.
	noIssuer := newSite(t, "", func(c *Config) { c.AgentScopes = []string{"pay"} })
	for _, got := range []string{challenge(s, "GET", "/v1/approvals", "x"), challenge(noIssuer, "POST", "/mcp", "x")} {
		if strings.Contains(got, "scope=") {
			t.Errorf("the challenge is %s", got)
		}
	}
}

// renewable sends the token that it has at the moment.
type renewable struct{ atomic.Pointer[string] }

func (b *renewable) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+*b.Load())
	return http.DefaultTransport.RoundTrip(r)
}

func TestAServerGetsATokenForTheCallersLatestJWT(t *testing.T) {
	t.Parallel()
	i, oidc := startIssuer(t)
	tokenFor := func(subject string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(subject))) }
	var seen atomic.Value
	tools := sdk.NewServer(&sdk.Implementation{Name: "upstream", Version: "1"}, nil)
	sdk.AddTool(tools, &sdk.Tool{Name: "look"}, func(
		_ context.Context, r *sdk.CallToolRequest, _ struct{},
	) (*sdk.CallToolResult, any, error) {
		seen.Store(r.Extra.Header.Get("Authorization"))
		return nil, nil, nil
	})
	mux := http.NewServeMux()
	mux.Handle("/mcp", sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return tools }, nil))
	mux.HandleFunc("/token", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		token := tokenFor(r.FormValue("subject_token"))
		fmt.Fprintf(w, `{"access_token":%q,"token_type":"Bearer","expires_in":3600}`, token)
	})
	upstream := httptest.NewServer(mux)
	t.Cleanup(upstream.Close)
	s := newSite(t, fmt.Sprintf(`
servers:
  crm: {url: "%[1]s/mcp", auth: {exchange: {audience: crm, token_url: "%[1]s/token"}}}
  billing:
    url: "%[1]s/mcp"
    shared: true
    auth: {client_credentials: {client_id: gate, client_secret: s, token_url: "%[1]s/token"}}
tools: {"*": {}}`, upstream.URL), func(c *Config) { c.OIDC = oidc })

	bearer := new(renewable)
	var session *sdk.ClientSession
	for _, id := range []string{"first", "renewed"} {
		jwt := i.sign(i.key.Load(), claims{"scope": "tollbar-agent", "jti": id})
		bearer.Store(&jwt)
		if session == nil {
			var err error
			transport := &sdk.StreamableClientTransport{Endpoint: s.url + "/mcp"}
			transport.HTTPClient = &http.Client{Transport: bearer}
			client := sdk.NewClient(&sdk.Implementation{Name: "test", Version: "1"}, nil)
			session, err = client.Connect(t.Context(), transport, &sdk.ClientSessionOptions{ProtocolVersion: oldEra})
			testkit.Check(t, err)
			defer session.Close()
		}
		for tool, subject := range map[string]string{"crm__look": jwt, "billing__look": ""} {
			result, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: tool})
			if err != nil || result.IsError || seen.Load() != "Bearer "+tokenFor(subject) {
				t.Errorf("%s with the %s JWT: %+v, %v; the server saw %v", tool, id, result, err, seen.Load())
			}
		}
	}

	withAPIToken := s.connect(s.token("agent a u"), oldEra, nil)
	result, err := withAPIToken.CallTool(t.Context(), &sdk.CallToolParams{Name: "crm__look"})
	testkit.Check(t, err)
	testkit.Contains(t, result.Content[0].(*sdk.TextContent).Text, "JWT")
}

// The call is decided under one JWT, and sent only after another of the same agent and user has been shown.
func TestACallIsSentWithItsOwnClaims(t *testing.T) {
	t.Parallel()
	i, oidc := startIssuer(t)
	tools := sdk.NewServer(&sdk.Implementation{Name: "upstream", Version: "1"}, nil)
	sdk.AddTool(tools, &sdk.Tool{Name: "look"}, func(
		_ context.Context, r *sdk.CallToolRequest, _ map[string]any,
	) (*sdk.CallToolResult, any, error) {
		org := &sdk.TextContent{Text: r.Extra.Header.Get("X-Org")}
		return &sdk.CallToolResult{Content: []sdk.Content{org}}, nil, nil
	})
	handler := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return tools },
		&sdk.StreamableHTTPOptions{Stateless: true})
	var meanwhile atomic.Pointer[func()]
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Method") == "tools/list" {
			if run := meanwhile.Swap(nil); run != nil {
				(*run)()
			}
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(upstream.Close)
	s := newSite(t, `
servers: {crm: {url: "`+upstream.URL+`", headers: {X-Org: "${caller.claims.org}"}}}
tools: {"*": {}}`, func(c *Config) { c.OIDC = oidc })
	connect := func(org, id string) *sdk.ClientSession {
		return s.connect(i.sign(i.key.Load(), claims{"scope": "tollbar-agent", "org": org, "jti": id}), newEra, nil)
	}

	first := connect("acme", "1")
	var second *sdk.ClientSession
	connectSecond := func() { second = connect("globex", "2") }
	meanwhile.Store(&connectSecond)
	testkit.Contains(t, call(t, first, "crm__look", ""), "acme")
	testkit.Contains(t, call(t, second, "crm__look", ""), "globex")
	connect("acme", "renewed")
	s.expect("200|tollbar_mcp_sessions 2", s.token("monitor - -"), "GET /metrics", "")
}

func TestAnAgentsOwnJWTDoesNotFinishItsLink(t *testing.T) {
	t.Parallel()
	i, oidc := startIssuer(t)
	tracker := oauthserver.New(t)
	const user = "ann"
	jwt := i.sign(i.key.Load(), claims{"scope": "tollbar-agent", "sub": user})
	for _, client := range []string{"console", ""} {
		s := newSite(t, `
servers: {tracker: {url: "`+tracker.URL+`/mcp", auth: oauth}}
tools: {"*": {}}`, func(c *Config) {
			c.OIDC, c.OIDCClient.ID = oidc, client
		})
		words := strings.Fields(call(t, s.connect(jwt, oldEra, nil), "tracker__sign_in", ""))
		link := words[len(words)-1]
		testkit.Contains(t, link, "/console/connect/")
		person := s.token("user - " + user)
		for _, token := range []string{jwt, person} {
			before := len(tracker.Seen("/register"))
			page := testkit.Request(http.DefaultClient, "POST", link, "", "token="+token,
				"Content-Type", "application/x-www-form-urlencoded")
			hasBegun := len(tracker.Seen("/register")) > before
			if hasBegun != (client == "" && token == person) {
				t.Errorf("with the client %q, a sign-in began: %t; the page is %s", client, hasBegun, page)
			}
		}
	}
}

func TestAJWTThatLosesItsRoleWhileItWaitsSpendsNoApproval(t *testing.T) {
	t.Parallel()
	i, oidc := startIssuer(t)
	const tools = "tools:\n  pay: {schema: true, ask: true}\n"
	waiting := func(c *Config) { c.OIDC, c.Wait = oidc, time.Minute }
	s := newSite(t, tools+"  refund: {schema: true, grants: refunds}", waiting)
	byGrant, done := i.sign(i.key.Load(), claims{"scope": "refunds"}), make(chan string)
	go func() { done <- s.expect(asks, byGrant, events, pay) }()
	id := s.awaitRequest()
	s.reloadWith(tools)
	s.answer(id, approval.Approved)
	<-done
	s.expect("403", byGrant, events, pay)
}
