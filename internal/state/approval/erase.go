package approval

import (
	"errors"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/state/announcement"
	"github.com/tollbar/tollbar/internal/state/store"
)

// Erasable is a request that is to be erased. Finding them may take long, so it is done outside a transaction.
type Erasable struct {
	id   string
	call string // the digest of the call whose latest request it is, if it is
}

// ClosedBefore finds the closed requests that were made before a time.
func ClosedBefore(r store.Reader, t time.Time) ([]Erasable, error) {
	return findWhere(r, func(_ string, a Request) bool { return a.Created.Before(t) && !a.age(r.Now()) })
}

// OfUser finds the requests that were made for a user.
func OfUser(r store.Reader, user string) ([]Erasable, error) {
	return findWhere(r, func(_ string, a Request) bool { return a.User == user })
}

func findWhere(r store.Reader, chosen func(string, Request) bool) ([]Erasable, error) {
	ids, err := approvals.IDsWhere(r, chosen)
	if err != nil {
		return nil, err
	}
	found := make([]Erasable, len(ids))
	for i, id := range ids {
		found[i].id = id
	}
	err = latestApproval.Each(r, "", "", func(call, id string) bool {
		if i, isChosen := slices.BinarySearch(ids, id); isChosen {
			found[i].call = call
		}
		return true
	})
	return found, err
}

// Delete removes the request, with its exact text and its announcements.
func (e Erasable) Delete(tx store.Tx) (err error) {
	if e.call != "" {
		err = latestApproval.Delete(tx, "", e.call)
	}
	err = errors.Join(err, announcement.Drop(tx, e.id))
	return errors.Join(err, approvals.Delete(tx, "", e.id), exactTexts.Delete(tx, "", e.id),
		askSubjects.Delete(tx, "", e.id))
}
