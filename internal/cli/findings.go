package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/admin"
	"github.com/tollbar/tollbar/internal/findings/watch"
)

func (a *app) findingsCommand() *cobra.Command {
	var all bool
	list := a.inspecting(&cobra.Command{
		Use: "list", Short: "Show the findings that are open or applied", Args: takes(0, 0),
	},
		func(op operation) error { return a.listFindings(op, all) })
	list.Flags().BoolVar(&all, "all", false, "show those that were dismissed too")
	show := a.inspecting(&cobra.Command{
		Use: "show ID", Short: "Show a finding, its suggestion, and what that would have changed", Args: takes(1, 1),
	}, a.showFinding)
	change := func(
		use, short, done string, act func(admin.Operator, context.Context, string) (watch.Finding, error),
	) *cobra.Command {
		return withAsFlag(a.inspecting(&cobra.Command{Use: use, Short: short, Args: takes(1, 1)},
			func(op operation) error {
				f, err := act(op.Operator, op.ctx, op.args[0])
				if err != nil {
					return err
				} else if a.json {
					return a.printJSON(f)
				}
				a.printf("%s %s", f.ID, done)
				if f.Status == watch.Applied {
					a.printSuggestion(f.Suggestion)
				}
				if f.Holds {
					a.warnf("note: it still holds a session; `tollbar findings dismiss %s` lets that go on", f.ID)
				}
				return nil
			}))
	}
	return group("findings", "See anomalies, and apply the rules that they suggest",
		`A finding reports unusual behaviour, such as one write repeated many times. See
docs/findings.md.`,
		list, show,
		change("apply ID", "Put a finding's suggestion in force on every gate",
			"is in force. To keep it for good, move this into the policy and then revert it.", admin.Operator.Apply),
		change("revert ID", "Take an applied suggestion back", "is no longer in force.", admin.Operator.Revert),
		change("dismiss ID", "Close a finding, and let its sessions go on", "is dismissed.", admin.Operator.Dismiss))
}

func (a *app) listFindings(op operation, all bool) error {
	found, err := op.Findings(op.ctx)
	found = slices.DeleteFunc(found, func(f watch.Finding) bool { return f.Status == watch.Dismissed && !all })
	return findingTable.list(a, found, err, "There are no findings in %s.", op.location)
}

var findingTable = table[watch.Finding]{
	header: []string{"ID", "SEVERITY", "STATUS", "AGENT", "WHAT"},
	row: func(f watch.Finding) []string {
		return []string{f.ID, f.Severity, f.Status, cmp.Or(f.Agent, "-"), f.Explanation}
	},
}

func (a *app) showFinding(op operation) error {
	f, err := op.Finding(op.ctx, op.args[0])
	if err != nil {
		return err
	}
	preview, err := op.Preview(op.ctx, f.Suggestion)
	if err != nil {
		return err
	} else if a.json {
		return a.printJSON(struct {
			watch.Finding
			Preview admin.Preview `json:"preview"`
		}{f, preview})
	}
	err = a.printTable([][]string{
		{f.ID, fmt.Sprintf("%s, %s, %s", f.Detector, f.Severity, f.Status)},
		{"what", f.Explanation},
		{"when", f.Time.Format(time.RFC3339)},
		{"who", fmt.Sprintf("agent %q, user %q, session %q", f.Agent, f.User, f.Session)},
		{"records", spaced(f.Records)},
	})
	a.printSuggestion(f.Suggestion)
	a.printf("")
	a.printf("Since record %d, that would have stopped %d of the %s that ran.",
		preview.Since, preview.Stopped, count(preview.Ran, "call"))
	return err
}

func (a *app) printSuggestion(s watch.Suggestion) {
	a.printf("")
	for line := range strings.Lines("# " + s.Summary + "\n" + s.YAML) {
		a.printf("%s", strings.TrimSuffix(line, "\n"))
	}
}
