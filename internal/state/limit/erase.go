package limit

import (
	"context"
	"errors"
	"time"

	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/state/userkey"
)

// IdleSince returns the counters that still have their keys, and have not been charged since a time.
func IdleSince(r store.Reader, t time.Time) ([]string, error) {
	return counters.IDsWhere(r, func(id string, c counter) bool {
		isIdle := len(c.Per) > 0
		err := charges.Each(r, id, store.Instant(t), func(string, storedCharge) bool {
			isIdle = false
			return false
		})
		return isIdle && err == nil
	})
}

// OfUser returns the counters whose keys name a user, or were taken from that user's past calls.
func OfUser(r store.Reader, user string) ([]string, error) {
	charged := map[string]bool{}
	err := backCharged.EachUnder(r, "", store.Digest(user), func(_, id string) { charged[id] = true })
	if err != nil {
		return nil, err
	}
	return counters.IDsWhere(r, func(id string, c counter) bool {
		return len(c.Per) > 0 && (charged[id] || userkey.Names(c.Per, user))
	})
}

// ForgetUser deletes the notes of which past calls of a user have been charged.
func ForgetUser(ctx context.Context, s store.Store, user string) error {
	var notes []string
	err := backCharged.EachUnder(s.View(ctx), "", store.Digest(user), func(note, _ string) {
		notes = append(notes, note)
	})
	if err != nil {
		return err
	}
	return backCharged.ChangeEach(ctx, s, notes, func(tx store.Tx, note, _ string) error {
		return backCharged.Delete(tx, "", note)
	})
}

// EraseKeys empties the keys of counters, which keep their totals. It returns how many had one.
func EraseKeys(tx store.Tx, ids []string) (erased int, err error) {
	for _, id := range ids {
		id, c, _, err := findCounter(tx, id)
		if len(c.Per) > 0 {
			c.Per, c.Erased = []any{}, true
			erased++
			err = c.deleteWords(tx, id)
			err = errors.Join(err, putCounter(tx, id, c))
		}
		if err != nil {
			return 0, err
		}
	}
	return erased, nil
}
