package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/tollbar/tollbar/bench/kit"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/limit"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/testing/traffic"
)

const rules = `version: 1
approval_expiry: 24h
tools:
  issue_refund:
    schema: true
    rules: [{name: small, require: args.amount <= 100, else: ask}]
    limits: [{name: item, sum: args.amount, per: [args.order_id, args.item], max: 149, window: 24h}]
`

// Both ledgers cover the same span. For each block of records a real gate makes a few, so that requests, counters and
// findings grow with the ledger.
const (
	span             = 29 * 24 * time.Hour
	block            = 1000
	gateRecords      = 30 // at most, for each block
	requestsPerBlock = 10
	findingsPerBlock = 4
)

// open returns a gate with no chores, which would run while the pages are timed, and what stands for the capitals in
// a page's path. It grows the state unless an earlier run did.
func open(ctx context.Context, location string, size int64) (*gate.Instance, *strings.Replacer) {
	config := gate.Config{State: location}
	g := kit.Must(gate.New(kit.Must(policy.Load("bench", policy.Options{Text: []byte(rules)})),
		kit.Must(config.OpenState(ctx, location)), config))
	file := location + ".names"
	if kit.Must(g.View(ctx).LastRecord()) < size {
		kit.Must(0, os.WriteFile(file, []byte(strings.Join(grow(ctx, g, size), "\n")), 0o600))
	}
	kit.Must(0, ledger.Index(ctx, ctx, g.State().Store))
	kit.Must(0, limit.IndexKeys(ctx, g.State().Store))
	fullest, _, err := limit.Fullest(g.View(ctx), nil, limit.Query{Count: 1})
	kit.Must(0, err)
	names := strings.Split(string(kit.Must(os.ReadFile(file))), "\n")
	return g, strings.NewReplacer(append(names, "COUNTER", fullest[0].Key, "POLICY", g.Policy.Digest)...)
}

// grow fills a state, and returns each of the capitals with its value.
func grow(ctx context.Context, g *gate.Instance, size int64) (names []string) {
	s, blocks, start := g.State().Store, size/block, time.Now().Add(-span)
	last := func() int64 { return kit.Must(g.View(ctx).LastRecord()) }
	rare := ledger.Header{Type: "call", Agent: "support", Tool: "close_account", Decision: event.Deny, Rule: "never"}
	kit.Must(0, s.Update(ctx, store.Written, func(tx store.Tx) error {
		_, err := ledger.Append(traffic.At(tx, start), rare, ledger.Body{User: "rare", Session: "rare"})
		return err
	}))
	// Both ledgers end with the same mix of records, since a finding's preview replays the latest ones.
	const lastBlocks, perBlock = small / block, block - gateRecords
	fill := func(from, count int64) {
		perStep := span / time.Duration(blocks)
		kit.Must(0, traffic.Fill(ctx, s, traffic.Options{
			Records: count * perBlock, Start: start.Add(perStep * time.Duration(from)),
			Span: perStep * time.Duration(count),
		}))
		kit.Fill(s, last()) // which spares the detectors those records
	}
	fill(0, blocks-lastBlocks)
	for serial := range blocks {
		if serial == blocks-lastBlocks {
			fill(serial, lastBlocks)
		}
		request := decide(ctx, g, serial)
		if raised := kit.Must(g.Watch(ctx)); serial == blocks/2 {
			names = []string{"REQUEST", request, "FINDING", raised[0].ID}
		}
	}
	kit.Fill(s, max(size, last()))
	kit.Must(g.State().Checkpoint(ctx))
	kit.Must(0, ledger.Index(ctx, ctx, s))

	middle := start.Add(span / 2)
	call := approvedCall(kit.Must(ledger.NewSearch(ctx, g.View(ctx))), middle)
	return append(names, "RECORD", fmt.Sprint(call.Number), "SESSION", call.Session,
		"SINCE", middle.UTC().Format(time.RFC3339), "UNTIL", middle.Add(span/4).UTC().Format(time.RFC3339))
}

// approvedCall returns the first approved call after a time whose session has 80 to 100 records, so that both ledgers'
// pages show about as much.
func approvedCall(search *ledger.Search, since time.Time) *ledger.Record {
	for rest := kit.Must(search.Find(ledger.Filter{Since: since, Answer: "approved"})); ; rest = rest.After(
		rest.First()) {
		calls, _, err := rest.Oldest(1).Records()
		kit.Must(0, err)
		if size := kit.Must(search.InSession(calls[0])).Count(); size >= 80 && size <= 100 {
			return calls[0]
		}
	}
}

// decide returns one of the requests that it made.
func decide(ctx context.Context, g *gate.Instance, serial int64) string {
	refund := func(order, item, amount int) event.Decision {
		id := fmt.Sprintf("%d%02d", serial, order)
		return g.Handle(ctx, &event.Event{
			Type: event.Call, Tool: "issue_refund", Caller: event.Caller{Agent: "support", User: "cust_" + id},
			Session:   id,
			Arguments: fmt.Appendf(nil, `{"order_id":%q,"item":"Item %d","amount":%d}`, id, item, amount),
		})
	}
	var calls sync.WaitGroup
	defer calls.Wait()
	for order := range findingsPerBlock {
		calls.Go(func() {
			for item := range 5 {
				refund(order, item, 20)
			}
		})
	}
	for order := range requestsPerBlock - 1 {
		calls.Go(func() { refund(findingsPerBlock+order, 0, 120) })
	}
	return refund(99, 0, 120).Approval
}
