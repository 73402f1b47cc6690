package server

import (
	"html"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/admin"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/server/identity"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

const auditedPolicy = `
tools:
  pay: {schema: true, limits: [{name: daily, max: 100, window: 1d}]}
  send: {schema: true, ask: true}
`

const signOutRoute = "POST /console/sign-out"

// closedToAuditors has the routes that an admin may read and an auditor may not.
var closedToAuditors = []string{"GET /metrics", "GET /console/playground"}

var (
	postForm    = regexp.MustCompile(`(?i)<[^>]*method="post"[^>]*>`)
	consoleLink = regexp.MustCompile(`href="(/console[^"#]*)`)
	wildcard    = regexp.MustCompile(`\{[^}]*\}`)
)

// visitor has a token for the API, and a sign-in to the console.
type visitor struct {
	*site
	token, key string
	client     *http.Client
}

func (s *site) visit(token string) *visitor {
	jar, _ := cookiejar.New(nil)
	v := &visitor{site: s, token: token, client: &http.Client{Jar: jar}}
	page := v.send("POST /console/sign-in", url.Values{"token": {token}})
	_, rest, isSignedIn := strings.Cut(page, `name="key" value="`)
	if !isSignedIn {
		s.t.Fatalf("the sign-in gave %.500s", page)
	}
	v.key, _, _ = strings.Cut(rest, `"`)
	return v
}

// send takes "METHOD PATH".
func (v *visitor) send(request string, form url.Values) string {
	method, path, _ := strings.Cut(request, " ")
	return testkit.Request(v.client, method, v.url+path, v.token, form.Encode(), "Content-Type", "application/x-www-form-urlencoded")
}

// busySite returns a site with a finding, a freeze, and a request that has a masked secret. It also returns that secret.
func busySite(t *testing.T) (s *site, secret string) {
	s, secret = newSite(t, auditedPolicy), "ghp_"+strings.Repeat("a1B2c3", 6)
	agent := s.token("agent bot ann")
	for range 8 {
		s.expect(allowed, agent, events, `{"tool":"pay","arguments":{"order_id":"7","amount":20}}`)
	}
	s.expect(asks, agent, events, `{"tool":"send","arguments":{"text":"`+secret+`"}}`)
	s.expect("200", s.token("admin - -"), "POST /v1/freeze", `{"user":"bob"}`)
	_, err := s.gate.Watch(t.Context())
	testkit.Check(t, err)
	return s, secret
}

// requestFor returns a request that a route takes, with real ids where they matter.
func requestFor(route web.Route, approval, finding string) string {
	request, id := route.Pattern, "1"
	if strings.HasPrefix(request, "/") { // it takes any method
		request = "POST " + request
	}
	if strings.Contains(request, "/approvals/") {
		id = approval
	} else if strings.Contains(request, "/findings/") {
		id = finding
	}
	return wildcard.ReplaceAllString(strings.Replace(request, "{host}", "gemini-api", 1), id)
}

func TestAnAuditorReadsEveryRouteAndChangesNothing(t *testing.T) {
	t.Parallel()
	s, secret := busySite(t)
	approval := s.awaitRequest()
	found, err := admin.Of(s.gate, "").Findings(t.Context())
	if err != nil || len(found) == 0 {
		t.Fatalf("there is no finding: %v", err)
	}
	auditor := s.visit(s.token("auditor - ann")) // the user whose agent made the request
	before, err := s.gate.View(t.Context()).LastRecord()
	testkit.Check(t, err)

	for _, route := range slices.Concat(s.routes, s.pages) {
		if route.Public || route.Pattern == signOutRoute {
			continue
		}
		mayRead := strings.HasPrefix(route.Pattern, "GET ") && slices.Contains(route.Roles, identity.Admin) &&
			!slices.Contains(closedToAuditors, route.Pattern)
		got := auditor.send(requestFor(route, approval, found[0].ID), url.Values{"key": {auditor.key}, "user": {"eve"}})
		isRefused := strings.Contains(got, "one of the roles")
		if isRefused == mayRead || strings.HasPrefix(got, "5") || strings.Contains(got, secret) {
			t.Errorf("%s gives an auditor: %.300s", route.Pattern, got)
		}
	}
	s.expect(`200|"tool":"send"`, auditor.token, "GET /v1/approvals", "")
	s.expect(`200|"tool":"send"|!`+secret, auditor.token, "GET /v1/records", "")

	pages := auditor.crawl(secret)
	for _, want := range []string{"/console/approvals/" + approval, "/console/findings/" + found[0].ID, "/console/freezes"} {
		if !slices.Contains(pages, want) {
			t.Errorf("no link leads to %s, only to %v", want, pages)
		}
	}
	if after, _ := s.gate.View(t.Context()).LastRecord(); after != before {
		t.Errorf("the ledger has grown from %d to %d records", before, after)
	}
	testkit.Contains(t, auditor.send(signOutRoute, url.Values{"key": {auditor.key}}), `action="/console/sign-in"`)
	testkit.Contains(t, s.visit(s.token("admin - -")).send("GET /console/freezes", nil), `action="/console/unfreeze"`)
}

func TestNoLinkOfAnEmptyConsoleRefusesAnAuditor(t *testing.T) {
	t.Parallel()
	s := newSite(t, auditedPolicy)
	s.visit(s.token("auditor - ann")).crawl("no secret")
}

// crawl follows every link of the console, and returns the paths. No page may refuse the visitor, have the secret, or
// have a form that changes something.
func (v *visitor) crawl(secret string) []string {
	paths := []string{"/console"}
	for i := 0; i < len(paths); i++ {
		page := v.send("GET "+paths[i], nil)
		if strings.HasPrefix(page, "403") || strings.HasPrefix(page, "5") || strings.Contains(page, secret) {
			v.t.Errorf("%s gives %.300s", paths[i], page)
		}
		for _, form := range postForm.FindAllString(page, -1) {
			if !strings.Contains(form, "/console/sign-out") {
				v.t.Errorf("%s has %s", paths[i], form)
			}
		}
		for _, link := range consoleLink.FindAllStringSubmatch(page, -1) {
			path, _, _ := strings.Cut(html.UnescapeString(link[1]), "?")
			if !slices.Contains(paths, path) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

func TestAnAuditorIsNeverAnAgent(t *testing.T) {
	t.Parallel()
	i := new(issuer)
	i.Server = httptest.NewServer(i)
	defer i.Close()
	key := newKey()
	i.key.Store(key)
	s := newSite(t, "tools: {pay: {schema: true, grants: pay}}", func(c *Config) {
		c.OIDC = &identity.OIDC{
			Issuer: i.URL, Audience: "gate", UserClaim: "sub", AgentClaim: "azp", GrantsClaim: "scope", RolesClaim: "roles",
		}
	})
	auditor := i.sign(key, claims{"roles": []string{"tollbar-auditor"}}) // its grant would admit a token with no role
	s.expect("200", auditor, "GET /v1/records", "")
	s.expect("403", auditor, events, pay)
	s.expect("403", auditor, "POST /v1/freeze", `{"user":"bob"}`)

	theirAgent := i.sign(key, claims{"roles": []string{"tollbar-auditor"}, "scope": "tollbar-agent pay"})
	s.expect(allowed, theirAgent, events, pay)
	s.expect("403", theirAgent, "GET /v1/records", "")

	both := &identity.Token{Agent: "bot", Roles: []identity.Role{identity.Agent, identity.Auditor}}
	_, err := identity.CreateToken(t.Context(), s.gate.State().Store, both, time.Hour, "")
	testkit.Refused(t, err, "audit")
}
