package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/authoring/pinreview"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/control"
)

// change is a tool that is not as it was pinned.
type change struct {
	ID      string          `json:"id"`
	Change  string          `json:"change"` // "new" or "changed"
	Agents  []string        `json:"agents,omitempty"`
	Pinned  json.RawMessage `json:"pinned,omitempty"`
	Offered json.RawMessage `json:"offered"`
}

type pinFlags struct {
	check, yes bool
	agent      *string // nil unless the review is for one agent
}

func (a *app) pinCommand() *cobra.Command {
	var flags pinFlags
	cmd := &cobra.Command{
		Use:   "pin [flags] [-- SERVER...]",
		Short: "Review and accept new or changed tool definitions",
		Long: `Show each new or changed tool definition, and accept it. The definitions come from SERVER or
--url. Without those, pin reviews the policy's servers and the tools that the gate has withheld.
It asks first, so without a terminal it needs --yes.

Pins go into the policy's definitions file, or else into the state. A running gate sees those in
the state at once, and those in a file when it restarts or reloads. A server's tools are
accepted for every agent, so give --agent for a server that only one agent uses.`,
	}
	cmd.Flags().BoolVar(&flags.check, "check", false,
		"accept nothing; exit 1 if there are changes, or 2 if there is nothing to compare")
	cmd.Flags().BoolVarP(&flags.yes, "yes", "y", false, "accept without asking")
	agent := cmd.Flags().String("agent", "", "review and accept only for the agent with this `NAME`")
	a.operating(withoutVariables(cmd, "agent"), func(op operation) error {
		if cmd.Flags().Changed("agent") {
			flags.agent = agent
		}
		return a.pin(op, flags)
	})
	return a.withUserFlag(a.withServerFlags(withAsFlag(cmd)))
}

func (a *app) pin(op operation, flags pinFlags) error {
	r, err := a.startReview(op, flags.agent)
	if err != nil {
		return err
	}
	if r.Served == nil && len(r.Waiting) == 0 {
		const unasked = "the policy names no server, and the gate has withheld nothing; " +
			"to ask a server, add --url URL or -- SERVER"
		if flags.check {
			return errors.New("there is nothing to check: " + unasked)
		}
		a.warnf("note: %s", unasked)
	}
	changes, unchanged := r.Changes()
	if err := a.printChanges(changes); err != nil {
		return err
	}
	a.noteUnlisted(r.Policy, changes)
	if len(changes) == 0 && (flags.check || !flags.yes) {
		return nil
	}
	if err := a.mayAccept(flags, len(changes)); err != nil {
		return err
	}
	if err := r.WriteFile(changes); err != nil {
		return err
	}
	if err := op.Pin(op.ctx, slices.Concat(changes, unchanged)); err != nil || len(changes) == 0 {
		return err
	}
	a.warnf("Pinned %s in %s. Restart your client to see them.",
		count(len(changes), "definition"), cmp.Or(r.Policy.DefinitionsFile, op.location))
	if _, err := a.loadPolicy(); err != nil {
		return fmt.Errorf("the policy does not fit the new definitions:\n%w", err)
	}
	return nil
}

// noteUnlisted names the tools that a pin alone will not make usable, since the policy has no entry for them.
func (a *app) noteUnlisted(p *policy.Policy, changes []control.PinChange) {
	var names []string
	for _, c := range changes {
		if !p.Lists(c.Offered.Name) {
			names = append(names, c.Offered.Name)
		}
	}
	if len(names) > 0 {
		const format = "note: the policy does not list %s; " +
			"to add and pin new tools, run `tollbar init` with the same server"
		a.warnf(format, strings.Join(slices.Compact(names), ", "))
	}
}

// mayAccept returns errNo unless a person has said yes, on the terminal or with the flag.
func (a *app) mayAccept(flags pinFlags, changes int) error {
	switch {
	case flags.check:
		return errNo
	case flags.yes:
		return nil
	case !isTerminal(a.stdin):
		a.warnf("Nothing was pinned, since there is no terminal to ask on. " +
			"Read the changes, and run this again with --yes.")
		return errNo
	case !a.confirm("Pin " + count(changes, "definition") + "?"):
		return errNo
	}
	return nil
}

// startReview reads the pins, and asks the servers that the command line or the policy names.
func (a *app) startReview(op operation, agent *string) (*pinreview.Review, error) {
	p, err := policy.Load(a.policyFile,
		policy.Options{Definitions: a.settings.Policy.Definitions, SkipDefinitions: true})
	if err != nil {
		return nil, err
	}
	pins, err := op.Pins(op.ctx)
	if err != nil {
		return nil, err
	}
	r, err := pinreview.New(p, pins, agent)
	if err != nil {
		return nil, err
	}
	servers, err := a.servers(r.Policy, op.args)
	if err != nil || servers == nil {
		return r, err
	}
	r.IsOneServer = servers[0].Name == ""
	r.Served, err = a.listServers(op.ctx, servers, true)
	return r, err
}

func (a *app) printChanges(changes []control.PinChange) error {
	if len(changes) == 0 && !a.json {
		a.printf("Nothing is new or changed.")
	}
	for _, found := range changes {
		c := change{ID: found.Offered.Name, Change: "new", Agents: found.Agents, Offered: found.Offered.Raw}
		if found.Pinned != nil {
			c.Change, c.Pinned = "changed", found.Pinned.Raw
		}
		if a.json {
			if err := a.printJSON(c); err != nil {
				return err
			}
			continue
		}
		a.printf("%s: %s", c.Change, c.ID)
		for _, d := range pinreview.Differences(found) {
			if d.Was != nil {
				a.printf("  - %s: %s", d.Path, d.Was)
			}
			if d.Now != nil {
				a.printf("  + %s: %s", d.Path, d.Now)
			}
		}
		if !found.IsShared && !slices.Equal(found.Agents, []string{""}) {
			a.printf("  for %s: %q", count(len(found.Agents), "agent"), found.Agents)
		}
	}
	return nil
}
