package gate

import (
	"context"
	"encoding/json"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/session"
	"github.com/tollbar/tollbar/internal/state/store"
)

// Note is a front's own note on a conversation. One with an empty Caller belongs to no caller.
type Note struct {
	Caller event.Caller
	Name   string
	Value  json.RawMessage
	// Amend, if set, makes the value from the one that is kept, or from nil. It returns nil to leave the note as it is.
	// No other replica's write comes in between, but it may be run more than once.
	Amend func(kept json.RawMessage) json.RawMessage
}

// Keep stores notes in one transaction, for as long as an idle session lasts.
func (g *Gate) Keep(ctx context.Context, notes ...Note) error {
	expiry := g.Current().Policy.SessionExpiry
	plan := func(tx store.Tx) {
		for _, n := range notes {
			if n.Amend != nil {
				_, _ = session.Memo(tx, &n.Caller, n.Name)
			}
		}
	}
	return g.store.Update(ctx, store.Written, func(tx store.Tx) error {
		for _, n := range notes {
			if n.Amend != nil {
				kept, err := session.Memo(tx, &n.Caller, n.Name)
				if err != nil {
					return err
				}
				n.Value = n.Amend(kept)
				if n.Value == nil {
					continue
				}
			}
			if err := session.KeepMemo(tx, &n.Caller, n.Name, n.Value, expiry); err != nil {
				return err
			}
		}
		return nil
	}, plan)
}

// Kept returns the value of a caller's note, or nil.
func (g *Gate) Kept(ctx context.Context, c *event.Caller, name string) (json.RawMessage, error) {
	return session.Memo(g.store.View(ctx), c, name)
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
