package gate

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/tollbar/tollbar/internal/cache"
	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/check/provenance"
	"github.com/tollbar/tollbar/internal/check/screen"
	"github.com/tollbar/tollbar/internal/outside"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/policy/settings"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/limit"
	"github.com/tollbar/tollbar/internal/state/store"
)

// loaded is a policy, with its connections.
type loaded struct {
	Policy *policy.Policy

	limits limit.Known

	machine             *expr.Machine
	screen              *screen.Screen
	screenedDefinitions *cache.Cache[string, screenedDefinition] // by digest
	knownClean          *lru.Cache[cleanKey, struct{}]
	recentWords         *lru.Cache[string, *provenance.Text] // by session.Key

	services *outside.Services
	copyTo   []settings.Destination
	archive  string // the folder for the ledger's archives, if it is pruned
	restore  ledger.RestoreGuard
	webhooks []settings.Webhook
}

// maxCacheBytes bounds each cache whose values are as large as a caller makes them.
const maxCacheBytes = 32 << 20

func newCache[K comparable, V any](size int) *lru.Cache[K, V] {
	cache, _ := lru.New[K, V](size) // it fails only for a size of 0
	return cache
}

// load sets up what a policy needs. Close its services when it is out of use.
func (g *Gate) load(p *policy.Policy) (l *loaded, err error) {
	l = &loaded{
		Policy: p,
		screenedDefinitions: cache.New[string](maxKnownDefinitions, maxCacheBytes, func(s screenedDefinition) int {
			return len(s.shown)
		}),
		knownClean:  newCache[cleanKey, struct{}](maxKnownClean),
		recentWords: newCache[string, *provenance.Text](maxRecentWords),
	}
	if l.machine, err = g.describeMachine(p); err != nil {
		return nil, err
	}
	if !g.config.Rehearsal {
		l.webhooks, err = p.Webhooks()
		if err == nil && g.isDurable() {
			l.copyTo, err = p.Destinations()
		}
		if err == nil && g.isDurable() {
			l.archive, err = ArchiveFolder(p, g.config.State)
		}
		if err != nil {
			return nil, err
		}
	}
	if l.services, err = g.config.connect(p); err != nil {
		return nil, err
	}
	l.screen = l.services.Screen
	return l, nil
}

func (g *Gate) describeMachine(p *policy.Policy) (*expr.Machine, error) {
	if p.UsesSQL && g.config.SQL == nil {
		return nil, errors.New("the policy uses sql(), which needs the option postgres.Enable")
	}
	if p.Sealed {
		blind := fmt.Errorf("%w: path(), within() and shell() look at files, and none is read here", outside.ErrUnknown)
		return &expr.Machine{Dir: "/", SQL: g.config.SQL, Blind: blind}, nil
	}
	m := &expr.Machine{Dir: p.Dir, Files: p.OwnFiles(), Remote: g.config.Remote, SQL: g.config.SQL}
	m.ReadsResultField, m.Coding = p.ReadsResultField, p.Coding
	program, _ := os.Executable()   // a system that cannot say has nothing to protect
	archive, _ := p.ArchiveFolder() // load reports an error
	for _, path := range []string{g.config.State, g.keys.Dir, archive, program} {
		if path != "" && path != store.InMemory && !store.IsPostgres(path) {
			path, _ = filepath.Abs(path) // it has been opened, so there is a working folder
			m.Files = append(m.Files, path)
		}
	}
	return m, nil
}
