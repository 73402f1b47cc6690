package report

import (
	"cmp"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/ledger"
)

// Policy is one that was in force in the period.
type Policy struct {
	Digest string `json:"digest"`
	Tally
	// First and Last are the times of its records in the period. They are zero if it was in force and made none.
	First time.Time `json:"first,omitzero"`
	Last  time.Time `json:"last,omitzero"`

	Record    int64        `json:"record,omitempty"` // that has its text
	Text      *policy.Text `json:"text,omitempty"`
	WhyNoText string       `json:"whyNoText,omitempty"`

	records ledger.Span
}

// listPolicies lists the policies that made the period's records, the latest first, and the one that it began with.
func (m *maker) listPolicies() {
	groups, err := m.records.GroupBy(ledger.ByPolicy)
	if m.fail(err) {
		return
	}
	m.Policies = []Policy{}
	var ends []int64
	for digest, records := range groups {
		span := ledger.Span{records.First(), records.Last()}
		m.Policies = append(m.Policies, Policy{Digest: digest, Tally: m.tallyIn(records), records: span})
		ends = append(ends, span[:]...)
	}
	slices.SortFunc(m.Policies, func(a, b Policy) int { return cmp.Compare(b.records[1], a.records[1]) })
	earlier := m.policyAtStart()
	if _, isListed := groups[earlier]; earlier != "" && !isListed {
		m.Policies = append(m.Policies, Policy{Digest: earlier})
	}
	records, _, err := m.search.Of(ends...).Records()
	m.fail(err)
	times := map[int64]time.Time{}
	for _, r := range records {
		times[r.Number] = r.Time
	}
	for i := range m.Policies {
		p := &m.Policies[i]
		p.First, p.Last = times[p.records[0]], times[p.records[1]]
		if i < maxPolicyTexts {
			m.readText(p)
		} else {
			p.WhyNoText = "Its text is left out of this report."
		}
	}
}

// policyAtStart returns the digest of the last policy that was loaded before the period, or "".
func (m *maker) policyAtStart() string {
	if m.Since.IsZero() {
		return ""
	}
	loads, err := m.search.Find(ledger.Filter{Type: ledger.PolicyLoaded, Until: m.Since})
	if m.fail(err) {
		return ""
	}
	for digest := range m.countBy(loads.Newest(1), ledger.ByPolicy) {
		return digest
	}
	return ""
}

func (m *maker) readText(p *Policy) {
	kept, err := ledger.ReadPolicy(m.view, p.Digest)
	p.Record, p.Text = kept.Record, kept.Text
	switch {
	case err != nil:
		p.WhyNoText = "Its text cannot be read: " + err.Error()
	case p.Text == nil && p.Record > 0:
		p.WhyNoText = "The body of the record that had its text is gone."
	case p.Text == nil:
		p.WhyNoText = "The ledger has no text of it, since earlier versions of Tollbar kept none."
	}
}
