package gate_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/outside"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

const payOnce = `
tools:
  pay:
    schema: true
    limits: [{name: once, max: 1, release: on-error}]
    marks: {paid: {for: 1h}}
    rules: [{name: even, require: "session.called('erase') != 1"}]
  erase: {schema: true}
  ship: {schema: true, rules: [{name: unpaid, require: "!marked('paid')"}]}
  wire: {schema: true, rules: [{name: small, require: args.amount < 10, else: ask}]}
  read: {schema: true, limits: [{name: few, max: 33}]}
`

// tries sends a call under an id, and checks its verdict. All such calls have one invocation.
func (f *fixture) tries(want event.Verdict, id int, tool string, amount int) event.Decision {
	f.t.Helper()
	d := f.send(fmt.Sprintf(`"id":%d,"invocation":"i",`, id) + callOf(tool, fmt.Sprintf(`{"amount":%d}`, amount)))
	if d.Verdict != want {
		f.t.Fatalf("call %d: got %s, want %s", id, summary(d), want)
	}
	return d
}

func (f *fixture) pauses(id int) {
	f.t.Helper()
	if d := f.send(fmt.Sprintf(`"type":"result","id":%d,"result":"","error":true,"restarted":true`, id)); !d.Allowed() {
		f.t.Fatal(summary(d))
	}
}

func TestAPausedCallStandsUntilItsRepeatIsAllowed(t *testing.T) {
	f := newFixture(t, payOnce)
	f.tries(event.Allow, 1, "pay", 5)
	f.tries(event.Deny, 2, "pay", 5) // it has not paused
	f.pauses(1)
	f = f.reopen(payOnce)
	f.tries(event.Deny, 3, "pay", 6)
	f.tries(event.Allow, 4, "erase", 0)
	f.tries(event.Deny, 5, "pay", 5) // a rule refuses the repeat
	f.tries(event.Allow, 6, "erase", 0)
	f.tries(event.Deny, 7, "pay", 6)
	f.tries(event.Deny, 8, "ship", 0)
	f.tries(event.Allow, 9, "pay", 5)
	f.tries(event.Deny, 10, "pay", 5)
	f.tries(event.Deny, 11, "ship", 0)
	f.replaysAlike()
}

func TestOnlyOneOfManyRepeatsReplacesAPausedCall(t *testing.T) {
	f := newFixture(t, payOnce)
	f.tries(event.Allow, 1, "pay", 5)
	f.pauses(1)
	verdicts := make(chan string)
	for range 8 {
		go func() { verdicts <- string(f.send(`"invocation":"i",` + callOf("pay", `{"amount":5}`)).Verdict) }()
	}
	var all string
	for range 8 {
		all += <-verdicts + " "
	}
	if strings.Count(all, "allow") != 1 {
		t.Error(all)
	}
}

func TestAPausedCallsApprovalCoversOnlyItsRepeat(t *testing.T) {
	f := newFixture(t, payOnce)
	f.answer(f.tries(event.Ask, 1, "wire", 20), approval.Approved)
	f.tries(event.Allow, 2, "wire", 20)
	f.pauses(2)
	f.tries(event.Ask, 3, "wire", 21)
	f.tries(event.Allow, 4, "wire", 20)
	f.pauses(4)
	f.tries(event.Allow, 5, "wire", 20)
	f.tries(event.Ask, 6, "wire", 20)
}

func TestAnIdenticalCallTakesNothingFromAnotherThatHasPaused(t *testing.T) {
	f := newFixture(t, payOnce)
	f.tries(event.Allow, 1, "pay", 5)
	f.pauses(1)
	f.answer(f.tries(event.Ask, 2, "wire", 20), approval.Approved)
	f.tries(event.Allow, 3, "wire", 20)
	f.pauses(3)
	for _, other := range []string{`"invocation":"other",`, ""} {
		f.expect("deny limit_exceeded once", other+callOf("pay", `{"amount":5}`))
		f.expect("ask rule_failed small", other+callOf("wire", `{"amount":20}`))
	}
	f.tries(event.Allow, 4, "pay", 5)
	f.tries(event.Allow, 5, "wire", 20)
}

