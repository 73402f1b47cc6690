package admin

import (
	"context"
	"fmt"

	"github.com/tollbar/tollbar/internal/state/ledger"
)

// Remember keeps a verification in the state, so that every replica shows it. An empty ledger has nothing to damage.
func (o Operator) Remember(ctx context.Context, v ledger.Verification) error {
	if v.Records == 0 && !v.UsedKept {
		return nil
	}
	v.By = o.Name
	if err := ledger.Remember(ctx, o.store, v); err != nil {
		return fmt.Errorf("the state did not keep the result: %w", err)
	}
	return nil
}
