// Package traffic fills a ledger quickly with varied records, like those of a busy gate. It writes records alone: the
// requests and counters that they name do not exist.
package traffic

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
)

// Options says what Fill writes.
type Options struct {
	Records int64 // how many to add
	// Their times are spread evenly over Span, from Start. Without a Start, they end now.
	Start  time.Time
	Span   time.Duration
	Seed   uint64
	Policy string // the digest that calls name
}

// The names that the records have. Those at the start of a list are the most frequent.
var (
	Agents    = []string{"support", "billing", "coder", "research"}
	Approvers = []string{"approver_1", "approver_2", "approver_3"}
	Tools     = []string{
		"get_order", "issue_refund", "search_docs", "send_email", "get_customer", "crm_read", "crm_update", "read_file",
		"write_file", "run_query", "fetch_url", "create_ticket",
	}
)

const (
	users        = 200 // named user_0 and so on
	openSessions = 8
	batchSize    = 2000

	// An answer comes up to this many records after its call.
	longestWait = 3000
)

// Fill adds the records. The same options on the same ledger give the same ones.
func Fill(ctx context.Context, s store.Store, o Options) (err error) {
	if o.Start.IsZero() {
		o.Start = s.View(ctx).Now().Add(-o.Span)
	}
	g := generator{Rand: rand.New(rand.NewPCG(o.Seed, 0)), policy: o.Policy, due: map[int64]entry{}}
	for done := int64(0); done < o.Records && err == nil; {
		err = s.Update(ctx, store.Written, func(tx store.Tx) error {
			last, err := tx.LastRecord()
			for end := min(done+batchSize, o.Records); done < end && err == nil; done++ {
				at := o.Start.Add(o.Span / time.Duration(o.Records) * time.Duration(done))
				next := g.next(last + 1)
				last, err = ledger.Append(At(tx, at), next.header, next.body)
			}
			return err
		})
	}
	return err
}

// At returns a transaction whose clock shows a time.
func At(tx store.Tx, now time.Time) store.Tx { return timedTx{tx, now} }

type timedTx struct {
	store.Tx
	now time.Time
}

func (t timedTx) Now() time.Time { return t.now }

type entry struct {
	header ledger.Header
	body   ledger.Body
}

type session struct{ agent, user, id string }

type generator struct {
	*rand.Rand
	policy   string
	sessions [openSessions]session
	due      map[int64]entry // results and answers, by the number that they will have
}

// skewed returns a number below n, and a low one more often.
func (g *generator) skewed(n int) int { return min(g.IntN(n), g.IntN(n)) }

func (g *generator) next(number int64) entry {
	if e, isDue := g.due[number]; isDue {
		delete(g.due, number)
		return e
	}
	s := &g.sessions[g.IntN(openSessions)]
	if s.id == "" || g.IntN(50) == 0 {
		*s = session{
			Agents[g.skewed(len(Agents))], fmt.Sprint("user_", g.skewed(users)), fmt.Sprint("session_", number),
		}
	}
	call := entry{
		ledger.Header{
			Type: string(event.Call), Agent: s.agent, Tool: Tools[g.skewed(len(Tools))],
			Decision: event.Allow, Reason: event.OK, Policy: g.policy,
		},
		ledger.Body{
			User: s.user, Session: s.id,
			Arguments: json.RawMessage(fmt.Sprintf(`{"order_id":"%d","amount":%d}`, g.IntN(100_000), g.IntN(300))),
		},
	}
	g.decide(&call, number)
	return call
}

// decide gives a call its verdict, and plans what follows from it.
func (g *generator) decide(call *entry, number int64) {
	switch roll := g.IntN(100); {
	case roll < 5:
		call.object("known-customer", event.Deny, event.RuleFailed)
	case roll < 8:
		call.object("daily-total", event.Deny, event.LimitExceeded)
		call.object("small", event.Ask, event.RuleFailed)
	case roll < 12:
		call.object("small", event.Ask, event.RuleFailed)
		if roll == 8 {
			call.object("office-hours", event.Ask, event.RuleFailed)
		}
		call.body.Approval = fmt.Sprintf("ap_%016x", number)
		g.planAnswer(call, number)
	case roll < 14:
		call.header.DryRun, call.header.Rule = event.Deny, "trial"
		call.body.Checked = []event.Check{{ID: "trial"}}
		call.body.Evaluations = []event.Evaluation{
			{Rule: "trial", Verdict: event.Deny, Rationale: "It is on trial.", DryRun: true},
		}
	}
	if call.header.Decision == event.Allow {
		result := entry{call.header, ledger.Body{User: call.body.User, Session: call.body.Session}}
		result.header.Type, result.header.About, result.header.Outcome = string(event.Result), number, ledger.Succeeded
		result.header.DryRun, result.header.Rule = "", ""
		if g.IntN(20) == 0 {
			result.header.Outcome = ledger.Failed
		}
		g.plan(number+1+g.Int64N(4), result)
	}
}

// object adds a rule of the call's tool that objects. The first one decides.
func (e *entry) object(rule string, verdict event.Verdict, reason event.Reason) {
	if e.header.Rule == "" {
		e.header.Decision, e.header.Reason, e.header.Rule = verdict, reason, rule
		e.body.Message = fmt.Sprintf("The rule %q objects to this call.", rule)
	}
	e.body.Checked = append(e.body.Checked, event.Check{ID: e.header.Tool + "/" + rule})
	e.body.Evaluations = append(e.body.Evaluations,
		event.Evaluation{Rule: rule, Verdict: verdict, Rationale: e.body.Message})
}

func (g *generator) planAnswer(call *entry, number int64) {
	answer := entry{
		ledger.Header{Type: "approved", Agent: call.header.Agent, Tool: call.header.Tool, About: number},
		ledger.Body{User: call.body.User, Approval: call.body.Approval, Operator: Approvers[g.skewed(len(Approvers))]},
	}
	switch g.IntN(10) {
	case 0:
		return // nobody answers
	case 1, 2:
		answer.header.Type = "denied"
	}
	g.plan(number+1+g.Int64N(longestWait), answer)
}

// plan gives an entry the first free number from one on.
func (g *generator) plan(number int64, e entry) {
	for g.due[number].header.Type != "" {
		number++
	}
	g.due[number] = e
}
