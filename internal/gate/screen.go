package gate

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/tollbar/tollbar/internal/check/screen"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
)

// screened is what a screening found.
type screened struct {
	detected []string
	redacted []string   // those of them whose marks now stand in the text
	stop     *objection // nil if it may pass
}

// screenWith runs a place's detectors on the texts that use gives to the pass. It does nothing if the place has no
// detector.
func (g *Gate) screenWith(ctx context.Context, place screen.Place, use func(*screen.Pass)) screened {
	return g.screenAs(ctx, place, g.isDry(""), use)
}

func (g *Gate) screenAs(ctx context.Context, place screen.Place, dry bool, use func(*screen.Pass)) (s screened) {
	pass := g.screen.At(place, dry)
	if pass == nil {
		return s
	}
	use(pass)
	return g.conclude(ctx, place, dry, pass)
}

// conclude asks the classifiers, and sums up a pass.
func (g *Gate) conclude(ctx context.Context, place screen.Place, dry bool, pass *screen.Pass) (s screened) {
	isKnown := true
	if pass.Denied() == "" && pass.Err == nil { // what is refused anyway goes to nobody else
		isKnown = g.services.Classifiers.Classify(ctx, pass)
	}
	o := objection{verdict: event.Deny, reason: event.ContentBlocked, dry: dry, detector: pass.Denied()}
	s.detected = pass.Detected()
	switch {
	case pass.Err != nil:
		o.message, o.rationale = fmt.Sprintf("The %s could not be screened.", place), pass.Err.Error()
	case o.detector != "":
		o.message = fmt.Sprintf("The detector %q matched in the %s.", o.detector, place)
	case !isKnown:
		o.verdict, o.message = event.Unknown, "A classifier is not asked without --live."
	default:
		s.redacted = pass.Redacted()
		return s
	}
	s.stop = &o
	return s
}

// apply puts what was found into the decision of an event that is not a call.
func (s screened) apply(e *event.Event, d *event.Decision) {
	if o := s.stop; o != nil && o.dry {
		d.DryRun, d.Rule = o.verdict, o.detector
	} else if o != nil {
		*d = denial(e, o.reason, o.message)
		d.Verdict, d.Rule = o.verdict, o.detector
	}
	if s.stop != nil {
		d.Evaluations = append(d.Evaluations, s.stop.evaluation())
	}
	if s.detected != nil {
		d.Detected = s.detected
	}
}

// screenArguments runs the detectors on the arguments. It checks redacted ones again, since they are what runs.
func (c *call) screenArguments() error {
	clean, place := c.arguments, screen.Arguments
	if c.tool.IsAnswer {
		place = screen.Reply
	}
	s := c.gate.screenWith(c.ctx, place, func(p *screen.Pass) { clean = p.JSON(c.arguments) })
	c.detected = s.detected
	if s.stop != nil {
		c.object(*s.stop)
	}
	if !bytes.Equal(clean, c.arguments) && !c.isDenied() {
		c.argumentsValid = false
		c.parseArguments(clean)
		return errors.Join(c.bind(), c.checkSchema())
	}
	return nil
}

// screenText returns a prompt or a reply as it may be passed on.
func (g *Gate) screenText(ctx context.Context, e *event.Event) (*event.Event, screened) {
	clean := *e
	return &clean, g.screenWith(ctx, screen.Place(e.Type), func(p *screen.Pass) { clean.Text = p.Text(e.Text) })
}

// screenResult returns the event as the model may see it. Facts and trust come from that too.
func (g *Gate) screenResult(ctx context.Context, e *event.Event) (*event.Event, screened) {
	clean := *e
	if max(len(e.Result), len(e.Text)) > g.Policy.Sizes.Bytes {
		return e, screened{} // it is refused for its size
	}
	return &clean, g.screenAs(ctx, screen.Result, g.isDry("") || e.Host.CannotWithhold, func(p *screen.Pass) {
		if e.Whole == nil {
			clean.Result, clean.Text = p.JSON(e.Result), p.Text(e.Text)
			return
		}
		clean.Whole = p.Message(e.Whole)
		if !bytes.Equal(clean.Whole, e.Whole) && e.Unpack != nil {
			clean.Result, clean.Text = e.Unpack(clean.Whole)
		}
	})
}

// Pass screens what a server sends that is no call's result, as if it were one.
// Only a detection leaves a record.
func (g *Gate) Pass(ctx context.Context, e *event.Event) event.Decision {
	g = g.Current()
	clean, s := g.screenResult(ctx, e)
	d, err := g.pass(ctx, clean, s)
	if err == nil && d.Allowed() && e.Host.Resends {
		err = g.noteResentResult(ctx, clean)
	}
	if err != nil {
		d = g.unavailable(e, err)
	} else if d.Record == 0 {
		return d
	}
	return g.observed(ctx, e, d)
}

// pass answers a screened result that belongs to no call.
func (g *Gate) pass(ctx context.Context, clean *event.Event, s screened) (event.Decision, error) {
	d := passing(clean)
	d.Whole = clean.Whole
	s.apply(clean, &d)
	if len(s.detected) == 0 && s.stop == nil {
		return d, nil
	}
	record := g.draftOf(clean, &d, ledger.Body{})
	err := g.store.Update(ctx, store.Written, func(tx store.Tx) error {
		return errors.Join(g.noteRedacted(tx, clean, s), record.append(tx, &d))
	}, g.planEvent(clean))
	return d, err
}

type screenedDefinition struct {
	screened
	shown json.RawMessage
}

// screenDefinition screens a tool's definition as it is shown. It caches the answer, unless a classifier gave none.
func (g *Gate) screenDefinition(ctx context.Context, d *tooldef.Definition, shown json.RawMessage) screenedDefinition {
	if d == nil || len(g.screen.Places[screen.Description]) == 0 {
		return screenedDefinition{shown: shown}
	}
	key := store.Digest(string(shown))
	if known, ok := g.screenedDefinitions.Get(key); ok {
		return known
	}
	s := screenedDefinition{shown: shown}
	s.screened = g.screenWith(ctx, screen.Description, func(p *screen.Pass) { s.shown = p.JSON(shown) })
	if s.stop == nil || s.stop.rationale == "" {
		g.screenedDefinitions.Add(key, s)
	}
	return s
}

// screenDescription objects to a call of a tool whose definition screening stops.
func (c *call) screenDescription(d *tooldef.Definition) {
	if d == nil {
		return
	}
	if stop := c.gate.screenDefinition(c.ctx, d, d.Raw).stop; stop != nil {
		o := *stop
		o.message = fmt.Sprintf(withheldFormat, c.event.Tool,
			"its description was stopped by screening ("+cmp.Or(o.detector, "error")+")")
		c.object(o)
	}
}
