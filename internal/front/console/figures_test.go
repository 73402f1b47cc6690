package console_test

import (
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/server/identity"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/pgdriver"
	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/internal/testing/traffic"
)

const busyPolicy = `version: 1
watch: false
tools:
  look: {schema: true}
  refund:
    schema: true
    rules: [{name: small, require: args.amount <= 100, else: ask}]
    limits: [{name: daily, sum: args.amount, per: caller.user, max: %d, window: 24h}]
`

func policyWithMax(t *testing.T, most int) *policy.Policy {
	folder := testkit.Files(t, "p.yaml", fmt.Sprintf(busyPolicy, most))
	p, err := policy.Load(filepath.Join(folder, "p.yaml"), policy.Options{})
	testkit.Check(t, err)
	return p
}

// TestEveryFigureEqualsThatOfAnExport reads the pages of two replicas in Chromium, before and after a policy's edit.
func TestEveryFigureEqualsThatOfAnExport(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	config := gate.Config{State: testkit.Database(t), KeyDir: t.TempDir(), Postgres: pgdriver.Open}
	replicas := []*site{serveGate(t, policyWithMax(t, 1000), config), serveGate(t, policyWithMax(t, 1000), config)}
	s, state := replicas[0], replicas[0].gate.State().Store
	speaker := &identity.Token{Agent: "shop", Roles: []identity.Role{identity.Host}}
	host, err := identity.CreateToken(ctx, state, speaker, time.Hour, "")
	testkit.Check(t, err)
	calls := 0
	send := func(user, tool string, amount int) string {
		calls++
		const call = `{"tool":%q,"caller":{"user":%q},"session":"long","arguments":{"amount":%d}}`
		return replicas[calls%2].send(host, fmt.Sprintf(call, tool, user, amount))
	}

	// Ann's two requests are answered 100,000 records later. The newest records fill no block of the index.
	approved, denied := send("ann", "refund", 120), send("ann", "refund", 130)
	filling := traffic.Options{Records: 100_000, Span: 20 * 24 * time.Hour, Policy: s.gate.Policy.Digest}
	testkit.Check(t, traffic.Fill(ctx, state, filling))
	testkit.Check(t, ledger.Index(ctx, ctx, state))
	token := s.token("admin,approver", "maria")
	v := replicas[1].signIn(token)
	v.post("/console/approvals/"+approvalIn(approved)+"/approve", "note", "Checked.")
	v.post("/console/approvals/"+approvalIn(denied)+"/deny", "note", "Too much.")
	for _, amount := range []int{120, 100, 80} {
		testkit.Contains(t, send("ann", "refund", amount), allowed)
	}
	for i := range 110 {
		send("ann", "look", i)
		send(fmt.Sprint("buyer_", i%70), "refund", 1+i*37%100)
	}

	b := newBrowser(s)
	for _, b.site = range replicas {
		b.signIn(token)
	}
	compare := func(replica *site, most int) {
		all := s.export()
		for _, b.site = range replicas {
			b.compareLimits(all, most)
			b.compareSession(all, all[figure(t, filepath.Base(recordIn(approved)))-1])
			b.compareReport(all, "")
		}
		b.site = replica
		b.compareDecisions(all)
		b.compareSession(all, all[50_000:].answered("approved")[0])
		since, until := all[30_000].Header.Time, all[70_000].Header.Time
		period := "since=" + since.Format(time.RFC3339Nano) + "&until=" + until.Format(time.RFC3339Nano)
		b.compareReport(all.between(since, until), period)
	}
	compare(replicas[0], 1000)
	for _, replica := range replicas {
		testkit.Check(t, replica.gate.Reload(ctx, policyWithMax(t, 300)))
	}
	testkit.Contains(t, send("ann", "refund", 1), `"limit_exceeded"`)
	testkit.Contains(t, send("buyer_0", "refund", 1), allowed)
	compare(replicas[1], 300)
}

// figure reads a number as a page spells it.
func figure(t *testing.T, text string) int {
	t.Helper()
	n, err := strconv.Atoi(strings.ReplaceAll(text, ",", ""))
	testkit.Check(t, err)
	return n
}

// each evaluates some JavaScript for each element e that a selector finds.
func (b browser) each(selector, value string) []string {
	b.t.Helper()
	return run(b, chromedp.Evaluate[[]string](fmt.Sprintf(`[...document.querySelectorAll(%q)].map((e) => %s)`, selector, value)))
}

var digits = regexp.MustCompile(`\d+(,\d{3})*`)

func (b browser) figuresIn(texts ...string) (all []int) {
	for _, text := range digits.FindAllString(strings.Join(texts, " "), -1) {
		all = append(all, figure(b.t, text))
	}
	return all
}

// figures returns the numbers that a reader sees in some elements.
func (b browser) figures(selector string) []int {
	return b.figuresIn(b.each(selector, "e.innerText")...)
}

func (b browser) equal(what string, got, want any) {
	b.t.Helper()
	if !reflect.DeepEqual(got, want) {
		b.t.Errorf("%s: the page has %s %v, and the export %v", run(b, chromedp.Location()), what, got, want)
	}
}

