package gate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/ledger"
	"github.com/tollbar/tollbar/internal/store"
	"github.com/tollbar/tollbar/internal/tooldef"
)

const (
	pins              store.Table[pin]             = "pin"        // by tool
	storedDefinitions store.Table[json.RawMessage] = "definition" // by digest
)

// pin holds the digests of a tool's definitions.
type pin struct {
	Pinned  string `json:"pinned,omitempty"`  // unused when the policy has a definitions file
	Waiting string `json:"waiting,omitempty"` // offered, and not accepted yet
}

// definition returns the definition to judge a tool by. If the tool is not
// what was pinned, it also says why it is withheld.
func (g *Gate) definition(r store.Reader, name string) (d *tooldef.Definition, withheld string, err error) {
	pinned := g.Policy.Definitions[name]
	seen, isOffered := g.offered.Load(name)
	offered, _ := seen.(*tooldef.Definition)
	if isOffered && offered == nil {
		return pinned, "it was listed twice, with different definitions", nil
	}
	if !isOffered || g.Policy.DefinitionsFile == "" {
		p, _, err := pins.Get(r, "", name)
		if err == nil && g.Policy.DefinitionsFile == "" {
			pinned, err = g.stored(r, p.Pinned)
		}
		if err == nil && !isOffered {
			offered, err = g.stored(r, p.Waiting)
		}
		if err != nil {
			return nil, "", err
		}
	}
	switch {
	case offered == nil:
		return pinned, "", nil
	case pinned == nil:
		withheld = "it is new, and must be reviewed with `tollbar pin`"
	case !pinned.Covers(offered):
		withheld = "its definition has changed, and must be reviewed with `tollbar pin`"
	}
	return offered, withheld, nil
}

func (g *Gate) stored(r store.Reader, digest string) (*tooldef.Definition, error) {
	if digest == "" {
		return nil, nil
	}
	if d, ok := g.definitions.Load(digest); ok {
		return d.(*tooldef.Definition), nil
	}
	d, err := loadDefinition(r, digest)
	if err == nil {
		g.definitions.Store(digest, d)
	}
	return d, err
}

func loadDefinition(r store.Reader, digest string) (*tooldef.Definition, error) {
	if digest == "" {
		return nil, nil
	}
	raw, found, err := storedDefinitions.Get(r, "", digest)
	if !found {
		return nil, errors.Join(errors.New("a pinned definition is missing from the state"), err)
	}
	return tooldef.Parse(raw)
}

// saveDefinition returns the digest under which d is kept. That covers its name too.
func saveDefinition(tx store.Tx, d *tooldef.Definition) (string, error) {
	digest := shortDigest([]any{d.Name, d.Digest()})
	return digest, storedDefinitions.Put(tx, "", digest, d.Raw)
}

// offer takes a complete list of definitions, and answers with what the model may see.
func (g *Gate) offer(ctx context.Context, e *event.Event) (event.Decision, error) {
	listing, err := tooldef.ParseListing(e.Tools)
	if err != nil {
		return g.refuse(ctx, e, event.RequestInvalid, invalidMessage(fmt.Errorf("in the tools, %w", err)))
	}
	// Noted before the commit, so that a changed tool is withheld even if that fails.
	for _, d := range listing.Tools {
		g.offered.Store(d.Name, d)
	}
	for _, name := range listing.Twice {
		g.offered.Store(name, nil)
	}
	d := passing(e)
	err = g.store.Update(ctx, store.Synced, func(tx store.Tx) error {
		pinned, err := g.pinListing(tx, listing)
		if err != nil {
			return err
		}
		return g.record(tx, e, &d, 0, ledger.Body{Pinned: pinned})
	})
	if err == nil {
		err = g.show(g.store.View(ctx), e, listing, &d)
	}
	return d, err
}

// pinListing pins the first listing. Of a later one, it keeps what differs for review.
func (g *Gate) pinListing(tx store.Tx, listing tooldef.Listing) (newlyPinned map[string]string, err error) {
	isFirst := g.Policy.DefinitionsFile == ""
	if isFirst {
		err = pins.Each(tx, "", "", func(_ string, p pin) bool {
			isFirst = p.Pinned == ""
			return isFirst
		})
	}
	if err != nil {
		return nil, err
	}
	for _, offered := range listing.Tools {
		if isFirst {
			set(&newlyPinned, offered.Name, offered.Digest())
			err = pinDefinition(tx, offered)
		} else {
			err = g.noteOffered(tx, offered)
		}
		if err != nil {
			return nil, err
		}
	}
	return newlyPinned, nil
}

func pinDefinition(tx store.Tx, d *tooldef.Definition) error {
	digest, err := saveDefinition(tx, d)
	if err != nil {
		return err
	}
	return pins.Put(tx, "", d.Name, pin{Pinned: digest})
}

func (g *Gate) noteOffered(tx store.Tx, offered *tooldef.Definition) error {
	was, _, err := pins.Get(tx, "", offered.Name)
	if err != nil {
		return err
	}
	_, withheld, err := g.definition(tx, offered.Name)
	now := pin{Pinned: was.Pinned}
	if err == nil && withheld != "" {
		now.Waiting, err = saveDefinition(tx, offered)
	}
	if err != nil || now == was {
		return err
	}
	return pins.Put(tx, "", offered.Name, now)
}

// show puts the tools that the caller could use into the answer. A dry run hides none.
func (g *Gate) show(r store.Reader, e *event.Event, listing tooldef.Listing, d *event.Decision) error {
	dry := g.isDry("")
	note := func(reason event.Reason, why string) {
		d.Evaluations = append(d.Evaluations, event.Evaluation{Rule: string(reason), Verdict: event.Deny, Rationale: why, DryRun: dry})
	}
	for _, err := range listing.Unreadable {
		note(event.RequestInvalid, err.Error())
	}
	for _, name := range listing.Twice {
		note(event.ToolChanged, fmt.Sprintf("%q is withheld, because it was listed twice", name))
	}
	d.Tools = []json.RawMessage{}
	for _, offered := range listing.Tools {
		if !g.Policy.Lists(offered.Name) && !dry {
			continue
		}
		current, withheld, err := g.definition(r, offered.Name)
		if err != nil {
			return err
		}
		if withheld == "" && current.Digest() != offered.Digest() {
			withheld = "another listing has just defined it differently"
		}
		tool := g.Policy.Tool(offered.Name, offered)
		usable := false
		switch disabled := errors.Join(tool.Unusable, tool.Mistake); {
		case withheld != "":
			note(event.ToolChanged, fmt.Sprintf("%q is withheld, because %s", offered.Name, withheld))
		case disabled != nil:
			note(event.SchemaMissing, fmt.Sprintf("%q is disabled, because %v", offered.Name, disabled))
		default:
			usable = len(missingGrants(tool, &e.Caller)) == 0
		}
		if usable || dry {
			d.Tools = append(d.Tools, offered.Hiding(tool.Bound()))
		}
	}
	return nil
}
