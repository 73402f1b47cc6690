package report

import (
	"encoding/json"
	"fmt"
	"html"
	"maps"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/admin"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/keys"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/internal/testing/traffic"
)

var start = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)

const day = 24 * time.Hour

func openState(t *testing.T, dir string) *keys.Ring {
	ring, err := gate.Config{}.OpenState(t.Context(), dir)
	testkit.Check(t, err)
	t.Cleanup(func() { ring.Store.Close() })
	return ring
}

// busy returns a state with ten days of records, five under each of two policies that have no text, as in format 1.
func busy(t *testing.T) *keys.Ring {
	ring := openState(t, t.TempDir())
	for i, digest := range []string{"first", "second"} {
		from := start.Add(time.Duration(i) * 5 * day)
		options := traffic.Options{Records: 2000, Start: from, Span: 5 * day, Seed: uint64(i), Policy: digest}
		testkit.Check(t, traffic.Fill(t.Context(), ring.Store, options))
	}
	testkit.Check(t, ledger.Index(t.Context(), t.Context(), ring.Store))
	return ring
}

func reportOn(t *testing.T, ring *keys.Ring, period Period) (*Report, string) {
	r, err := Make(t.Context(), ring.Store.View(t.Context()), period, nil)
	testkit.Check(t, err)
	page, err := r.Page()
	testkit.Check(t, err)
	return r, string(page)
}

// countExport works out a page's figures from the lines of an export, with none of the report's code.
func countExport(t *testing.T, state store.View, period Period) map[string]int {
	figures := map[string]int{}
	pruning, err := ledger.ReadPruning(state)
	testkit.Check(t, err)
	testkit.Check(t, pruning.Export(t.Context(), state, func(text []byte) error {
		var line struct {
			Header struct {
				Time                                                         time.Time
				Type, Agent, Tool, Decision, Reason, DryRun, Outcome, Policy string
			}
			Body struct {
				Operator string
				Checked  []event.Check
			}
		}
		testkit.Check(t, json.Unmarshal(text, &line))
		h := line.Header
		if h.Type == "" || h.Time.Before(period.Since) || !period.Until.IsZero() && !h.Time.Before(period.Until) {
			return nil
		}
		names := []string{"records", "types " + h.Type + " 0", h.Outcome}
		if column, isAnswer := map[string]int{"approved": 0, "denied": 1}[h.Type]; isAnswer {
			names = append(names, []string{"approved", "refused"}[column], fmt.Sprint("approvers ", line.Body.Operator, " ", column))
		}
		if h.Type == "call" {
			column := map[string]int{"ask": 1, "deny": 2}[h.Decision]
			rows := []string{"tools " + h.Tool, "agents " + h.Agent, "policies " + h.Policy}
			if column > 0 {
				rows = append(rows, "reasons "+h.Reason)
			}
			for _, c := range line.Body.Checked {
				if !c.Held {
					rows = append(rows, "rules "+c.ID)
				}
			}
			for _, row := range rows {
				names = append(names, fmt.Sprint(row, " ", column))
			}
			names = append(names, []string{"allowed", "asked", "denied"}[column], "would-"+h.DryRun)
		}
		for _, name := range names {
			figures[name]++
		}
		return nil
	}))
	delete(figures, "")
	delete(figures, "would-")
	return figures
}

// readFigures returns each number of a page that is not 0.
func readFigures(page string) map[string]int {
	all := func(pattern, text string) [][]string {
		return regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1)
	}
	figures := map[string]int{}
	add := func(name, digits string) {
		var n int
		if _, err := fmt.Sscan(strings.ReplaceAll(digits, ",", ""), &n); err != nil || n != 0 {
			figures[name] = n
		}
	}
	for _, figure := range all(`data-figure="(.*?)">(.*?)<`, page) {
		add(figure[1], figure[2])
	}
	for _, table := range all(`(?s)<table id="(\w+)">(.*?)</table>`, page) {
		for _, row := range all(`(?s)<tr><td>(.*?)</td>(.*?)</tr>`, table[2]) {
			name := regexp.MustCompile(`<i>.*</i>|<.*?>`).ReplaceAllString(row[1], "")
			for column, cell := range all(`<td>(.*?)</td>`, row[2]) {
				add(fmt.Sprint(table[1], " ", name, " ", column), cell[1])
			}
		}
	}
	return figures
}

func expectExportsFigures(t *testing.T, ring *keys.Ring, period Period) (*Report, string) {
	t.Helper()
	r, page := reportOn(t, ring, period)
	got, want := readFigures(page), countExport(t, ring.Store.View(t.Context()), period)
	if !maps.Equal(got, want) {
		t.Errorf("for %v, the page has\n%v\nand the export\n%v", period, got, want)
	}
	rest := r.Tally
	for _, interval := range r.Timeline {
		rest = rest.minus(interval.Tally)
	}
	if rest != (Tally{}) || len(r.Timeline) > maxBars+1 {
		t.Errorf("the %d bars lack %+v", len(r.Timeline), rest)
	}
	return r, page
}

