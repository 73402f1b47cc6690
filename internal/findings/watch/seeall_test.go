package watch

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// mixedHistory returns calls, refusals and failures of a few sessions, on so few objects that findings are common.
func mixedHistory(seed uint64) *history {
	random, h := rand.New(rand.NewPCG(seed, 0)), new(history)
	pick := func(all ...string) string { return all[random.IntN(len(all))] }
	for range 150 {
		first := len(h.records)
		tool := pick("refund", "refund", "get_order", "send")
		arguments := fmt.Sprintf(`{"%s":%s,"amount":%s,"lines":[%s]}`, pick("order_id", "order_id", "to", "note"),
			pick(`"A"`, `" a"`, `7`, `"ann"`, `#`, `[1]`), pick("5", "40", "85.5", "100", "200"), pick("", "1"))
		times := 1 + random.IntN(4)*random.IntN(4)
		switch random.IntN(5) {
		case 0:
			h.deny(times, event.RuleFailed, tool, arguments)
		case 1:
			h.allow(times, tool, arguments)
			h.end(ledger.Failed)
		default:
			h.allow(times, tool, arguments)
		}
		agent, user := pick("support", "billing"), pick("ann", "bob")
		for _, r := range h.records[first:] {
			r.Agent, r.User = agent, user
		}
		h.elapsed += time.Duration(random.IntN(60)) * time.Second
	}
	return h
}

// watchInPages returns the latest form of each finding, and the stored memories.
func watchInPages(
	t *testing.T, h *history, pageSize int, see func(store.View, []*ledger.Record) *Watcher,
) (map[string]string, map[string]Memory) {
	state, err := store.Open(t.Context(), store.InMemory, time.Now, nil)
	testkit.Check(t, err)
	defer state.Close()
	found := map[string]string{}
	for page := range slices.Chunk(h.records, pageSize) {
		w := see(state.View(t.Context()), page)
		testkit.Check(t, state.Update(t.Context(), store.Written, w.Save))
		for _, f := range w.Found {
			found[f.ID] = fmt.Sprint(f.Detector, f.Explanation, f.Records)
		}
	}
	stored, err := memories.All(state.View(t.Context()), "")
	testkit.Check(t, err)
	return found, stored
}

func TestSeeAllFindsAndRemembersWhatSeeDoes(t *testing.T) {
	s := defaults()
	oneByOne := func(state store.View, page []*ledger.Record) *Watcher {
		w := &Watcher{Settings: s, State: state}
		for _, r := range page {
			w.See(r)
		}
		return w
	}
	together := func(state store.View, page []*ledger.Record) *Watcher {
		var entries []Entry
		for _, r := range page {
			entries = append(entries, Entry{r, s})
		}
		w, err := SeeAll(state, entries)
		testkit.Check(t, err)
		return w
	}
	for seed := range uint64(3) {
		h := mixedHistory(seed)
		wantFound, wantStored := watchInPages(t, h, len(h.records), oneByOne)
		if len(wantFound) < 10 {
			t.Fatalf("seed %d has only the findings %v", seed, wantFound)
		}
		for _, pageSize := range []int{7, len(h.records)} {
			found, stored := watchInPages(t, h, pageSize, together)
			if !reflect.DeepEqual(found, wantFound) || !reflect.DeepEqual(stored, wantStored) {
				t.Errorf("with seed %d, pages of %d give other findings or memories", seed, pageSize)
			}
		}
	}
}
