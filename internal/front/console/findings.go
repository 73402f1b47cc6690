package console

import (
	"context"
	"net/http"

	"github.com/tollbar/tollbar/internal/admin"
	"github.com/tollbar/tollbar/internal/findings/watch"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
)

const (
	maxFindings = 30
	maxEvidence = 20
)

type findingsPage struct {
	store.Page[watch.Finding]
	Status, Older string
	Statuses      []string
}

func (c *console) findings(w http.ResponseWriter, r *web.Request) (err error) {
	p := findingsPage{
		Status:   r.FormValue("status"),
		Statuses: []string{watch.Open, watch.Applied, watch.Reverted, watch.Dismissed},
	}
	search := store.Search{After: r.FormValue("after"), Items: maxFindings, Reads: maxFindings}
	if p.Page, err = c.Operator(r).NewestFindings(r.Context(), search, p.Status); err != nil {
		return err
	}
	if p.Next != "" {
		p.Older = with(r.URL, "after", p.Next)
	}
	return c.show(w, r, "findings", p)
}

type findingPage struct {
	watch.Finding
	Evidence []*ledger.Record
	Preview  *admin.Preview
}

// finding shows one finding. It leaves the preview to a second request, since that decides thousands of calls again.
func (c *console) finding(w http.ResponseWriter, r *web.Request) (err error) {
	var p findingPage
	if p.Finding, err = c.Operator(r).RaisedFinding(r.Context(), r.PathValue("id")); err != nil {
		return err
	}
	for _, number := range p.Records[max(len(p.Records)-maxEvidence, 0):] {
		record, err := readableRecord(c.View(r), number)
		if err != nil {
			return err
		}
		if record != nil { // the page says how many it shows
			p.Evidence = append(p.Evidence, record)
		}
	}
	if r.URL.Query().Has("preview") {
		preview, err := c.Operator(r).Preview(r.Context(), p.Suggestion)
		if err != nil {
			return err
		}
		p.Preview = &preview
	}
	return c.show(w, r, "finding", p)
}

// changing returns the handler that applies, reverts or dismisses a finding.
func (c *console) changing(change func(admin.Operator, context.Context, string) (watch.Finding, error)) handler {
	return func(w http.ResponseWriter, r *web.Request) error {
		f, err := change(c.Operator(r), c.Stopping, r.PathValue("id")) // closing the tab must not leave it half done
		if err != nil {
			return err
		}
		return redirect(w, r, "/findings/"+f.ID)
	}
}
