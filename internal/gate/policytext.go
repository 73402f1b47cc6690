package gate

import (
	"context"

	"github.com/tollbar/tollbar/internal/state/ledger"
)

// PolicyText returns the policy that has a digest, as it was written. The gate's own is known even if no record has
// it, as on a state in memory.
func (g *Gate) PolicyText(ctx context.Context, digest string) (ledger.KeptPolicy, error) {
	kept, err := ledger.ReadPolicy(g.View(ctx), digest)
	if kept.Text == nil && digest == g.Policy.Digest {
		return ledger.KeptPolicy{Text: g.Policy.TextBesideDigest()}, nil
	}
	return kept, err
}
