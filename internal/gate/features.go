package gate

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/tollbar/tollbar/internal/check/screen"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/control"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/glob"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// FeatureUse is one use of a part of MCP that is not a tool.
type FeatureUse struct {
	Feature policy.Feature `json:"-"`
	Method  string         `json:"method"`
	// Names has the URIs or names that must all be open. A list has none, and needs only some of the feature.
	Names     []string        `json:"names,omitempty"`
	Arguments json.RawMessage `json:"arguments,omitempty"` // of a prompt or a completion
}

// Features returns the settings in force for a feature. In a dry run, one that the policy does not mention is open.
func (g *Gate) Features(f policy.Feature) policy.MCP {
	g = g.Current()
	if _, isMentioned := g.Policy.MCP[f]; !isMentioned && g.isDry("") {
		return policy.MCP{f: {All: true}}
	}
	return g.Policy.MCP
}

// UseFeature decides a use, and syncs its record before it answers. The event says who acts.
// An allow has the use's arguments as they may be passed on.
func (g *Gate) UseFeature(ctx context.Context, e *event.Event, use FeatureUse) (d event.Decision) {
	g = g.Current()
	defer g.observe(ctx, e)(&d)
	if err := g.CheckRestore(ctx); err != nil {
		return g.unavailable(e, err)
	}
	frozen, err := control.IsFrozen(g.store.View(ctx), &e.Caller)
	switch {
	case err != nil:
		return g.unavailable(e, err)
	case e.Invalid != nil:
		d = denial(e, event.RequestInvalid, invalidMessage(e.Invalid))
	case frozen:
		d = denial(e, event.Frozen, frozenMessage)
	default:
		d = g.judgeUse(ctx, e, use)
	}
	use.Names = plainNames(use)
	recorded, err := strictjson.Marshal(use)
	if err == nil {
		record := g.draftOf(e, &d, ledger.Body{Arguments: recorded})
		err = g.store.Update(ctx, store.Synced, func(tx store.Tx) error { return record.append(tx, &d) })
	}
	if err != nil {
		return g.unavailable(e, err)
	}
	return d
}

// judgeUse checks that the policy opens a use, and screens it.
func (g *Gate) judgeUse(ctx context.Context, e *event.Event, use FeatureUse) event.Decision {
	d := passing(e)
	if !opens(g.Policy.MCP, use) {
		rule := "mcp." + string(use.Feature)
		message := fmt.Sprintf("The policy does not open this use of %s; its operator can, with `%s` under `mcp`.",
			hint.Clip(use.Method, 100), use.Feature)
		if !opens(g.Features(use.Feature), use) {
			d = denial(e, event.FeatureOff, message)
			d.Rule = rule
			return d
		}
		d.DryRun, d.Rule = event.Deny, rule
		d.Evaluations = []event.Evaluation{{Rule: rule, Verdict: event.Deny, Rationale: message, DryRun: true}}
	}
	d.Arguments = use.Arguments
	g.screenUse(ctx, use, &d.Arguments).apply(e, &d)
	return d
}

func opens(features policy.MCP, use FeatureUse) bool {
	for _, name := range use.Names {
		if !features.Opens(use.Feature, name) {
			return false
		}
	}
	return features.IsOpen(use.Feature)
}

// screenUse runs the detectors for arguments on a use, and stores its redacted arguments in clean.
// A name that would be redacted stops the use, since it would then name something else.
func (g *Gate) screenUse(ctx context.Context, use FeatureUse, clean *json.RawMessage) screened {
	isNameRedacted := false
	s := g.screenWith(ctx, screen.Arguments, func(p *screen.Pass) {
		if use.Arguments != nil {
			*clean = p.JSON(use.Arguments)
		}
		for _, name := range plainNames(use) {
			text := strictjson.Encode(name)
			isNameRedacted = !bytes.Equal(p.JSON(text), text) || isNameRedacted
		}
	})
	if isNameRedacted && s.stop == nil {
		message := fmt.Sprintf("A detector matched in the name or URI: %v.", s.detected)
		s.stop = &objection{verdict: event.Deny, reason: event.ContentBlocked, message: message}
	}
	return s
}

// plainNames returns a use's names with needless percent-escapes decoded, so that detectors and masks can read them.
func plainNames(use FeatureUse) (names []string) {
	for _, name := range use.Names {
		if name != "" {
			names = append(names, glob.NormalURI(name))
		}
	}
	return names
}
