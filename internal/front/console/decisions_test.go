package console_test

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/internal/testing/traffic"
)

// appendCalls adds the records of a tool's allowed calls, which no gate decided.
func (s *site) appendCalls(count int, tool string, at time.Time) {
	testkit.Check(s.t, s.gate.State().Store.Update(s.t.Context(), store.Written, func(tx store.Tx) (err error) {
		header := ledger.Header{Type: "call", Tool: tool, Decision: "allow"}
		for i := 0; i < count && err == nil; i++ {
			_, err = ledger.Append(traffic.At(tx, at), header, ledger.Body{})
		}
		return err
	}))
}

// follow returns the page that a link with some relation leads to.
func (v *visitor) follow(page, rel string) string {
	v.t.Helper()
	link := match(`rel="`+rel+`" href="(.*?)"`, page)
	if link == "" {
		v.t.Fatalf("the page has no link %s", rel)
	}
	return v.get(link)
}

func TestDecisionsSearchesTheWholeLedger(t *testing.T) {
	s := newSite(t, shop+"watch: false\n")
	agent, v := s.token("agent", "ann"), s.signIn(s.token("admin", ""))
	s.send(agent, `{"tool":"look","arguments":{"for":"needle"}}`)
	s.send(agent, large)
	s.appendCalls(2500, "hay", time.Now())
	expect(t, v.get("/console/decisions?tool=look"), "200", "needle", "1 allowed0 asked", "1 to 1 of 1,", "!Older")
	expect(t, v.get("/console/decisions?rule=refund/small"), "200", "0 allowed1 asked")
	expect(t, v.get("/console/decisions"), "200", "2,501 allowed1 asked0 denied", "1 to 50 of 2,502,")
	expect(t, v.get("/console/decisions?tool=none"), "200", "Nothing matches", "Every record in the ledger was searched")
}

func TestPagesOfDecisionsDoNotOverlap(t *testing.T) {
	s := newSite(t, shop)
	v := s.signIn(s.token("admin", ""))
	s.appendCalls(120, "hay", time.Now())
	first := v.get("/console/decisions")
	s.appendCalls(7, "hay", time.Now()) // while the reader is at the first page
	second := v.follow(first, "next")
	third := v.follow(second, "next")
	expect(t, second, "200", "127 allowed", "58 to 107 of 127,")
	expect(t, third, "200", "127 allowed", "108 to 127 of 127,", "!Older")
	shown := map[string]int{}
	rows := regexp.MustCompile(`<tr id="r\d+"`).FindAllString(first+second+third, -1)
	for _, row := range rows {
		shown[row]++
	}
	if len(rows) != 120 || len(shown) != 120 {
		t.Errorf("three pages have %d rows, of %d records", len(rows), len(shown))
	}
	expect(t, v.follow(third, "prev"), "200", "58 to 107 of 127,")
	expect(t, v.get(match(`class="allow" href="(.*?)"`, third)), "200", "1 to 50 of 127,")
	expect(t, v.get("/console/decisions?before=1"), "200", "127 records on other pages", "Back to the newest")
}

func TestAPeriodHasItsStartAndNotItsEnd(t *testing.T) {
	s := newSite(t, shop)
	v := s.signIn(s.token("admin", ""))
	noon := time.Date(2020, 3, 1, 12, 0, 0, 0, time.UTC)
	s.appendCalls(1, "hay", noon.Add(-time.Microsecond))
	s.appendCalls(2, "hay", noon)
	s.appendCalls(4, "hay", noon.Add(time.Hour))
	s.appendCalls(8, "hay", time.Now().Add(-2*time.Hour))
	s.appendCalls(16, "hay", time.Now())
	for query, want := range map[string]int{
		"": 31, "last=1h": 16, "last=24h": 24, "until=2020-03-01T12:00:00Z": 1, "since=2020-03-01T12:00&last=1h": 30,
		"since=2020-03-01T12:00:00&until=2020-03-01T13:00:00": 2, "since=2020-03-01&until=2020-03-02": 7,
		"since=2020-03-01T14:00:00+02:00&until=2020-03-01T08:00:01-05:00": 6, "since=2199-01-01": 0, "until=1970-01-02": 0,
	} {
		page := v.get("/console/decisions?" + query)
		expect(t, page, "200", fmt.Sprint(" ", want, " allowed"))
		drawn := 0
		for _, title := range regexp.MustCompile(`<title>allow: (\d+)`).FindAllStringSubmatch(page, -1) {
			drawn += figure(t, title[1])
		}
		if drawn != want {
			t.Errorf("%s: the chart has %d calls, and not %d", query, drawn, want)
		}
	}
	expect(t, v.get("/console/decisions?since=yesterday"), "400", "2026-01-31T09:30:00+01:00")
	expect(t, v.get("/console/decisions?since=0001-01-01"), "400", "from 1970")
	expect(t, v.get("/console/decisions?since=2020-03-02&until=2020-03-01"), "400", "start before it ends")
	expect(t, v.get("/console/decisions?last=3x"), "400", "24h")
}

