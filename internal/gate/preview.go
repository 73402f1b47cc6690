package gate

import (
	"context"
	"errors"

	"github.com/tollbar/tollbar/internal/check/screen"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/control"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
)

// This file screens what goes to a provider outside a conversation: to be counted, or to be embedded.

// Preview answers a prompt, a result or a list of tools as the model would get it. It changes and records nothing.
func (g *Gate) Preview(ctx context.Context, e *event.Event) event.Decision {
	g = g.Current()
	d := passing(e)
	switch e.Type {
	case event.Tools:
		return g.previewTools(ctx, e)
	case event.Result:
		clean, s := g.screenResult(ctx, e)
		d.Whole = clean.Whole
		s.apply(e, &d)
		return g.recallWithheld(ctx, clean, d)
	}
	clean, s := g.screenText(ctx, e)
	d.Text = &clean.Text
	s.apply(e, &d)
	return d
}

var errOnlyPreviewed = errors.New("the change was only previewed")

// previewTools pins a list in a transaction that it undoes, so that an agent's first tools are shown as they will be.
func (g *Gate) previewTools(ctx context.Context, e *event.Event) event.Decision {
	listing, err := parseOffer(e)
	if err != nil {
		return denial(e, event.RequestInvalid, invalidMessage(err))
	}
	tools := listing.Set()
	var compared []control.Comparison
	err = g.store.Update(ctx, store.Written, func(tx store.Tx) error {
		_, err := g.catalog().PinListing(tx, e, tools)
		if err != nil {
			return err
		}
		if compared, err = g.compareAll(tx, e, listing); err != nil {
			return err
		}
		return errOnlyPreviewed
	}, g.planListing(e, tools))
	d := passing(e)
	if errors.Is(err, errOnlyPreviewed) {
		err = g.show(ctx, e, listing, compared, &d)
	}
	if err != nil {
		return g.unavailable(e, err)
	}
	return d
}

// ScreensPrompts reports whether the policy has a detector for prompts.
func (g *Gate) ScreensPrompts() bool { return len(g.screen.Places[screen.Prompt]) > 0 }

// PassTexts screens the JSON array of texts in e.Whole with the detectors for prompts. The texts are not the user's
// words, so no session keeps them. Only a detection leaves a record.
func (g *Gate) PassTexts(ctx context.Context, e *event.Event) event.Decision {
	g = g.Current()
	d := passing(e)
	d.Whole = e.Whole
	s := g.screenWith(ctx, screen.Prompt, func(p *screen.Pass) { d.Whole = p.JSON(e.Whole) })
	s.apply(e, &d)
	if len(s.detected) == 0 && s.stop == nil {
		return d
	}
	record := g.draftOf(e, &d, ledger.Body{})
	err := g.store.Update(ctx, store.Written, func(tx store.Tx) error { return record.append(tx, &d) }, g.planEvent(e))
	if err != nil {
		d = g.unavailable(e, err)
	}
	return g.observed(ctx, e, d)
}
