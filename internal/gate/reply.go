package gate

import (
	"context"
	"fmt"

	"github.com/tollbar/tollbar/internal/check/screen"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
)

// Reply is a model's reply that is screened as it is written. It is for one goroutine.
type Reply struct {
	gate   *Gate
	ctx    context.Context
	event  *event.Event
	stream *screen.Stream // nil if replies have no detector
	// Once the reply is denied or over, the rest of it is dropped.
	begun, over, denied bool
}

// ScreensReplies reports whether a reply may be changed.
func (g *Gate) ScreensReplies() bool { return len(g.screen.Places[screen.Reply]) > 0 && !g.isDry("") }

// StartReply begins to screen a reply. The event has no text yet.
func (g *Gate) StartReply(ctx context.Context, e *event.Event) *Reply {
	r := &Reply{gate: g.Current(), ctx: ctx, event: e}
	if pass := r.gate.screen.At(screen.Reply, r.gate.isDry("")); pass != nil {
		r.stream = pass.Stream()
	}
	return r
}

// Write adds a piece, and returns what may be shown now. In place of what is denied, that says why.
func (r *Reply) Write(piece string) string {
	r.begun = r.begun || piece != ""
	if r.over {
		return ""
	} else if r.stream == nil {
		return piece
	}
	shown := r.stream.Write(piece)
	if sizes := r.gate.Policy.Sizes; r.stream.Held() > sizes.Bytes {
		r.stream.Err = fmt.Errorf("of the text that must be screened at once, %w", sizes.TooLarge())
		r.stream = &screen.Stream{Pass: r.stream.Pass}
	}
	if r.gate.isDry("") {
		return piece
	} else if r.stream.Denied() != "" || r.stream.Err != nil {
		return r.End("")
	}
	return shown
}

// End records the reply, and returns the rest of it.
func (r *Reply) End(piece string) string {
	if r.over || !r.begun && piece == "" {
		return ""
	}
	g, d, shown := r.gate, passing(r.event), piece
	r.over = true
	if r.stream != nil {
		if rest := r.stream.End(piece); !g.isDry("") {
			shown = rest
		}
		g.conclude(r.ctx, screen.Reply, g.isDry(""), r.stream.Pass).apply(r.event, &d)
	}
	record := g.draftOf(r.event, &d, ledger.Body{})
	err := g.store.Update(r.ctx, store.Written, func(tx store.Tx) error { return record.append(tx, &d) })
	if err != nil {
		d = g.unavailable(r.event, err)
	}
	g.observed(r.ctx, r.event, d)
	r.denied = !d.Allowed()
	if r.denied {
		return d.Notice()
	}
	return shown
}

// Denied reports whether the reply has ended in a notice.
func (r *Reply) Denied() bool { return r.denied }

// ClassifiesReplies reports whether a classifier reads replies, and so needs the whole of each.
func (g *Gate) ClassifiesReplies() bool {
	pass := g.screen.At(screen.Reply, false)
	return pass != nil && pass.NeedsClassifier()
}

// Continues reports whether the answer's next text must be written to this reply too, since a match spans the two.
func (r *Reply) Continues(next []byte) bool {
	if r.over || r.stream == nil || len(next) == 0 || r.gate.isDry("") {
		return false
	}
	if r.stream.Continues(next) {
		return true
	}
	if !r.stream.NeedsClassifier() {
		return false
	}
	joined := *r.event
	joined.Text = string(r.stream.Position().Held) + string(next)
	d := r.gate.Rescreen(r.ctx, &joined)
	return !d.Allowed()
}

// Position returns what another Reply needs to go on from here, in a later request. It may hold part of a secret.
func (r *Reply) Position() screen.Position {
	if r.over || r.stream == nil || r.gate.isDry("") {
		return screen.Position{}
	}
	return r.stream.Position()
}

// Resume makes a new reply go on from a position.
func (r *Reply) Resume(p screen.Position) {
	if r.stream != nil {
		r.stream.Resume(p)
		r.begun = len(p.Held) > 0
	}
}

// Pause records the reply so far, and leaves what is held to the reply that resumes from its Position.
// It returns a notice if the reply is denied.
func (r *Reply) Pause() string {
	if r.stream != nil {
		r.stream = &screen.Stream{Pass: r.stream.Pass}
	}
	return r.End("")
}
