package gate_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/state/limit"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// countingView counts the rows that searches read.
type countingView struct {
	store.View
	rows int
}

func (v *countingView) Select(q store.Query) ([]store.Entry, error) {
	rows, err := v.View.Select(q)
	v.rows += len(rows)
	return rows, err
}

// checkFullest holds two pages of the fullest counters against all of them, and returns the rows that the first read.
func (f *fixture) checkFullest() (rows int) {
	f.t.Helper()
	state := &countingView{View: f.View(f.t.Context())}
	inForce, err := f.LimitsInForce(f.t.Context())
	testkit.Check(f.t, err)
	all, err := limit.List(state, inForce)
	testkit.Check(f.t, err)
	percents := func(counters []limit.Counter) (list []int) {
		for _, c := range counters {
			list = append(list, map[bool]int{false: c.Percent(), true: -1}[c.Removed])
		}
		return list
	}
	want := percents(all)
	slices.Sort(want)
	slices.Reverse(want)
	first, _, err := limit.Fullest(state, inForce, limit.Query{Count: 5})
	testkit.Check(f.t, err)
	rows = state.rows
	rest, hasMore, err := limit.Fullest(state, inForce, limit.Query{Offset: 5, Count: len(all) - 5})
	testkit.Check(f.t, err)
	if got := percents(slices.Concat(first, rest)); hasMore || !slices.Equal(got, want) {
		f.t.Errorf("got %v, want %v", got, want)
	}
	return rows
}

func TestTheFullestCountersAreFoundWithoutReadingTheOthers(t *testing.T) {
	const cards = 250
	under := func(fixed, varying string) string {
		return fmt.Sprintf(`tools: {pay: {schema: true, limits: [{per: args.card, sum: args.n, %s}, {per: [args.card, 1], sum: args.n, %s}]}}`, fixed, varying)
	}
	f := newFixture(t, under("name: a, max: 100, window: 2h", "name: b, max: args.cap, window: 2h"))
	random := rand.New(rand.NewPCG(1, 2))
	pay := func(card, most int) {
		f.expect("allow", callOf("pay", fmt.Sprintf(`{"card":%d,"n":%d,"cap":%d}`, card, 1+random.IntN(most), 100+card)))
	}
	for card := range cards {
		pay(card, 90)
	}
	f.advance(90 * time.Minute)
	for card := range 20 {
		pay(card, 10)
	}
	checkQuick := func(when string) {
		t.Helper()
		f.checkFullest()
		inForce, err := f.LimitsInForce(t.Context())
		testkit.Check(t, err)
		testkit.Check(t, limit.Rerank(t.Context(), f.Store(), inForce))
		if rows := f.checkFullest(); rows > cards/4 {
			t.Errorf("%s, %d rows were read", when, rows)
		}
	}
	checkQuick("at first")
	f.advance(time.Hour)
	checkQuick("once most charges have left the window")
	f = f.reopen(under("name: renamed, max: 95, window: 1d", "name: b, max: 400, window: 2h"))
	checkQuick("under a longer window, and a max that no longer varies")
	f = f.reopen(`tools: {pay: {schema: true}}`)
	checkQuick("with no limits")
}
