//go:build unix

// Watch measures what the detectors add to a durable decision. Two gates take
// turns, one of them with `watch: false`. Each turn ends when the detectors
// have caught up, so all of their work is counted.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/tollbar/tollbar/bench/kit"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
)

const rules = `
version: 1
tools:
  verify_order: {schema: true}
  issue_refund:
    schema: {type: object, required: [order_id, amount], properties: {order_id: {type: string}, amount: {type: number}}}
    rules: [{name: cap, require: args.amount <= 100}]
    limits: [{name: order-total, per: args.order_id, sum: args.amount, max: 149}]
`

var (
	turns   = flag.Int("turns", 40, "of each gate")
	calls   = flag.Int("calls", 500, "in a turn")
	callers = flag.Int("callers", 1, "at once")
)

func main() {
	flag.Parse()
	ctx, dir := context.Background(), kit.Must(os.MkdirTemp("", "watch"))
	defer os.RemoveAll(dir)
	names := []string{"watch: false", "watch: {}"}
	var gates [2]*gate.Instance
	for i, name := range names {
		p := kit.Must(policy.Load("policy", policy.Options{Text: []byte(rules + name)}))
		gates[i] = kit.Must(gate.Open(ctx, p, gate.Config{State: filepath.Join(dir, fmt.Sprint(i))}))
		defer gates[i].Close()
	}
	var elapsed, busy [2]time.Duration
	var ratios []float64
	for turn := range *turns {
		var took [2]time.Duration
		for _, i := range []int{turn % 2, 1 - turn%2} {
			start, before := time.Now(), kit.CPUTime()
			decide(ctx, gates[i], turn**calls)
			kit.Must(gates[i].Watch(ctx))
			took[i] = time.Since(start)
			elapsed[i], busy[i] = elapsed[i]+took[i], busy[i]+kit.CPUTime()-before
		}
		ratios = append(ratios, float64(took[1])/float64(took[0]))
	}
	each := time.Duration(*turns * *calls)
	for i, name := range names {
		fmt.Printf("%-13s %5d µs a decision, %4d µs of processor\n",
			name, (elapsed[i] / each).Microseconds(), (busy[i] / each).Microseconds())
	}
	fmt.Printf("%+.1f%% in all, %+.1f%% in the median turn, %+.1f%% of processor\n",
		100*(float64(elapsed[1])/float64(elapsed[0])-1), 100*(kit.Median(ratios)-1),
		100*(float64(busy[1])/float64(busy[0])-1))
}

// decide looks up and refunds orders, five to a session. Each is new, so the detectors store a memory for each.
func decide(ctx context.Context, g *gate.Instance, first int) {
	var all sync.WaitGroup
	for caller := range *callers {
		all.Go(func() {
			for n := first + caller; n < first+*calls; n += *callers {
				e := &event.Event{
					Type: event.Call, ID: event.StringID(fmt.Sprint(n)), Session: fmt.Sprint(n / 10),
					Caller: event.Caller{Agent: "support", User: fmt.Sprint("user-", n/10)},
					Tool:   "verify_order", Arguments: fmt.Appendf(nil, `{"order_id":"%d"}`, n/2),
				}
				if n%2 == 1 {
					e.Tool, e.Arguments = "issue_refund", fmt.Appendf(nil, `{"order_id":"%d","amount":20}`, n/2)
				}
				if d := g.Handle(ctx, e); !d.Allowed() {
					log.Fatal(d.Message)
				}
			}
		})
	}
	all.Wait()
}
