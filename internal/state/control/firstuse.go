package control

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/lazymap"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/state/store"
)

// PinListing pins an agent's first listing of each server. Of a later one, it keeps what differs for review.
// A nil definition is an ambiguous one.
func (cat Catalog) PinListing(
	tx store.Tx, e *event.Event, tools tooldef.Set,
) (newlyPinned map[string]string, err error) {
	agent, hasFile := e.Caller.Agent, cat.Policy.DefinitionsFile != ""
	var first firstUse
	if !hasFile {
		if first, err = cat.firstUseBy(tx, agent); err != nil {
			return nil, err
		}
	}
	listed, isWithheld := tooldef.Set{}, map[string]bool{}
	for name, offered := range tools {
		if cat.Policy.Sandbox(name) != nil {
			continue // the policy defines it
		}
		if offered == nil {
			listed[name], isWithheld[name] = nil, true
			continue
		}
		c, err := cat.Compare(tx, agent, name, offered)
		if err != nil {
			return nil, err
		}
		isPinned := false
		if c.Withheld != "" && !hasFile {
			if isPinned, err = cat.pinOnFirstUse(tx, first, agent, offered); err != nil {
				return nil, err
			}
		}
		switch {
		case isPinned:
			lazymap.Set(&newlyPinned, name, offered.Digest())
			listed[name] = offered
		case c.Withheld != "":
			listed[name], isWithheld[name] = offered, true
			err = cat.noteWaiting(tx, &e.Caller, offered, &first.count)
		default:
			listed[name] = c.Definition
			err = noteAccepted(tx, &e.Caller, name, c.pin)
		}
		if err != nil {
			return nil, err
		}
	}
	if cat.Offers.IsWhole {
		return newlyPinned, nil
	}
	return newlyPinned, cat.keepListing(tx, e, listed, isWithheld)
}

// MaxAgentPins is the number of an agent's tools from which no new name waits for review. Each listing reads them all.
const MaxAgentPins = 10_000

// noteWaiting keeps a withheld definition for review. Count is the number of the agent's tools.
func (cat Catalog) noteWaiting(tx store.Tx, caller *event.Caller, offered *tooldef.Definition, count *int) error {
	name := agentPinName(caller.Agent, offered.Name)
	own, found, err := agentPins.Get(tx, "", name)
	if err != nil || !found && *count >= MaxAgentPins { // the caller's own listing still withholds it
		return err
	}
	if !found {
		*count++
	}
	waiting, err := cat.stored(tx, own.Waiting)
	if err != nil || tooldef.Same(waiting, offered) {
		return err
	}
	own.Agent, own.OfferedTo = caller.Agent, callerKey(caller)
	if own.Waiting, err = saveDefinition(tx, offered); err != nil {
		return err
	}
	return agentPins.Put(tx, "", name, own)
}

// noteAccepted makes the pin that covers a tool the agent's own. A change that waits is withdrawn only by the caller
// that was listed it, or by a listing for no user, which speaks for the whole agent.
func noteAccepted(tx store.Tx, caller *event.Caller, tool, pin string) error {
	if caller.Agent == "" && caller.User == "" {
		if err := withdrawSharedWaiting(tx, tool); err != nil {
			return err
		}
	}
	name := agentPinName(caller.Agent, tool)
	was, found, err := agentPins.Get(tx, "", name)
	if err != nil {
		return err
	}
	now := was
	now.Agent, now.Pinned = caller.Agent, cmp.Or(pin, was.Pinned)
	if caller.User == "" || was.OfferedTo == callerKey(caller) {
		now.Waiting, now.OfferedTo = "", ""
	}
	if found && now == was {
		return nil
	}
	return agentPins.Put(tx, "", name, now)
}

// withdrawSharedWaiting drops a change that waits for no known agent.
func withdrawSharedWaiting(tx store.Tx, tool string) error {
	shared, _, err := sharedPins.Get(tx, "", tool)
	if err != nil || shared.Waiting == "" {
		return err
	}
	shared.Waiting = ""
	return sharedPins.Put(tx, "", tool, shared)
}

// firstUse says, for one agent, which servers' tools are still pinned as they are listed. A host's own tools, and
// those of a server that the policy does not name, count as the server "".
type firstUse struct {
	agentHasPins, isPinnedForAll map[string]bool // by server
	count                        int             // of the agent's tools
}

func (cat Catalog) firstUseBy(tx store.Tx, agent string) (firstUse, error) {
	f := firstUse{agentHasPins: map[string]bool{}, isPinnedForAll: map[string]bool{}}
	note := func(hasPins map[string]bool, tool, pinned, waiting string) {
		server := cat.Policy.ServerOf(tool)
		// A tool that waits shows that its server was seen, even under a policy without it.
		hasPins[server] = hasPins[server] || pinned != "" || waiting != "" && server != ""
	}
	err := agentPins.EachUnder(tx, "", store.Digest(agent), func(name string, p agentPin) {
		_, tool, _ := strings.Cut(name, "/")
		note(f.agentHasPins, tool, p.Pinned, p.Waiting)
		f.count++
	})
	if err != nil {
		return f, err
	}
	return f, sharedPins.Each(tx, "", "", func(tool string, p sharedPin) bool {
		if p.FirstListedBy == "" || p.FirstListedBy == cat.serverAddress(tool) {
			note(f.isPinnedForAll, tool, p.Pinned, p.Waiting)
		}
		return true
	})
}

// serverAddress is a digest of where a tool's server is. Policies that share a state may give one name to two servers.
func (cat Catalog) serverAddress(tool string) string {
	return store.Digest(cat.Policy.AddressOf(cat.Policy.ServerOf(tool)))
}

// pinOnFirstUse pins a tool from an agent's first listing of its server, and reports whether it did. A name that
// nobody has used must not bring in what an operator would have to review for any other agent: so a tool that was
// reviewed must be as it was accepted, and a server that is pinned for every agent has no first use.
// One of the policy's servers is the same for every agent, so its first listing is pinned for them all.
func (cat Catalog) pinOnFirstUse(tx store.Tx, f firstUse, agent string, offered *tooldef.Definition) (bool, error) {
	server := cat.Policy.ServerOf(offered.Name)
	if f.agentHasPins[server] {
		return false, nil
	}
	shared, _, err := sharedPins.Get(tx, "", offered.Name)
	if err != nil {
		return false, err
	}
	own := agentPin{Agent: agent, Overrides: shared.Pinned}
	for _, key := range slices.Sorted(maps.Values(shared.Reviewed)) {
		c, err := cat.compareWithStored(tx, key, offered)
		if err != nil {
			return false, err
		}
		own.Pinned = cmp.Or(own.Pinned, c.pin)
	}
	if len(shared.Reviewed) == 0 && !f.isPinnedForAll[server] {
		if own.Pinned, err = saveDefinition(tx, offered); err != nil {
			return false, err
		}
		if server != "" && shared.Pinned == "" {
			err = sharedPins.Put(tx, "", offered.Name,
				sharedPin{Pinned: own.Pinned, FirstListedBy: cat.serverAddress(offered.Name)})
		}
	}
	if err != nil || own.Pinned == "" {
		return false, err
	}
	return true, agentPins.Put(tx, "", agentPinName(agent, offered.Name), own)
}
