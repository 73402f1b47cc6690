package gate

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/tollbar/tollbar/internal/cache"
	"github.com/tollbar/tollbar/internal/outside"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/state/control"
	"github.com/tollbar/tollbar/internal/state/keys"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/session"
	"github.com/tollbar/tollbar/internal/state/store"
)

// maxCachedControls bounds the rows of freezes, pins and listings in memory, since a model can make up any number of
// names.
const maxCachedControls = 8192

// Gate enforces a policy on a state. It is safe for concurrent use. Its Policy
// never changes: after a reload, Current returns a Gate with the new one.
type Gate struct {
	*shared
	*loaded
	offers *control.Offers
}

// shared is what outlasts a reload.
type shared struct {
	Location string // of the state, with no password

	config Config
	calls  callMode
	store  store.Store
	keys   *keys.Ring
	chores *chores
	latest atomic.Pointer[loaded]

	cachedControls *store.Memory
	definitions    *cache.Cache[string, *tooldef.Definition] // by digest
	suggestions    sync.Map                                  // the YAML of an applied one to its *policy.Policy
	watching       sync.Mutex
	turns          turns
	runSlots       *runSlots
	defaultSession session.Defaults
}

// OpenScratch returns another gate, for a sealed policy. Its state is empty and in memory, and it asks nobody.
func (g *Gate) OpenScratch(ctx context.Context, p *policy.Policy) (*Instance, error) {
	if !p.Sealed {
		return nil, errors.New("the policy is not sealed")
	}
	return Open(ctx, p, g.ScratchConfig())
}

// ScratchConfig returns the settings of another gate that only decides. Its state is in memory, and it asks nobody.
func (g *Gate) ScratchConfig() Config {
	return Config{State: store.InMemory, SQL: g.config.SQL, Rehearsal: true, Connect: outside.Offline}
}

func (g *Gate) isDurable() bool { return g.config.State != store.InMemory }

// Current returns the gate with the policy that is in force.
func (g *Gate) Current() *Gate {
	if l := g.latest.Load(); l != g.loaded {
		return &Gate{g.shared, l, g.offers}
	}
	return g
}

// ForServer returns the gate for one connection to a server. It judges tools
// by that connection's latest list, and refuses those that are not in it.
func (g *Gate) ForServer() *Gate { return &Gate{g.shared, g.loaded, &control.Offers{IsWhole: true}} }

// View reads the state.
func (g *Gate) View(ctx context.Context) store.View { return g.keys.Store.View(ctx) }

// Verifier returns a verifier of the state, by its own keys.
func (g *Gate) Verifier(ctx context.Context) (*ledger.Verifier, error) {
	return g.keys.Verifier(ctx, nil, nil)
}
