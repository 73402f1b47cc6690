package server

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/check/schema"
	"github.com/tollbar/tollbar/internal/front/api"
	"github.com/tollbar/tollbar/internal/server/identity"
	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

const (
	anyone  = "anyone"
	callers = "agent host"

	hookRoute  = "POST /v1/hooks/{host}"
	slackRoute = "POST /v1/slack/actions"
	modelRoute = "POST /models/{name}/{path}"
)

// access says who may use each route. It is written apart from the routes, so that a change to either shows.
var access = map[string]string{
	"POST /v1/events": callers, "POST /mcp": callers, "GET /mcp": callers, "DELETE /mcp": callers,
	hookRoute: callers, modelRoute: callers, "GET /models/{name}/{path}": callers,
	slackRoute: anyone, // it goes by Slack's signature, and no token counts

	"GET /v1/approvals":                "approver admin auditor",
	"GET /v1/approvals/{id}":           "agent host approver admin auditor",
	"POST /v1/approvals/{id}/approve":  "agent host approver",
	"POST /v1/approvals/{id}/reveal":   "approver",
	"POST /v1/approvals/{id}/deny":     "agent host approver",
	"POST /v1/approvals/{id}/withdraw": "agent host approver",

	"GET /v1/records": "admin auditor", "GET /v1/records/{id}": "admin auditor", "GET /v1/checkpoint": "admin auditor",
	"GET /v1/report":  "admin auditor",
	"GET /v1/freezes": "admin auditor", "POST /v1/freeze": "admin", "POST /v1/unfreeze": "admin",
	"GET /v1/remembered": "admin auditor", "POST /v1/approvals/{id}/forget": "admin",
	"GET /v1/verification": "admin auditor", "GET /v1/holds": "admin auditor",
	"GET /v1/limits":       "admin auditor",
	"GET /metrics":         "admin monitor",
	"GET /v1/openapi.json": "agent host approver admin auditor monitor",

	"GET /healthz": anyone, "GET /readyz": anyone, "GET /.well-known/jwks.json": anyone,
	"GET /.well-known/oauth-protected-resource": anyone, "GET /.well-known/oauth-protected-resource/mcp": anyone,
}

func TestEveryRouteRefusesEveryoneElse(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	revoked, good := s.token("admin - -"), s.token("admin - -")
	_, err := identity.RevokeToken(t.Context(), s.gate.State().Store, revoked, "")
	testkit.Check(t, err)
	expired, err := identity.CreateToken(t.Context(), s.gate.State().Store, &identity.Token{Roles: []identity.Role{identity.Admin}}, -time.Second, "")
	testkit.Check(t, err)
	id, _, _ := strings.Cut(good, ".")
	strangers := []string{"", "junk", id, id + ".", good + "x", revoked, expired, newSite(t, "").token("admin - -")}
	tokens := map[identity.Role]string{}
	for _, role := range append(slices.Clone(identity.Roles), identity.User) {
		tokens[role] = s.token(string(role) + " a u")
	}
	if len(s.routes) != len(access)-1 { // one route serves both methods of the model proxy
		t.Errorf("there are %d routes, and %d in this test", len(s.routes), len(access))
	}
	for _, route := range s.routes {
		if route.Pattern == "/models/{name}/{path...}" { // it takes any method, to say which ones pass
			route.Pattern = modelRoute
		}
		request, roles := strings.Replace(route.Pattern, "{id}", "1", 1), strings.Fields(access[route.Pattern])
		if route.Pattern == hookRoute || route.Pattern == slackRoute {
			continue
		}
		for _, token := range strangers {
			s.expect(map[bool]string{true: "200", false: "401"}[access[route.Pattern] == anyone], token, request, "{}")
		}
		for role, token := range tokens {
			got, mayPass := s.do(token, request, "{}"), slices.Contains(roles, string(role)) || access[route.Pattern] == anyone
			if isRefused := strings.HasPrefix(got, "403"); isRefused == mayPass || strings.HasPrefix(got, "401") {
				t.Errorf("%s as %s: %.200s", request, role, got)
			}
			s.expect("403|does not go by", token, request, "{}", "Host", "rebound.example")
			s.expect("403|origin", token, request, "{}", "Origin", "https://evil.example")
		}
	}

	// A host runs the tool after any status but 200, so a hook's refusal is a deny.
	const request, call, refused = "POST /v1/hooks/gemini-api", `{"tool_call":{"name":"a","args":{}}}`, `200|"decision":"deny"|cannot decide`
	for _, token := range strangers {
		s.expect(refused, token, request, call)
	}
	for role, token := range tokens {
		mayPass := slices.Contains(strings.Fields(access[hookRoute]), string(role))
		s.expect(map[bool]string{true: "200|tool_not_allowlisted", false: refused + "|roles"}[mayPass], token, request, call)
		s.expect(refused+"|does not go by", token, request, call, "Host", "rebound.example")
		s.expect(refused+"|origin", token, request, call, "Origin", "https://evil.example")
	}
	s.expect(refused+"|no host", tokens[identity.Agent], "POST /v1/hooks/gemini", call)
	s.expect("200|tool_not_allowlisted", tokens[identity.Agent], request, call, "Tollbar-Session", "chat-1")
	for _, session := range []string{strings.Repeat("s", 5000), "\xff"} {
		s.expect(refused+"|Tollbar-Session", tokens[identity.Agent], request, call, "Tollbar-Session", session)
	}
}

