package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/ledger"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/store"
)

const rules = `version: 1
approval_expiry: 24h
tools:
  issue_refund:
    schema: true
    rules: [{name: small, require: args.amount <= 100, else: ask}]
    limits: [{name: item, sum: args.amount, per: [args.order_id, args.item], max: 149, window: 24h}]
`

// Of each block of records, a real gate makes a few, so that requests, counters and findings grow with the ledger.
const (
	block            = 1000
	requestsPerBlock = 10
	findingsPerBlock = 4
)

const watchedUpTo store.Table[int64] = "watched-up-to"

// grow returns a gate with no chores, which would run while the pages are timed.
func grow(ctx context.Context, location string, size int64) (*gate.Gate, *strings.Replacer) {
	config := gate.Config{State: location}
	g := must(gate.New(must(policy.Load("bench", policy.Options{Text: []byte(rules)})), must(config.OpenState(ctx, location)), config))
	var names *strings.Replacer
	for last := must(g.State().Checkpoint(ctx)).Size; last < size; last = must(g.State().Checkpoint(ctx)).Size {
		request := decide(ctx, g, last)
		if raised := must(g.Watch(ctx)); last == size/2 {
			names = strings.NewReplacer("RECORD", fmt.Sprint(raised[0].Record), "REQUEST", request, "FINDING", raised[0].ID)
		}
		must(0, g.State().Store.Update(ctx, store.Written, func(tx store.Tx) error { return fill(tx, (last/block+1)*block) }))
	}
	o := g.Operator("")
	fmt.Printf("%d records, %d requests, %d counters, %d findings\n", size, len(must(o.Approvals(ctx, false))), len(must(o.Counters(ctx))), len(must(o.Findings(ctx))))
	return g, names
}

// decide returns one of the requests that it made.
func decide(ctx context.Context, g *gate.Gate, serial int64) string {
	refund := func(order, item, amount int) event.Decision {
		id := fmt.Sprintf("%d%02d", serial, order)
		return g.Handle(ctx, &event.Event{
			Type: event.Call, Tool: "issue_refund", Caller: event.Caller{Agent: "support", User: "cust_" + id}, Session: id,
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

// fill appends allowed refunds up to a number, and has the detectors pass over them.
func fill(tx store.Tx, end int64) error {
	header := ledger.Header{Type: "call", Agent: "support", Tool: "issue_refund", Decision: event.Allow, Reason: event.OK, Policy: fmt.Sprintf("%064d", 0)}
	body := ledger.Body{
		User: "cust_402", Session: "hl36bnj6eqcmnjn5ralf5tru6b", Grants: []string{"refund"},
		Arguments: json.RawMessage(`{"order_id":"99281","item":"USB-C Dock","amount":29,"currency":"USD"}`),
	}
	number, err := tx.LastRecord()
	for err == nil && number < end {
		number, err = ledger.Append(tx, header, body)
	}
	return errors.Join(err, watchedUpTo.Put(tx, "", "latest", end))
}
