package report

import (
	"cmp"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/ledger"
)

// Tally counts decisions.
type Tally struct {
	Allowed int64 `json:"allowed"`
	Asked   int64 `json:"asked"`
	Denied  int64 `json:"denied"`
}

// Total returns the number of decisions.
func (t Tally) Total() int64 { return t.Allowed + t.Asked + t.Denied }

func (t Tally) minus(other Tally) Tally {
	return Tally{t.Allowed - other.Allowed, t.Asked - other.Asked, t.Denied - other.Denied}
}

// Row is the decisions that share a value. Its name is "" for those that have none.
type Row struct {
	Name string `json:"name"`
	Tally
}

// Approver counts one person's answers. Their name is "" once it has been erased.
type Approver struct {
	Name     string `json:"name"`
	Approved int64  `json:"approved"`
	Refused  int64  `json:"refused"`
}

// Stopped is a decision to deny or to ask. It has no arguments, since a report is passed around.
type Stopped struct {
	Record   int64         `json:"record"`
	Time     time.Time     `json:"time"`
	Type     string        `json:"type"`
	Agent    string        `json:"agent,omitempty"`
	User     string        `json:"user,omitempty"`
	Tool     string        `json:"tool,omitempty"`
	Decision event.Verdict `json:"decision"`
	Reason   event.Reason  `json:"reason"`
	Rule     string        `json:"rule,omitempty"`
}

// Interval is the decisions of one bar of the chart.
type Interval struct {
	Period
	Tally
}

const maxBars = 60

var barLengths = []time.Duration{
	time.Second, 5 * time.Second, 15 * time.Second, time.Minute, 5 * time.Minute, 15 * time.Minute, 30 * time.Minute,
	time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour,
}

func (m *maker) countDecisions() {
	decided := func(v event.Verdict) ledger.Set {
		return m.where(m.records, ledger.Filter{Decided: true, Decision: string(v)})
	}
	m.allowed, m.asked, m.denied = decided(event.Allow), decided(event.Ask), decided(event.Deny)
	m.Tally = m.tallyIn(m.records)
	would := m.countBy(m.allowed, ledger.ByDryRun)
	m.DryRun = Tally{would[string(event.Allow)], would[string(event.Ask)], would[string(event.Deny)]}
	outcomes := m.countBy(m.records, ledger.ByOutcome)
	m.Succeeded, m.Failed = outcomes[ledger.Succeeded], outcomes[ledger.Failed]
	m.Types = m.countBy(m.records, ledger.ByType)
	m.Voided = m.Types[ledger.Voided]

	m.Tools = withRest(m.rowsBy(ledger.ByTool, m.allowed), m.Tally)
	m.Agents = withRest(m.rowsBy(ledger.ByAgent, m.allowed), m.Tally)
	m.Reasons = m.rowsBy(ledger.ByReason, m.search.Of())
	m.Rules = m.rowsBy(ledger.ByObjector, m.allowed)
}

func (m *maker) tallyIn(set ledger.Set) Tally {
	return Tally{m.allowed.CountIn(set), m.asked.CountIn(set), m.denied.CountIn(set)}
}

// rowsBy counts what was stopped, and some of what was allowed, by a field. The largest row is first.
func (m *maker) rowsBy(field ledger.Field, allowed ledger.Set) []Row {
	allows, asks, denials := m.countBy(allowed, field), m.countBy(m.asked, field), m.countBy(m.denied, field)
	rows := []Row{}
	for _, name := range namesIn(allows, asks, denials) {
		rows = append(rows, Row{name, Tally{allows[name], asks[name], denials[name]}})
	}
	slices.SortStableFunc(rows, func(a, b Row) int { return cmp.Compare(b.Total(), a.Total()) })
	return rows
}

// namesIn returns the keys of some maps, sorted and each once.
func namesIn(counts ...map[string]int64) (names []string) {
	for _, some := range counts {
		for name := range some {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// withRest adds a row for the decisions that are in no other, so that the rows add up to the total.
func withRest(rows []Row, total Tally) []Row {
	for _, row := range rows {
		total = total.minus(row.Tally)
	}
	if total.Total() == 0 {
		return rows
	}
	return append(rows, Row{Tally: total})
}

func (m *maker) countAnswers() {
	approvals := m.where(m.records, ledger.Filter{Type: string(approval.Approved)})
	refusals := m.where(m.records, ledger.Filter{Type: string(approval.Denied)})
	m.Approved, m.Refused = approvals.Count(), refusals.Count()
	approved, refused := m.countBy(approvals, ledger.ByOperator), m.countBy(refusals, ledger.ByOperator)
	m.Approvers = []Approver{}
	rest := Approver{"", m.Approved, m.Refused}
	for _, name := range namesIn(approved, refused) {
		m.Approvers = append(m.Approvers, Approver{name, approved[name], refused[name]})
		rest.Approved, rest.Refused = rest.Approved-approved[name], rest.Refused-refused[name]
	}
	slices.SortStableFunc(m.Approvers, func(a, b Approver) int {
		return cmp.Compare(b.Approved+b.Refused, a.Approved+a.Refused)
	})
	if rest != (Approver{}) {
		m.Approvers = append(m.Approvers, rest)
	}
}

// drawTimeline divides the part of the period that the ledger covers, so that archived time is not drawn as quiet.
func (m *maker) drawTimeline() {
	m.Timeline = []Interval{}
	from, to, err := m.search.TimeRange()
	if m.fail(err) || m.Total() == 0 {
		return
	}
	if m.Since.After(from) {
		from = m.Since
	}
	if !m.Until.IsZero() && !m.Until.After(to) {
		to = m.Until.Add(-time.Nanosecond)
	}
	const day = 24 * time.Hour
	least := time.Duration((to.Unix()-from.Unix())/(maxBars-1)) * time.Second
	length := least.Truncate(day) + day
	if i := slices.IndexFunc(barLengths, func(d time.Duration) bool { return d > least }); i >= 0 {
		length = barLengths[i]
	}
	edges := []time.Time{from.UTC().Truncate(length)}
	for !edges[len(edges)-1].After(to) {
		edges = append(edges, edges[len(edges)-1].Add(length))
	}
	periods, err := m.search.Periods(edges)
	m.fail(err)
	for i, period := range periods {
		m.Timeline = append(m.Timeline, Interval{Period{edges[i], edges[i+1]}, m.tallyIn(period)})
	}
}

func (m *maker) listStopped() {
	records, _, err := m.asked.Or(m.denied).Newest(maxStopped).Records()
	m.fail(err)
	m.Stopped = []Stopped{}
	for _, r := range slices.Backward(records) {
		m.Stopped = append(m.Stopped,
			Stopped{r.Number, r.Time, r.Type, r.Agent, r.User, r.Tool, r.Decision, r.Reason, r.Rule})
	}
}
