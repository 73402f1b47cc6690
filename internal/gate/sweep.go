package gate

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tollbar/tollbar/internal/findings"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/control"
	"github.com/tollbar/tollbar/internal/state/credential"
	"github.com/tollbar/tollbar/internal/state/limit"
	"github.com/tollbar/tollbar/internal/state/mark"
	"github.com/tollbar/tollbar/internal/state/mcpsession"
	"github.com/tollbar/tollbar/internal/state/nonce"
	"github.com/tollbar/tollbar/internal/state/repeat"
	"github.com/tollbar/tollbar/internal/state/session"
	"github.com/tollbar/tollbar/internal/state/signinlink"
	"github.com/tollbar/tollbar/internal/state/store"
)

func sweepEvery(p *policy.Policy) time.Duration {
	return min(max(p.SessionExpiry/10, 100*time.Millisecond), time.Hour)
}

// sweep deletes what has expired, unless another process just has.
func (g *Gate) sweep(ctx context.Context) error {
	s := g.keys.Store
	last, err := control.LastSwept(s.View(ctx))
	if err != nil || s.View(ctx).Now().Sub(last).Abs() < sweepEvery(g.Policy)/2 {
		return err
	}
	if g.config.Brief { // its host waits for it, so it leaves a backlog to the next process
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, watchPatience)
		defer cancel()
	}
	err = errors.Join(
		session.Sweep(ctx, s, max(g.Policy.SessionExpiry, policy.DefaultSessionExpiry)),
		approval.Sweep(ctx, s),
		control.SweepListings(ctx, s),
		findings.Sweep(ctx, s),
		repeat.Sweep(ctx, s),
		mcpsession.Sweep(ctx, s),
		nonce.Sweep(ctx, s),
		signinlink.Sweep(ctx, s),
		credential.Sweep(ctx, s),
		limit.Sweep(ctx, s, g.Policy.SessionExpiry),
		mark.Sweep(ctx, s, g.Policy.SessionExpiry),
	)
	switch {
	case ctx.Err() != nil:
		return nil // the next sweep goes on from here
	case err != nil:
		return fmt.Errorf("what has expired was not deleted: %w", err)
	}
	return s.Update(context.WithoutCancel(ctx), store.Written, control.NoteSwept)
}