// openLink goes where a link leads, and reports whether the page has one.
func (b browser) openLink(selector string) bool {
	links := b.each(selector, `e.getAttribute("href")`)
	if len(links) > 0 {
		b.open(links[0])
	}
	return len(links) > 0
}

func (b browser) instant(text string) time.Time {
	t, err := time.Parse(time.RFC3339, text)
	testkit.Check(b.t, err)
	return t
}

func (b browser) compareDecisions(all lines) {
	decisions := all.decisions()
	// Each end is the very time of a record, and the first has another zone.
	since, until := decisions[20_000].Header.Time, decisions[31_000].Header.Time
	exact := url.Values{
		"since": {since.In(time.FixedZone("", 5*3600+1800)).Format(time.RFC3339Nano)}, "until": {until.Format(time.RFC3339Nano)},
	}
	for query, chosen := range map[string]lines{
		"":                decisions,
		exact.Encode():    decisions.between(since, until),
		"rule=small":      decisions.where(func(l *line) bool { return l.wasObjectedToBy("small") }),
		"user=approver_2": decisions.where(func(l *line) bool { return l.involves("approver_2") }),
		"show=all&agent=billing&tool=crm_*": all.where(func(l *line) bool {
			return l.Header.Agent == "billing" && strings.HasPrefix(l.Header.Tool, "crm_")
		}),
	} {
		b.open("/console/decisions?" + query)
		b.compareOverview(chosen)
		b.compareRows(chosen, 0)
		b.openLink("a[rel=next]")
		b.equal("the counts", b.figures(".tallies a"), chosen.verdicts())
		b.compareRows(chosen, 50)
	}

	// A preset's start moves, so the page stops following it, and the chart says where it was.
	b.open("/console/decisions?last=7d")
	b.click("#live")
	start := b.instant(b.each("figcaption time", "e.dateTime")[0])
	if age := time.Since(start) - 7*24*time.Hour; age.Abs() > 5*time.Minute {
		b.t.Errorf("the last 7 days start at %v", start)
	}
	b.compareOverview(decisions.between(start, time.Now().Add(time.Hour)))
}

// compareOverview checks the counts, each block of the chart, that the blocks leave nothing out, and the peak.
func (b browser) compareOverview(chosen lines) {
	b.equal("the counts", b.figures(".tallies a"), chosen.verdicts())
	var drawn, peak int
	for _, bar := range b.each(".chart a", `[e.href.baseVal, ...[...e.children].map((r) => r.textContent)].join(" ")`) {
		link, blocks, _ := strings.Cut(bar, " ")
		address, err := url.Parse(link)
		testkit.Check(b.t, err)
		inBar := chosen.between(b.instant(address.Query().Get("since")), b.instant(address.Query().Get("until")))
		var want []string
		total := 0
		for _, verdict := range []string{"allow", "ask", "deny"} {
			if n := len(inBar.with(verdict)); n > 0 {
				want, total = append(want, fmt.Sprint(verdict, ": ", n)), total+n
			}
		}
		b.equal("the bar", strings.ReplaceAll(blocks, ",", ""), strings.Join(want, " "))
		drawn, peak = drawn+total, max(peak, total)
	}
	counts := chosen.verdicts()
	b.equal("bars that add up to", drawn, counts[0]+counts[1]+counts[2])
	b.equal("the peak", b.figures("figcaption span")[1], peak)
}

func (b browser) compareRows(chosen lines, skipped int) {
	want := chosen[len(chosen)-skipped-50 : len(chosen)-skipped].numbers()
	slices.Reverse(want)
	b.equal("the rows", b.figuresIn(b.each(".rows tbody tr", "e.id")...), want)
	b.equal("the place", b.figures(".more p"), []int{skipped + 1, skipped + 50, len(chosen)})
}

func (b browser) compareSession(all lines, call *line) {
	events := all.where(func(l *line) bool {
		return l.Header.Decision != "" && l.Header.Agent == call.Header.Agent &&
			l.Body.User == call.Body.User && l.Body.Session == call.Body.Session
	})
	var want, shown []int
	for _, e := range events {
		want = append(append(want, int(e.ID)), lines(e.answers).numbers()...)
	}
	b.open(fmt.Sprint("/console/records/", events[0].ID, "/session"))
	for hasPage := true; hasPage; hasPage = b.openLink("a[rel=next]") {
		b.equal("the counts", b.figures(".tallies p"), events.decisions().verdicts())
		b.equal("the totals", b.figures(".totals dd:not(:last-child)"), []int{
			len(events), len(events.ofType("prompt")), len(events.ofType("result")),
			len(events.with("ask")), len(events.answered("approved")), len(events.answered("denied")),
		})
		b.equal("the times", b.each(".totals time", "e.dateTime"), []string{
			events[0].Header.Time.Format(time.RFC3339), events[len(events)-1].Header.Time.Format(time.RFC3339),
		})
		shown = append(shown, b.figuresIn(b.each(".timeline > li", "e.id")...)...)
	}
	b.equal("the timeline", shown, want)
}

