//go:build linux

package faults

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/permit"
)

const (
	clients    = 6
	budget     = 100
	bankPolicy = `
version: 1
ledger: {checkpoint_every: 100ms, %s}
tools:
  pay: {schema: true, permit: true, limits: [{name: budget, sum: args.amount, per: args.account, max: 100}]}
  wire: {schema: true, permit: true, ask: true, approvers: [user]}
  block: {schema: true, permit: true, marks: {blocked: {per: args.vendor, for: 48h}}}
  ship: {schema: true, permit: true, rules: [{require: '!marked("blocked", args.vendor)'}]}`
)

// sender takes an event to some gate. The decision has no verdict if no answer came.
type sender func(dice *rand.Rand, key, body string) event.Decision

// bank is a site with clients that race for budgets, approvals and marks, and a service that spends their
// permits.
type bank struct {
	*site
	token   string
	archive string // the folder of its archives, if it prunes
	keys    *permit.Keys
	service *sql.DB

	turns, answers, allows, outages, losses atomic.Int64
	blocked                                 atomic.Int64 // calls that a mark stopped
	stop                                    func()

	mu      sync.Mutex
	allowed map[string][]event.Decision // by the event's id
	heard   map[string]int              // by verdict
	spent   map[string]int              // by permit
	resent  int                         // permits that came again and were refused
}

func newBank(t *testing.T, state string) *bank { return newPruningBank(t, state, "") }

// newPruningBank makes a bank that moves each record into a folder soon after it is written, unless the folder is "".
func newPruningBank(t *testing.T, state, archive string) *bank {
	retention := ""
	if archive != "" {
		retention = fmt.Sprintf("keep: 500ms, archive: %q", archive)
	}
	b := &bank{
		site: newSite(t, fmt.Sprintf(bankPolicy, retention), state), archive: archive,
		allowed: map[string][]event.Decision{}, heard: map[string]int{}, spent: map[string]int{},
	}
	b.token = b.run("tokens create --role host --agent teller --user ada")
	b.run("keys add --agent teller")
	var err error
	b.keys, err = permit.ParseKeys([]byte(b.run("keys jwks")))
	testkit.Check(t, err)
	b.service, err = sql.Open("sqlite", ":memory:")
	testkit.Check(t, err)
	t.Cleanup(func() { b.service.Close() })
	b.service.SetMaxOpenConns(1)
	_, err = b.service.Exec(permit.Schema)
	testkit.Check(t, err)
	return b
}

// overHTTP sends to the server that pick names, if it names one.
func (b *bank) overHTTP(pick func(*rand.Rand) string) sender {
	return func(dice *rand.Rand, key, body string) (d event.Decision) {
		url := pick(dice)
		for tries := 0; url == "" && tries < 100; tries++ {
			time.Sleep(time.Millisecond)
			url = pick(dice)
		}
		if url != "" {
			_, answer, _ := strings.Cut(testkit.Request(http.DefaultClient, "POST", url+"/v1/events", b.token, body, "Idempotency-Key", key), " ")
			json.Unmarshal([]byte(answer), &d)
		}
		return d
	}
}

// load runs the clients until b.stop.
func (b *bank) load(send sender) {
	ctx, cancel := context.WithCancel(b.t.Context())
	var running sync.WaitGroup
	for range clients {
		c := client{b, ctx, b.dice(), b.dice(), send}
		running.Go(func() {
			for ctx.Err() == nil {
				c.turn()
			}
		})
	}
	b.stop = func() {
		cancel()
		running.Wait()
	}
	b.t.Cleanup(b.stop)
}

// await waits for a count to go up by so much.
func (b *bank) await(what string, count *atomic.Int64, more int) {
	b.t.Helper()
	for target := count.Load() + int64(more); count.Load() < target; {
		before := count.Load()
		testkit.Eventually(b.t, what, func() bool { return count.Load() > before })
	}
}

type client struct {
	*bank
	ctx          context.Context
	dice, routes *rand.Rand
	send         sender
}

// turn moves on to new accounts, orders and vendors as it goes, so that each keeps being fought over.
func (c client) turn() {
	n := c.turns.Add(1)
	if c.dice.IntN(3) == 0 {
		tool := []string{"ship", "ship", "block"}[c.dice.IntN(3)]
		c.deliver(fmt.Sprint(tool, "-", n), fmt.Sprintf(`"tool":%q,"arguments":{"vendor":%d}`, tool, n/16))
	}
	if c.dice.IntN(3) > 0 {
		c.deliver(fmt.Sprint("pay-", n), fmt.Sprintf(`"tool":"pay","arguments":{"account":%d,"amount":%d}`, n/16, 1+c.dice.IntN(40)))
		return
	}
	wire := fmt.Sprintf(`"tool":"wire","arguments":{"order":%d}`, n/8)
	if d := c.deliver(fmt.Sprint("ask-", n), wire); d.Verdict == event.Ask {
		c.deliver(fmt.Sprint("confirm-", n), fmt.Sprintf(`"type":"confirm","approval":%q,"approved":true`, d.Approval))
		c.deliver(fmt.Sprint("wire-", n), wire)
		c.deliver(fmt.Sprint("again-", n), wire)
	}
}

// deliver may give up after a failure, or try again under the same key. It also repeats some that it has heard.
func (c client) deliver(id, fields string) (d event.Decision) {
	persists, repeats := c.dice.IntN(2) == 0, c.dice.IntN(4) == 0
	for c.ctx.Err() == nil {
		d = c.send(c.routes, id, fmt.Sprintf(`{"id":%q,%s}`, id, fields))
		switch {
		case d.Verdict == "":
			c.losses.Add(1)
		case d.Reason == event.Unavailable && d.Verdict == event.Deny:
			c.outages.Add(1)
		default:
			if c.hear(id, d); !repeats {
				return d
			}
			repeats = false
			continue
		}
		if time.Sleep(2 * time.Millisecond); !persists {
			break
		}
	}
	return d
}

func (b *bank) hear(id string, d event.Decision) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.answers.Add(1)
	if d.Tool == "" { // a confirmation
		return
	}
	if d.Tool == "ship" && d.Reason == event.RuleFailed {
		b.blocked.Add(1)
	}
	if b.heard[string(d.Verdict)]++; d.Verdict != event.Allow {
		return
	}
	b.allows.Add(1)
	b.allowed[id] = append(b.allowed[id], d)
	switch permitID, err := b.spend(d); {
	case err == nil:
		b.spent[permitID]++
	case errors.Is(err, permit.ErrRefused) && b.spent[permitID] > 0:
		b.resent++
	default:
		b.t.Errorf("the permit of %s: %v", id, err)
	}
}

func (b *bank) spend(d event.Decision) (id string, err error) {
	p, err := b.keys.Verify(d.Permit, d.Tool)
	if err != nil {
		return "", err
	}
	tx, err := b.service.Begin()
	if err != nil {
		return p.ID, err
	}
	defer tx.Rollback()
	if err := p.Spend(context.Background(), tx, permit.Write{Arguments: d.Arguments}); err != nil {
		return p.ID, err
	}
	return p.ID, tx.Commit()
}
