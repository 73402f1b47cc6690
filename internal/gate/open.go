package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/tollbar/tollbar/internal/cache"
	"github.com/tollbar/tollbar/internal/findings"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/state/announcement"
	"github.com/tollbar/tollbar/internal/state/clock"
	"github.com/tollbar/tollbar/internal/state/control"
	"github.com/tollbar/tollbar/internal/state/keys"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/limit"
	"github.com/tollbar/tollbar/internal/state/store"
)

// lingering is how long a replaced policy's sources stay open, for the calls that still use them.
const lingering = 2 * time.Minute

// Instance is a gate as the program that opened it holds it.
// A front is given only the Gate, which has no way to the store.
type Instance struct {
	*Gate
	state *keys.Ring
}

// State returns the store and the keys.
func (g *Instance) State() *keys.Ring { return g.state }

// OpenState opens the state at a location that store.Locate gave, and returns its keys with it.
func (c Config) OpenState(ctx context.Context, location string) (ring *keys.Ring, err error) {
	ring = &keys.Ring{Dir: c.KeyDir, Openers: c.Keys}
	if ring.Dir == "" || location == store.InMemory {
		if ring.Dir, err = store.KeyDir(location); err != nil {
			return nil, err
		}
	}
	if filepath.IsAbs(location) {
		ring.Home = location
	}
	if c.Clock == nil {
		c.Clock = time.Now
	}
	open := store.Open
	if c.AsIs {
		open = store.OpenAsIs
	}
	ring.Store, err = open(ctx, location, c.Clock, c.Postgres)
	if err == nil && c.Brief {
		store.UseOneConnection(ring.Store)
	}
	if err == nil && !c.Rehearsal {
		ring.Store = clock.Keep(ring.Store, cmp.Or(c.Log, slog.New(slog.DiscardHandler)))
	}
	return ring, err
}

// Open opens the policy's state and sources.
func Open(ctx context.Context, p *policy.Policy, config Config) (g *Instance, err error) {
	if config.State, err = store.Locate(config.State, p.Name); err != nil {
		return nil, err
	}
	ring, err := config.OpenState(ctx, config.State)
	if err != nil {
		return nil, err
	}
	g, err = New(p, ring, config)
	if err != nil || config.Rehearsal {
		return g, err
	}
	err = g.enter(ctx)
	if err == nil {
		g.limits, err = limit.Adopt(ctx, g.store, p.Limits)
	}
	if err == nil && config.Remote {
		err = announcement.SetRequestsURL(ctx, g.store, config.RequestsURL)
	}
	if err != nil {
		return nil, errors.Join(err, g.Close())
	}
	g.startChores(context.WithoutCancel(ctx))
	return g, nil
}

// New returns a gate on a state that is already open, and takes that over.
func New(p *policy.Policy, ring *keys.Ring, config Config) (_ *Instance, err error) {
	if config.Log == nil {
		config.Log = slog.New(slog.DiscardHandler)
	}
	g := &Gate{offers: new(control.Offers), shared: &shared{
		Location: store.Describe(config.State), config: config, calls: live{}, store: ring.Store, keys: ring,
		cachedControls: cache.New[store.Key](maxCachedControls, maxCacheBytes, func(row []byte) int {
			return len(row)
		}),
		definitions: cache.New[string](maxKnownDefinitions, 4*maxCacheBytes, (*tooldef.Definition).Footprint),
		runSlots:    newRunSlots(),
	}}
	if g.loaded, err = g.load(p); err != nil {
		return nil, errors.Join(err, ring.Store.Close())
	}
	g.latest.Store(g.loaded)
	return &Instance{g, ring}, nil
}

// enter makes sure that this process can sign for the state, and records its policy there.
func (g *Instance) enter(ctx context.Context) error {
	if !g.isDurable() {
		return g.keyOwnDigest(ctx)
	}
	if err := store.CheckWritable(g.store); err != nil {
		return err
	}
	if _, err := g.keys.Active(ctx, keys.Ledger); err != nil {
		return fmt.Errorf("the ledger has no key: %w", err)
	}
	if store.IsPostgres(g.config.State) {
		if err := g.keys.CheckFiles(ctx); err != nil {
			return fmt.Errorf("%w\nevery replica needs the same key files; give their folder as --key-dir", err)
		}
	}
	if err := g.keyOwnDigest(ctx); err != nil {
		return err
	}
	return g.recordPolicy(ctx, g.Policy)
}

// Reload puts a policy in force once it is recorded. If that fails, the old one stays.
func (g *Instance) Reload(ctx context.Context, p *policy.Policy) error {
	p, err := withSafeDigest(ctx, g.store, p)
	if err != nil {
		return err
	}
	l, err := g.load(p)
	if err != nil {
		return err
	}
	l.limits, err = limit.Adopt(ctx, g.store, p.Limits)
	if err == nil {
		err = g.recordPolicy(ctx, p)
	}
	if err != nil {
		return errors.Join(err, l.services.Close())
	}
	old := g.latest.Swap(l)
	time.AfterFunc(lingering, func() { _ = old.services.Close() }) // nobody is left to tell
	return nil
}

// Close ends the scripts that run, signs the last records, and releases the state and the sources.
// Later events are denied.
func (g *Instance) Close() (err error) {
	g.runSlots.close()
	if g.chores != nil {
		err = g.chores.stop()
	}
	return errors.Join(err, g.store.Close(), g.keys.Close(), g.latest.Load().services.Close())
}

// recordPolicy records a policy unless it is the latest one. The ledger gets its text only once.
func (g *Instance) recordPolicy(ctx context.Context, p *policy.Policy) error {
	isRecorded := func(r store.Reader) (bool, error) {
		digest, err := control.LatestPolicy(r)
		if digest != p.Digest || err != nil {
			return false, err
		}
		return ledger.HasPolicyText(r, digest) // which format 1 did not keep
	}
	if done, _ := isRecorded(g.store.View(ctx)); done {
		return nil
	}
	var text *policy.Text
	if isNeeded, err := ledger.NeedsPolicyText(g.store.View(ctx), p.Digest); isNeeded || err != nil {
		text = p.TextBesideDigest()
	}
	err := g.store.Update(ctx, store.Synced, func(tx store.Tx) error {
		if done, err := isRecorded(tx); done || err != nil {
			return err
		}
		file := filepath.Join(p.Dir, filepath.Base(p.File))
		return errors.Join(ledger.AppendPolicy(tx, p.Digest, file, text), control.SetLatestPolicy(tx, p.Digest),
			findings.KeepSettings(tx, p.Digest, p.Watch))
	})
	if err != nil {
		return fmt.Errorf("the policy cannot be recorded: %w", err)
	}
	return nil
}
