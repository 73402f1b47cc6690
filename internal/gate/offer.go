package gate

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/check/screen"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/state/control"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
)

// listingTimeLimit bounds the compiling and screening of one list's definitions.
const listingTimeLimit = 5 * time.Second

// offer pins a complete list of definitions, and answers with what the model may see.
func (g *Gate) offer(ctx context.Context, e *event.Event) (event.Decision, error) {
	listing, err := parseOffer(e)
	if err != nil {
		return g.refuse(ctx, e, event.RequestInvalid, invalidMessage(err))
	}
	if g.offers.IsWhole { // elsewhere, Forget tells one listing from another by its definitions' addresses
		g.intern(listing.Tools)
	}
	tools := listing.Set()
	for _, name := range listing.Doubtful {
		tools[name] = nil
	}
	// Noted before the commit, so that a changed tool is withheld even if that fails.
	g.offers.Note(e, tools)
	d := passing(e)
	record := g.draftOf(e, &d, ledger.Body{})
	err = g.store.Update(ctx, store.Synced, func(tx store.Tx) error {
		pinned, err := g.catalog().PinListing(tx, e, tools)
		if err != nil {
			return err
		}
		record.body.Pinned = pinned
		return record.append(tx, &d) // a repeat does no harm
	}, g.planListing(e, tools))
	if err != nil {
		return d, err
	}
	if g.config.Remote && !g.offers.IsWhole { // replicas must agree, so they go by the state
		g.offers.Forget(e, tools)
	}
	var compared []control.Comparison
	err = g.store.View(ctx).ReadTogether(func(r store.Reader) (err error) {
		compared, err = g.compareAll(r, e, listing)
		return err
	})
	if err != nil {
		return d, err
	}
	err = g.show(ctx, e, listing, compared, &d)
	return d, err
}

func parseOffer(e *event.Event) (tooldef.Listing, error) {
	listing, err := tooldef.ParseListing(e.Tools)
	if count := len(listing.Tools) + len(listing.LeftOut); count > maxOffered {
		err = fmt.Errorf("there are %d, and a list may have %d; offer fewer", count, maxOffered)
	}
	if err != nil {
		return listing, fmt.Errorf("in the tools, %w", err)
	}
	return listing, nil
}

// compareAll compares each listed tool with its pin. It goes on after an error, so that all its reads can be batched.
func (g *Gate) compareAll(
	r store.Reader, e *event.Event, listing tooldef.Listing,
) (compared []control.Comparison, all error) {
	for _, offered := range listing.Tools {
		c, err := g.catalog().Compare(r, e.Caller.Agent, offered.Name, offered)
		compared, all = append(compared, c), cmp.Or(all, err)
	}
	return compared, all
}

// intern replaces each definition by the one that was parsed from the same bytes before. Every session keeps its list,
// and many sessions have the same one.
func (g *Gate) intern(tools []*tooldef.Definition) {
	for i, d := range tools {
		key := fmt.Sprintf("as written %x", sha256.Sum256(d.Raw))
		if known, ok := g.definitions.Get(key); ok {
			tools[i] = known
			continue
		}
		d.Raw = bytes.Clone(d.Raw) // or it would keep the whole list in memory
		g.definitions.Add(key, d)
	}
}

// show puts the tools that the caller could use into the answer. A dry run hides only those of barred servers.
func (g *Gate) show(
	ctx context.Context, e *event.Event, listing tooldef.Listing, compared []control.Comparison, d *event.Decision,
) error {
	dry := g.isDry("")
	note := func(reason event.Reason, why string) {
		d.Evaluations = append(d.Evaluations,
			event.Evaluation{Rule: string(reason), Verdict: event.Deny, Rationale: why, DryRun: dry})
	}
	for _, err := range listing.LeftOut {
		note(event.RequestInvalid, "left out "+err.Error())
	}
	d.Tools = []json.RawMessage{}
	now := func() time.Time { return g.store.View(ctx).Now() }
	deadline := now().Add(listingTimeLimit)
	screening := g.screen.At(screen.Description, dry)
	asksClassifier := screening != nil && screening.NeedsClassifier()
	for i, offered := range listing.Tools {
		if now().After(deadline) {
			const format = "left out the last %d tools, past the limit of %v for a list (listing time); " +
				"list them again, or offer fewer"
			note(event.RequestInvalid, fmt.Sprintf(format, len(listing.Tools)-i, listingTimeLimit))
			break
		}
		if !g.Policy.Lists(offered.Name) && !dry {
			continue
		}
		c := compared[i]
		tool := g.Policy.Tool(offered.Name, c.Definition)
		shown, err := g.present(offered, c, tool)
		if err != nil {
			return err
		}
		var remaining time.Duration
		if asksClassifier {
			remaining = deadline.Sub(now())
		}
		usable, s := false, g.screenDefinition(ctx, offered, shown)
		if asksClassifier { // the wait for it does not count, since it has a timeout of its own
			deadline = now().Add(remaining)
		}
		d.Detected = append(d.Detected, s.detected...)
		disabled := errors.Join(tool.Unusable, tool.Mistake)
		switch {
		case c.Withheld != "":
			note(event.ToolChanged, fmt.Sprintf("%q is withheld, because %s", offered.Name, c.Withheld))
		case s.stop != nil:
			note(event.ContentBlocked, fmt.Sprintf("%q is withheld: %s", offered.Name, s.stop.message))
		case disabled != nil:
			note(event.SchemaMissing, fmt.Sprintf("%q is disabled, because %v", offered.Name, disabled))
		default:
			usable = tool.Grants.Admits(e.Caller.Grants)
		}
		if usable || dry && g.reachesServerOf(offered.Name, e.Caller.Grants) {
			d.Tools = append(d.Tools, s.shown)
		}
	}
	slices.Sort(d.Detected)
	d.Detected = slices.Compact(d.Detected)
	return nil
}

// present returns an offered definition as a client gets it, before screening.
func (g *Gate) present(
	offered *tooldef.Definition, c control.Comparison, tool *policy.Tool,
) (shown json.RawMessage, err error) {
	if c.Withheld == "" && g.Policy.ServesPin(offered.Name) && !tooldef.Same(c.Definition, offered) {
		if offered, err = offered.DescribedAs(c.Definition); err != nil {
			return nil, err
		}
	}
	return g.presentOutput(offered.Hiding(tool.Bound()), offered, tool), nil
}

const withheldFormat = "The tool %q is withheld, because %s."

// maxKnownDefinitions is how many are kept parsed, since a server can change its tools without end.
const maxKnownDefinitions = 10_000

// catalog returns what judges definitions by their pins, for this gate's policy and listings.
func (g *Gate) catalog() control.Catalog {
	return control.Catalog{Policy: g.Policy, Offers: g.offers, Parsed: g.definitions, Remote: g.config.Remote}
}

// maxOffered bounds a list of tools, which is pinned in one transaction.
const maxOffered = 5000
