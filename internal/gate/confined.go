package gate

import (
	"context"
	"slices"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// OwnFiles returns what a confined program must not change, and of that what it must not read either: the state, the
// keys and the ledger's archives.
func (g *Gate) OwnFiles() (protected, secret []string) {
	protected = slices.Clone(g.machine.Files)
	for _, to := range g.copyTo {
		if to.File != "" {
			protected = append(protected, to.File)
		}
	}
	secret = slices.DeleteFunc([]string{g.config.State, g.keys.Dir, g.archive}, func(path string) bool {
		return path == "" || path == store.InMemory || store.IsPostgres(path)
	})
	return protected, secret
}

// RecordRefusedConnection records that a confined program was kept from a host.
func (g *Gate) RecordRefusedConnection(
	ctx context.Context, caller event.Caller, host string, port uint16, message string,
) error {
	g = g.Current()
	target, err := strictjson.Marshal(map[string]any{"host": host, "port": port})
	if err != nil {
		return err
	}
	e := &event.Event{Type: ledger.Connect, Caller: caller}
	d := denial(e, event.HostRefused, message)
	defer g.observe(ctx, e)(&d)
	record := g.draftOf(e, &d, ledger.Body{Arguments: target})
	return g.store.Update(ctx, store.Synced, func(tx store.Tx) error { return record.append(tx, &d) })
}
