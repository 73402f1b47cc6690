package gate

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/tollbar/tollbar/internal/findings"
	"github.com/tollbar/tollbar/internal/isolate/sandbox"
	"github.com/tollbar/tollbar/internal/outside/webhook"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/clock"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
)

// chores is what an open gate does in the background. No decision waits for it.
type chores struct {
	stop     func() error
	announce chan struct{} // hurries the webhooks
}

// startChores starts the background work, and sets how it stops. A brief gate starts none, and does what is due as it
// closes.
func (g *Gate) startChores(ctx context.Context) {
	g.chores = &chores{announce: make(chan struct{}, 1)}
	if g.config.Brief {
		g.chores.stop = sync.OnceValue(func() error {
			return errors.Join(g.watchIfDue(ctx), g.announce(ctx, ctx),
				g.checkpoint(ctx, g.Policy.Ledger.CheckpointEvery),
				g.sweep(ctx), g.prune(ctx, oneStep()), g.index(ctx, oneStep()))
		})
		return
	}
	closing, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	repeat := func(every func(*policy.Policy) time.Duration, hurry <-chan struct{}, chore func(*Gate) error) {
		running.Go(func() {
			for {
				if err := chore(g.Current()); err != nil && closing.Err() == nil {
					g.config.Log.Warn(err.Error())
				}
				select {
				case <-time.After(every(g.Current().Policy)):
				case <-hurry:
				case <-closing.Done():
					return
				}
			}
		})
	}
	// Processes that share a state need not each spend a signature.
	repeat(func(p *policy.Policy) time.Duration { return p.Ledger.CheckpointEvery }, nil,
		func(g *Gate) error { return g.checkpoint(ctx, g.Policy.Ledger.CheckpointEvery/2) })
	repeat(func(*policy.Policy) time.Duration {
		return announceEvery
	}, g.chores.announce, func(g *Gate) error { return g.announce(ctx, closing) })
	repeat(jittered(watchEvery), nil, inOneProcess(closing, findings.WatchedUpTo, func(g *Gate) error {
		_, err := g.watchUntil(ctx, closing)
		return err
	}))
	if g.Policy.SandboxTools() != nil {
		running.Go(sandbox.Sweep)
	}
	repeat(func(*policy.Policy) time.Duration { return clock.Grain }, nil, func(g *Gate) error {
		g.tendClock(closing, idleMark)
		return nil
	})
	repeat(pruneEvery, nil, func(g *Gate) error {
		if err := g.prune(ctx, closing); err != nil { // a gate that closes at once must say so too
			g.config.Log.Warn(err.Error())
		}
		return nil
	})
	repeat(jittered(indexEvery), nil,
		inOneProcess(closing, ledger.IndexedRecords, func(g *Gate) error { return g.index(closing, closing) }))
	var cache ledger.CacheCleaner
	repeat(jittered(indexEvery), nil, func(g *Gate) error {
		_ = cache.Clean(g.View(closing)) // the other chores say so if the state is down
		return nil
	})
	repeat(jittered(rerankEvery), nil, func(g *Gate) error { return g.rerank(closing) })
	repeat(sweepEvery, nil, func(g *Gate) error { return g.sweep(closing) })

	g.chores.stop = sync.OnceValue(func() error {
		cancel()
		running.Wait()
		last, cancel := context.WithTimeout(ctx, webhook.Timeout)
		defer cancel()
		g.tendClock(last, clock.Grain)
		return errors.Join(g.watchBriefly(ctx), g.Current().announce(ctx, last), g.Current().checkpoint(ctx, 0))
	})
}

// checkpoint signs unless the latest checkpoint is fresh, and copies what has not been copied.
func (g *Gate) checkpoint(ctx context.Context, fresh time.Duration) error {
	if !g.isDurable() {
		return nil
	}
	state := g.keys.Store.View(ctx)
	c, err := ledger.Latest(state)
	if age := state.Now().Sub(c.Time); err == nil && (age < 0 || age >= fresh) {
		c, err = g.keys.Checkpoint(ctx)
	}
	if err != nil {
		return fmt.Errorf("the newest records are not signed yet: %w", err)
	}
	return g.restore.Copy(ctx, g.keys.Store, c, g.copyTo)
}

// CheckRestore fails while the state is behind a copied checkpoint, and no operator has accepted that.
func (g *Gate) CheckRestore(ctx context.Context) error {
	g = g.Current()
	return g.restore.Check(ctx, g.keys.Store, g.copyTo)
}

// idleMark is how often a gate with nothing to decide stores the time.
const idleMark = time.Minute

// tendClock stores the time if the state's mark is off by so much.
func (g *Gate) tendClock(ctx context.Context, off time.Duration) {
	if keeper, isKept := g.keys.Store.(*clock.Keeper); isKept {
		_ = keeper.Tend(ctx, off) // the other chores say so if the state is down
	}
}

// jittered returns intervals that vary, so that processes which start together do not stay in step.
func jittered(interval time.Duration) func(*policy.Policy) time.Duration {
	return func(*policy.Policy) time.Duration { return interval*3/4 + rand.N(interval/2) }
}

// inOneProcess keeps replicas from all doing a chore that moves a cursor over the ledger. It leaves out a turn if
// another process has moved the cursor since the last, and so takes over when that one stops.
func inOneProcess(
	ctx context.Context, cursor func(store.Reader) (int64, error), chore func(*Gate) error,
) func(*Gate) error {
	seen := int64(-1)
	return func(g *Gate) error {
		now, err := cursor(g.View(ctx))
		if err == nil && (seen < 0 || now == seen) {
			err = chore(g)
			now, _ = cursor(g.View(ctx)) // a failure only costs a turn
		}
		seen = now
		return err
	}
}

const indexEvery = 5 * time.Second

// index adds the newest records to the index of the ledger, until enough is done.
func (g *Gate) index(ctx, enough context.Context) error {
	if !g.isDurable() {
		return nil
	}
	return ledger.Index(ctx, enough, g.keys.Store)
}

// oneStep tells a chore that enough is done already, so that it takes one step.
// It is for a process that somebody waits for.
func oneStep() context.Context {
	enough, cancel := context.WithCancel(context.Background())
	cancel()
	return enough
}
