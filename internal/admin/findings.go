package admin

import (
	"context"
	"errors"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/findings"
	"github.com/tollbar/tollbar/internal/findings/watch"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
)

// previewRecords is how far back a preview looks, so that it takes as long in any ledger.
const previewRecords = 10_000

// Findings lists the findings, oldest first, once the detectors have seen every record.
func (o Operator) Findings(ctx context.Context) ([]watch.Finding, error) {
	if err := findings.CatchUp(ctx, o.store); err != nil {
		return nil, err
	}
	return findings.List(o.store.View(ctx))
}

// Finding returns one finding, once the detectors have seen every record.
func (o Operator) Finding(ctx context.Context, id string) (watch.Finding, error) {
	if err := findings.CatchUp(ctx, o.store); err != nil {
		return watch.Finding{}, err
	}
	return o.RaisedFinding(ctx, id)
}

// Preview is what a suggestion would have changed.
type Preview struct {
	Since   int64   `json:"since"`   // the first record that was looked at
	Ran     int     `json:"ran"`     // the calls that ran since then, of the tools that it is for
	Stopped int     `json:"stopped"` // those that it would have denied or asked about
	Records []int64 `json:"records"` // the latest of those
}

// Preview tries a suggestion on the latest records. What ran is counted as spent, stopped or not.
func (o Operator) Preview(ctx context.Context, s watch.Suggestion) (p Preview, err error) {
	last, err := o.store.View(ctx).LastRecord()
	if err != nil {
		return p, err
	}
	pruning, err := ledger.ReadPruning(o.store.View(ctx))
	if err != nil {
		return p, err
	}
	h, err := gate.OpenSuggestion(ctx, s)
	if err != nil {
		return p, err
	}
	defer func() { err = errors.Join(err, h.Close()) }()
	p = Preview{Since: max(last-previewRecords, pruning.Through) + 1, Records: []int64{}}
	err = o.eachRan(ctx, s.Tool, p.Since-1, last, func(r *ledger.Record) error {
		r.Masked, r.Approval = false, ""
		d, err := h.Relive(ctx, r)
		p.Ran++
		if d != nil && d.Verdict != event.Allow {
			p.Stopped, p.Records = p.Stopped+1, append(p.Records[max(len(p.Records)-19, 0):], r.Number)
		}
		return err
	})
	return p, err
}

// Apply puts a finding's suggestion in force on every gate, with what was spent before counted.
func (o Operator) Apply(ctx context.Context, id string) (f watch.Finding, err error) {
	if f, err = o.Finding(ctx, id); err != nil {
		return f, err
	}
	// The past is charged before the limit counts, and then the calls that came meanwhile. Repeating this does no harm.
	before, err := o.store.View(ctx).LastRecord()
	if err == nil {
		err = o.chargePast(ctx, f.Suggestion, 0, before)
	}
	if err == nil {
		f, err = o.setStatus(ctx, id, watch.Applied)
	}
	if err != nil {
		return f, err
	}
	since, err := o.store.View(ctx).LastRecord()
	return f, errors.Join(err, o.chargePast(ctx, f.Suggestion, before, since))
}

// Revert takes an applied suggestion out of force.
func (o Operator) Revert(ctx context.Context, id string) (watch.Finding, error) {
	return o.setStatus(ctx, id, watch.Reverted)
}

// Dismiss lets a finding's sessions go on, and closes it unless it is applied.
func (o Operator) Dismiss(ctx context.Context, id string) (watch.Finding, error) {
	return o.setStatus(ctx, id, watch.Dismissed)
}

// setStatus changes a finding's status, and records that.
func (o Operator) setStatus(ctx context.Context, id, status string) (f watch.Finding, err error) {
	err = o.store.Update(ctx, store.Synced, func(tx store.Tx) (err error) {
		var changed bool
		f, changed, err = findings.SetStatus(tx, id, status)
		if !changed || err != nil {
			return err
		}
		body := ledger.Body{Finding: id, User: f.User}
		if status != watch.Dismissed {
			body.Text = f.Suggestion.YAML
		}
		return o.record(tx, ledger.Header{Type: status, Tool: f.Suggestion.Tool, Rule: f.Detector, About: f.Record},
			body)
	})
	return f, err
}

// RaisedFinding returns one finding. It does not wait for the detectors.
func (o Operator) RaisedFinding(ctx context.Context, id string) (watch.Finding, error) {
	f, found, err := findings.Get(o.store.View(ctx), id)
	if err == nil && !found {
		err = findings.ErrNotFound
	}
	return f, err
}

// NewestFindings returns those with a status, or with any for "". It does not wait for the detectors.
func (o Operator) NewestFindings(
	ctx context.Context, s store.Search, status string,
) (store.Page[watch.Finding], error) {
	return findings.Newest(o.store.View(ctx), s, status)
}

// CountOpenFindings counts the open findings, up to a bound. It does not wait for the detectors.
func (o Operator) CountOpenFindings(ctx context.Context, most int) (int, error) {
	return findings.CountOpen(o.store.View(ctx), most)
}