func TestEveryFigureIsThatOfAnExport(t *testing.T) {
	ring := busy(t)
	odd := start.Add(4*day + 7*time.Minute + time.Second)
	for _, period := range []Period{{}, {Since: odd}, {Until: odd}, {odd, odd.Add(2 * day)}, {Until: start}, {Since: start.Add(99 * day)}} {
		r, page := expectExportsFigures(t, ring, period)
		if r.Gaps != (Gaps{}) || strings.Contains(page, "is erased") || strings.Contains(page, "pruned records") {
			t.Errorf("a whole ledger has the gaps %+v", r.Gaps)
		}
	}
	r, page := reportOn(t, ring, Period{})
	testkit.Contains(t, page, "earlier versions of Tollbar kept none")
	bar := r.Timeline[3]
	if want := countExport(t, ring.Store.View(t.Context()), bar.Period); int(bar.Allowed) != want["allowed"] {
		t.Errorf("a bar has %+v, and the export %d", bar, want["allowed"])
	}
}

func TestAReportSaysWhatWasErasedOrPruned(t *testing.T) {
	ring, ctx := busy(t), t.Context()
	text := &policy.Text{Files: []policy.TextFile{{Name: "p.yaml", Text: "version: 1 # of then"}}}
	_, err := ring.Active(ctx, keys.Ledger)
	testkit.Check(t, err)
	_, err = admin.On(ring, "root").EraseBefore(ctx, start.Add(4*day), "")
	testkit.Check(t, err)
	_, page := expectExportsFigures(t, ring, Period{Since: start.Add(day)})
	testkit.Contains(t, page, "1,200 records whose body is erased")

	prune := func(before time.Time) {
		_, err := ring.Checkpoint(ctx)
		testkit.Check(t, err)
		archiver, err := ring.Archiver(ctx)
		testkit.Check(t, err)
		testkit.Check(t, archiver.Prune(ctx, ctx, t.TempDir(), ledger.Bounds{Before: before, Through: 1 << 40}))
	}
	testkit.Check(t, ring.Store.Update(ctx, store.Synced, func(tx store.Tx) error {
		return ledger.AppendPolicy(tx, "second", "p.yaml", text)
	}))
	prune(time.Now().Add(time.Hour))
	testkit.Check(t, traffic.Fill(ctx, ring.Store, traffic.Options{Records: 300, Start: time.Now().Add(day), Span: day, Policy: "second"}))
	r, page := expectExportsFigures(t, ring, Period{Since: start})
	testkit.Contains(t, page, "reaches into pruned records")
	testkit.Contains(t, page, "version: 1 # of then")
	if r.Gaps.PrunedThrough < r.Policies[0].Record {
		t.Errorf("record %d, which has the text, is not pruned", r.Policies[0].Record)
	}
	if r, _ = reportOn(t, ring, Period{Since: time.Now().Add(time.Hour)}); r.Gaps != (Gaps{}) {
		t.Errorf("a later period has the gaps %+v", r.Gaps)
	}
}

func TestCallersTextStaysTextAndLongListsAreCut(t *testing.T) {
	const markup = `</td></style><img src=x><script>alert(1)</script>`
	file := filepath.Join(testkit.Files(t, "p.yaml", "version: 1\n# "+markup+"\u202e\n"), "p.yaml")
	p, err := policy.Load(file, policy.Options{})
	testkit.Check(t, err)
	g, err := gate.Open(t.Context(), p, gate.Config{State: t.TempDir()})
	testkit.Check(t, err)
	defer g.Close()
	call := func(tool string) {
		caller := event.Caller{Agent: markup + "\u202e", User: markup + "\u200b"}
		g.Handle(t.Context(), &event.Event{Type: event.Call, Tool: tool, Caller: caller, Arguments: []byte(`{"a":"private"}`)})
	}
	for i := range maxRows {
		call(fmt.Sprint(markup, i))
	}
	r, page := reportOn(t, g.State(), Period{})
	for _, absent := range []string{"<img", "<script", "\u202e", "\u200b", "private", "href=", "url(", "1 other"} {
		if strings.Contains(page, absent) {
			t.Errorf("the page has %q", absent)
		}
	}
	for _, part := range []string{html.EscapeString(markup), "U+202E", "U+200B"} {
		testkit.Contains(t, page, part)
	}
	if len(r.Stopped) != maxStopped || r.Denied != maxRows {
		t.Errorf("it lists %d of %d", len(r.Stopped), r.Denied)
	}
	call("another")
	_, page = reportOn(t, g.State(), Period{})
	testkit.Contains(t, page, "1 other")

	r, _ = reportOn(t, g.State(), Period{Since: time.Now().Add(day)})
	if len(r.Policies) != 1 || r.Policies[0].Digest != p.Digest {
		t.Errorf("a quiet period has the policies %+v", r.Policies)
	}
}
