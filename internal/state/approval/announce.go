package approval

import (
	"slices"

	"github.com/tollbar/tollbar/internal/state/announcement"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// announceChange queues the news that the request has been answered or superseded, for all who hear of it.
func (a Request) announceChange(tx store.Tx) (err error) {
	change := announcement.Change{Type: "approval." + string(a.Status), Time: tx.Now().UTC()}
	if a.Status == Pending {
		change.Type = "approval.progressed"
	}
	a.Arguments = nil // they may be large, and never change
	if change.Request, err = strictjson.Marshal(a); err != nil {
		return err
	}
	return announcement.Follow(tx, a.ID, change, a.Status != Pending)
}

// After returns the request as it was just after a change.
func (a Request) After(change announcement.Change) (then Request, err error) {
	if change.Request == nil {
		a.Status = Expired
		return a, nil
	}
	err = strictjson.UnmarshalStored(change.Request, &then)
	then.Arguments = a.Arguments
	return then, err
}

// AsAsked returns the request as it was before anyone answered.
func (a Request) AsAsked() Request {
	a.Status, a.By, a.Note, a.Votes, a.Asks = Pending, "", "", nil, slices.Clone(a.Asks)
	for i := range a.Asks {
		a.Asks[i].By, a.Asks[i].ApprovedBy, a.Asks[i].Remembered = "", nil, nil
	}
	return a
}
