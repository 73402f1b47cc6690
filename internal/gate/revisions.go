package gate

import (
	"context"
	"encoding/json"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/session"
	"github.com/tollbar/tollbar/internal/state/store"
)

// Revision changes one of a caller's notes. Change gets its value, or nil, and may be run more than once. It returns
// the new value, or nil to leave the note as it is.
type Revision struct {
	Name   string
	Change func(old json.RawMessage) json.RawMessage
}

// Revise changes a caller's notes in one transaction, so that no other replica's change is lost.
func (g *Gate) Revise(ctx context.Context, c *event.Caller, revisions ...Revision) error {
	expiry := g.Current().Policy.SessionExpiry
	plan := func(tx store.Tx) {
		for _, r := range revisions {
			_, _ = session.Memo(tx, c, r.Name)
		}
	}
	return g.store.Update(ctx, store.Written, func(tx store.Tx) error {
		for _, r := range revisions {
			old, err := session.Memo(tx, c, r.Name)
			if err != nil {
				return err
			}
			value := r.Change(old)
			if value == nil {
				continue
			}
			if err := session.KeepMemo(tx, c, r.Name, value, expiry); err != nil {
				return err
			}
		}
		return nil
	}, plan)
}

// KeptTogether is Kept for several notes, in one round trip.
func (g *Gate) KeptTogether(ctx context.Context, c *event.Caller, names []string) ([]json.RawMessage, error) {
	if len(names) == 0 {
		return nil, nil
	}
	values := make([]json.RawMessage, len(names))
	err := g.store.View(ctx).ReadTogether(func(r store.Reader) (err error) {
		for i, name := range names {
			values[i], err = session.Memo(r, c, name)
			if err != nil {
				return err
			}
		}
		return nil
	})
	return values, err
}
