package gate

import (
	"context"
	"errors"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/permits"
	"github.com/tollbar/tollbar/internal/store"
)

// repeats holds the answers to events that have an idempotency key, by repeatKey.
const repeats store.Table[repeat] = "repeat"

// repeatTime is how long such a key is remembered, at least.
const repeatTime = 24 * time.Hour

var errRepeated = errors.New("an event with this idempotency key has been answered")

type repeat struct {
	User     string         `json:"user,omitempty"`
	Digest   string         `json:"digest"`
	Time     time.Time      `json:"time"`
	Decision event.Decision `json:"decision"`
	// Claims are signed again for each repeat. That is the same permit, and the state never holds it.
	Claims *permits.Claims `json:"claims,omitempty"`
	// Given says that a repeat may have signed them, so the call cannot be taken back.
	Given bool `json:"given,omitempty"`
}

func repeatKey(e *event.Event) string {
	return shortDigest([]any{e.Caller.Agent, e.Caller.User, e.Once.Key})
}

// keepAnswer is part of the transaction that decides, so that of two events with one key only one commits.
func keepAnswer(tx store.Tx, e *event.Event, d *event.Decision, claims *permits.Claims) error {
	if e.Once == nil {
		return nil
	}
	if _, found, err := repeats.Get(tx, "", repeatKey(e)); err != nil {
		return err
	} else if found {
		return errRepeated
	}
	if e.Run && d.Reason == event.Unavailable {
		return nil // nothing was charged, so a retry may fare better
	} else if e.Run && d.Allowed() {
		d = new(denial(e, event.Unavailable, "This run has begun, and has no result yet. Repeat the request later."))
	}
	return repeats.Put(tx, "", repeatKey(e), repeat{e.Caller.User, e.Once.Digest, tx.Now().UTC(), *d, claims, false})
}

// forgetAnswer reports whether the call can be taken back.
func forgetAnswer(tx store.Tx, e *event.Event) (bool, error) {
	if e.Once == nil {
		return true, nil
	}
	if r, _, err := repeats.Get(tx, "", repeatKey(e)); r.Given || err != nil {
		return false, err
	}
	return true, repeats.Delete(tx, "", repeatKey(e))
}

// once decides an event, unless one with its key has been decided.
func (g *Gate) once(ctx context.Context, e *event.Event) (event.Decision, error) {
	for {
		r, found, err := repeats.Get(g.store.View(ctx), "", repeatKey(e))
		if err != nil {
			return event.Decision{}, err
		}
		var d event.Decision
		if found {
			d, err = g.answerAgain(ctx, e, r)
		} else {
			d, err = g.dispatch(ctx, e)
		}
		if !errors.Is(err, errRepeated) || ctx.Err() != nil {
			return d, err
		}
	}
}

func (g *Gate) answerAgain(ctx context.Context, e *event.Event, r repeat) (d event.Decision, err error) {
	plain := *e
	plain.Once = nil
	if r.Digest != e.Once.Digest {
		return g.refuse(ctx, &plain, event.RequestInvalid, "This Idempotency-Key was used for another event. Give each event a key of its own.")
	}
	if r.Decision.Type, r.Decision.ID = e.Type, e.ID; e.Type != event.Call || !r.Decision.Allowed() {
		return r.Decision, nil
	}
	var frozen bool
	err = g.store.Update(ctx, store.Synced, func(tx store.Tx) (err error) {
		now, _, err := repeats.Get(tx, "", repeatKey(e))
		if err == nil && now.Decision.Record != r.Decision.Record {
			return errRepeated // it was taken back meanwhile
		} else if err != nil {
			return err
		}
		if frozen, err = isFrozen(tx, &e.Caller); frozen || err != nil {
			return err
		}
		now.Given = true // written in any case, so that a state which takes no change gives no allow
		return repeats.Put(tx, "", repeatKey(e), now)
	})
	if frozen {
		return g.refuse(ctx, &plain, event.Frozen, frozenMessage)
	}
	if err == nil && r.Claims != nil {
		r.Decision.Permit, err = g.keys.Permit(ctx, r.Claims)
	}
	return r.Decision, err
}
