package control

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/tollbar/tollbar/internal/cache"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/lazymap"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/state/session"
	"github.com/tollbar/tollbar/internal/state/store"
)

// A call is judged by what its own caller was last listed. That is kept in three places:
//
//   - A connection to a server has its own listing, and needs no other.
//   - A process that runs beside its host remembers that host's listings, since they describe the tools that will run.
//   - The state has each caller's listings, for every replica of a service, and for a process that was told of none.
//
// A caller that has been listed nothing is judged by what waits for review for its agent.

// listings is keyed by callerKey. Under a session.Key, it holds only the tools that were withheld from that session.
var listings = store.Table[storedListing]{Name: "listings", Expires: storedListing.expires}

type storedListing struct {
	Tools map[string]string `json:"tools"` // keys of stored definitions; "" for an ambiguous one
	// HasSessions says that some session of this caller may have an entry.
	HasSessions bool `json:"hasSessions,omitempty"`
	// Withheld holds the tools that were withheld from the caller. An entry that has any is kept however old it is.
	Withheld map[string]bool `json:"withheld,omitempty"`
	Seen     time.Time       `json:"seen"`
	Expiry   time.Duration   `json:"expiry"`
}

// maxListedTools bounds a stored listing, to which each list adds. When it is full, it starts again from the latest.
const maxListedTools = 10_000

// maxOfferBytes bounds the listings that a process remembers.
const maxOfferBytes = 128 << 20

func callerKey(c *event.Caller) string { return store.Digest([]any{c.Agent, c.User}) }

// Offers is what a gate remembers of listings. Its zero value is ready for a gate that has many callers.
type Offers struct {
	// IsWhole says that every tool is one connection's, and each list replaces the last.
	IsWhole bool

	mu       sync.Mutex
	whole    tooldef.Set
	byCaller *cache.Cache[offerKey, offer] // what it drops is still in the state
}

type offerKey struct{ agent, user, tool string }

// offer is one tool as it was listed.
type offer struct {
	definition *tooldef.Definition // nil if it is ambiguous
	session    string
}

func (o *Offers) get(e *event.Event, tool string) (listed offer, isListed bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.byCaller != nil {
		return o.byCaller.Get(offerKey{e.Caller.Agent, e.Caller.User, tool})
	}
	listed.definition, isListed = o.whole[tool]
	return listed, isListed
}

// Note remembers the tools that an event's caller was listed.
func (o *Offers) Note(e *event.Event, tools tooldef.Set) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.IsWhole {
		o.whole = tools
		return
	}
	if o.byCaller == nil {
		o.byCaller = cache.New[offerKey](maxListedTools, maxOfferBytes, func(o offer) int {
			return o.definition.Footprint()
		})
	}
	for name, d := range tools {
		o.byCaller.Add(offerKey{e.Caller.Agent, e.Caller.User, name}, offer{d, e.Session})
	}
}

// Forget drops what Note was given, unless a later listing has replaced it.
func (o *Offers) Forget(e *event.Event, tools tooldef.Set) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for name, d := range tools {
		key := offerKey{e.Caller.Agent, e.Caller.User, name}
		if latest, ok := o.byCaller.Get(key); ok && latest.definition == d {
			o.byCaller.Remove(key)
		}
	}
}

// DefinitionOf returns the definition to judge the event's caller's tool by. If what that caller was listed is not
// what was pinned, it also says why the tool is withheld.
func (cat Catalog) DefinitionOf(
	r store.Reader, e *event.Event, tool string,
) (d *tooldef.Definition, withheld string, err error) {
	if s := cat.Policy.Sandbox(tool); s != nil {
		return s.Definition, "", nil
	}
	c, err := cat.compareLatest(r, e, tool)
	return c.Definition, c.Withheld, err
}

func (cat Catalog) compareLatest(r store.Reader, e *event.Event, tool string) (Comparison, error) {
	remembered, isRemembered := cat.Offers.get(e, tool)
	if !isRemembered && cat.Offers.IsWhole {
		c, err := cat.Compare(r, e.Caller.Agent, tool, nil)
		c.Withheld = "it is not among the tools on offer"
		return c, err
	}
	if !isRemembered {
		return cat.compareStored(r, e, tool)
	}
	c, err := cat.compareListed(r, e, tool, remembered.definition)
	switch {
	case err != nil, c.Withheld != "", cat.Offers.IsWhole:
		return c, err
	case cat.Remote: // another replica may have had a later listing
		return cat.compareStored(r, e, tool)
	case remembered.session == e.Session:
		return c, nil
	}
	caller, _, err := listings.Get(r, "", callerKey(&e.Caller))
	if err == nil && caller.HasSessions {
		c.Withheld, err = cat.withheldFromSession(r, e, tool)
	}
	return c, err
}

