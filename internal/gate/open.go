package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/check/judge"
	"github.com/tollbar/tollbar/internal/check/provenance"
	"github.com/tollbar/tollbar/internal/check/screen"
	"github.com/tollbar/tollbar/internal/clock"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/keys"
	"github.com/tollbar/tollbar/internal/ledger"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/signing"
	"github.com/tollbar/tollbar/internal/source"
	"github.com/tollbar/tollbar/internal/store"
	"github.com/tollbar/tollbar/internal/webhook"
)

// lingering is how long a replaced policy's sources stay open, for the calls that still use them.
const lingering = 2 * time.Minute

// Config says how to open a gate.
type Config struct {
	State    string // a folder, a postgres:// URL, store.InMemory, or "" for the default
	KeyDir   string // "" for the state's default
	Postgres source.Opener
	SQL      expr.SQLParser
	Keys     map[string]signing.Opener // by scheme
	Log      *slog.Logger
	// Brief is for a process that decides one event: as it closes, it does only the chores that are due.
	Brief  bool
	Remote bool // calls may come from other machines
	// Observe, if set, hears of each event, and what it returns hears the answer.
	Observe func(context.Context, *event.Event) func(*event.Decision)

	// The rest serves replays and policy tests.
	Rehearsal bool // nobody outside hears of what happens
	Clock     func() time.Time
	DryRun    bool // as if the policy had `mode: dry-run`
	// AssumeRan charges every call and awaits its result, whatever the decision.
	AssumeRan bool
	// Offline opens no HTTP or SQL source, and asks no hook or judge. Without a stub, their answers are ErrUnknown.
	Offline bool
	Stubs   map[string]Stub
	// Verdicts stand in for what hook and judge rules would be told, by their names.
	Verdicts map[string]event.Verdict
	// StubJudge takes the judge's from Verdicts, where none is an allow. Compare, if set, has the real one asked too.
	StubJudge bool
	Compare   func(Comparison)

	// verdictsOnly leaves out when to try again, which takes a read for each charge that is over the limit.
	verdictsOnly bool
}

// Down stands among the Verdicts for no answer.
const Down event.Verdict = "down"

// Stub stands in for a fact's source.
type Stub struct {
	Values map[string]any
	Down   bool
}

// Gate enforces a policy on a state. It is safe for concurrent use. Its Policy
// never changes: after a reload, Current returns a Gate with the new one.
type Gate struct {
	*shared
	*loaded
	offers *offers
}

// shared is what outlasts a reload.
type shared struct {
	Location string // of the state, with no password

	config Config
	store  store.Store
	keys   *keys.Ring
	chores *chores
	latest atomic.Pointer[loaded]

	lastOrders  store.Memory
	definitions sync.Map // a digest to its *tooldef.Definition
	suggestions sync.Map // the YAML of an applied one to its *policy.Policy
	watching    sync.Mutex
	contended   [32]sync.Mutex
	places      *places
	standing    standingCache
}

// loaded is a policy, with its connections.
type loaded struct {
	Policy *policy.Policy

	machine             *expr.Machine
	screen              *screen.Screen
	screenedDefinitions sync.Map // a digest to its screenedDefinition
	knownClean          *lru.Cache[cleanKey, struct{}]
	recentWords         *lru.Cache[string, *provenance.Text] // by sessionKey

	sources  map[string]source.Live
	bench    *judge.Judge // nil if it is not to be asked
	deciders map[*policy.Rule]*policy.Server
	copyTo   []ledger.Destination
	hooks    []webhook.Hook
}

// OpenState opens the state at a location that store.Locate gave, and returns its keys with it.
func (c Config) OpenState(ctx context.Context, location string) (ring *keys.Ring, err error) {
	ring = &keys.Ring{Dir: c.KeyDir, Openers: c.Keys}
	if ring.Dir == "" || location == store.InMemory {
		if ring.Dir, err = store.KeyDir(location); err != nil {
			return nil, err
		}
	}
	if c.Clock == nil {
		c.Clock = time.Now
	}
	if ring.Store, err = store.Open(ctx, location, c.Clock, c.Postgres); err == nil && !c.Rehearsal {
		ring.Store = clock.Keep(ring.Store, cmp.Or(c.Log, slog.New(slog.DiscardHandler)))
	}
	return ring, err
}

// Open opens the policy's state and sources.
func Open(ctx context.Context, p *policy.Policy, config Config) (g *Gate, err error) {
	if config.State, err = store.Locate(config.State, p.Name); err != nil {
		return nil, err
	}
	ring, err := config.OpenState(ctx, config.State)
	if err != nil {
		return nil, err
	}
	if g, err = New(p, ring, config); err != nil || config.Rehearsal {
		return g, err
	}
	if err := g.enter(ctx); err != nil {
		return nil, errors.Join(err, g.Close())
	}
	g.startChores(context.WithoutCancel(ctx))
	return g, nil
}

// OpenScratch returns another gate, for a sealed policy. Its state is empty and in memory, and it asks nobody.
func (g *Gate) OpenScratch(ctx context.Context, p *policy.Policy) (*Gate, error) {
	if !p.Sealed {
		return nil, errors.New("the policy is not sealed")
	}
	return Open(ctx, p, Config{State: store.InMemory, SQL: g.config.SQL, Rehearsal: true, Offline: true})
}

// enter makes sure that this process can sign for the state, and records its policy there.
func (g *Gate) enter(ctx context.Context) error {
	if !g.isDurable() {
		return nil
	}
	if _, err := g.keys.Active(ctx, keys.Ledger); err != nil {
		return fmt.Errorf("the ledger has no key: %w", err)
	}
	if store.IsPostgres(g.config.State) {
		if err := g.keys.CheckFiles(ctx); err != nil {
			return fmt.Errorf("%w\nevery replica needs the same key files; give their folder as --key-dir", err)
		}
	}
	return g.recordPolicy(ctx, g.Policy)
}

