package console

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/state/ledger"
)

const maxRows = 50

type decisionsPage struct {
	Filter     ledger.Filter
	IsFiltered bool
	Period     period
	Periods    []choice

	// The tallies and the chart cover the whole period, so they are the same on each page of rows.
	Tallies []tally
	Chart   *chart
	Window  window
	Rows    []*ledger.Record
	Gaps    gaps
}

// gaps is what a search could not look at.
type gaps struct {
	Pruned  int64     // the last record that is in an archive
	Known   time.Time // that of the earliest record which is not
	Damaged int64
}

// tally is one verdict's count, and the link that shows only those.
type tally struct {
	Verdict     event.Verdict
	Label, Link string
	Count       int64
	IsChosen    bool
}

var verdicts = []tally{
	{Verdict: event.Allow, Label: "allowed"},
	{Verdict: event.Ask, Label: "asked"},
	{Verdict: event.Deny, Label: "denied"},
}

func (c *console) decisions(w http.ResponseWriter, r *web.Request) error {
	now := c.View(r).Now()
	p, err := parseDecisionsPage(r.URL, now)
	if err != nil {
		return err
	}
	search, err := ledger.NewSearch(r.Context(), c.View(r))
	if err != nil {
		return err
	}
	anyVerdict := p.Filter
	anyVerdict.Decision = ""
	found, err := search.Find(anyVerdict)
	if err != nil {
		return err
	}
	var drawn []verdictSet
	for _, t := range verdicts {
		set, err := found.Where(ledger.Filter{Decision: string(t.Verdict)})
		if err != nil {
			return err
		}
		t.Count, t.IsChosen = set.Count(), p.Filter.Decision == string(t.Verdict)
		t.Link = with(withoutPage(r.URL), "decision", t.Verdict)
		if t.IsChosen {
			t.Link = with(withoutPage(r.URL), "decision", "")
		}
		if t.IsChosen || p.Filter.Decision == "" {
			drawn = append(drawn, verdictSet{t.Verdict, set})
		}
		p.Tallies = append(p.Tallies, t)
	}
	if p.Filter.Decision != "" {
		found = drawn[0].Set
	}
	p.Window = newWindow(found, maxRows, r.URL)
	if p.Rows, p.Gaps, err = readRows(search, p.Window.rows); err != nil {
		return err
	}
	slices.Reverse(p.Rows)
	if err := p.drawChart(search, drawn, now, r.URL); err != nil {
		return err
	}
	return c.show(w, r, "decisions", p)
}

func parseDecisionsPage(address *url.URL, now time.Time) (p decisionsPage, err error) {
	query := address.Query()
	get := func(name string) string { return strings.TrimSpace(query.Get(name)) }
	p.Filter = ledger.Filter{
		Agent: get("agent"), User: get("user"), Tool: get("tool"), Rule: get("rule"), Session: get("session"),
		Decision: get("decision"), Decided: get("show") != "all",
	}
	if err := p.Filter.Check(); err != nil {
		return p, web.Fail(http.StatusBadRequest, "%v", err)
	}
	p.IsFiltered = p.Filter != ledger.Filter{Decided: true}
	if p.Period, err = parsePeriod(query, now); err != nil {
		return p, err
	}
	p.Periods = p.Period.choices(address)
	p.Filter.Since, p.Filter.Until = p.Period.Since, p.Period.Until
	return p, nil
}

// readRows returns a page's records, oldest first, and what the search that found them had to leave out.
func readRows(search *ledger.Search, rows ledger.Set) ([]*ledger.Record, gaps, error) {
	g := gaps{Pruned: search.Pruned}
	damaged, err := search.Damaged()
	if err != nil {
		return nil, g, err
	}
	records, unread, err := rows.Without(damaged).Records()
	g.Damaged = damaged.Count() + int64(unread)
	if err == nil && g.Pruned > 0 {
		g.Known, _, err = search.TimeRange()
	}
	return records, g, err
}

// drawChart draws the period. An open start is the ledger's. An open end is the ledger's too for all time, and
// otherwise now. The future is left out, unless a clock that ran ahead has put records there.
func (p *decisionsPage) drawChart(search *ledger.Search, sets []verdictSet, now time.Time, address *url.URL) error {
	earliest, newest, err := search.TimeRange()
	if err != nil || earliest.IsZero() {
		return err
	}
	from, to := p.Period.Since, newest
	if from.IsZero() {
		from = earliest.Truncate(time.Second)
	}
	if !p.Period.IsAllTime() {
		to = latest(to, now)
	}
	to = to.Truncate(time.Second).Add(time.Second)
	if until := p.Period.Until; !until.IsZero() && until.Before(to) {
		to = until
	}
	if !from.Before(to) {
		return nil
	}
	drawn, err := newChart(search, sets, from, p.Gaps.Known, to, address)
	p.Chart = &drawn
	return err
}

// MissesArchives reports whether the period reaches back to records that are archived.
func (p decisionsPage) MissesArchives() bool {
	return p.Gaps.Pruned > 0 && !p.Period.Since.After(p.Gaps.Known)
}