// compareStored judges a tool by the listings in the state.
func (cat Catalog) compareStored(r store.Reader, e *event.Event, tool string) (c Comparison, err error) {
	caller, _, err := listings.Get(r, "", callerKey(&e.Caller))
	if err != nil {
		return c, err
	}
	key, isListed := caller.Tools[tool]
	if !isListed {
		return cat.compareUnlisted(r, e.Caller.Agent, tool)
	}
	offered, err := cat.stored(r, key)
	if err == nil {
		c, err = cat.compareListed(r, e, tool, offered)
	}
	if err == nil && c.Withheld != "" && !caller.Withheld[tool] { // the pin has moved on since the listing
		if !cat.Remote { // which was another process's, and says little of this one's tools
			return cat.compareUnlisted(r, e.Caller.Agent, tool)
		}
		c.Withheld = "its pin has changed since the host listed it, so the host must list its tools again"
	}
	if err == nil && c.Withheld == "" && caller.HasSessions {
		c.Withheld, err = cat.withheldFromSession(r, e, tool)
	}
	return c, err
}

// withheldFromSession says why a tool stays withheld from a session, whatever the caller's other sessions were listed.
func (cat Catalog) withheldFromSession(r store.Reader, e *event.Event, tool string) (string, error) {
	own, _, err := listings.Get(r, "", session.Key(e))
	key, isListed := own.Tools[tool]
	if !isListed {
		return "", err
	}
	offered, err := cat.stored(r, key)
	if err != nil {
		return "", err
	}
	c, err := cat.compareListed(r, e, tool, offered)
	return c.Withheld, err
}

// compareListed is compare for a tool that was listed, where no definition means an ambiguous one.
func (cat Catalog) compareListed(
	r store.Reader, e *event.Event, tool string, offered *tooldef.Definition,
) (Comparison, error) {
	c, err := cat.Compare(r, e.Caller.Agent, tool, offered)
	if offered == nil {
		c.Withheld = "its definition is ambiguous"
	}
	return c, err
}

// compareUnlisted judges a tool by what waits for review. A listing that names no agent stands for each agent that
// has never listed the tool.
func (cat Catalog) compareUnlisted(r store.Reader, agent, tool string) (Comparison, error) {
	own, found, err := agentPins.Get(r, "", agentPinName(agent, tool))
	if err == nil && !found && agent != "" {
		return cat.compareUnlisted(r, "", tool)
	}
	if err == nil && !found {
		var shared sharedPin
		shared, _, err = sharedPins.Get(r, "", tool)
		own.Waiting = shared.Waiting
	}
	if err != nil {
		return Comparison{}, err
	}
	waiting, err := cat.stored(r, own.Waiting)
	if err != nil {
		return Comparison{}, err
	}
	return cat.Compare(r, agent, tool, waiting)
}

// keepListing stores what a caller was listed. In tools, an accepted one has the definition that it is judged by.
func (cat Catalog) keepListing(tx store.Tx, e *event.Event, tools tooldef.Set, isWithheld map[string]bool) error {
	was, _, err := listings.Get(tx, "", callerKey(&e.Caller))
	if err != nil {
		return err
	}
	latest := map[string]string{}
	for name, d := range tools {
		latest[name] = ""
		if d != nil {
			latest[name] = definitionKey(d)
		}
		if d != nil && latest[name] != was.Tools[name] {
			if _, err := saveDefinition(tx, d); err != nil {
				return err
			}
		}
	}
	now := storedListing{
		Tools: merged(was.Tools, latest), HasSessions: was.HasSessions || len(isWithheld) > 0,
		Seen: tx.Now().UTC(), Expiry: cat.Policy.SessionExpiry,
	}
	for name := range now.Tools {
		_, isLatest := latest[name]
		if isWithheld[name] || !isLatest && was.Withheld[name] {
			lazymap.Set(&now.Withheld, name, true)
		}
	}
	if now.HasSessions {
		if err := cat.keepWithheld(tx, e, latest, isWithheld); err != nil {
			return err
		}
	}
	isSame := maps.Equal(now.Tools, was.Tools) && maps.Equal(now.Withheld, was.Withheld) &&
		now.HasSessions == was.HasSessions
	if isSame && now.Seen.Sub(was.Seen) < was.Expiry/10 {
		return nil // a write would make every call that has read the entry start again
	}
	return listings.Put(tx, "", callerKey(&e.Caller), now)
}

// keepWithheld stores which tools are withheld from the listing's own session.
func (cat Catalog) keepWithheld(
	tx store.Tx, e *event.Event, latest map[string]string, isWithheld map[string]bool,
) error {
	was, found, err := listings.Get(tx, "", session.Key(e))
	if err != nil {
		return err
	}
	tools := merged(was.Tools, latest)
	for name := range latest {
		if !isWithheld[name] {
			delete(tools, name)
		}
	}
	if len(tools) > 0 {
		return listings.Put(tx, "", session.Key(e),
			storedListing{Tools: tools, Seen: tx.Now().UTC(), Expiry: cat.Policy.SessionExpiry})
	}
	if found {
		return listings.Delete(tx, "", session.Key(e))
	}
	return nil
}

func merged(earlier, latest map[string]string) map[string]string {
	all := map[string]string{}
	if len(earlier) < maxListedTools {
		maps.Copy(all, earlier)
	}
	maps.Copy(all, latest)
	return all
}

// expires returns when a listing is idle. One that withholds a tool is kept.
func (l storedListing) expires() time.Time {
	if len(l.Withheld) > 0 {
		return time.Time{}
	}
	return session.IdleAt(l.Seen, l.Expiry)
}

// SweepListings deletes the listings that have expired.
func SweepListings(ctx context.Context, s store.Store) error { return listings.Sweep(ctx, s, nil) }
