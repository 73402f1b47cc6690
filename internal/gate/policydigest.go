package gate

import (
	"context"
	"fmt"

	"github.com/tollbar/tollbar/internal/findings"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
)

// The ledger has a policy's text without its secrets, so a plain hash of the policy would let a reader test guesses at
// them. A policy with secrets is therefore recorded under a digest that is keyed by the state, which replicas share.

// keyOwnDigest gives the gate's first policy its digest. It must come before the gate is shared.
func (g *Instance) keyOwnDigest(ctx context.Context) error {
	p, err := withSafeDigest(ctx, g.store, g.Policy)
	if err == nil {
		g.Policy = p
	}
	return err
}

// withSafeDigest returns a policy under the digest that its records get.
func withSafeDigest(ctx context.Context, s store.Store, p *policy.Policy) (*policy.Policy, error) {
	digest, err := recordedDigest(s.View(ctx), p.Fingerprint)
	switch {
	case digest != "" || err != nil: // which spares most starts the search for secrets
	case p.HasSecrets():
		err = s.Update(ctx, store.Synced, func(tx store.Tx) (err error) {
			if err := ledger.MakeDigestKey(tx); err != nil {
				return err
			}
			digest, err = ledger.KeyedDigest(tx, p.Fingerprint)
			return err
		})
	default:
		digest = p.Fingerprint
	}
	if err != nil {
		return nil, fmt.Errorf("the policy cannot be recorded: %w", err)
	}
	return p.WithDigest(digest), nil
}

// recordedDigest returns the digest under which a state has recorded a policy, or "" if it has not.
func recordedDigest(r store.Reader, fingerprint string) (string, error) {
	if isPlain, err := findings.HasSettings(r, fingerprint); isPlain || err != nil {
		return fingerprint, err
	}
	keyed, err := ledger.KeyedDigest(r, fingerprint)
	if keyed == "" || err != nil {
		return "", err
	}
	if isKeyed, err := findings.HasSettings(r, keyed); !isKeyed || err != nil {
		return "", err
	}
	return keyed, nil
}
