package console

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/check/origin"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/ledger"
)

type asksPage struct {
	Period      period
	Periods     []choice
	Self, Learn string // this page's address, and that of its form
	Total       askCounts
	Rules       []askingRule // those that ask most come first
	// WouldAsk counts the calls that ran, and that only a dry run kept from asking.
	WouldAsk int64
	Pruned   int64
	Learning learning
	IsStale  bool // the proposal is for an earlier policy
}

// askCounts is the calls that asked, and what became of the requests that they made.
type askCounts struct {
	Calls, Requests                                int64
	Approved, Denied, Superseded, Expired, Waiting int64
}

// Answered counts the requests that were approved or denied.
func (n askCounts) Answered() int64 { return n.Approved + n.Denied }

// Percent returns how many of a hundred answers approved. It is 0 or 100 only if none or all did.
func (n askCounts) Percent() int64 {
	if n.Approved == 0 {
		return 0
	}
	return max(100*n.Approved/n.Answered(), 1)
}

type askingRule struct {
	askCounts
	policy.TextCheck // empty if the policy in force has no such rule
	ID               string
	Link             string // to its calls
	IsOrigin         bool
}

// outcomes has the calls that asked, those that made a request, and those by what became of the request.
type outcomes[T any] struct {
	asked, requests, approved, denied, superseded, waiting T
}

// countsOf takes one count from each of the outcomes.
func countsOf[T any](o outcomes[T], count func(T) int64) askCounts {
	n := askCounts{
		Calls: count(o.asked), Requests: count(o.requests), Approved: count(o.approved), Denied: count(o.denied),
		Superseded: count(o.superseded), Waiting: count(o.waiting),
	}
	n.Expired = n.Requests - n.Answered() - n.Superseded - n.Waiting
	return n
}

// countByRule counts each of the outcomes by the ID of the rule that asked.
func countByRule(o outcomes[ledger.Set]) (outcomes[map[string]int64], error) {
	var err error
	count := func(calls ledger.Set) map[string]int64 {
		counts, failure := calls.CountBy(ledger.ByAskedBy)
		err = errors.Join(err, failure)
		return counts
	}
	byRule := outcomes[map[string]int64]{
		asked: count(o.asked), requests: count(o.requests), approved: count(o.approved), denied: count(o.denied),
		superseded: count(o.superseded), waiting: count(o.waiting),
	}
	return byRule, err
}

func (c *console) asks(w http.ResponseWriter, r *web.Request) (err error) {
	inForce, p := c.Gate.Current().Policy, asksPage{Learning: c.learner.latest()}
	p.IsStale = p.Learning.Advice != nil && p.Learning.Policy != inForce.Digest
	if p.Period, err = parsePeriod(r.URL.Query(), c.View(r).Now()); err != nil {
		return err
	}
	p.Periods, p.Self = p.Period.choices(r.URL), p.Period.link(r.URL)
	p.Learn = p.Period.link(&url.URL{Path: Path + "/asks/learn"})
	search, err := ledger.NewSearch(r.Context(), c.View(r))
	if err != nil {
		return err
	}
	calls, err := search.Find(ledger.Filter{Type: string(event.Call), Since: p.Period.Since, Until: p.Period.Until})
	if err != nil {
		return err
	}
	asked, askedErr := calls.Where(ledger.Filter{Decision: string(event.Ask)})
	dry, dryErr := calls.Where(ledger.Filter{Decision: string(event.Allow), DryRun: string(event.Ask)})
	if err := errors.Join(askedErr, dryErr); err != nil {
		return err
	}
	o, err := outcomesOf(asked, c.View(r).Now(), inForce.ApprovalExpiry)
	if err != nil {
		return err
	}
	byRule, err := countByRule(o)
	if err != nil {
		return err
	}
	p.Total, p.WouldAsk, p.Pruned = countsOf(o, ledger.Set.Count), dry.Count(), search.Pruned
	for id := range byRule.asked {
		own := countsOf(byRule, func(counts map[string]int64) int64 { return counts[id] })
		p.Rules = append(p.Rules, askingRule{
			askCounts: own, ID: id, TextCheck: inForce.Text().Checks[id],
			Link:     p.Period.link(decisionsAt(url.Values{"rule": {id}, "decision": {string(event.Ask)}})),
			IsOrigin: id == origin.Rule,
		})
	}
	slices.SortFunc(p.Rules, func(a, b askingRule) int {
		return cmp.Or(cmp.Compare(b.Calls, a.Calls), cmp.Compare(a.ID, b.ID))
	})
	return c.show(w, r, "asks", p)
}

// outcomesOf sorts the calls that asked. Each request has one outcome.
func outcomesOf(asked ledger.Set, now time.Time, usualExpiry time.Duration) (o outcomes[ledger.Set], err error) {
	o.asked = asked
	if o.requests, err = asked.Where(ledger.Filter{Requests: true}); err != nil {
		return o, err
	}
	if o.approved, o.denied, err = answered(o.requests); err != nil {
		return o, err
	}
	unanswered := o.requests.Without(o.approved).Without(o.denied)
	if o.superseded, err = unanswered.Where(ledger.Filter{Superseded: true}); err != nil {
		return o, err
	}
	o.waiting, err = unexpired(unanswered.Without(o.superseded), now, usualExpiry)
	return o, err
}

// answered returns the calls whose requests were approved, and those whose requests were denied. A request that was
// given both answers counts as denied.
func answered(calls ledger.Set) (approved, denied ledger.Set, err error) {
	if approved, err = calls.Where(ledger.Filter{Approved: true}); err != nil {
		return approved, denied, err
	}
	if denied, err = calls.Where(ledger.Filter{Answer: string(approval.Denied)}); err != nil {
		return approved, denied, err
	}
	return approved.Without(denied), denied, nil
}

// unexpired returns the calls whose requests have time left. Records of format 1 do not say how long a request is open,
// so those get the usual time.
func unexpired(calls ledger.Set, now time.Time, usualExpiry time.Duration) (ledger.Set, error) {
	madeWithin := func(expiry time.Duration) ledger.Filter {
		return ledger.Filter{Since: now.Add(-expiry + time.Nanosecond)}
	}
	found, foundErr := calls.Where(madeWithin(usualExpiry))
	byExpiry, groupErr := calls.GroupBy(ledger.ByExpiry)
	if err := errors.Join(foundErr, groupErr); err != nil {
		return found, err
	}
	for text, group := range byExpiry {
		expiry, parseErr := time.ParseDuration(text)
		recent, recentErr := group.Where(madeWithin(expiry))
		if err := errors.Join(parseErr, recentErr); err != nil {
			return found, err
		}
		found = found.Without(group).Or(recent)
	}
	return found, nil
}
