package console_test

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/front/console"
	"github.com/tollbar/tollbar/internal/server"
	"github.com/tollbar/tollbar/internal/server/identity"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

const (
	atSignIn    = "200 /console/sign-in\n"
	atDecisions = "200 /console/decisions\n"
	atInbox     = "200 /console/approvals\n"
)

func (s *site) cookieName() string { return "tollbar_console_" + match(`:(\d+)$`, s.url) }

func TestWhoMaySignIn(t *testing.T) {
	s := newSite(t, shop)
	expect(t, s.stranger().get("/"), atSignIn, "!single sign-on")
	expect(t, s.signIn(s.token("admin", "")).get("/"), atDecisions, "No decisions yet")
	expect(t, s.signIn(" "+s.token("approver", "maria")+"\n").get("/"), atInbox, "Nothing is waiting", "!Ledger")
	for _, token := range []string{
		s.token("agent", "u"), s.token("host", ""), s.token("monitor", ""), s.token("user", "u"),
		"", "junk", s.token("admin", "") + "x",
	} {
		v := s.stranger()
		expect(t, v.post("/console/sign-in", "token", token), "403")
		expect(t, v.get("/console/approvals"), atSignIn)
	}
}

func TestSignInLeadsOnlyToTheConsole(t *testing.T) {
	s := newSite(t, shop)
	admin := s.token("admin", "")
	if next := match(`name="next" value="(.*?)"`, s.stranger().get("/console/limits?all")); next != "/console/limits?all" {
		t.Errorf("next is %q", next)
	}
	for next, want := range map[string]string{
		"/console/limits?all": "/console/limits?all=", "https://other.invalid/console/limits": "/console", "//other.invalid": "/console",
		"/console/../v1/records": "/console", "/console//other.invalid": "/console/other.invalid", `/console/\other`: "/console/%5Cother",
	} {
		v := s.stranger()
		v.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
		if v.post("/console/sign-in", "token", admin, "next", next); v.header.Get("Location") != want {
			t.Errorf("%s led to %s", next, v.header.Get("Location"))
		}
	}
}

func TestTheCookie(t *testing.T) {
	behindTLS := func(c *server.Config) { c.PublicURL = "https://gate.example" }
	s := newSite(t, shop, behindTLS)
	token := s.token("admin", "")
	v := s.stranger()
	v.client = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	v.post("/console/sign-in", "token", token)
	cookie, attributes, _ := strings.Cut(v.header.Get("Set-Cookie"), "; ")
	if attributes != "Path=/; Max-Age=43200; HttpOnly; Secure; SameSite=Lax" || strings.Contains(cookie, token[:15]) {
		t.Errorf("got %s; %s", cookie, attributes)
	}
	_, secret, _ := strings.Cut(cookie, "=")
	for _, request := range [][2]string{{"GET", "/v1/records"}, {"POST", "/v1/freeze"}, {"POST", "/mcp"}, {"GET", "/metrics"}} {
		expect(t, v.do(request[0], request[1], nil, "Cookie", cookie), "401")
		expect(t, v.do(request[0], request[1], nil, "Authorization", "Bearer "+secret), "401")
	}
	expect(t, v.do("GET", "/console/ledger", nil, "Authorization", "Bearer "+token), "303")
	expect(t, v.do("GET", "/console/ledger", nil, "Cookie", "__Host-tollbar_console="+token), "303")
	expect(t, v.do("GET", "/console/ledger", nil, "Cookie", "tollbar_console="+secret), "303") // any host could set it
	expect(t, v.do("GET", "/console/ledger", nil, "Cookie", "__Host-tollbar_console=f"+secret[1:]), "303")

	v.site = s.replica(behindTLS)
	expect(t, v.do("GET", "/console/ledger", nil, "Cookie", cookie), "200")
	_, err := identity.RevokeToken(t.Context(), s.gate.State().Store, token, "")
	testkit.Check(t, err)
	expect(t, v.do("GET", "/console/ledger", nil, "Cookie", cookie), "303")
}

func TestSignInsEnd(t *testing.T) {
	s := newSite(t, shop)
	token := s.token("admin", "")
	v, other := s.signIn(token), s.signIn(token)
	cookie := v.client.Jar.Cookies(httptest.NewRequest("GET", s.url+"/console", nil).URL)[0].String()
	expect(t, v.post("/console/sign-out"), atSignIn)
	expect(t, s.stranger().do("GET", "/console", nil, "Cookie", cookie), atSignIn)
	expect(t, other.get("/console"), atDecisions)

	expired, err := identity.Cookies.Start(t.Context(), s.gate.State().Store, identity.Principal{ID: "oidc_a", Roles: []identity.Role{identity.Admin}}, -time.Second)
	testkit.Check(t, err)
	expect(t, s.stranger().do("GET", "/console", nil, "Cookie", s.cookieName()+"="+expired), atSignIn)
}

func TestALinkSignsInOnce(t *testing.T) {
	s := newSite(t, shop)
	link, err := console.Link(t.Context(), s.gate.State().Store, s.token("admin,approver", "maria"))
	testkit.Check(t, err)
	expect(t, s.stranger().do("GET", "/console", nil, "Cookie", s.cookieName()+"="+match("code=(.*)", link)), atSignIn)
	s.stranger().do("HEAD", link, nil)
	v := s.stranger()
	expect(t, v.get(link), atDecisions, "maria")
	expect(t, v.get(link), atDecisions)
	expect(t, s.stranger().get(link), "403", "has been used")
	_, err = console.Link(t.Context(), s.gate.State().Store, s.token("agent", ""))
	testkit.Refused(t, err, "none of them")
}

func TestFormsCannotBeForged(t *testing.T) {
	s := newSite(t, shop)
	token := s.token("admin", "")
	v := s.signIn(token)
	s.send(s.token("agent", "ann"), `{"tool":"look"}`) // so that Freeze knows the name
	form := func(key string) url.Values { return url.Values{"key": {key}, "agent": {"support"}, "token": {token}} }
	expect(t, v.do("POST", "/console/freeze", form("")), "403", "nothing was changed")
	expect(t, v.do("POST", "/console/freeze", form(s.signIn(token).key)), "403")
	expect(t, v.do("POST", "/console/freeze?"+form(v.key).Encode(), nil), "403")
	expect(t, v.get("/console/freeze?"+form(v.key).Encode()), "404")
	for _, path := range []string{"/console/freeze", "/console/sign-in"} {
		expect(t, v.do("POST", path, form(v.key), "Origin", "https://other.invalid"), "403")
		expect(t, v.do("POST", path, form(v.key), "Sec-Fetch-Site", "same-site"), "403")
	}
	expect(t, v.post("/console/freeze", "agent", strings.Repeat("a", 300_000)), "413")
	expect(t, v.get("/console/freezes"), "200", "Nobody is frozen")
	expect(t, v.do("POST", "/console/freeze", form(v.key), "Origin", s.url, "Sec-Fetch-Site", "same-origin"), "200", "Agent support for every user")
}
