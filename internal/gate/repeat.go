package gate

import (
	"context"
	"errors"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/permits"
	"github.com/tollbar/tollbar/internal/state/control"
	"github.com/tollbar/tollbar/internal/state/repeat"
	"github.com/tollbar/tollbar/internal/state/store"
)

// once decides an event, unless one with its key has been decided.
func (g *Gate) once(ctx context.Context, e *event.Event) (event.Decision, error) {
	for {
		r, found, err := repeat.Find(g.store.View(ctx), e)
		if err != nil {
			return event.Decision{}, err
		}
		var d event.Decision
		if found {
			d, err = g.answerAgain(ctx, e, r)
		} else {
			d, err = g.dispatch(ctx, e)
		}
		if !errors.Is(err, repeat.ErrRepeated) || ctx.Err() != nil {
			return d, err
		}
	}
}

// answerAgain gives a repeated event its first answer. An allow is not repeated to a caller who has been frozen since.
func (g *Gate) answerAgain(ctx context.Context, e *event.Event, r repeat.Entry) (d event.Decision, err error) {
	plain := *e
	plain.Host.Once = nil
	if !r.IsFor(e.Host.Once) {
		return g.refuse(ctx, &plain, event.RequestInvalid,
			"This Idempotency-Key was used for another event. Give each event a key of its own.")
	}
	r.Answer, err = r.Open(e.Host.Once)
	if err != nil {
		return d, err
	}
	r.Decision.Type, r.Decision.ID = e.Type, e.ID
	if e.Type != event.Call || !r.Decision.Allowed() {
		return r.Decision, nil
	}
	if err := g.CheckRestore(ctx); err != nil {
		return d, err
	}
	var frozen bool
	err = g.store.Update(ctx, store.Synced, func(tx store.Tx) (err error) {
		now, _, err := repeat.Find(tx, e)
		if err == nil && now.Decision.Record != r.Decision.Record {
			return repeat.ErrRepeated // it was taken back meanwhile
		} else if err != nil {
			return err
		}
		frozen, err = control.IsFrozen(tx, &e.Caller)
		if frozen || err != nil {
			return err
		}
		return now.MarkGiven(tx, e) // written in any case, so that a state which takes no change gives no allow
	})
	if frozen {
		return g.refuse(ctx, &plain, event.Frozen, frozenMessage)
	}
	if err == nil && r.Claims != nil {
		r.Decision.Permit, err = g.keys.Permit(ctx, r.Claims)
	}
	return r.Decision, err
}

// decideUnlessReplayed decides a call, or refuses it if an allowed call has had its nonce.
func (g *Gate) decideUnlessReplayed(ctx context.Context, e *event.Event) (event.Decision, error) {
	d, err := g.decide(ctx, e)
	if errors.Is(err, repeat.ErrNonceUsed) {
		return g.refuse(ctx, e, event.RequestInvalid,
			"This very call has been allowed once already, so it is not run again.")
	}
	return d, err
}

// keepAnswer stores a decision for repeats of its event. A run's answer is its result, which comes later.
func keepAnswer(tx store.Tx, e *event.Event, d *event.Decision, claims *permits.Claims) error {
	switch {
	case e.Run && d.Reason == event.Unavailable:
		d = nil // nothing was charged, so a retry may fare better
	case e.Run && d.Allowed():
		d = new(denial(e, event.Unavailable, "This run has begun, and has no result yet. Repeat the request later."))
	}
	return repeat.Keep(tx, e, d, claims)
}
