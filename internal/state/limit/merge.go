package limit

import (
	"errors"
	"math"
	"time"

	"github.com/tollbar/tollbar/internal/state/store"
)

// This file says which counter a limit's key belongs to, and merges counters that turn out to have one key.

// mergedInto has the counter that took over the charges of another, by the other's id.
// Records and open calls still name the old id. A counter's alias is here too.
var mergedInto = store.Table[string]{Name: "counter_aliases"}

// idLength is the length of a counter's id.
const idLength = 40

// counterID takes the name that a limit is counted under, and the values of its `per`.
func counterID(name string, per any) string { return store.Digest([]any{name, per}) }

// findCounter returns a counter, or the one that it has been merged into, with its id.
func findCounter(r store.Reader, id string) (currentID string, c counter, found bool, err error) {
	c, found, err = counters.Get(r, "", id)
	if found || err != nil {
		return id, c, found, err
	}
	into, isMerged, err := mergedInto.Get(r, "", id)
	if !isMerged {
		return id, c, false, err
	}
	return findCounter(r, into)
}

// mergeCounter moves the charges of one counter into another, and deletes it.
// It does nothing if there is no such counter.
func mergeCounter(tx store.Tx, fromID, intoID string) error {
	from, found, err := counters.Get(tx, "", fromID)
	if !found {
		return err
	}
	into, found, err := counters.Get(tx, "", intoID)
	if err != nil {
		return err
	}
	if !found {
		into = from
		into.Total = amount{}
	}
	err = copyCharges(tx, fromID, intoID, &into, math.MaxInt64)
	return errors.Join(err, putCounter(tx, intoID, into), counters.Delete(tx, "", fromID),
		mergedInto.Put(tx, "", fromID, intoID))
}

// seedCounter starts an exact key's counter with the charges that its folded key had up to a record.
// They cannot be told apart by spelling, so each spelling gets all of them.
func seedCounter(tx store.Tx, exactID, foldedID string, upTo int64, window time.Duration) error {
	if upTo == 0 || exactID == foldedID {
		return nil
	}
	if _, _, found, err := findCounter(tx, exactID); found || err != nil {
		return err
	}
	seeded, found, err := counters.Get(tx, "", foldedID)
	if !found {
		return err
	}
	seeded.Total, seeded.Alias = amount{}, ""
	err = copyCharges(tx, foldedID, exactID, &seeded, upTo)
	// If its charges are given back, it must outlast their window all the same, or it would be seeded again.
	seeded.SweepAt = tx.Now().Add(window).UTC()
	return errors.Join(err, putCounter(tx, exactID, seeded))
}

// copyCharges gives a counter those charges of another, up to a record, that it does not have.
func copyCharges(tx store.Tx, fromID, intoID string, into *counter, upTo int64) (err error) {
	into.Next, into.SweepAt, into.Others = "", time.Time{}, nil
	copied := map[string]storedCharge{}
	err = charges.Each(tx, fromID, "", func(name string, ch storedCharge) bool {
		if ch.Record <= upTo {
			copied[name] = ch
		}
		return true
	})
	for name, ch := range copied {
		_, has, failure := charges.Get(tx, intoID, name)
		if !has && name > into.Horizon {
			into.Total.add(ch.Amount.rat())
		}
		err = errors.Join(err, failure, charges.Put(tx, intoID, name, ch))
	}
	return err
}
