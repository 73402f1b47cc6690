package admin

import (
	"context"
	"time"

	"github.com/tollbar/tollbar/internal/state/nonce"
)

// UseNonce remembers a signed request's text for at least so long, and reports whether it is new.
func (o Operator) UseNonce(ctx context.Context, text string, keep time.Duration) (isNew bool, err error) {
	return nonce.Use(ctx, o.store, text, keep)
}
