package console_test

import (
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/tollbar/tollbar/internal/front/console"
	"github.com/tollbar/tollbar/internal/server/identity"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// cookie returns the visitor's one cookie, as a browser sends it.
func (v *visitor) cookie() string {
	return v.client.Jar.Cookies(httptest.NewRequest("GET", v.url+"/console", nil).URL)[0].String()
}

func (s *site) revoke(token string) {
	_, err := identity.RevokeToken(s.t.Context(), s.gate.State().Store, token, "")
	testkit.Check(s.t, err)
}

func TestANewSignInEndsTheOneThatItReplaces(t *testing.T) {
	s := newSite(t, shop)
	token := s.token("admin", "maria")
	v, elsewhere := s.signIn(token), s.signIn(token)
	with := func(cookie string) string { return s.stranger().do("GET", "/console", nil, "Cookie", cookie) }

	first := v.cookie()
	expect(t, v.post("/console/sign-in", "token", "junk"), "403")
	expect(t, with(first), atDecisions, "maria")
	expect(t, v.post("/console/sign-in", "token", s.token("approver", "lee")), atInbox, "lee")
	expect(t, with(first), atSignIn)

	second := v.cookie()
	link, err := console.Link(t.Context(), s.gate.State().Store, token)
	testkit.Check(t, err)
	expect(t, v.get(link), atDecisions, "maria")
	expect(t, with(second), atSignIn)
	expect(t, elsewhere.get("/console"), atDecisions)
}

func TestConsolesOnTwoPortsKeepTheirOwnSignInsInChromium(t *testing.T) {
	one := newSite(t, shop)
	b := newBrowser(one)
	run(b, chromedp.EmulateViewport(1280, 800)) // a narrow page hides the name
	b.signIn(one.token("admin", "maria"))
	for _, s := range []*site{newSite(t, shop), one.replica()} {
		other := browser{s, b.ctx}
		other.signIn(s.token("admin", "lee"))
		b.open("/console")
		b.await("maria")
		other.open("/console")
		other.await("lee")
		other.click("form.account button:last-child")
		other.await("To make a token")
		b.open("/console")
		b.await("maria")
	}
}

func TestReplicasBehindOneAddressShareASignIn(t *testing.T) {
	s := newSite(t, shop)
	v := s.signIn(s.token("admin", ""))
	request := httptest.NewRequest("GET", s.replica().url+"/console/ledger", nil)
	request.RequestURI, request.Host = "", strings.TrimPrefix(s.url, "http://") // as a load balancer passes it on
	request.Header.Set("Cookie", v.cookie())
	response, err := s.stranger().client.Do(request)
	testkit.Check(t, err)
	defer response.Body.Close()
	if response.Request.URL.Path != "/console/ledger" {
		t.Errorf("it led to %s", response.Request.URL)
	}
}

func TestSigningInAgainLeadsBackToTheRequest(t *testing.T) {
	s := newSite(t, shop)
	agent, token := s.token("agent", "ann"), s.token("approver", "maria", "manager")
	page := "/console/approvals/" + approvalIn(s.send(agent, large))
	v := s.signIn(token)
	s.revoke(token)
	expect(t, v.get(page), atSignIn, "!nothing was approved")

	asked := v.post(page + "/approve")
	expect(t, asked, atSignIn, "nothing was approved")
	next := match(`name="next" value="(.*?)"`, asked)
	expect(t, v.post("/console/sign-in", "token", "junk", "next", next), "403", "nothing was approved")
	back := v.post("/console/sign-in", "token", s.token("approver", "maria", "manager"), "next", next)
	expect(t, back, "200 "+page+"\n", "pending", "nothing was approved")
	expect(t, s.send(agent, large), "200", "!"+allowed)

	stale := v.post(page + "/approve") // from a tab that has the first sign-in's form
	expect(t, stale, "403", "nothing was changed")
	testkit.Contains(t, stale, `href="`+page+`">Back to the request`)

	v.key = match(`name="key" value="(\w+)"`, back)
	expect(t, v.post(page+"/approve"), atInbox, "is approved")
	expect(t, v.get(next), "200", "!nothing was approved")
}

func TestAnyFormThatCameTooLateSaysSo(t *testing.T) {
	s := newSite(t, shop)
	const atFreezes = "200 /console/freezes\n"
	for from, want := range map[string]string{
		s.url + "/console/freezes?user=a": atFreezes, s.url + "/console/freeze": atFreezes, "": atDecisions,
	} {
		v := s.stranger()
		asked := v.do("POST", "/console/freeze", url.Values{"user": {"a"}}, "Referer", from)
		expect(t, asked, atSignIn, "nothing was changed")
		expect(t, v.post("/console/sign-in", "token", s.token("admin", ""), "next", match(`name="next" value="(.*?)"`, asked)), want)
		expect(t, v.get("/console/freezes"), "200", "Nobody is frozen")
	}
	expect(t, s.stranger().post("/console/sign-out"), atSignIn, "!nothing was")
}

func TestASignInThatEndsOnARequestsPageLeadsBackInChromium(t *testing.T) {
	s := newSite(t, shop)
	token, b := s.token("approver", "maria", "manager"), newBrowser(s)
	page := s.ask(s.token("agent", "ann"), large)
	b.signIn(token)
	b.open(page)
	s.revoke(token)
	b.await("nothing was approved. Sign in")
	run(b, chromedp.SendKeys(`input[name="token"]`, s.token("approver", "maria", "manager")+"\r"))
	b.await("nothing was approved or denied in your name")
	b.holds(`location.pathname + location.search == "` + page + `"`)
}

func TestANoteOutlastsItsSignInInChromium(t *testing.T) {
	s := newSite(t, `{version: 1, name: n, tools: {pay: {schema: true, ask: true, quorum: 2}}}`)
	token, b := s.token("admin,approver", "maria"), newBrowser(s)
	page := s.ask(s.token("agent", "ann"), `{"tool":"pay"}`)
	endSignIn := func() {
		run(b, chromedp.Evaluate[bool](`{
			const form = document.querySelector("form.account");
			fetch(form.action, {method: "POST", body: new URLSearchParams(new FormData(form))});
			true
		}`))
		b.await("To make a token")
	}
	signInAs := func(token string) {
		run(b, chromedp.SendKeys(`input[name="token"]`, token+"\r"))
		b.await("Why it asks")
	}
	noteIs := func(want string) {
		t.Helper()
		b.holds(`document.querySelector("[name=note]").value == "` + want + `"`)
	}
	b.signIn(token)
	for _, path := range []string{"/console/approvals", page} {
		b.open(path)
		noteIs("")
		run(b, chromedp.SendKeys(`[name="note"]`, "Half a thought"))
		endSignIn()
		signInAs(token)
		noteIs("Half a thought")
	}
	endSignIn()
	signInAs(s.token("approver", "lee"))
	noteIs("")

	run(b, chromedp.SendKeys(`[name="note"]`, "Rang them."))
	b.click("article button.primary")
	b.await("1 of 2")
	b.open(page)
	noteIs("")
}
