package limit

import (
	"errors"
	"fmt"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/state/pgdriver"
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

func TestASearchFindsTheSameCountersWithoutReadingTheOthers(t *testing.T) {
	for name, locate := range map[string]func(testing.TB) string{"SQLite": testing.TB.TempDir, "PostgreSQL": testkit.Database} {
		t.Run(name, func(t *testing.T) { testSearch(t, locate(t)) })
	}
}

func testSearch(t *testing.T, location string) {
	const others = 600
	s, err := store.Open(t.Context(), location, time.Now, pgdriver.Open)
	testkit.Check(t, err)
	defer s.Close()
	change := func(do func(store.Tx) error) { testkit.Check(t, s.Update(t.Context(), store.Written, do)) }
	put := func(tx store.Tx, limit, key string, total int64) error {
		c := counter{Limit: limit, Per: []any{key}, Max: "1000"}
		c.Total.add(big.NewRat(total, 1))
		return putCounter(tx, counterID(limit, key), c)
	}
	change(func(tx store.Tx) (err error) {
		for i := range int64(others) {
			err = errors.Join(err, put(tx, "daily", fmt.Sprint("user-", 100+i), 100+i))
		}
		return errors.Join(err, put(tx, "daily", "Ann@corp.example", 1), put(tx, "weekly", "ann", 2),
			put(tx, "daily", "ORD99281", 3), put(tx, "daily", strings.Repeat("a b ", maxWords)+"zebra", 4),
			put(tx, "daily", "山田太郎", 5), put(tx, "removed", "bob", 6), put(tx, "daily", strings.Repeat("x", 40)+"y", 7))
	})
	inForce := InForce{"daily": {ID: "daily", Max: "1000"}, "weekly": {ID: "weekly", Max: "1000"}}
	search := func(words string) (totals string, rows int) {
		view := &countingView{View: s.View(t.Context())}
		found, _, err := Fullest(view, inForce, Query{Search: words, Count: 3})
		testkit.Check(t, err)
		for _, c := range found {
			totals += c.Used.String()
		}
		return totals, view.rows
	}
	annsID := counterID("daily", "Ann@corp.example")
	for _, isIndexed := range []bool{false, true} {
		for words, want := range map[string]string{
			"ann": "21", "ANN daily": "1", "@corp.ex": "1", "nn": "", "week": "2", "992": "3", "zebra": "4", "太郎": "5",
			"removed": "6", "bob": "6", "user": "699698697", "user-10": "109108107", "user 123": "123", "nobody": "",
			strings.Repeat("x", 40): "7", strings.Repeat("x", 41): "", idPrefix + annsID[:shownIDLength]: "1",
		} {
			if got, rows := search(words); got != want || isIndexed && rows > others/2 {
				t.Errorf("%q finds %q in %d rows, want %q; indexed: %v", words, got, rows, want, isIndexed)
			}
		}
		testkit.Check(t, IndexKeys(t.Context(), s))
	}

	change(func(tx store.Tx) error {
		c, _, err := counters.Get(tx, "", annsID)
		c.Per = []any{"Anne"}
		return errors.Join(err, putCounter(tx, annsID, c))
	})
	if got, _ := search("anne"); got != "1" {
		t.Errorf("a key that changed since it was indexed gives %q", got)
	}
	change(func(tx store.Tx) error {
		_, err := EraseKeys(tx, []string{annsID})
		return err
	})
	left, err := keyWords.All(s.View(t.Context()), annsID)
	if got, _ := search("ann"); got != "2" || len(left) > 0 || err != nil {
		t.Errorf("after an erasure, found %q, and the index has %v: %v", got, left, err)
	}
}
