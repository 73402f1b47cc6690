package gate_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/state/limit"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

const (
	oneDay  = 24 * time.Hour
	payment = `"tool":"pay","arguments":{"card":"4111111111111111"}`
	spent   = "deny limit_exceeded few"
)

func limitedTo(most int, window string) string {
	return fmt.Sprintf(`tools: {pay: {schema: {type: object, properties: {card: {}}}, limits: [{name: few, per: args.card, max: %d%s}]}}`, most, window)
}

// sweepAfter lets days pass, one at a time so that none is a leap of the clock, and returns what a sweep leaves of the limits.
func (f *fixture) sweepAfter(days int) string {
	for range days {
		f.advance(oneDay)
		testkit.Check(f.t, store.Probe(f.t.Context(), f.Store()))
	}
	testkit.Check(f.t, f.Sweep(f.t.Context()))
	var left []int
	for _, table := range []string{"counters", "charges", "counter_aliases"} {
		rows, err := f.Store().View(f.t.Context()).Select(store.Query{Table: table, OrderBy: "id", Limit: 10_000})
		testkit.Check(f.t, err)
		left = append(left, len(rows))
	}
	return fmt.Sprint(left)
}

func (f *fixture) expectLeft(days int, want string) {
	f.t.Helper()
	if got := f.sweepAfter(days); got != want {
		f.t.Errorf("the counters, charges and aliases are %s, not %s", got, want)
	}
}

func TestChargesAreSweptAndThenTheirCounter(t *testing.T) {
	testkit.Slow(t)
	f := newFixture(t, limitedTo(1100, ", window: 2d"))
	testkit.Check(t, f.StopChores())
	f.allow(1100, payment)
	f.expectLeft(8, "[1 1100 1]")
	f.allow(1, payment)
	f.expectLeft(2, "[1 1 1]")
	if all, err := limit.List(f.Store().View(t.Context()), nil); err != nil || all[0].Used != "0" {
		t.Errorf("got %+v, %v", all, err)
	}
	f.expectLeft(8, "[0 0 0]")
	f.allow(1, payment)
}

func TestASweepLeavesWhatCanStillCount(t *testing.T) {
	for name, change := range map[string]func(*fixture) *fixture{
		"a longer window": func(f *fixture) *fixture { return f.reopen(limitedTo(1, ", window: 30d")) },
		"no window":       func(f *fixture) *fixture { return f.reopen(limitedTo(1, "")) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, limitedTo(1, ", window: 1h"))
			f.allow(1, payment)
			wider := change(f)
			f.expectLeft(20, "[1 1 1]")
			wider.expect(spent, payment)
		})
	}
	for _, ahead := range []time.Duration{6 * oneDay, 400 * oneDay} {
		t.Run(fmt.Sprint("a clock that was ahead by ", ahead), func(t *testing.T) {
			f := newFixture(t, limitedTo(1, ", window: 1h"))
			f.allow(1, payment)
			f.advance(ahead)
			f.expectLeft(0, "[1 1 1]")
			f.advance(-ahead)
			f.expect(spent, payment)
		})
	}
}

// A limit that has become exact starts each counter from the folded one. It must not do so twice.
func TestASweepDoesNotUndoARelease(t *testing.T) {
	const call = `"tool":"pay","arguments":{"card":"Gift"}`
	folded := newFixture(t, limitedTo(1, ", window: 30d"))
	folded.allow(1, call)
	f := folded.reopen(limitedTo(1, ", window: 30d, exact: true"))
	testkit.Check(t, f.StopChores())
	f.expect(spent, call)
	seededID := store.Digest([]any{"pay/few", []any{"Gift"}})
	seeded, _, err := limit.Find(f.Store().View(t.Context()), nil, seededID)
	testkit.Check(t, err)
	testkit.Check(t, f.Operator("").Release(t.Context(), seeded, 0))
	f.sweepAfter(1)
	f.allow(1, call)
}