func (g *Gate) isDurable() bool { return g.config.State != store.InMemory }

// New returns a gate on a state that is already open, and takes that over.
func New(p *policy.Policy, ring *keys.Ring, config Config) (g *Gate, err error) {
	if config.Log == nil {
		config.Log = slog.New(slog.DiscardHandler)
	}
	g = &Gate{shared: &shared{Location: store.Describe(config.State), config: config, store: ring.Store, keys: ring, places: newPlaces()}, offers: new(offers)}
	if g.loaded, err = g.load(p); err != nil {
		return nil, errors.Join(err, ring.Store.Close())
	}
	g.latest.Store(g.loaded)
	return g, nil
}

func (g *Gate) load(p *policy.Policy) (l *loaded, err error) {
	l = &loaded{Policy: p, sources: map[string]source.Live{}}
	l.knownClean, _ = lru.New[cleanKey, struct{}](maxKnownClean) // it fails only for a size of 0
	l.recentWords, _ = lru.New[string, *provenance.Text](maxRecentWords)
	if l.machine, err = g.describeMachine(p); err != nil {
		return nil, err
	}
	if l.screen, err = p.Screen(!g.config.Offline); err != nil {
		return nil, err
	}
	if !g.config.Rehearsal {
		if l.hooks, err = p.Webhooks(); err == nil && g.isDurable() {
			l.copyTo, err = p.Destinations()
		}
		if err != nil {
			return nil, err
		}
	}
	if err := l.reachOutside(&g.config); err != nil {
		return nil, err
	}
	for name, fact := range p.Facts {
		var live source.Live
		switch {
		case !fact.IsLive() || g.config.Offline:
			continue
		case fact.URL != "":
			live, err = source.HTTP(fact.URL, fact.Headers, p.Sizes)
		default:
			live, err = source.SQL(fact.Query, fact.Database, p.Dir, g.config.Postgres, p.Sizes)
		}
		if err != nil {
			return nil, errors.Join(fmt.Errorf("fact %s: %w", name, err), l.close())
		}
		l.sources[name] = live
	}
	return l, nil
}

// reachOutside sets up those who answer hook and judge rules.
func (l *loaded) reachOutside(config *Config) error {
	for _, rule := range l.Policy.Rules {
		if rule.Hook != nil && !config.Offline {
			at, err := rule.Hook.Expanded()
			if err != nil {
				return fmt.Errorf("rule %s: %w", rule.Name, err)
			}
			set(&l.deciders, rule, &at)
		}
	}
	if !l.Policy.UsesJudge || (config.Offline || config.StubJudge) && config.Compare == nil {
		return nil
	}
	settings, err := l.Policy.Judge()
	l.bench = judge.New(settings)
	return err
}

func (g *Gate) describeMachine(p *policy.Policy) (*expr.Machine, error) {
	if p.UsesSQL && g.config.SQL == nil {
		return nil, errors.New("the policy uses sql(), which needs the option postgres.Enable")
	}
	if p.Sealed {
		blind := fmt.Errorf("%w: path(), within() and shell() look at files, and none is read here", ErrUnknown)
		return &expr.Machine{Dir: "/", SQL: g.config.SQL, Blind: blind}, nil
	}
	m := &expr.Machine{Dir: p.Dir, Files: p.OwnFiles(), Remote: g.config.Remote, SQL: g.config.SQL}
	program, _ := os.Executable() // a system that cannot say has nothing to protect
	for _, path := range []string{g.config.State, g.keys.Dir, program} {
		if path != "" && path != store.InMemory && !store.IsPostgres(path) {
			path, _ = filepath.Abs(path) // it has been opened, so there is a working folder
			m.Files = append(m.Files, path)
		}
	}
	return m, nil
}

// asksNobody reports that a call is judged with no request to anything outside.
func (l *loaded) asksNobody() bool {
	return len(l.sources)+len(l.deciders)+len(l.screen.Classifiers) == 0 && l.bench == nil
}

func (l *loaded) close() (err error) {
	if l.bench != nil {
		l.bench.Close()
	}
	for _, live := range l.sources {
		err = errors.Join(err, live.Close())
	}
	return err
}

// Current returns the gate with the policy that is in force.
func (g *Gate) Current() *Gate {
	if l := g.latest.Load(); l != g.loaded {
		return &Gate{g.shared, l, g.offers}
	}
	return g
}

// ForServer returns the gate for one connection to a server. It judges tools
// by that connection's latest list, and refuses those that are not in it.
func (g *Gate) ForServer() *Gate { return &Gate{g.shared, g.loaded, &offers{isWhole: true}} }

// Reload puts a policy in force once it is recorded. If that fails, the old one stays.
func (g *Gate) Reload(ctx context.Context, p *policy.Policy) error {
	l, err := g.load(p)
	if err != nil {
		return err
	}
	if err := g.recordPolicy(ctx, p); err != nil {
		return errors.Join(err, l.close())
	}
	old := g.latest.Swap(l)
	time.AfterFunc(lingering, func() { _ = old.close() }) // nobody is left to tell
	return nil
}

// State returns the store and the keys, for what reads them beside the gate.
func (g *Gate) State() *keys.Ring { return g.keys }

// Close ends the scripts that run, signs the last records, and releases the state and the sources. Later events are denied.
func (g *Gate) Close() (err error) {
	g.places.close()
	if g.chores != nil {
		err = g.chores.stop()
	}
	return errors.Join(err, g.store.Close(), g.keys.Close(), g.latest.Load().close())
}
