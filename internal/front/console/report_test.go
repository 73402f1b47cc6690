package console_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/internal/testing/traffic"
)

func TestTheReportInTheConsoleAndTheAPI(t *testing.T) {
	s := newSite(t, shop)
	s.splitRefunds(s.token("agent", "ann"))
	finding, auditor := s.findingID(), s.token("auditor", "otto")
	v := s.signIn(auditor)
	expect(t, v.get("/console/report?since=1h"), "200", "5 allowed", "99281", "require: args.amount <= 100")
	expect(t, v.get("/console/report?until=1h"), "200", "0 allowed", "no finding", "!99281")
	expect(t, v.get("/console/report?since=soon"), "400", "neither a time")
	expect(t, v.get("/console/report/download?since=1h&until=2h"), "400", "must start before")
	expect(t, v.get("/console/report/download"), "200", "5 allowed", "!Sign out")
	testkit.Contains(t, v.header.Get("Content-Disposition"), "attachment")
	expect(t, s.signIn(s.token("approver", "bob")).get("/console/report"), "403")

	get := func(query string) string {
		return testkit.Request(http.DefaultClient, "GET", s.url+"/v1/report"+query, auditor, "")
	}
	expect(t, get("?since=1h"), "200", `"allowed":5`, finding)
	expect(t, get("?format=html"), "200", "5 allowed")
	expect(t, get("?from=1h"), "400")
}

// downloadedReport returns an address that serves the report's file, and nothing else.
func (v *visitor) downloadedReport() string {
	_, file, _ := strings.Cut(v.get("/console/report/download"), "\n")
	alone := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, file) }))
	v.t.Cleanup(alone.Close)
	return alone.URL
}

func TestTheReportInChromium(t *testing.T) {
	s := newSite(t, shop)
	options := traffic.Options{Records: 3000, Span: 72 * time.Hour, Policy: s.gate.Policy.Digest}
	testkit.Check(t, traffic.Fill(t.Context(), s.gate.State().Store, options))
	agent, token := s.token("agent", markup+"\u202e"), s.token("auditor", "otto")
	s.splitRefunds(agent)
	s.findingID()
	asked := recordIn(s.send(agent, large))
	_, err := s.gate.State().Checkpoint(t.Context())
	testkit.Check(t, err)
	alone := s.signIn(token).downloadedReport()

	b := newBrowser(s)
	b.signIn(token)
	for name, address := range map[string]string{
		"report-file": alone, "report": s.url + "/console/report?since=7d",
		"policy": s.url + "/console/policies/" + s.gate.Policy.Digest, "as-written": s.url + asked,
	} {
		run(b, chromedp.Navigate(address))
		b.holds(`!window.hacked && !document.querySelector("main img, main script")`)
		if strings.HasPrefix(name, "report") {
			b.await(markup + "U+202E")
			b.holds(`getComputedStyle(document.querySelector("rect.deny")).fill != "rgb(0, 0, 0)"`)
		}
	}
}
