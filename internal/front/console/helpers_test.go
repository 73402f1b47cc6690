package console_test

import (
	"fmt"
	"html"
	"io"
	"log/slog"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/admin"
	"github.com/tollbar/tollbar/internal/front/console"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/server"
	"github.com/tollbar/tollbar/internal/server/identity"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestMain(m *testing.M) {
	*console.PlayTime = 5 * time.Minute
	os.Exit(m.Run())
}

// site is a server on loopback.
type site struct {
	t          *testing.T
	gate       *gate.Instance
	url, state string
	behind     *atomic.Int64 // how far its clock is
}

func newSite(t *testing.T, text string, changes ...func(*server.Config)) *site {
	p, err := policy.Load(filepath.Join(testkit.Files(t, "p.yaml", text), "p.yaml"), policy.Options{})
	testkit.Check(t, err)
	return serve(t, p, t.TempDir(), changes...)
}

func (s *site) replica(changes ...func(*server.Config)) *site {
	return serve(s.t, s.gate.Policy, s.state, changes...)
}

func serve(t *testing.T, p *policy.Policy, state string, changes ...func(*server.Config)) *site {
	return serveGate(t, p, gate.Config{State: state}, changes...)
}

func serveGate(t *testing.T, p *policy.Policy, opening gate.Config, changes ...func(*server.Config)) *site {
	telemetry, err := server.NewTelemetry(t.Context())
	testkit.Check(t, err)
	behind := new(atomic.Int64)
	opening.Clock = func() time.Time { return time.Now().Add(-time.Duration(behind.Load())) }
	g, err := gate.Open(t.Context(), p, opening)
	testkit.Check(t, err)
	config := server.Config{MaxRequests: 100, Idle: time.Hour, Log: slog.New(slog.DiscardHandler)}
	for _, change := range changes {
		change(&config)
	}
	handler := server.New(g, telemetry, config)
	listening := httptest.NewServer(handler)
	t.Cleanup(func() {
		handler.Close()
		listening.Close()
		g.Close()
	})
	return &site{t, g, listening.URL, opening.State, behind}
}

// token takes roles with commas between them.
func (s *site) token(roles, user string, grants ...string) string {
	t := &identity.Token{User: user, Grants: grants}
	for role := range strings.SplitSeq(roles, ",") {
		t.Roles = append(t.Roles, identity.Role(role))
	}
	if roles == "agent" {
		t.Agent = "support"
	}
	text, err := identity.CreateToken(s.t.Context(), s.gate.State().Store, t, 24*time.Hour, "")
	testkit.Check(s.t, err)
	return text
}

// send returns the status and the decision.
func (s *site) send(token, event string) string {
	return testkit.Request(http.DefaultClient, "POST", s.url+"/v1/events", token, event)
}

func (s *site) findingID() string {
	found, err := admin.Of(s.gate, "").Findings(s.t.Context())
	if err != nil || len(found) == 0 {
		s.t.Fatalf("there is no finding: %v", err)
	}
	return found[0].ID
}

func approvalIn(text string) string { return regexp.MustCompile(`ap_\w+`).FindString(text) }

func match(pattern, text string) string {
	if found := regexp.MustCompile(pattern).FindStringSubmatch(text); found != nil {
		return html.UnescapeString(found[1])
	}
	return ""
}

func recordIn(decision string) string { return "/console/records/" + match(`"record":(\d+)`, decision) }

// visitor is a browser without JavaScript.
type visitor struct {
	*site
	client *http.Client
	key    string
	header http.Header // of the latest answer
}

func (s *site) stranger() *visitor {
	jar, _ := cookiejar.New(nil)
	return &visitor{site: s, client: &http.Client{Jar: jar}}
}

func (s *site) signIn(token string) *visitor {
	v := s.stranger()
	v.key = match(`name="key" value="(\w+)"`, v.post("/console/sign-in", "token", token))
	return v
}

// do returns the status, the path that it ended at, and the page.
func (v *visitor) do(method, path string, form url.Values, headers ...string) string {
	request, err := http.NewRequest(method, v.url+path, strings.NewReader(form.Encode()))
	testkit.Check(v.t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := v.client.Do(request)
	testkit.Check(v.t, err)
	defer response.Body.Close()
	page, _ := io.ReadAll(response.Body)
	v.header = response.Header
	return fmt.Sprintf("%d %s\n%s", response.StatusCode, response.Request.URL.Path, page)
}

func (v *visitor) get(path string) string { return v.do("GET", path, nil) }

func (v *visitor) post(path string, pairs ...string) string {
	form := url.Values{"key": {v.key}}
	for i := 0; i < len(pairs); i += 2 {
		form.Set(pairs[i], pairs[i+1])
	}
	return v.do("POST", path, form)
}

var tags = regexp.MustCompile(`<[^>]*>`)

// expect checks how an answer starts, and then that its text has each part. One after ! must be absent.
func expect(t *testing.T, got, start string, parts ...string) {
	t.Helper()
	words := strings.Join(strings.Fields(html.UnescapeString(tags.ReplaceAllString(got, ""))), " ")
	if !strings.HasPrefix(got, start) {
		t.Errorf("want %q, got %.600s", start, words)
	}
	for _, part := range parts {
		if absent, mustLack := strings.CutPrefix(part, "!"); strings.Contains(words, absent) == mustLack {
			t.Errorf("want %q in %.2500s", part, words)
		}
	}
}

const shop = `version: 1
tools:
  look: {schema: true}
  refund:
    schema: true
    rules:
      - {name: small, when: has(args.amount), require: args.amount <= 100, else: ask, approvers: [manager], message: Large refunds need a manager.}
    limits:
      - {name: daily, per: caller.user, max: 1000, window: 24h}
`

const (
	large   = `{"tool":"refund","arguments":{"order":"1","amount":120}}`
	allowed = `"decision":"allow"`
	// markup is also valid inside a JSON string.
	markup = `<img src=x onerror=window.hacked=1><script>window.hacked=1</script>`
)

// splitRefunds raises a finding, and returns the call that it is about.
func (s *site) splitRefunds(agent string) string {
	const call = `{"tool":"refund","arguments":{"order_id":"99281","amount":20}}`
	for range 5 {
		testkit.Contains(s.t, s.send(agent, call), allowed)
	}
	return call
}
