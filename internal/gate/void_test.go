package gate_test

import (
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestAVoidedCallSupersedesOnlyARequestThatIsStillOpen(t *testing.T) {
	for wait, want := range map[time.Duration]approval.Status{0: approval.Superseded, time.Hour: approval.Expired} {
		f := newFixture(t, `
tools:
  pay: {schema: true, rules: [{name: small, require: args.amount < 10, else: ask, expiry: 10m}]}
`)
		call := callOf("pay", `{"amount":20}`)
		f.answer(f.send(call), approval.Approved)
		allowed := f.event(call)
		allowed.Host.Ticket = new(event.Ticket)
		f.Handle(t.Context(), allowed)
		asked := f.send(call)
		f.advance(wait)
		testkit.Check(t, f.Void(t.Context(), allowed, "it was never sent"))

		request, err := approval.Get(f.View(t.Context()), asked.Approval)
		testkit.Check(t, err)
		search, err := ledger.NewSearch(t.Context(), f.View(t.Context()))
		testkit.Check(t, err)
		superseded, err := search.Find(ledger.Filter{Superseded: true})
		testkit.Check(t, err)
		if request.Status != want || (superseded.Last() == asked.Record) != (want == approval.Superseded) {
			t.Errorf("after %v it is %s, and these are superseded: %v", wait, request.Status, superseded.Numbers())
		}
	}
}
