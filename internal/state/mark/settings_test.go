package mark

import (
	"strings"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// oneMark is a state in which numbered calls set one mark. Its clock stands still.
type oneMark struct {
	t *testing.T
	store.Store
}

func newOneMark(t *testing.T) oneMark {
	now := time.Now()
	s, err := store.Open(t.Context(), store.InMemory, func() time.Time { return now }, nil)
	testkit.Check(t, err)
	t.Cleanup(func() { s.Close() })
	return oneMark{t, s}
}

func (o oneMark) set(record int64, user string, length time.Duration) {
	apply := func(tx store.Tx) error { return NewChange("paid", []any{"v1"}, length).Apply(tx, user, record) }
	testkit.Check(o.t, o.Update(o.t.Context(), store.Written, apply))
}

// undo returns the mark as it is afterwards.
func (o oneMark) undo(record int64) Mark {
	change := NewChange("paid", []any{"v1"}, 0)
	testkit.Check(o.t, o.Update(o.t.Context(), store.Written, func(tx store.Tx) error { return change.Undo(tx, record) }))
	m, _, err := Standing(o.View(o.t.Context()), change.digest)
	testkit.Check(o.t, err)
	return m
}

func TestAMarkStandsByTheLongestCallThatIsNotUndone(t *testing.T) {
	// A digit is a call, which sets the mark for so many hours.
	orders := []string{"123", "132", "213", "231", "312", "321"}
	for _, sets := range orders {
		for _, undos := range orders {
			o := newOneMark(t)
			for _, call := range sets {
				o.set(int64(call-'0'), string(call), time.Duration(call-'0')*time.Hour)
			}
			for i, call := range undos {
				want := ""
				for _, left := range strings.Split(undos[i+1:], "") {
					want = max(want, left)
				}
				if m := o.undo(int64(call - '0')); m.User != want || want == "" && !m.Until.IsZero() {
					t.Errorf("set by %s, and undone for %s: %+v", sets, undos[:i+1], m)
				}
			}
		}
	}
}

func TestTheLimitOfCallsThatCanBeUndoneNeverEndsAMark(t *testing.T) {
	for _, c := range []struct {
		calls, ran int64
		stands     bool
	}{{maxSettings, 0, false}, {maxSettings + 1, 0, true}, {maxSettings, 1, true}, {3 * maxSettings, 1, true}} {
		o := newOneMark(t)
		for record := int64(1); record <= c.calls; record++ {
			o.set(record, "u", time.Hour)
		}
		var m Mark
		for record := c.calls; record > c.ran; record-- {
			m = o.undo(record)
		}
		if stands := m.Record != 0; stands != c.stands {
			t.Errorf("%+v: the mark is %+v", c, m)
		}
	}
}

func TestUndoingACallBringsBackNoErasedUser(t *testing.T) {
	for erased, want := range map[string]string{"ann": "", "eve": "ann"} {
		o := newOneMark(t)
		o.set(1, "ann", time.Hour)
		o.set(2, "bob", time.Hour)
		testkit.Check(t, EraseUser(t.Context(), o, erased))
		if m := o.undo(2); m.Record != 1 || m.User != want || (len(m.Per) == 0) != (want == "") {
			t.Errorf("with %s erased, the mark is %+v", erased, m)
		}
	}
}
