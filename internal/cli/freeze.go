package cli

import (
	"cmp"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/admin"
	"github.com/tollbar/tollbar/internal/state/control"
)

func (a *app) freezeCommand() *cobra.Command {
	var list bool
	cmd := a.freezing(&cobra.Command{Use: "freeze --agent NAME | --user ID", Short: "Stop an agent or a user at once"},
		true, &list)
	cmd.Flags().BoolVar(&list, "list", false, "show who is frozen, and change nothing")
	return cmd
}

func (a *app) unfreezeCommand() *cobra.Command {
	return a.freezing(&cobra.Command{
		Use: "unfreeze --agent NAME | --user ID", Short: "Let a frozen agent or user go on",
	}, false, new(bool))
}

func (a *app) freezing(cmd *cobra.Command, frozen bool, list *bool) *cobra.Command {
	var f control.Freeze
	cmd.Args = takes(0, 0)
	cmd.Flags().StringVar(&f.Agent, "agent", "", "the agent's `NAME`")
	cmd.Flags().StringVar(&f.User, "user", "", "the user's `ID`; with --agent, only when that agent acts for them")
	cmd.Flags().StringVar(&f.Note, "note", "", "a `TEXT` for the record")
	a.operating(cmd, func(op operation) error {
		if *list {
			return a.listFreezes(op)
		}
		if f.Agent == "" && f.User == "" {
			return usageError(cmd, "name an agent, a user, or both")
		}
		changed, err := op.SetFrozen(op.ctx, f, frozen)
		if err != nil {
			return err
		}
		if frozen && !op.isNew {
			a.warnOfUnseenNames(op, changed)
		}
		if a.json {
			return a.printJSON(changed)
		}
		a.printf("%s %s in %s.", map[bool]string{true: "Froze", false: "Unfroze"}[frozen],
			subjectOf(changed), op.location)
		if op.isNew {
			a.warnf("tollbar: warning: there was no state there, so no running gate is stopped; " +
				"check --state or --policy")
		}
		return nil
	})
	return withoutVariables(withAsFlag(cmd), "agent", "user")
}

// warnOfUnseenNames comes after the freeze, which must wait for neither a search nor an answer: scripts run it.
func (a *app) warnOfUnseenNames(op operation, f control.Freeze) {
	warnings, _ := op.UnseenNames(op.ctx, f) // the freeze holds all the same
	for _, warning := range warnings {
		a.warnf("tollbar: warning: %s", warning)
	}
	if len(warnings) > 0 {
		a.warnf("It is frozen all the same. To take that back, run `tollbar unfreeze` with the same names.")
	}
}

// listFreezes also lists the sessions that findings hold, except as JSON, where each line is a freeze.
func (a *app) listFreezes(op operation) error {
	all, err := op.Freezes(op.ctx)
	if err := freezeTable.list(a, all, err, "Nobody is frozen in %s.", op.location); err != nil || a.json {
		return err
	}
	held, err := op.HeldSessions(op.ctx, "", math.MaxInt)
	if err != nil || len(held.Items) == 0 {
		return err
	}
	a.printf("Findings hold these sessions, until `tollbar findings dismiss ID`:")
	return heldTable.print(a, held.Items...)
}

var heldTable = table[admin.HeldSession]{
	header: []string{"AGENT", "USER", "SESSION", "HELD BY"},
	row: func(s admin.HeldSession) []string {
		var holds []string
		for _, hold := range s.Holds {
			holds = append(holds, hold.Finding+" ("+hold.Response+")")
		}
		return []string{cmp.Or(s.Agent, "-"), cmp.Or(s.User, "-"), cmp.Or(s.Session, "-"), strings.Join(holds, ", ")}
	},
}

func subjectOf(f control.Freeze) string {
	switch {
	case f.User == "":
		return "the agent " + f.Agent
	case f.Agent == "":
		return "the user " + f.User
	}
	return "the agent " + f.Agent + " for the user " + f.User
}

var freezeTable = table[control.Freeze]{
	header: []string{"FROZEN", "SINCE", "BY", "NOTE"},
	row: func(f control.Freeze) []string {
		notes := f.Note
		for _, later := range f.LaterNotes {
			notes += " (" + later.By + " added: " + later.Note + ")"
		}
		return []string{subjectOf(f), localTime(f.Since), f.By, strings.TrimSpace(notes)}
	},
}
