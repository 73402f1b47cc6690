package cli

import (
	"context"
	"sync"

	"github.com/tollbar/tollbar/internal/front/hook/relay"
	"github.com/tollbar/tollbar/internal/gate"
)

// relayHooks answers, on a new socket, the hooks of a program that is confined to the project at root. The caller is
// that of this command's flags. Close the server before the gate.
func (a *app) relayHooks(
	ctx context.Context, g *gate.Instance, socket, root string, isHidden func(path string) bool,
) (*relay.Server, error) {
	follower := &policyFollower{app: a, gate: g}
	handler := a.hookHandler(g, "")
	handler.IsHidden = isHidden
	return relay.Listen(ctx, socket, relay.Config{Handler: handler, Root: root, Refresh: follower.refresh})
}

// policyFollower gives each event the policy that is on disk, as a hook process of its own would have it.
type policyFollower struct {
	*app
	gate *gate.Instance

	mu     sync.Mutex
	loaded string // the stamp of the files, from before they were last loaded
}

// refresh loads the policy if its files have changed. It fails for as long as the policy is broken.
func (f *policyFollower) refresh(ctx context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	current := f.gate.Current().Policy
	stamp := current.Stamp()
	if stamp == f.loaded {
		return nil
	}
	p, err := f.loadPolicy()
	if err != nil {
		return err
	}
	if p.Fingerprint != current.Fingerprint {
		if err := f.gate.Reload(ctx, p); err != nil {
			return err
		}
	}
	f.loaded = stamp
	return nil
}