func TestTheOpenAPIFileFitsTheHandlers(t *testing.T) {
	t.Parallel()
	var described struct {
		Paths map[string]map[string]struct {
			Roles     []string `json:"x-roles"`
			Responses map[string]json.RawMessage
		}
		Components json.RawMessage
	}
	testkit.Check(t, json.Unmarshal(api.OpenAPI, &described))
	roles := map[string]string{}
	for path, methods := range described.Paths {
		for method, operation := range methods {
			if roles[strings.ToUpper(method)+" "+path] = strings.Join(operation.Roles, " "); operation.Roles == nil {
				roles[strings.ToUpper(method)+" "+path] = anyone
			}
		}
	}
	if !maps.Equal(roles, access) {
		t.Errorf("it describes %v", roles)
	}

	s := newSite(t, "tools: {ask: {schema: true, ask: true}, pay: {schema: true, permit: true}}")
	agent, approver, admin := s.token("agent a u"), s.token("approver - boss"), s.token("admin - -")
	id := approvalIn(s.do(agent, events, `{"tool":"ask","cwd":"/"}`))
	for _, c := range [][4]string{
		{agent, events, pay, "200"}, {agent, events, `{"tool":"ask"}`, "200"}, {"", events, pay, "401"}, {agent, events, `{"type":"prompt","text":"a"}`, "200"},
		{approver, "GET /v1/approvals", "", "200"}, {agent, "GET /v1/approvals/{id}", "", "200"}, {agent, "POST /v1/approvals/{id}/deny", "", "403"},
		{approver, "POST /v1/approvals/{id}/reveal", "", "200"},
		{approver, "POST /v1/approvals/{id}/approve", `{"note":"a","remember":"1h"}`, "200"},
		{admin, "GET /v1/remembered", "", "200"}, {admin, "POST /v1/approvals/{id}/forget", "", "200"},
		{approver, "POST /v1/approvals/{id}/deny", "", "200"},
		{admin, "GET /v1/records", "", "200"}, {admin, "GET /v1/records/{id}", "", "200"},
		{admin, "POST /v1/freeze", `{"agent":"b","user":"v","note":"a"}`, "200"}, {admin, "GET /v1/freezes", "", "200"},
		{admin, "POST /v1/unfreeze", `{"agent":"b","user":"v"}`, "200"}, {admin, "POST /v1/unfreeze", `{"agent":"b"}`, "409"},
		{"", "GET /readyz", "", "200"}, {"", "GET /.well-known/jwks.json", "", "200"}, {"", "GET /.well-known/oauth-protected-resource/mcp", "", "200"},
	} {
		method, path, _ := strings.Cut(c[1], " ")
		_, body, _ := strings.Cut(s.expect(c[3], c[0], strings.NewReplacer("approvals/{id}", "approvals/"+id, "{id}", "1").Replace(c[1]), c[2]), " ")
		responses := described.Paths[path][strings.ToLower(method)].Responses
		place := "#/response"
		response, ok := responses[c[3]]
		if !ok {
			if response = responses["default"]; strings.Contains(string(response), "responses/Error") {
				place = "#/components/responses/Error"
			}
		}
		// The published schemas are open to new fields. Closed, they show one that is not described.
		closed := strings.ReplaceAll(fmt.Sprintf(`{"$ref":"%s/content/application~1json/schema","response":%s,"components":%s}`, place, response, described.Components),
			`"required": [`, `"unevaluatedProperties": false, "required": [`)
		document, err := strictjson.Default.Parse([]byte(closed))
		testkit.Check(t, err)
		compiled, err := schema.Compile(document)
		testkit.Check(t, err)
		if value, _ := strictjson.Default.Parse([]byte(body)); compiled.Validate(value) != nil {
			t.Errorf("%s: %v\n%s", c[1], compiled.Validate(value), body)
		}
	}
}