func (b browser) compareLimits(all lines, most int) {
	used := map[string]int{}
	for _, l := range all {
		for _, charge := range l.Body.Charges {
			used[l.Body.User] += charge.Amount
		}
	}
	want, shown := map[string]string{}, map[string]string{}
	for user, amount := range used {
		want[user] = fmt.Sprint(amount, " of ", most, " full: ", amount >= most)
	}
	var order []int
	b.open("/console/limits")
	for hasPage := true; hasPage; hasPage = b.openLink("a[rel=next]") {
		const meter = `e.children[0].innerText + "=" + e.children[1].innerText + " full: " + !!e.querySelector(".meter.deny")`
		for _, text := range b.each(".meters li", meter) {
			user, state, _ := strings.Cut(text, "=")
			shown[user] = state
			order = append(order, b.figuresIn(state)[0])
		}
	}
	b.equal("the meters", shown, want)
	slices.Reverse(order)
	b.equal("the order", order, slices.Sorted(maps.Values(used)))
}

// table returns the numbers in each row of a report's table, by the row's name.
func (b browser) table(id string) map[string][]int {
	rows := map[string][]int{}
	for _, row := range b.each("#"+id+" tbody tr", `[...e.cells].map((cell) => cell.innerText.trim()).join("|")`) {
		name, numbers, _ := strings.Cut(row, "|")
		rows[name] = b.figuresIn(numbers)
	}
	return rows
}

func (b browser) compareReport(all lines, query string) {
	b.open("/console/report?" + query)
	decisions := all.decisions()
	ended := func(outcome string) lines {
		return all.where(func(l *line) bool { return l.Header.Outcome == outcome })
	}
	would := func(verdict string) lines {
		return decisions.with("allow").where(func(l *line) bool { return l.Header.DryRun == verdict })
	}
	want, shown := map[string]int{}, map[string]int{}
	for name, counted := range map[string]lines{
		"records": all, "allowed": decisions.with("allow"), "asked": decisions.with("ask"), "denied": decisions.with("deny"),
		"approved": all.ofType("approved"), "refused": all.ofType("denied"), "voided": all.ofType("voided"),
		"succeeded": ended("succeeded"), "failed": ended("failed"), "would-ask": would("ask"), "would-deny": would("deny"),
	} {
		want[name] = len(counted)
	}
	for _, text := range b.each("[data-figure]", `e.dataset.figure + " " + e.innerText`) {
		name, value, _ := strings.Cut(text, " ")
		shown[name] = figure(b.t, value)
	}
	b.equal("the figures", shown, want)
	b.compareReportCharts(decisions)
	for id, rows := range all.tables() {
		shown := b.table(id)
		// The report also lists a policy that decided nothing.
		maps.DeleteFunc(shown, func(_ string, row []int) bool { return slices.Max(row) == 0 })
		b.equal("the table "+id, shown, rows)
	}
}

// compareReportCharts checks each bar's label and blocks, and that the bars leave nothing out. The second chart has
// only what was stopped.
func (b browser) compareReportCharts(decisions lines) {
	const barsOf = `[...e.querySelectorAll("g")].map((g) => g.getAttribute("aria-label") + "|" +
		[...g.children].map((r) => r.getAttribute("class") + " " + r.getAttribute("height")).join()).join("\n")`
	charts, captions := b.each("figure:has(svg g)", barsOf), b.each("figure:has(svg g) > p", "e.innerText")
	b.equal("charts", len(charts), 2)
	for i, chart := range charts {
		chosen := decisions.where(func(l *line) bool { return i == 0 || l.Header.Decision != "allow" })
		bars, peak := strings.Split(chart, "\n"), slices.Max(b.figuresIn(captions[i]))
		startOf := func(bar string) time.Time {
			text, _, _ := strings.Cut(bar, ": ")
			start, err := time.Parse("2 Jan 2006, 15:04:05", text)
			testkit.Check(b.t, err)
			return start
		}
		length := startOf(bars[1]).Sub(startOf(bars[0]))
		var drawn, tallest int
		for _, bar := range bars {
			inBar := chosen.between(startOf(bar), startOf(bar).Add(length))
			counts := inBar.verdicts()
			var blocks []string
			for j, verdict := range []string{"allow", "ask", "deny"} {
				if counts[j] > 0 {
					blocks = append(blocks, fmt.Sprintf("%s %.2f", verdict, 100*float64(counts[j])/float64(peak)))
				}
			}
			if counts[0] == 0 { // which the label leaves out
				counts = counts[1:]
			}
			_, rest, _ := strings.Cut(bar, ": ")
			label, shown, _ := strings.Cut(rest, "|")
			b.equal("the bar", b.figuresIn(label), counts)
			b.equal("the blocks", shown, strings.Join(blocks, ","))
			drawn, tallest = drawn+len(inBar), max(tallest, len(inBar))
		}
		b.equal("bars that add up to", drawn, len(chosen))
		b.equal("the tallest bar", peak, tallest)
	}
}
