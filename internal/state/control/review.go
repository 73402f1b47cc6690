package control

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/tollbar/tollbar/internal/lazymap"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/state/store"
)

// Pins is what a state holds of tools' definitions.
type Pins struct {
	Shared  tooldef.Set            // for every agent
	Agents  map[string]tooldef.Set // each agent's own
	Waiting []PinChange            // in order of tool
}

// PinChange is a definition to accept, and those for whom.
type PinChange struct {
	Offered *tooldef.Definition
	Pinned  *tooldef.Definition // what it replaces, if anything
	Agents  []string            // it becomes their own pin
	// IsShared says that it also becomes the pin for every agent.
	// One that has its own keeps that until it is listed this.
	IsShared bool
}

// ReadPins returns the definitions that the state has pinned, and those that wait for review.
func ReadPins(state store.Reader) (Pins, error) {
	all := Pins{Shared: tooldef.Set{}, Agents: map[string]tooldef.Set{}}
	var failure error
	loaded := tooldef.Set{} // by key, since agents share most
	load := func(key string) *tooldef.Definition {
		if loaded[key] == nil {
			d, err := loadDefinition(state, key)
			loaded[key], failure = d, errors.Join(failure, err)
		}
		return loaded[key]
	}
	sharedErr := sharedPins.Each(state, "", "", func(tool string, p sharedPin) bool {
		if pinned := load(p.Pinned); pinned != nil {
			all.Shared[tool] = pinned
		}
		all.addWaiting(PinChange{Offered: load(p.Waiting), Pinned: all.Shared[tool], IsShared: true})
		return failure == nil
	})
	agentErr := agentPins.Each(state, "", "", func(_ string, p agentPin) bool {
		if pinned := load(p.Pinned); pinned != nil {
			own := all.Agents[p.Agent]
			if own == nil {
				own = tooldef.Set{}
			}
			own[pinned.Name], all.Agents[p.Agent] = pinned, own
		}
		if waiting := load(p.Waiting); waiting != nil {
			all.addWaiting(PinChange{
				Offered: waiting, Pinned: all.Of(p.Agent, waiting.Name), Agents: []string{p.Agent},
			})
		}
		return failure == nil
	})
	slices.SortStableFunc(all.Waiting, func(a, b PinChange) int { return cmp.Compare(a.Offered.Name, b.Offered.Name) })
	return all, errors.Join(sharedErr, agentErr, failure)
}

// addWaiting makes one item of a change that waits for several agents. One that waited for no known agent becomes
// theirs alone, so that accepting it takes nothing from the others.
func (p *Pins) addWaiting(c PinChange) {
	if c.Offered == nil {
		return
	}
	i := slices.IndexFunc(p.Waiting, func(other PinChange) bool {
		return tooldef.Same(other.Offered, c.Offered) &&
			(other.Pinned == c.Pinned || tooldef.Same(other.Pinned, c.Pinned))
	})
	if i < 0 {
		p.Waiting = append(p.Waiting, c)
		return
	}
	p.Waiting[i].IsShared = false
	p.Waiting[i].Agents = slices.Sorted(slices.Values(slices.Concat(p.Waiting[i].Agents, c.Agents)))
}

// Of returns an agent's pin of a tool, or nil.
func (p Pins) Of(agent, tool string) *tooldef.Definition {
	return cmp.Or(p.Agents[agent][tool], p.Shared[tool])
}

// Sets returns sets that each have every pinned tool, and that between them have each of its pinned definitions.
func (p Pins) Sets() (sets []tooldef.Set) {
	variants := map[string][]*tooldef.Definition{}
	most := 0
	for _, c := range p.Changes() {
		name := c.Offered.Name
		if !slices.ContainsFunc(variants[name],
			func(d *tooldef.Definition) bool { return tooldef.Same(d, c.Offered) }) {
			variants[name] = append(variants[name], c.Offered)
		}
		most = max(most, len(variants[name]))
	}
	for i := range most {
		set := tooldef.Set{}
		for name, all := range variants {
			set[name] = all[min(i, len(all)-1)]
		}
		sets = append(sets, set)
	}
	return sets
}

// Changes returns what gives an empty state these pins.
func (p Pins) Changes() (all []PinChange) {
	for _, d := range p.Shared {
		all = append(all, PinChange{Offered: d, IsShared: true})
	}
	for _, agent := range slices.Sorted(maps.Keys(p.Agents)) {
		for _, d := range p.Agents[agent] {
			all = append(all, PinChange{Offered: d, Agents: []string{agent}})
		}
	}
	return all
}

// Accept makes a reviewed definition the pin.
func Accept(tx store.Tx, c PinChange) error {
	tool := c.Offered.Name
	key, err := saveDefinition(tx, c.Offered)
	if err != nil {
		return err
	}
	shared, _, err := sharedPins.Get(tx, "", tool)
	if err != nil {
		return err
	}
	waiting, err := loadDefinition(tx, shared.Waiting)
	if err != nil {
		return err
	}
	if c.IsShared || tooldef.Same(waiting, c.Offered) {
		shared.Waiting = ""
	}
	if c.IsShared {
		shared.Pinned, shared.FirstListedBy = key, ""
	}
	for _, agent := range c.Agents {
		if c.IsShared {
			delete(shared.Reviewed, agent)
		} else {
			lazymap.Set(&shared.Reviewed, agent, key)
		}
		own := agentPin{Agent: agent, Pinned: key, Overrides: shared.Pinned}
		if err := agentPins.Put(tx, "", agentPinName(agent, tool), own); err != nil {
			return err
		}
	}
	return sharedPins.Put(tx, "", tool, shared)
}