func TestAPauseMakesFactsStaleForAllButItsRepeat(t *testing.T) {
	f := newFixture(t, `
facts: {order: {from: [get_order, amend_order], key: result.id}}
rules: [{name: r, tools: [amend_order, refund], require: "args.amount <= facts.order['1'].total"}]
tools: {"*": {schema: true}}`)
	f.learn("get_order", `{}`, `"result":{"id":"1","total":100}`)
	f.tries(event.Allow, 1, "amend_order", 5)
	f.pauses(1)
	f.tries(event.Deny, 2, "refund", 5)
	f.tries(event.Deny, 3, "amend_order", 6)
	f.tries(event.Allow, 4, "amend_order", 5)
	f.pauses(4)
	f.tries(event.Deny, 5, "refund", 5)
	f.learn("get_order", `{}`, `"result":{"id":"1","total":100}`)
	f.tries(event.Allow, 6, "refund", 5)
}

func TestAnApprovalThatWasUsedInTimeOutlastsAPause(t *testing.T) {
	f := newFixture(t, `
tools:
  wire:
    schema: true
    limits: [{name: once, max: 1}]
    rules: [{name: small, require: args.amount < 10, else: ask, expiry: 1h}]`)
	f.answer(f.tries(event.Ask, 1, "wire", 20), approval.Approved)
	f.advance(2 * time.Hour)
	f.answer(f.tries(event.Ask, 2, "wire", 20), approval.Approved) // the first was not used in time
	f.tries(event.Allow, 3, "wire", 20)
	f.pauses(3)
	f.advance(2 * time.Hour)
	f.tries(event.Allow, 4, "wire", 20)
	f.tries(event.Deny, 5, "wire", 20)
}

func TestOneChargeCoversThreeRestarts(t *testing.T) {
	f := newFixture(t, payOnce)
	for id := range 4 {
		f.tries(event.Allow, id, "pay", 5)
		f.pauses(id)
	}
	f.tries(event.Deny, 4, "pay", 5)
}

func TestARepeatThatChargesAnotherCounterReplacesNothing(t *testing.T) {
	f := newFixture(t, `
tools:
  next: {schema: true}
  pay: {schema: true, limits: [{name: once, max: 1, per: "session.called('next') == 1"}]}
`)
	f.tries(event.Allow, 1, "pay", 5)
	f.pauses(1)
	f.tries(event.Allow, 2, "next", 0)
	f.tries(event.Allow, 3, "pay", 5)
	f.tries(event.Allow, 4, "next", 0)
	f.tries(event.Deny, 5, "pay", 6) // the first counter is still charged
	f.tries(event.Allow, 6, "pay", 5)
}

func TestTheOldestOfTooManyPausedCallsStaysCharged(t *testing.T) {
	f := newFixture(t, payOnce)
	for id := range 33 {
		f.tries(event.Allow, id, "read", id)
		f.pauses(id)
	}
	f.tries(event.Deny, 40, "read", 0)
	f.tries(event.Allow, 41, "read", 1)
}

// replaysAlike checks that a replay of the ledger decides each call as the gate did.
func (f *fixture) replaysAlike() {
	h, err := gate.OpenHistory(f.t.Context(), f.Policy, gate.Config{Connect: outside.Offline})
	testkit.Check(f.t, err)
	defer h.Close()
	testkit.Check(f.t, ledger.Each(f.t.Context(), f.View(f.t.Context()), 0, func(r *ledger.Record) error {
		d, err := h.Relive(f.t.Context(), r)
		if d != nil && d.Verdict != r.Decision {
			f.t.Errorf("record %d is replayed as %s", r.Number, summary(*d))
		}
		return err
	}))
}
