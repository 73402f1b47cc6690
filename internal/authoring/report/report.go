// Package report sums up a period of the ledger, as data and as one self-contained page. It counts with the ledger's
// index, and reads only the few records that it lists.
package report

import (
	"context"
	"errors"
	"time"

	"github.com/tollbar/tollbar/internal/findings"
	"github.com/tollbar/tollbar/internal/findings/watch"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
)

// The most that a report lists. Its counts cover everything.
const (
	maxStopped     = 20
	maxFindings    = 100
	maxPolicyTexts = 20
)

// Report is what happened in a period.
type Report struct {
	ID string `json:"id"` // its first and last record
	Period
	Made time.Time `json:"made"`

	Records     int64 `json:"records"`
	FirstRecord int64 `json:"firstRecord,omitempty"`
	LastRecord  int64 `json:"lastRecord,omitempty"`
	Gaps        Gaps  `json:"gaps"`

	Tally           // of calls, uses of MCP features, and whatever else was denied
	DryRun    Tally `json:"dryRun"` // what the calls that ran in a dry run would have got
	Succeeded int64 `json:"succeeded"`
	Failed    int64 `json:"failed"`
	Voided    int64 `json:"voided"` // allowed, and then not run
	Approved  int64 `json:"approved"`
	Refused   int64 `json:"refused"`

	Timeline  []Interval `json:"timeline"`
	Tools     []Row      `json:"tools"`
	Agents    []Row      `json:"agents"`
	Reasons   []Row      `json:"reasons"` // of what was stopped
	Rules     []Row      `json:"rules"`   // a call counts for each one that objected
	Stopped   []Stopped  `json:"latestStopped"`
	Approvers []Approver `json:"approvers"`

	Types        map[string]int64 `json:"types"` // every record, by its type
	Policies     []Policy         `json:"policies"`
	Findings     []watch.Finding  `json:"findings"` // the newest first
	MoreFindings bool             `json:"moreFindings,omitempty"`
	Checkpoint   Checkpoint       `json:"checkpoint"`
}

// Gaps says what the figures cannot cover.
type Gaps struct {
	// PrunedThrough is the last archived record, if the period starts before the first one that is left.
	PrunedThrough int64     `json:"prunedThrough,omitempty"`
	KeptSince     time.Time `json:"keptSince,omitzero"`
	Erased        int64     `json:"erased,omitempty"`  // the period's records that have no body
	Damaged       int64     `json:"damaged,omitempty"` // in the whole ledger, since their times are not known
}

// maker has what the parts of a report share. It collects their errors, so that each step reads as a definition.
type maker struct {
	*Report
	view   store.View
	search *ledger.Search
	err    error

	records                ledger.Set // of the period
	allowed, asked, denied ledger.Set
}

// Make reports on a period. Unless it is nil, sign runs after the counting, so that its checkpoint covers every record.
func Make(ctx context.Context, view store.View, period Period, sign func()) (*Report, error) {
	if err := period.Check(); err != nil {
		return nil, err
	}
	search, err := ledger.NewSearch(ctx, view)
	if err != nil {
		return nil, err
	}
	m := &maker{Report: &Report{Period: Period{period.Since.UTC(), period.Until.UTC()}}, view: view, search: search}
	m.Made = view.Now().UTC()
	m.records, err = search.Find(ledger.Filter{Since: period.Since, Until: period.Until})
	if err != nil {
		return nil, err
	}
	m.Records, m.FirstRecord, m.LastRecord = m.records.Count(), m.records.First(), m.records.Last()
	m.ID = ledger.Span{m.FirstRecord, m.LastRecord}.String()
	m.countDecisions()
	m.countAnswers()
	m.findGaps()
	m.drawTimeline()
	m.listStopped()
	m.listPolicies()
	m.listFindings()
	if m.err == nil && sign != nil {
		sign()
	}
	m.readCheckpoint()
	return m.Report, m.err
}

// fail notes an error, and reports whether there is one.
func (m *maker) fail(errs ...error) bool {
	if m.err == nil {
		m.err = errors.Join(errs...)
	}
	return m.err != nil
}

func (m *maker) where(set ledger.Set, f ledger.Filter) ledger.Set {
	found, err := set.Where(f)
	if m.fail(err) {
		return m.search.Of()
	}
	return found
}

func (m *maker) countBy(set ledger.Set, field ledger.Field) map[string]int64 {
	counts, err := set.CountBy(field)
	m.fail(err)
	return counts
}

func (m *maker) findGaps() {
	erased, err1 := m.records.Where(ledger.Filter{Bodiless: true})
	damaged, err2 := m.search.Damaged()
	earliest, _, err3 := m.search.TimeRange()
	if m.fail(err1, err2, err3) {
		return
	}
	m.Gaps = Gaps{Erased: erased.Count(), Damaged: damaged.Count()}
	if m.search.Pruned > 0 && !m.Since.After(earliest) {
		m.Gaps.PrunedThrough, m.Gaps.KeptSince = m.search.Pruned, earliest.UTC()
	}
}

func (m *maker) listFindings() {
	first, last := m.FirstRecord, m.LastRecord
	if m.Gaps.PrunedThrough > 0 { // a finding outlasts its record
		first, last = 1, max(last, m.Gaps.PrunedThrough)
	}
	isChosen := func(f watch.Finding) bool { return m.has(f.Time) }
	found, err := findings.RaisedBy(m.view, ledger.Span{first, last}, isChosen, maxFindings+1)
	m.fail(err)
	m.MoreFindings = len(found) > maxFindings
	m.Findings = append([]watch.Finding{}, found[:min(len(found), maxFindings)]...)
}
