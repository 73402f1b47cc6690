package admin

import (
	"context"
	"maps"
	"slices"

	"github.com/tollbar/tollbar/internal/lazymap"
	"github.com/tollbar/tollbar/internal/state/control"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
)

// Freezes lists who is stopped, oldest first.
func (o Operator) Freezes(ctx context.Context) ([]control.Freeze, error) {
	return control.Freezes(o.store.View(ctx))
}

// SetFrozen stops a caller, or lets it go on. Either holds for every later decision, on every replica.
func (o Operator) SetFrozen(ctx context.Context, f control.Freeze, frozen bool) (control.Freeze, error) {
	if f.Agent == "" && f.User == "" {
		return f, store.Refusal("name an agent, a user, or both")
	}
	f.By = o.Name
	note := f.Note
	err := o.store.Update(ctx, store.Synced, func(tx store.Tx) error {
		stored, changed, err := control.SetFrozen(tx, f, frozen)
		f = stored
		if !changed || err != nil {
			return err
		}
		header := ledger.Header{Type: ledger.Unfrozen, Agent: f.Agent}
		if frozen {
			header.Type = ledger.Frozen
		}
		return o.record(tx, header, ledger.Body{User: f.User, Message: note})
	})
	return f, err
}

// Pins returns the definitions that the state has pinned, and those that wait for review.
func (o Operator) Pins(ctx context.Context) (control.Pins, error) {
	return control.ReadPins(o.store.View(ctx))
}

// Pin accepts definitions that a person has reviewed. The shared ones get one record, and each agent's get one.
func (o Operator) Pin(ctx context.Context, accepted []control.PinChange) error {
	return o.store.Update(ctx, store.Synced, func(tx store.Tx) error { return o.pin(tx, accepted) })
}

// PinWaiting accepts one of the changes that Pins gave. It returns control.ErrNotWaiting if that has changed since.
func (o Operator) PinWaiting(ctx context.Context, c control.PinChange) error {
	return o.store.Update(ctx, store.Synced, func(tx store.Tx) error {
		if err := control.CheckWaiting(tx, c); err != nil {
			return err
		}
		return o.pin(tx, []control.PinChange{c})
	})
}

func (o Operator) pin(tx store.Tx, accepted []control.PinChange) error {
	digests := map[string]map[string]string{} // by agent, then tool
	for _, c := range accepted {
		if err := control.Accept(tx, c); err != nil {
			return err
		}
		recordedFor := c.Agents
		if c.IsShared {
			recordedFor = []string{""}
		}
		for _, agent := range recordedFor {
			tools := digests[agent]
			lazymap.Set(&tools, c.Offered.Name, c.Offered.Digest())
			digests[agent] = tools
		}
	}
	for _, agent := range slices.Sorted(maps.Keys(digests)) {
		header := ledger.Header{Type: ledger.Pinned, Agent: agent}
		if err := o.record(tx, header, ledger.Body{Pinned: digests[agent]}); err != nil {
			return err
		}
	}
	return nil
}