func TestNamesAndOriginsCanBeAllowed(t *testing.T) {
	t.Parallel()
	s := newSite(t, "", func(c *Config) {
		c.PublicURL, c.AllowHosts, c.AllowOrigins = "https://gate.example/", []string{"inner"}, []string{"app://desk"}
	})
	for _, header := range [][]string{{"Host", "GATE.example:443"}, {"Host", "inner:1"}, {"Host", "localhost"}, {"Host", "[::1]:1"}, {"Origin", "https://gate.example"}, {"Origin", "app://desk"}, {"Origin", s.url}} {
		s.expect("200", "", "GET /healthz", "", header...)
	}
	for _, header := range [][]string{{"Host", "gate.example.net"}, {"Host", "localhost.evil.example"}, {"Origin", "null"}, {"Origin", "http://gate.example"}, {"Origin", "http://127.0.0.1:1"}} {
		s.expect("403", "", "GET /healthz", "", header...)
	}
	s.expect(`200|"resource":"https://gate.example/mcp"`, "", "GET /.well-known/oauth-protected-resource/mcp", "")
	response, err := http.Post(s.url+"/mcp", "application/json", nil)
	testkit.Check(t, err)
	defer response.Body.Close()
	testkit.Contains(t, response.Header.Get("WWW-Authenticate"), `Bearer resource_metadata="https://gate.example/.well-known/oauth-protected-resource/mcp"`)
}

func TestTheCallerComesFromTheToken(t *testing.T) {
	t.Parallel()
	s := newSite(t, "tools: {pay: {schema: true, grants: pay, bind: {who: caller.user}}}")
	agent, host := s.token("agent a u pay"), s.token("host a - pay")
	for _, c := range [][3]string{
		{agent, `null`, allowed + `|"who":"u"`},
		{agent, `{"agent":"a","user":"u"}`, allowed},
		{agent, `{"grants":[]}`, "200|grant_missing"},
		{agent, `{"user":"v"}`, `403|"deny"|"record":`},
		{agent, `{"agent":"b"}`, "403"},
		{agent, `{"grants":["pay","admin"]}`, "403"},
		{agent, `{"claims":{"vip":true}}`, "403"},
		{host, `{"user":"v","grants":["pay"],"claims":{"vip":true}}`, allowed + `|"who":"v"`},
		{host, `{"user":"v"}`, "200|grant_missing"},
		{host, `{"user":"v","grants":["admin"]}`, "403"},
		{host, `{"agent":"b","grants":["pay"]}`, "403"},
	} {
		s.expect(c[2], c[0], events, `{"tool":"pay","caller":`+c[1]+`}`)
	}
	s.expect("200|request_invalid", agent, events, `{"caller":{"user":"victim"},"junk":1,"junk":2}`)
	s.expect(`200|"records":[]`, s.token("admin - -"), "GET /v1/records?user=victim", "")
}
