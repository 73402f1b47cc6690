package console

import (
	"net/http"
	"net/url"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/state/ledger"
)

// maxEvents is the number of a session's events on one page.
const maxEvents = 100

type sessionPage struct {
	Of     *ledger.Record
	Totals sessionTotals
	Window window
	Rows   []timelineRow
	Gaps   gaps
	Follow string // the link to the page that always has the newest events
}

// sessionTotals cover a whole session, whichever part of it is on the page.
type sessionTotals struct {
	Tallies           []tally
	Prompts, Results  int64
	Requests          int64 // that its calls opened
	Approved, Refused int64 // of those; one that still lacks part of its quorum is neither
	First, Last       *ledger.Record
}

// timelineRow is an event of a session, or what somebody did about one.
type timelineRow struct {
	*ledger.Record
	IsResponse bool
}

// session shows the session that a record is in. An approver's answer leads to the session of its call.
func (c *console) session(w http.ResponseWriter, r *web.Request) error {
	of, err := c.Record(r)
	if err != nil {
		return err
	}
	search, err := ledger.NewSearch(r.Context(), c.View(r))
	if err != nil {
		return err
	}
	if of.Session == "" && of.About > search.Pruned {
		calls, _, err := search.Of(of.About).Records()
		if err != nil {
			return err
		} else if len(calls) > 0 {
			of = calls[0]
		}
	}
	events, err := search.InSession(of)
	if err != nil {
		return err
	}
	p := sessionPage{Of: of, Window: sessionWindow(events, of.Number, r.URL)}
	p.Follow = with(withoutPage(r.URL), "newest", 1)
	if p.Totals, err = totalsOf(events); err != nil {
		return err
	}
	var records []*ledger.Record
	if records, p.Gaps, err = readRows(search, p.Window.rows); err != nil {
		return err
	}
	responses, err := responsesTo(search, p.Window.rows, records)
	if err != nil {
		return err
	}
	p.Rows = timeline(records, responses)
	return c.show(w, r, "session", p)
}

// sessionWindow chooses the page that the address names, or else the one that has a record.
func sessionWindow(events ledger.Set, record int64, address *url.URL) window {
	if query := address.Query(); query.Has("before") || query.Has("after") || query.Has("newest") {
		return newWindow(events, maxEvents, address)
	}
	earlier := events.Before(record)
	place := int(earlier.Count() % maxEvents)
	return windowOf(events, earlier.Newest(place).Or(events.After(record-1).Oldest(maxEvents-place)), address)
}

func totalsOf(events ledger.Set) (t sessionTotals, err error) {
	t.Tallies = append(t.Tallies, verdicts...)
	filters := map[*int64]ledger.Filter{
		&t.Prompts: {Type: string(event.Prompt)}, &t.Results: {Type: string(event.Result)},
		&t.Requests: {Requests: true},
	}
	for i, tally := range t.Tallies {
		filters[&t.Tallies[i].Count] = ledger.Filter{Decided: true, Decision: string(tally.Verdict)}
	}
	for count, filter := range filters {
		set, err := events.Where(filter)
		if err != nil {
			return t, err
		}
		*count = set.Count()
	}
	approved, denied, err := answered(events)
	if err != nil {
		return t, err
	}
	t.Approved, t.Refused = approved.Count(), denied.Count()
	ends, _, err := events.Oldest(1).Or(events.Newest(1)).Records()
	if len(ends) > 0 {
		t.First, t.Last = ends[0], ends[len(ends)-1]
	}
	return t, err
}

// responsesTo returns what people did about a page's calls, however much later. Those records name no session.
func responsesTo(search *ledger.Search, page ledger.Set, records []*ledger.Record) ([]*ledger.Record, error) {
	calls, err := page.Where(ledger.Filter{Type: string(event.Call)})
	if err != nil {
		return nil, err
	}
	found, err := calls.Followers()
	if err != nil {
		return nil, err
	}
	// A call can wait for a request that another session opened. Its answers are about that session's call.
	for _, record := range records {
		if record.Approval == "" {
			continue
		}
		ofRequest, err := search.Find(ledger.Filter{Approval: record.Approval})
		if err != nil {
			return nil, err
		}
		found = found.Or(ofRequest)
	}
	for _, ofEvents := range []ledger.Filter{{Decided: true}, {Type: string(event.Result)}, {Type: ledger.Held}} {
		events, err := found.Where(ofEvents)
		if err != nil {
			return nil, err
		}
		found = found.Without(events)
	}
	responses, _, err := found.Without(page).Records() // readRows has counted the damaged ones
	return responses, err
}

// timeline puts each response after the call that it is about, or else after the first that names its request.
func timeline(events, responses []*ledger.Record) (rows []timelineRow) {
	isPlaced := map[int64]bool{}
	for _, e := range events {
		rows = append(rows, timelineRow{Record: e})
		for _, response := range responses {
			isIts := response.About == e.Number || e.Approval != "" && response.Approval == e.Approval
			if isIts && !isPlaced[response.Number] {
				rows = append(rows, timelineRow{response, true})
				isPlaced[response.Number] = true
			}
		}
	}
	return rows
}
