// Package pinreview works out which tool definitions `tollbar pin` would change.
package pinreview

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/state/control"
)

// Review compares the definitions that servers offer with those that are pinned.
type Review struct {
	control.Pins
	Policy *policy.Policy
	// Served is what the servers list. It is nil if none was asked.
	Served      tooldef.Set
	IsOneServer bool // it is the command line's, so nothing else is reviewed

	file  tooldef.Set // nil unless the policy has a definitions file
	agent *string     // nil unless the review is for one agent
}

// New starts a review for one agent, or with nil for all. It reads the policy's definitions file, which need not exist.
func New(p *policy.Policy, pins control.Pins, agent *string) (r *Review, err error) {
	r = &Review{Pins: pins, Policy: p, agent: agent}
	if agent != nil {
		r.Waiting = slices.DeleteFunc(r.Waiting, func(c control.PinChange) bool {
			return !slices.Contains(c.Agents, *agent)
		})
	}
	if p.DefinitionsFile == "" {
		return r, nil
	}
	r.file, err = tooldef.ReadFile(p.DefinitionsFile)
	if errors.Is(err, fs.ErrNotExist) {
		r.file, err = tooldef.Set{}, nil
	}
	return r, err
}

// InForce starts a review of what a running gate withholds. It goes by the definitions file as the gate loaded it.
func InForce(p *policy.Policy, pins control.Pins) *Review {
	return &Review{Pins: pins, Policy: p, file: p.Definitions}
}

// Changes returns what needs a review, in order of tool. It also returns the served tools that are pinned already,
// which accepting marks as reviewed.
func (r *Review) Changes() (changes, unchanged []control.PinChange) {
	for _, c := range r.Waiting {
		// Beside the policy's servers, a host's own tools may wait.
		isReviewed := r.Served == nil || !r.IsOneServer && r.Policy.ServerOf(c.Offered.Name) == ""
		if r.agent != nil {
			c.Agents, c.IsShared = []string{*r.agent}, false
		}
		if r.file != nil {
			c.Pinned, c.IsShared = r.file[c.Offered.Name], true
		}
		if isReviewed && r.Policy.Sandbox(c.Offered.Name) == nil && !r.Policy.Covers(c.Pinned, c.Offered) {
			changes = append(changes, c)
		}
	}
	for name, d := range r.Served {
		if r.Policy.Sandbox(name) != nil {
			continue
		}
		c := r.changeTo(d)
		if !r.Policy.Covers(c.Pinned, d) {
			changes = append(changes, c)
		} else if r.file == nil && (!c.IsShared || r.Shared[name] == nil || r.Shared[name] == c.Pinned) {
			c.Offered = c.Pinned // under `pin: serve`, the server's text has not been shown
			unchanged = append(unchanged, c)
		}
	}
	slices.SortStableFunc(changes, func(a, b control.PinChange) int {
		return cmp.Compare(a.Offered.Name, b.Offered.Name)
	})
	return changes, unchanged
}

// changeTo returns the change that pins a served definition.
func (r *Review) changeTo(d *tooldef.Definition) control.PinChange {
	if r.agent != nil && r.file == nil {
		return control.PinChange{Offered: d, Pinned: r.Of(*r.agent, d.Name), Agents: []string{*r.agent}}
	}
	c := control.PinChange{Offered: d, IsShared: true}
	for _, waiting := range r.Waiting {
		isForIt := waiting.Offered.Name == d.Name && r.Policy.Covers(d, waiting.Offered)
		if isForIt && (r.file != nil || !r.Policy.Covers(waiting.Pinned, d)) {
			c.Pinned, c.Agents = waiting.Pinned, slices.Concat(c.Agents, waiting.Agents)
		}
	}
	if r.file != nil {
		c.Pinned = r.file[d.Name]
	} else if c.Agents == nil {
		c.Pinned, c.Agents = r.predecessor(d)
	}
	return c
}

// predecessor finds the pin that a served definition succeeds when no agent has been listed it yet, and the agents
// whose own pin it replaces. That is only the agent with no name: any other may use another server that has a tool of
// this name, so it keeps its pin until it is listed this definition.
func (r *Review) predecessor(d *tooldef.Definition) (pinned *tooldef.Definition, holders []string) {
	pinned = r.Shared[d.Name]
	if r.Policy.Covers(pinned, d) {
		return pinned, nil
	}
	for _, agent := range slices.Sorted(maps.Keys(r.Agents)) {
		own := r.Agents[agent][d.Name]
		if r.Policy.Covers(own, d) {
			return own, nil
		}
		pinned = cmp.Or(pinned, own)
	}
	if r.Agents[""][d.Name] != nil {
		holders = []string{""}
	}
	return pinned, holders
}

// WriteFile puts the changes into the definitions file, if there is one.
func (r *Review) WriteFile(changes []control.PinChange) error {
	if r.file == nil || len(changes) == 0 {
		return nil
	}
	accepted := tooldef.Set{}
	for _, c := range changes {
		name := c.Offered.Name
		if accepted[name] != nil && !r.Policy.Covers(accepted[name], c.Offered) {
			return fmt.Errorf("agents were listed different definitions of %q, "+
				"and the definitions file holds one for all; choose one with --agent NAME", name)
		}
		accepted[name] = c.Offered
	}
	maps.Copy(r.file, accepted)
	return r.file.WriteFile(r.Policy.DefinitionsFile)
}
