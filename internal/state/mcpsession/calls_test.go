package mcpsession

import (
	"strconv"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/state/keys"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestTheLimitOfCallsThatAreReadAtOnce(t *testing.T) {
	state, err := store.Open(t.Context(), store.InMemory, time.Now, nil)
	testkit.Check(t, err)
	defer state.Close()
	stored := map[string]int{"a": 1, "b": maxCallsRead, "c": maxCallsRead + 1, "d": 0, "e": 3}
	testkit.Check(t, state.Update(t.Context(), store.Written, func(tx store.Tx) error {
		for key, count := range stored {
			for i := range count {
				if err := calls.Put(tx, "", callID(key, strconv.Itoa(i)), call{Expires: tx.Now().Add(time.Hour)}); err != nil {
					return err
				}
			}
		}
		return nil
	}))
	for key, count := range stored {
		read, err := Of(&keys.Ring{Store: state}).Calls(t.Context(), key)
		if err != nil || len(read) != min(count, maxCallsRead) {
			t.Errorf("of %d calls, %d were read: %v", count, len(read), err)
		}
	}
}
