package gate

import (
	"context"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/tollbar/tollbar/internal/keys"
	"github.com/tollbar/tollbar/internal/ledger"
	"github.com/tollbar/tollbar/internal/store"
)

// loadedPolicy holds the digest in the latest policy record.
const loadedPolicy store.Table[string] = "policy"

const loadedEntry = "latest"

// notary signs and copies checkpoints while a gate is open. No decision waits
// for it: a record is durable before it is signed.
type notary struct {
	*Gate
	copyTo []ledger.Destination
	stop   func() error
}

func (g *Gate) startNotary(ctx context.Context) (n *notary, err error) {
	n = &notary{Gate: g}
	if n.copyTo, err = g.Policy.Destinations(); err != nil {
		return nil, err
	}
	if _, err := g.keys.Active(ctx, keys.Ledger); err != nil {
		return nil, fmt.Errorf("the ledger has no key: %w", err)
	}
	if err := g.recordPolicy(ctx); err != nil {
		return nil, fmt.Errorf("the policy cannot be recorded: %w", err)
	}
	closing, stopped := make(chan struct{}), make(chan error)
	go func() { stopped <- n.run(context.WithoutCancel(ctx), closing) }()
	n.stop = sync.OnceValue(func() error {
		close(closing)
		return <-stopped
	})
	return n, nil
}

func (g *Gate) recordPolicy(ctx context.Context) error {
	isRecorded := func(r store.Reader) (bool, error) {
		digest, _, err := loadedPolicy.Get(r, "", loadedEntry)
		return digest == g.Policy.Digest, err
	}
	if done, err := isRecorded(g.store.View(ctx)); done || err != nil {
		return err
	}
	return g.store.Update(ctx, store.Synced, func(tx store.Tx) error {
		if done, err := isRecorded(tx); done || err != nil {
			return err
		}
		file := filepath.Join(g.Policy.Dir, filepath.Base(g.Policy.File))
		if _, err := ledger.Append(tx, ledger.Header{Type: ledger.PolicyLoaded, Policy: g.Policy.Digest}, ledger.Body{Source: file}); err != nil {
			return err
		}
		return loadedPolicy.Put(tx, "", loadedEntry, g.Policy.Digest)
	})
}

func (n *notary) run(ctx context.Context, closing <-chan struct{}) error {
	every := n.Policy.Ledger.CheckpointEvery
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for {
		// Processes that share a state need not each spend a signature.
		if err := n.checkpoint(ctx, every/2); err != nil {
			n.config.Log.Warn(err.Error())
		}
		select {
		case <-ticker.C:
		case <-closing:
			return n.checkpoint(ctx, 0)
		}
	}
}

// checkpoint signs unless the latest checkpoint is fresh, and copies what has not been copied.
func (n *notary) checkpoint(ctx context.Context, fresh time.Duration) error {
	state := n.keys.Store.View(ctx)
	c, err := ledger.Latest(state)
	if age := state.Now().Sub(c.Time); err == nil && (age < 0 || age >= fresh) {
		c, err = n.keys.Checkpoint(ctx)
	}
	if err != nil {
		return fmt.Errorf("the newest records are not signed yet: %w", err)
	}
	return ledger.Copy(ctx, n.keys.Store, c, n.copyTo)
}
