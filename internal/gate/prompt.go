package gate

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/session"
	"github.com/tollbar/tollbar/internal/state/store"
)

// decideText screens the user's prompt or the model's reply.
func (g *Gate) decideText(ctx context.Context, e *event.Event) (event.Decision, error) {
	if len(e.Text) > g.Policy.Sizes.Bytes {
		return g.refuse(ctx, e, event.RequestInvalid,
			invalidMessage(fmt.Errorf("in the text, %w", g.Policy.Sizes.TooLarge())))
	}
	clean, s := g.screenText(ctx, e)
	if e.Host.CannotRewrite && clean.Text != e.Text && s.stop == nil {
		message := fmt.Sprintf("This host cannot mask part of a prompt. "+
			"Take out what was detected (%s), and send it again.",
			strings.Join(s.detected, ", "))
		s.stop = &objection{verdict: event.Deny, reason: event.ContentBlocked, message: message}
	}
	d := passing(e)
	d.Text = &clean.Text
	s.apply(e, &d)
	if e.Type == event.Prompt && d.Allowed() {
		own, err := g.setAddedAside(ctx, e, clean)
		if err != nil {
			return d, err
		}
		return g.acceptPrompt(ctx, own, d, s)
	}
	record := g.draftOf(e, &d, ledger.Body{})
	err := g.store.Update(ctx, store.Written, func(tx store.Tx) error {
		// One that could not be screened may pass next time.
		if e.Host.Mark != "" && s.stop != nil && s.stop.rationale == "" {
			if err := g.notePrompt(tx, e); err != nil {
				return err
			}
		}
		return record.appendAnswer(tx, &d)
	}, g.planEvent(e))
	return d, err
}

// setAddedAside returns a screened prompt with only the user's own words. What their agent added is noted as text that
// the session has read.
func (g *Gate) setAddedAside(ctx context.Context, e, clean *event.Event) (*event.Event, error) {
	if e.Host.Added == "" {
		return clean, nil
	}
	own := *clean
	own.Text = e.Host.UsersWords
	if clean.Text != e.Text { // what was redacted must not be kept
		redacted, s := g.screenText(ctx, &own)
		own.Text = redacted.Text
		if s.stop != nil {
			own.Text = ""
		}
	}
	read := *e
	read.Type, read.Text = event.Result, e.Host.Added
	return &own, g.NoteRead(ctx, &read)
}

// acceptPrompt records an allowed prompt, and stores it for rules, trusted() and the judge.
func (g *Gate) acceptPrompt(ctx context.Context, e *event.Event, d event.Decision, s screened) (event.Decision, error) {
	m := g.newMask()
	masked := m.Text(e.Text)
	words := masked
	if g.Policy.TracesValues() {
		words += session.MaskedWords(e.Text, masked, m)
	}
	record := g.draftOf(e, &d, ledger.Body{Text: masked})
	entry, err := g.newTranscriptEntry(g.store.View(ctx), e, e.Text)
	if err != nil {
		return d, err
	}
	root := g.rootFor(e)
	err = g.store.Update(ctx, store.Synced, func(tx store.Tx) error {
		var err error
		if e.Text != "" || e.Host.Added == "" { // a message that is all the agent's leaves the latest prompt in place
			err = errors.Join(g.keepPrompt(tx, e, masked, words), entry.add(tx, e, 0), g.keepExactPrompt(tx, e, masked))
		}
		err = errors.Join(err, g.notePrompt(tx, e), g.noteRedacted(tx, e, s), g.noteUsersTurn(tx, e, root))
		if err != nil {
			return err
		}
		return record.appendAnswer(tx, &d)
	}, g.planEvent(e))
	return d, err
}

// notePrompt notes that the session has had a new prompt, and keeps the session for as long as the policy says.
func (g *Gate) notePrompt(tx store.Tx, e *event.Event) error {
	return errors.Join(session.NoteMark(tx, e), session.Touch(tx, e, g.Policy.SessionExpiry))
}

// keepPrompt stores a masked prompt, and the words of it that trusted() accepts.
func (g *Gate) keepPrompt(tx store.Tx, e *event.Event, text, words string) error {
	if err := session.KeepPrompt(tx, e, text); err != nil || !g.Policy.TracesValues() {
		return err
	}
	return session.NoteUserWords(tx, e, words)
}

// keepExactPrompt stores the unmasked prompt for a policy whose rules may read it.
func (g *Gate) keepExactPrompt(tx store.Tx, e *event.Event, masked string) error {
	if !g.Policy.MayReadPrompt || e.Text == masked {
		return session.ForgetExactPrompt(tx, e)
	}
	return session.KeepExactPrompt(tx, g.keys, e, e.Text)
}
