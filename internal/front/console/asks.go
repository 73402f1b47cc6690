package console

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"slices"

	"github.com/tollbar/tollbar/internal/check/origin"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
)

// maxWaitingCounted bounds the requests that are read to tell those that wait from those that have expired.
var maxWaitingCounted = 2000

type asksPage struct {
	Period      period
	Periods     []choice
	Self, Learn string // this page's address, and that of its form
	Total       askCounts
	Rules       []askingRule // those that ask most come first
	// WouldAsk counts the calls that ran, and that only a dry run kept from asking.
	WouldAsk int64
	// HasUncounted says that more requests wait than were read, so those with no answer cannot be told apart.
	HasUncounted bool
	Pruned       int64
	Learning     learning
	IsStale      bool // the proposal is for an earlier policy
}

// askCounts is the calls that asked, and what became of the requests that they made.
type askCounts struct {
	Calls, Requests                    int64
	Approved, Denied, Expired, Waiting int64
}

// Unanswered counts the requests that have expired or still wait.
func (n askCounts) Unanswered() int64 { return n.Expired + n.Waiting }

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

// outcomes sorts the calls that made a request by what became of it.
type outcomes struct {
	requests, approved, denied, waiting ledger.Set
}

// count counts some of the calls that asked.
func (o outcomes) count(calls ledger.Set) askCounts {
	n := askCounts{
		Calls: calls.Count(), Requests: calls.CountIn(o.requests),
		Approved: calls.CountIn(o.approved), Denied: calls.CountIn(o.denied), Waiting: calls.CountIn(o.waiting),
	}
	n.Expired = n.Requests - n.Answered() - n.Waiting
	return n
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
	byRule, err := asked.GroupBy(ledger.ByAskedBy)
	if err != nil {
		return err
	}
	waiting, err := c.Operator(r).Waiting(r.Context(), store.Search{Items: maxWaitingCounted, Reads: maxWaitingCounted},
		func(*approval.Request) bool { return true })
	if err != nil {
		return err
	}
	o, err := outcomesOf(search, asked, waiting.Items)
	if err != nil {
		return err
	}
	p.Total, p.WouldAsk, p.HasUncounted, p.Pruned = o.count(asked), dry.Count(), waiting.Next != "", search.Pruned
	for id, own := range byRule {
		p.Rules = append(p.Rules, askingRule{
			askCounts: o.count(own), ID: id, TextCheck: inForce.Text().Checks[id],
			Link:     p.Period.link(decisionsAt(url.Values{"rule": {id}, "decision": {string(event.Ask)}})),
			IsOrigin: id == origin.Rule,
		})
	}
	slices.SortFunc(p.Rules, func(a, b askingRule) int {
		return cmp.Or(cmp.Compare(b.Calls, a.Calls), cmp.Compare(a.ID, b.ID))
	})
	return c.show(w, r, "asks", p)
}

// outcomesOf sorts the calls that asked. A request that was given both answers counts as denied.
func outcomesOf(search *ledger.Search, asked ledger.Set, waiting []approval.Request) (o outcomes, err error) {
	if o.requests, err = asked.Where(ledger.Filter{Requests: true}); err != nil {
		return o, err
	}
	approved, approvedErr := o.requests.Where(ledger.Filter{Approved: true})
	denied, deniedErr := o.requests.Where(ledger.Filter{Answer: string(approval.Denied)})
	if err := errors.Join(approvedErr, deniedErr); err != nil {
		return o, err
	}
	var calls []int64
	for _, request := range waiting {
		calls = append(calls, request.Record)
	}
	o.waiting = o.requests.And(search.Of(calls...))
	o.denied = denied.Without(o.waiting)
	o.approved = approved.Without(denied).Without(o.waiting)
	return o, nil
}
