package gate

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tollbar/tollbar/internal/check/provenance"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/session"
	"github.com/tollbar/tollbar/internal/state/store"
)

// This file serves hosts that send a conversation's whole history with every turn.

// maxKnownClean is how many texts are remembered to need no change.
const maxKnownClean = 20_000

// SeenPrompts returns the digests of the prompts that an event's session has had, the latest last.
func (g *Gate) SeenPrompts(ctx context.Context, e *event.Event) ([]string, error) {
	return session.Marks(g.store.View(ctx), e)
}

// Awaits reports whether an allowed call still waits for this result.
func (g *Gate) Awaits(ctx context.Context, e *event.Event) (bool, error) {
	_, found, err := session.FindCall(g.store.View(ctx), session.PairingOf(e))
	return found, err
}

// Rescreen answers a prompt, result or reply that has been decided before, as it was then.
// It leaves no record.
func (g *Gate) Rescreen(ctx context.Context, e *event.Event) event.Decision {
	g = g.Current()
	d := passing(e)
	clean, s := e, screened{}
	key := cleanKey{e.Type, sha256.Sum256(append([]byte(e.Text), e.Whole...))}
	if _, known := g.knownClean.Get(key); !known {
		if e.Type == event.Result {
			clean, s = g.screenResult(ctx, e)
		} else {
			clean, s = g.screenText(ctx, e)
		}
		if s.stop == nil && clean.Text == e.Text && bytes.Equal(clean.Whole, e.Whole) {
			g.knownClean.Add(key, struct{}{})
		}
	}
	if e.Type != event.Reply {
		if err := g.noteResentRedactions(ctx, e, s); err != nil {
			return g.unavailable(e, err)
		}
	}
	d.Text, d.Whole = &clean.Text, clean.Whole
	s.apply(e, &d)
	if e.Type != event.Result {
		return d
	}
	d = g.recallWithheld(ctx, clean, d)
	if d.Allowed() {
		if err := g.noteResentResult(ctx, clean); err != nil {
			return g.unavailable(e, err)
		}
	}
	return d
}

// noteResentResult notes, as text, a result that the session has not noted, such as one of a call that the gate never
// judged. It may come many times, so a memo says what has been noted.
func (g *Gate) noteResentResult(ctx context.Context, e *event.Event) error {
	if !g.Policy.UsesOrigins {
		return nil
	}
	state := g.store.View(ctx)
	s, err := session.Load(state, e)
	if err != nil {
		return err
	}
	noted, err := session.Memo(state, &e.Caller, notedMemo(e))
	if err != nil || noted != nil && s.HasRead {
		return err
	}
	return g.NoteRead(ctx, e)
}

// notedMemo names the memo that says that a session has noted a result.
func notedMemo(e *event.Event) string {
	return fmt.Sprintf("noted %x %s", sha256.Sum256(append([]byte(e.Text), e.Whole...)), e.Session)
}

// noteResentRedactions does what noteRedacted does, for a history that began in another session. It writes only what is
// new.
func (g *Gate) noteResentRedactions(ctx context.Context, e *event.Event, screening screened) error {
	if len(screening.redacted) == 0 {
		return nil
	}
	s, err := session.Load(g.store.View(ctx), e)
	isNew := func(detector string) bool { return !slices.Contains(s.Redacted, detector) }
	if err != nil || !slices.ContainsFunc(screening.redacted, isNew) {
		return err
	}
	return g.store.Update(ctx, store.Synced, func(tx store.Tx) error { return g.noteRedacted(tx, e, screening) })
}

type cleanKey struct {
	kind   event.Type
	digest [sha256.Size]byte
}

// recallWithheld returns d, or the earlier deny if this result was withheld when it first came.
func (g *Gate) recallWithheld(ctx context.Context, clean *event.Event, d event.Decision) event.Decision {
	message, found, err := session.Withheld(g.store.View(ctx), clean)
	if err != nil {
		return g.unavailable(clean, err)
	} else if found {
		return denial(clean, event.ResultInvalid, message)
	}
	return d
}

// Masked returns JSON as a record would hold it.
func (g *Gate) Masked(raw json.RawMessage) json.RawMessage { return g.newMask().JSON(raw) }

// NoteModelText keeps a text that the model wrote in an event's session, as hashes.
func (g *Gate) NoteModelText(ctx context.Context, e *event.Event, text string) error {
	g = g.Current()
	if !g.Policy.TracesValues() {
		return nil
	}
	words := provenance.NewFingerprint(text)
	if len(words) == 0 {
		return nil
	}
	// A later prompt is synced, and that covers this commit too.
	return g.store.Update(ctx, store.Written, func(tx store.Tx) error {
		return session.NoteModelText(tx, e, words, g.Policy.SessionExpiry)
	}, g.planEvent(e))
}
