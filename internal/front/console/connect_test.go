package console_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/tollbar/tollbar/internal/admin"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/front/console"
	"github.com/tollbar/tollbar/internal/server"
	"github.com/tollbar/tollbar/internal/state/control"
	"github.com/tollbar/tollbar/internal/state/signinlink"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// siteWithTracker returns a site whose one server is its own issuer, and takes client ID metadata documents.
func siteWithTracker(t *testing.T, changes ...func(*server.Config)) *site {
	mux := http.NewServeMux()
	tracker := httptest.NewServer(mux)
	t.Cleanup(tracker.Close)
	answer := func(pattern, body string) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, body)
		})
	}
	answer("/.well-known/oauth-authorization-server", fmt.Sprintf(`{"issuer":%q,
		"authorization_endpoint":"%[1]s/authorize","token_endpoint":"%[1]s/token",
		"registration_endpoint":"%[1]s/register","code_challenge_methods_supported":["S256"],
		"client_id_metadata_document_supported":true}`, tracker.URL))
	answer("/register", `{"client_id":"registered"}`)
	answer("/token", `{"access_token":"secret","token_type":"bearer"}`)
	mux.HandleFunc("/authorize", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `<!doctype html><a href="%s?code=c&state=%s">Allow %s</a>`,
			r.FormValue("redirect_uri"), r.FormValue("state"), r.FormValue("client_id"))
	})
	text := fmt.Sprintf("{version: 1, name: n, servers: {tracker: {url: %q, auth: oauth}}}", tracker.URL+"/mcp")
	return newSite(t, text, changes...)
}

func (s *site) linkFor(user string) string {
	link := signinlink.Link{Server: "tracker", User: user, Person: (&event.Caller{User: user}).Person()}
	code, err := signinlink.Of(s.gate.State().Store).Offer(s.t.Context(), link)
	testkit.Check(s.t, err)
	return console.ConnectPath + code
}

func (s *site) followLink(path, token string) string {
	return testkit.Request(http.DefaultClient, "POST", s.url+path, "", "token="+token,
		"Content-Type", "application/x-www-form-urlencoded")
}

func TestALinkInChromium(t *testing.T) {
	s := siteWithTracker(t)
	const user = "<img src=x>ann"
	b := newBrowser(s)
	b.open(s.linkFor(user))
	b.await("The agents of " + user)
	run(b, chromedp.SendKeys(`input[name="token"]`, s.token("user", user)+"\r"))
	b.await("Allow registered")
	b.click("a[href]")
	b.await("You are signed in to tracker")
}

func TestALinkNeedsItsUserInTimeAndNotFrozen(t *testing.T) {
	s := siteWithTracker(t)
	ann, operator := s.token("user", "ann"), admin.Of(s.gate, "boss")
	link := s.linkFor("ann")
	testkit.Contains(t, s.followLink(link, s.token("admin,approver", "maria")), "made for someone else")
	for _, role := range []string{"agent", "host", "auditor", "monitor"} {
		testkit.Contains(t, s.followLink(link, s.token(role, "ann")), "needs a token with the role user")
	}
	for _, c := range []struct {
		isFrozen bool
		want     string
	}{{true, "You are frozen"}, {false, "Allow registered"}} {
		_, err := operator.SetFrozen(t.Context(), control.Freeze{User: "ann"}, c.isFrozen)
		testkit.Check(t, err)
		testkit.Contains(t, s.followLink(link, ann), c.want)
	}
	testkit.Contains(t, s.followLink(link, ann), "410 ")

	link = s.linkFor("ann")
	s.behind.Add(-int64(signinlink.Life + time.Second))
	testkit.Contains(t, s.followLink(link, ann), "410 ")
}

func TestAGateWithAPublicURLIsItsOwnClient(t *testing.T) {
	const document = "https://gate.example/console/connect/client.json"
	s := siteWithTracker(t, func(c *server.Config) { c.PublicURL = "https://gate.example" })
	testkit.Contains(t, s.followLink(s.linkFor("ann"), s.token("user", "ann")), "Allow "+document)
	served := testkit.Request(http.DefaultClient, "GET", s.url+console.ConnectPath+"client.json", "", "")
	testkit.Contains(t, served, `"client_id":"`+document+`"`)
	testkit.Contains(t, served, `"https://gate.example/console/connect/callback"`)
}