// prune archives every record, and returns the checkpoint that covers them.
func (s *site) prune() ledger.Checkpoint {
	ctx, state := s.t.Context(), s.gate.State()
	signed, err := state.Checkpoint(ctx)
	testkit.Check(s.t, err)
	archiver, err := state.Archiver(ctx)
	testkit.Check(s.t, err)
	testkit.Check(s.t, ledger.Register(ctx, state.Store, "p", ledger.Retention{}, ledger.DefaultFolder))
	testkit.Check(s.t, archiver.Prune(ctx, ctx, ledger.DefaultFolder, ledger.Bounds{Before: time.Now(), Through: signed.Size}))
	return signed
}

func TestTheChartDrawsNoUnknownTimeAsQuiet(t *testing.T) {
	s := newSite(t, shop)
	v := s.signIn(s.token("admin", ""))
	s.appendCalls(5, "hay", time.Now().Add(-30*time.Minute))
	expect(t, v.get("/console/decisions?last=1h"), "200", "5 allowed", "!archived")
	s.prune()
	s.appendCalls(2, "hay", time.Now())

	page := v.get("/console/decisions?last=1h")
	expect(t, page, "200", " 2 allowed", "are archived, so nothing before", "hatched is archived")
	if width := figure(t, match(`class="archived" width="(\d+)`, page)); width < 400 {
		t.Errorf("%d of 480 units are marked as archived", width)
	}
	page = v.get("/console/decisions?since=2020-01-01&until=2020-01-02")
	testkit.Contains(t, page, `class="archived" width="480.00"`)
	expect(t, page, "200", "but for the archived ones")
	expect(t, v.get("/console/decisions?since=2199-01-01"), "200", "!archived", "!a bar")

	page = v.get("/console/decisions?until=2199-01-01")
	end, err := time.Parse(time.RFC3339, match(`datetime="([^"]*)">[^<]*</time></figcaption>`, page))
	if err != nil || end.After(time.Now().Add(time.Second)) {
		t.Errorf("the chart goes on to %v: %v", end, err)
	}
}

func TestAPeriodIsEnteredInTheReadersZone(t *testing.T) {
	t.Parallel()
	s := newSite(t, shop)
	b := newBrowser(s)
	_, err := chromedp.Call(b.ctx, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: "America/New_York"})
	testkit.Check(t, err)
	b.signIn(s.token("admin", ""))
	// That night, New York's clocks showed 01:30 twice: at 05:30 UTC, and at 06:30.
	second := time.Date(2020, 11, 1, 6, 30, 0, 0, time.UTC)
	s.appendCalls(1, "hay", second.Add(-time.Hour))
	s.appendCalls(2, "hay", second)
	s.appendCalls(4, "hay", second.Add(2*time.Hour))

	b.open("/console/decisions?since=2020-11-01T06:30:00Z")
	b.await("1 to 6 of 6")
	b.holds(`document.querySelector("[name=since]").value == "2020-11-01T01:30"`)
	b.holds(`document.querySelector(".instant").innerText.includes("America/New_York")`)
	b.holds(`document.querySelector("figcaption time").innerText.includes("01:30:00 EST")`)
	b.holds(`document.querySelector("[name=until]").value = "2020-11-01T03:00", true`)
	b.click(".filters button")
	b.await("1 to 2 of 2")
	address, err := url.QueryUnescape(run(b, chromedp.Location()))
	testkit.Check(t, err)
	if !strings.Contains(address, "since=2020-11-01T06:30:00.000Z&until=2020-11-01T08:00:00.000Z") {
		t.Errorf("the form led to %s", address)
	}
}
