package ledger_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/internal/testing/traffic"
)

// busyBook has 1,300 records, in two full segments and part of a third. The user "rare" has records 300 and 1,290.
func busyBook(t *testing.T) *book {
	ledger.UseSmallSegments(t)
	b := newBook(t)
	b.grow(299).add(ledger.Header{Type: "call", Rule: "r"}, ledger.Body{User: "rare"})
	b.grow(1289).add(ledger.Header{Type: "call", Rule: "r"}, ledger.Body{User: "rare"})
	return b.grow(1300)
}

func (b *book) add(h ledger.Header, body ledger.Body) (number int64) {
	b.update(func(tx store.Tx) (err error) {
		number, err = ledger.Append(tx, h, body)
		return err
	})
	return number
}

func (b *book) index() { testkit.Check(b.t, ledger.Index(b.t.Context(), b.t.Context(), b.Store)) }

func (b *book) find(f ledger.Filter) string {
	return fmt.Sprint(must(newSearch(b.t, b.Store).Find(f)).Numbers())
}

// indexedCallers returns the users whose names are in the rows of the first segment's index.
func (b *book) indexedCallers() (all []string) {
	type row struct {
		Value string `json:"value"`
	}
	rows := store.Table[row]{Name: "record_terms", Parent: "record_segments"}
	testkit.Check(b.t, rows.EachUnder(b.view(), "0", string(ledger.ByCaller), func(_ string, r row) { all = append(all, r.Value) }))
	return all
}

// countedView counts the records that are read in turn.
type countedView struct {
	store.View
	read int
}

func (v *countedView) Records(after int64, limit int) ([]store.Record, error) {
	page, err := v.View.Records(after, limit)
	v.read += len(page)
	return page, err
}

func TestASearchReadsOnlyTheRecordsThatTheIndexLacks(t *testing.T) {
	b := busyBook(t)
	b.index()
	b.grow(1305).index() // too few for a step
	view := &countedView{View: b.view()}
	found := must(must(ledger.NewSearch(t.Context(), view)).Find(ledger.Filter{User: "rare", Since: time.Unix(1, 0)}))
	if got := fmt.Sprint(found.Numbers()); got != "[300 1290]" || view.read != 5 {
		t.Errorf("got %s after %d reads", got, view.read)
	}
}

func TestBriefStepsCatchUp(t *testing.T) {
	b := busyBook(t)
	for want := range int64(5) {
		testkit.Check(t, ledger.Index(t.Context(), ended(t), b.Store))
		if got := must(ledger.IndexedRecords(b.view())); got != (want+1)*256 || b.find(ledger.Filter{User: "rare"}) != "[300 1290]" {
			t.Errorf("step %d covers %d records, and finds %s", want+1, got, b.find(ledger.Filter{User: "rare"}))
		}
	}
}

func ended(t *testing.T) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	return ctx
}

func TestErasureClearsTheIndexAtOnce(t *testing.T) {
	b := busyBook(t)
	b.index()
	if !slices.Contains(b.indexedCallers(), "rare") || b.find(ledger.Filter{User: "rare"}) != "[300 1290]" {
		t.Fatal("the user was never indexed")
	}
	erase(t, b.Store, 300)
	for range 2 {
		got := b.find(ledger.Filter{User: "rare"}) + b.find(ledger.Filter{Rule: "r"})
		if slices.Contains(b.indexedCallers(), "rare") || got != "[1290][300 1290]" {
			t.Errorf("got %s, with %q in the index", got, b.indexedCallers())
		}
		b.index()
	}
}

func TestASearchMissesNothingWhenItsRowsAreClearedMeanwhile(t *testing.T) {
	b := busyBook(t)
	b.index()
	forTerms, forTimes := newSearch(t, b.Store), newSearch(t, b.Store)
	erase(t, b.Store, 5)
	rare := must(forTerms.Find(ledger.Filter{User: "rare"}))
	all := must(forTimes.Periods([]time.Time{{}, time.Now().AddDate(900, 0, 0)}))[0]
	if rare.Count() != 2 || all.Count() != 1300 {
		t.Errorf("got %v, and %d records in all", rare.Numbers(), all.Count())
	}
}

// interrupted is a store in which something happens just before each change.
type interrupted struct {
	store.Store
	before func()
}

func (s interrupted) Update(ctx context.Context, d store.Durability, change func(store.Tx) error, _ ...store.Plan) error {
	s.before()
	return s.Store.Update(ctx, d, change)
}

func TestTermsThatWereReadBeforeAnErasureAreNotStored(t *testing.T) {
	b := busyBook(t)
	testkit.Check(t, ledger.Index(t.Context(), ended(t), b.Store)) // the first block
	testkit.Check(t, ledger.Index(t.Context(), ended(t), interrupted{b.Store, func() { erase(t, b.Store, 300) }}))
	b.index()
	if got := b.find(ledger.Filter{User: "rare"}); got != "[1290]" || slices.Contains(b.indexedCallers(), "rare") {
		t.Errorf("got %s, with %q in the index", got, b.indexedCallers())
	}
}

