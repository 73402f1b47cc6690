package console_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/tollbar/tollbar/internal/admin"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// awaitLive waits until the button has a label, and checks that it is green only for Live.
func (b browser) awaitLive(label string) {
	b.t.Helper()
	const state = `(() => {
		const button = document.getElementById("live");
		const [red, green] = getComputedStyle(button, "::before").backgroundColor.match(/\d+/g).map(Number);
		return button.textContent + " " + (green > red + 50);
	})()`
	testkit.Eventually(b.t, label, func() bool {
		return run(b, chromedp.Evaluate[string](state)) == fmt.Sprint(label, " ", label == "Live")
	})
}

// behindProxy returns the same site at another address. While a handler is set, it answers in the site's place.
func (s *site) behindProxy() (*site, *atomic.Pointer[http.HandlerFunc]) {
	target, err := url.Parse(s.url)
	testkit.Check(s.t, err)
	forward, fault := httputil.NewSingleHostReverseProxy(target), new(atomic.Pointer[http.HandlerFunc])
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if handle := fault.Load(); handle != nil {
			(*handle)(w, r)
		} else {
			forward.ServeHTTP(w, r)
		}
	}))
	s.t.Cleanup(proxy.Close)
	front := *s
	front.url = proxy.URL
	return &front, fault
}

func TestLiveMeansThatThePageIsCurrent(t *testing.T) {
	t.Parallel()
	s := newSite(t, shop)
	front, fault := s.behindProxy()
	agent, b := s.token("agent", "ann"), newBrowser(front)
	look := func(word string) { s.send(agent, `{"tool":"look","arguments":{"for":"`+word+`"}}`) }
	look("apples")
	b.signIn(s.token("admin", "root"))
	b.awaitLive("Live")

	b.holds(`getSelection().selectAllChildren(document.querySelector(".rows .brief")), true`)
	look("pears")
	b.awaitLive("Out of date")
	b.holds(`getSelection().toString().includes("apples") && !document.body.innerText.includes("pears")`)
	b.holds(`getSelection().selectAllChildren(document.querySelector("h1")), true`) // which no update replaces
	b.await("pears")
	b.awaitLive("Live")

	resume := make(chan struct{})
	fault.Store(new(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-resume:
		case <-r.Context().Done():
		}
		http.Error(w, "The server is gone.", http.StatusBadGateway)
	})))
	b.awaitLive("Waiting")
	close(resume)
	b.awaitLive("Offline")
	look("plums")
	fault.Store(nil)
	b.awaitLive("Live")
	b.holds(`document.body.innerText.includes("plums")`)

	b.click("#live")
	b.awaitLive("Paused")
	look("figs")
	b.click("#live")
	b.awaitLive("Live")
	b.holds(`document.body.innerText.includes("figs")`)
}

func TestAnInboxWithAChangedRequestIsNotLive(t *testing.T) {
	t.Parallel()
	s := newSite(t, strings.Replace(shop, "else: ask,", "else: ask, quorum: 2,", 1))
	agent, b := s.token("agent", "ann"), newBrowser(s)
	id := approvalIn(s.send(agent, large))
	b.signIn(s.token("approver", "maria", "manager"))
	s.send(agent, refundIn("a", 777))
	b.await("amount is 777")
	b.awaitLive("Live")
	s.signIn(s.token("approver", "max", "manager")).post("/console/approvals/" + id + "/approve")
	b.awaitLive("Out of date")
}

func TestOpenFindingsAreCountedHoweverOld(t *testing.T) {
	s := newSite(t, shop)
	host, v := s.token("host", ""), s.signIn(s.token("admin", "root"))
	const raised = 25
	for i := range raised * 5 {
		call := `{"tool":"refund","caller":{"user":"u%d"},"arguments":{"order_id":"9928%[1]d","amount":20}}`
		testkit.Contains(t, s.send(host, fmt.Sprintf(call, i/5)), allowed)
	}
	operator := admin.Of(s.gate, "")
	found, err := operator.Findings(t.Context())
	if err != nil || len(found) < raised {
		t.Fatalf("there are %d findings: %v", len(found), err)
	}
	expect(t, v.get("/console/decisions"), "200", fmt.Sprint("Findings ", len(found), " "))
	for _, f := range found[2:] {
		_, err := operator.Dismiss(t.Context(), f.ID)
		testkit.Check(t, err)
	}
	page := v.get("/console/findings?status=open")
	expect(t, page, "200", "Findings 2 ", "!Older")
	testkit.Contains(t, page, found[0].ID)
}
