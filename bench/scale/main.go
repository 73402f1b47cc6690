// Scale compares a durable decision on a small gate with one on a large gate, in
// four ways. The two take turns, one decision each, so that the machine's load falls on both.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tollbar/tollbar/bench/kit"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
)

const (
	refundTool = `
  refund_%d:
    schema: {type: object, required: [order_id, amount], properties: {order_id: {type: string}, amount: {type: number}}}
    rules: [{name: small, require: args.amount <= 149}]
    limits: [{name: daily, sum: args.amount, per: caller.user, max: 1e12, window: 24h}]`

	// Its rule reads all that a session keeps.
	sessionPolicy = `
facts: {order: {from: look_up, key: result.id}}
tools:
  look_up: {schema: true, trust: [result.id]}
  refund:
    schema: true
    rules:
      - name: known
        require: facts.order[args.order_id].total > 0 && trusted(args.order_id) && trusted(args.to, "user") && session.called("look_up") > 0`
)

var (
	ctx = context.Background()
	dir string
	ids atomic.Int64
)

func main() {
	dir = kit.Must(os.MkdirTemp("", "scale"))
	defer os.RemoveAll(dir)
	compare("tools", 10, 1000, 3000, withTools)
	compare("records", 1000, 1_000_000, 300, withRecords)
	compare("charges in the window", 1000, 100_000, 300, withCharges)
	compare("calls into a session", 10, 1000, 200, atCall)
}

// A side makes its next call ready.
type side struct {
	*gate.Instance
	next func() *event.Event
}

func compare(what string, small, large, rounds int, build func(size int) side) {
	sides := [2]side{build(small), build(large)}
	var times [2][]time.Duration
	for round := range rounds {
		calls := [2]*event.Event{sides[0].next(), sides[1].next()}
		for _, i := range []int{round % 2, 1 - round%2} {
			start := time.Now()
			send(sides[i].Instance, calls[i])
			times[i] = append(times[i], time.Since(start))
		}
	}
	few, many := kit.Median(times[0]), kit.Median(times[1])
	fmt.Printf("%-22s %5d: %4d µs  %8d: %4d µs  %.2f x\n", what, small, few.Microseconds(), large, many.Microseconds(),
		float64(many)/float64(few))
	kit.Must(0, sides[0].Close())
	kit.Must(0, sides[1].Close())
}

func open(text string) *gate.Instance {
	p := kit.Must(policy.Load("policy", policy.Options{Text: []byte("version: 1\n" + text)}))
	return kit.Must(gate.Open(ctx, p, gate.Config{State: kit.Must(os.MkdirTemp(dir, ""))}))
}

func send(g *gate.Instance, e *event.Event) {
	if d := g.Handle(ctx, e); !d.Allowed() {
		log.Fatal(d.Message)
	}
}

func call(session, tool, arguments string, values ...any) *event.Event {
	return &event.Event{
		Type: event.Call, ID: event.StringID(fmt.Sprint(ids.Add(1))), Session: session, Caller: event.Caller{
			Agent: "support", User: "cust_402",
		},
		Tool: tool, Arguments: fmt.Appendf(nil, arguments, values...),
	}
}

// withTools has one session go round all the tools, each of which has been called before.
func withTools(count int) side {
	var tools strings.Builder
	for i := range count {
		fmt.Fprintf(&tools, refundTool, i)
	}
	var made atomic.Int64
	s := side{open("tools:" + tools.String()), func() *event.Event {
		n := made.Add(1)
		return call("s", fmt.Sprint("refund_", n%int64(count)), `{"order_id":"%d","amount":29}`, n)
	}}
	s.prepare(1000)
	return s
}

// prepare makes calls, many at once, and lets the chores catch up with them.
func (s side) prepare(calls int) {
	const callers = 100
	var all sync.WaitGroup
	for range callers {
		all.Go(func() {
			for range calls / callers {
				send(s.Instance, s.next())
			}
		})
	}
	all.Wait()
	kit.Must(s.Watch(ctx))
	kit.Must(s.State().Checkpoint(ctx))
}

func withRecords(count int) side {
	s := withTools(1)
	for end := 2000; end <= count; end += 1000 {
		kit.Fill(s.State().Store, int64(end))
	}
	s.prepare(0)
	return s
}

func withCharges(count int) side {
	s := withTools(1)
	s.prepare(count - 1000)
	return s
}

// atCall has the user speak before every tenth call, and every other call give a fact.
func atCall(number int) side {
	g := open(sessionPolicy)
	session, made := 0, 0
	step := func() *event.Event {
		name, order := fmt.Sprint(session), made
		if made%10 == 0 {
			text := fmt.Sprintf("Please refund order %d, which came broken, "+
				"and send the receipt to buyer%d@example.com. Thank you.", order, order)
			send(g, &event.Event{
				Type: event.Prompt, Session: name, Caller: event.Caller{Agent: "support", User: "cust_402"}, Text: text,
			})
		}
		lookUp := call(name, "look_up", `{"id":"%d"}`, order)
		send(g, lookUp)
		lookUp.Type, lookUp.Result = event.Result, fmt.Appendf(nil, `{"id":"A%d","total":29}`, order)
		send(g, lookUp)
		made += 2
		return call(name, "refund", `{"order_id":"A%d","to":"buyer0@example.com"}`, order)
	}
	return side{g, func() *event.Event {
		if made >= number+number/5 { // a new session takes over, so that the count stays near the number
			session, made = session+1, 0
		}
		for made < number-2 {
			send(g, step())
		}
		return step()
	}}
}
