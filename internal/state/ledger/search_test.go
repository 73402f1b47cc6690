package ledger_test

import (
	"errors"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/pgdriver"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/internal/testing/traffic"
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// plain answers searches from a list of every record, with no index.
type plain struct {
	records []*ledger.Record
	answers map[int64][]*ledger.Record // by their call
}

func readPlain(t *testing.T, s store.Store) plain {
	p := plain{answers: map[int64][]*ledger.Record{}}
	testkit.Check(t, ledger.Each(t.Context(), s.View(t.Context()), 0, func(r *ledger.Record) error {
		p.records = append(p.records, r)
		if r.Type == "approved" || r.Type == "denied" {
			p.answers[r.About] = append(p.answers[r.About], r)
		}
		return nil
	}))
	return p
}

func (p plain) matches(f ledger.Filter, r *ledger.Record) bool {
	is := func(want string, has ...string) bool { return want == "" || slices.Contains(has, want) }
	rules, answers, approvers := []string{r.Rule}, []string{}, []string{}
	for _, check := range r.Checked {
		rules = append(rules, check.ID, path.Base(check.ID))
	}
	for _, answer := range p.answers[r.Number] {
		answers, approvers = append(answers, answer.Type), append(approvers, answer.Operator)
	}
	isTool, _ := path.Match(f.Tool, r.Tool)
	return is(f.Type, r.Type) && is(f.Agent, r.Agent) && is(f.Session, r.Session) && is(f.Decision, string(r.Decision)) &&
		is(f.Reason, string(r.Reason)) && is(f.DryRun, string(r.DryRun)) && is(f.Outcome, r.Outcome) &&
		is(f.Rule, rules...) && is(f.Answer, answers...) && is(f.Approver, approvers...) && is(f.Caller, r.User) &&
		is(f.User, append(approvers, r.User, r.Operator)...) && is(f.Approval, r.Approval) &&
		(f.Tool == "" || r.Tool != "" && isTool) && (!f.Bodiless || r.IsErased) &&
		(!f.Decided || r.Type == "call" || r.Decision == event.Deny) &&
		!r.Time.Before(f.Since) && (f.Until.IsZero() || r.Time.Before(f.Until))
}

// someTime returns a time at a record's, or just beside it.
func (p plain) someTime(random *rand.Rand) time.Time {
	return p.records[random.IntN(len(p.records))].Time.Add(time.Duration(random.IntN(3) - 1))
}

// someFilter takes its values from one record, so that it often matches something.
func (p plain) someFilter(random *rand.Rand) (f ledger.Filter) {
	r := p.records[random.IntN(len(p.records))]
	oneOf := func(values ...string) string { return values[random.IntN(len(values))] }
	choices := []func(){
		func() { f.Type = r.Type }, func() { f.Agent = r.Agent }, func() { f.Session = r.Session },
		func() { f.Decision = oneOf("allow", "ask", "deny") }, func() { f.Reason = string(r.Reason) },
		func() { f.DryRun = "deny" }, func() { f.Outcome = r.Outcome }, func() { f.Caller = r.User },
		func() { f.Rule = oneOf("small", r.Tool+"/small", "trial", "daily-total", "absent") },
		func() { f.User = oneOf(r.User, "approver_1", "approver_2") }, func() { f.Approval = r.Approval },
		func() { f.Answer = oneOf("approved", "denied") }, func() { f.Approver = "approver_1" },
		func() { f.Tool = oneOf(r.Tool, "crm_*", "*_file", "*", "get_?rder", "absent*") },
		func() { f.Decided = true }, func() { f.Bodiless = true },
		func() { f.Since = p.someTime(random) }, func() { f.Until = p.someTime(random) },
		func() { f.Since, f.Until = p.someTime(random), p.someTime(random) },
	}
	for range random.IntN(3) {
		choices[random.IntN(len(choices))]()
	}
	return f
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// compare fails unless a search answers as the plain list does. It returns how many records its filters found.
func (p plain) compare(t *testing.T, search *ledger.Search, random *rand.Rand) (total int) {
	t.Helper()
	edges := []time.Time{p.someTime(random), p.someTime(random), p.someTime(random), p.someTime(random)}
	slices.SortFunc(edges, time.Time.Compare)
	periods := must(search.Periods(edges))
	for range 25 {
		f := p.someFilter(random)
		var numbers []int64
		tools, lastOfTools, inPeriods := map[string]int64{}, map[string]int64{}, make([]int64, len(periods))
		for _, r := range p.records {
			if !p.matches(f, r) {
				continue
			}
			numbers = append(numbers, r.Number)
			tools[r.Tool]++
			lastOfTools[r.Tool] = r.Number
			for i := range inPeriods {
				if !r.Time.Before(edges[i]) && r.Time.Before(edges[i+1]) {
					inPeriods[i]++
				}
			}
		}
		delete(tools, "")
		found := must(search.Find(f))
		if !slices.Equal(found.Numbers(), numbers) || !maps.Equal(must(found.CountBy(ledger.ByTool)), tools) {
			t.Fatalf("%+v finds %d records, want %d, of the tools %v", f, found.Count(), len(numbers), tools)
		}
		delete(lastOfTools, "")
		if got := must(found.LastBy(ledger.ByTool)); !maps.Equal(got, lastOfTools) {
			t.Fatalf("%+v ends with %v, want %v", f, got, lastOfTools)
		}
		for i, period := range periods {
			if got := found.CountIn(period); got != inPeriods[i] {
				t.Fatalf("%+v has %d records from %v to %v, want %d", f, got, edges[i], edges[i+1], inPeriods[i])
			}
		}
		p.comparePage(t, found.Newest(5), numbers[max(len(numbers)-5, 0):])
		total += len(numbers)
	}
	byTime := func(a, b *ledger.Record) int { return a.Time.Compare(b.Time) }
	earliest, latest, err := search.TimeRange()
	if err != nil || !earliest.Equal(slices.MinFunc(p.records, byTime).Time) || !latest.Equal(slices.MaxFunc(p.records, byTime).Time) {
		t.Fatalf("the ledger runs from %v to %v: %v", earliest, latest, err)
	}
	return total
}

func (p plain) comparePage(t *testing.T, page ledger.Set, numbers []int64) {
	t.Helper()
	var followers []int64
	for _, r := range p.records {
		if slices.Contains(numbers, r.About) {
			followers = append(followers, r.Number)
		}
	}
	records, _, err := page.Records()
	isAt := func(r *ledger.Record, number int64) bool { return r.Number == number }
	if got := must(page.Followers()).Numbers(); err != nil || !slices.EqualFunc(records, numbers, isAt) || !slices.Equal(got, followers) {
		t.Fatalf("the page %v has %d records and the followers %v, want %v: %v", numbers, len(records), got, followers, err)
	}
}

func openStore(t *testing.T, location string) store.Store {
	s := must(store.Open(t.Context(), location, time.Now, pgdriver.Open))
	t.Cleanup(func() { s.Close() })
	return s
}

func erase(t *testing.T, s store.Store, numbers ...int64) {
	testkit.Check(t, s.Update(t.Context(), store.Written, func(tx store.Tx) error {
		_, err := ledger.Erase(tx, numbers, ledger.Body{})
		return err
	}))
}

func newSearch(t *testing.T, s store.Store) *ledger.Search {
	return must(ledger.NewSearch(t.Context(), s.View(t.Context())))
}

// Each round adds records, from a time that may be before the last round's, and then searches them unindexed, indexed
// by two replicas at once, and after an erasure.
func TestSearchesAnswerAsAPlainScanDoes(t *testing.T) {
	ledger.UseSmallSegments(t)
	for name, locate := range map[string]func(testing.TB) string{"SQLite": testing.TB.TempDir, "PostgreSQL": testkit.Database} {
		t.Run(name, func(t *testing.T) {
			seed, location := rand.Uint64(), locate(t)
			t.Log("seed", seed)
			random, s, replica := rand.New(rand.NewPCG(seed, 0)), openStore(t, location), openStore(t, location)
			total := 0
			for range 4 {
				testkit.Check(t, traffic.Fill(t.Context(), s, traffic.Options{
					Records: 300 + random.Int64N(700), Seed: random.Uint64(),
					Start: noon.Add(time.Duration(random.Int64N(int64(time.Hour)))), Span: time.Duration(random.IntN(3)) * time.Hour,
				}))
				p := readPlain(t, s)
				total += p.compare(t, newSearch(t, s), random)

				var both sync.WaitGroup
				var err1, err2 error
				both.Go(func() { err1 = ledger.Index(t.Context(), t.Context(), s) })
				both.Go(func() { err2 = ledger.Index(t.Context(), t.Context(), replica) })
				both.Wait()
				testkit.Check(t, errors.Join(err1, err2))
				total += p.compare(t, newSearch(t, replica), random)

				var numbers []int64
				from := random.IntN(len(p.records))
				for _, r := range p.records[from:min(from+400, len(p.records))] {
					if r.User != "" && (r.Operator != "" || random.IntN(4) == 0) {
						numbers = append(numbers, r.Number)
					}
				}
				erase(t, s, numbers...)
				total += readPlain(t, s).compare(t, newSearch(t, s), random)
			}
			if total == 0 {
				t.Error("no filter found anything")
			}
		})
	}
}