func TestAListingPassesOverNoDamagedRecord(t *testing.T) {
	b := busyBook(t)
	b.edit(`UPDATE records SET body = '{}' WHERE number = 300`)
	b.edit(`UPDATE records SET header = '{}' WHERE number = 700`)
	for range 2 {
		found := must(newSearch(t, b.Store).FindOrDamaged(ledger.Filter{User: "rare"}))
		records, damaged, err := found.Records()
		if fmt.Sprint(found.Numbers()) != "[300 700 1290]" || len(records) != 1 || damaged != 2 || err != nil {
			t.Errorf("got %v, of which %d are damaged: %v", found.Numbers(), damaged, err)
		}
		if earliest, _, err := newSearch(t, b.Store).TimeRange(); err != nil || time.Since(earliest) > time.Hour {
			t.Errorf("the ledger starts at %v: %v", earliest, err)
		}
		b.index()
	}
}

func TestEveryRuleThatObjectedIsFoundAndThoseThatAskedAreCounted(t *testing.T) {
	b := newBook(t)
	call := b.add(ledger.Header{Type: "call", Decision: event.Ask, Rule: "small"}, ledger.Body{
		User:    "caller",
		Checked: []event.Check{{ID: "pay/small"}, {ID: "pay/daily"}, {ID: "trial"}, {ID: "pay/known", Held: true}},
		Evaluations: []event.Evaluation{
			{Rule: "small", Verdict: event.Ask}, {Rule: "daily", Verdict: event.Ask}, {Rule: "trial", Verdict: event.Ask, DryRun: true},
		},
	})
	for rule, want := range map[string]string{
		"small": "[2]", "pay/small": "[2]", "daily": "[2]", "pay/daily": "[2]", "trial": "[2]", "known": "[]", "pay/known": "[]", "mail/small": "[]",
	} {
		if got := b.find(ledger.Filter{Rule: rule}); got != want {
			t.Errorf("the rule %s finds %s", rule, got)
		}
	}
	asks := must(newSearch(t, b.Store).Of(call).CountBy(ledger.ByAskedBy))
	if !maps.Equal(asks, map[string]int64{"pay/small": 1, "pay/daily": 1}) {
		t.Errorf("the asks are %v", asks)
	}
}

func TestACallWithAnswersInSeveralSegmentsCountsOnce(t *testing.T) {
	b := busyBook(t)
	b.add(ledger.Header{Type: "approved", About: 300}, ledger.Body{Operator: "first"})
	b.grow(1600).add(ledger.Header{Type: "approved", About: 300}, ledger.Body{Operator: "second"})
	b.index()
	answers := must(must(newSearch(t, b.Store).Find(ledger.Filter{})).CountBy(ledger.ByAnswer))
	got := b.find(ledger.Filter{User: "first"}) + b.find(ledger.Filter{User: "second"})
	if got != "[300 1301][300 1601]" || answers["approved"] != 1 {
		t.Errorf("got %s and %v", got, answers)
	}
}

func TestLargeRecordsAreAllRead(t *testing.T) {
	b := newBook(t)
	testkit.Check(t, traffic.Fill(t.Context(), b.Store, traffic.Options{Records: 200}))
	for range 4 {
		b.add(ledger.Header{Type: "prompt"}, ledger.Body{Text: strings.Repeat("x", 3<<20)})
	}
	records, _, err := must(newSearch(t, b.Store).Find(ledger.Filter{})).Records()
	if len(records) != 205 || err != nil {
		t.Errorf("got %d records: %v", len(records), err)
	}
}

func TestPrunedRecordsAreNeitherFoundNorKeptInTheIndex(t *testing.T) {
	ledger.UseSmallSegments(t)
	b := newBook(t)
	b.add(ledger.Header{Type: "call"}, ledger.Body{User: "rare"})
	b.grow(300).sign()
	testkit.Check(t, traffic.Fill(t.Context(), b.Store, traffic.Options{Records: 1000, Start: noon, Span: time.Hour}))
	b.index()
	b.prune(300)
	for range 2 {
		search := newSearch(t, b.Store)
		readPlain(t, b.Store).compare(t, search, rand.New(rand.NewPCG(1, 0)))
		if search.Pruned != 300 || b.find(ledger.Filter{User: "rare"}) != "[]" || slices.Contains(b.indexedCallers(), "rare") {
			t.Errorf("after pruning %d records, the index has %q", search.Pruned, b.indexedCallers())
		}
		b.index()
	}
}
