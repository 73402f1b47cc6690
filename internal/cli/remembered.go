package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/check/origin"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/ledger"
)

// termFlag is a flag for how long an approval is remembered.
type termFlag struct{ *approval.Term }

func (termFlag) Type() string { return "session|TIME" }

func (f termFlag) Set(text string) (err error) {
	// An empty term is a mistake, and not "once".
	*f.Term, err = approval.ParseTerm(cmp.Or(strings.TrimSpace(text), "0s"))
	return err
}

func termText(answer ledger.Remembered) string {
	if answer.Until.IsZero() {
		return "for the session that asked"
	}
	return "until " + localTime(answer.Until)
}

// doubtText tells an approver what remembering would do with a value in doubt.
func doubtText(value string) string {
	text := fmt.Sprintf("in doubt: %q, which counts as the user's if this is remembered", value)
	if origin.SiteKey(value) != "" {
		text += ", as does its site"
	}
	return text
}

func (a *app) listRemembered(d approvalService, op operation) error {
	all, err := d.Remembered(op.ctx)
	return rememberedTable.list(a, all, err, "No approval is remembered in %s.", op.location)
}

var rememberedTable = table[approval.Memory]{
	header: []string{"ID", "TOOL", "RULE", "AGENT", "USER", "BY", "HOLDS", "VALUES"},
	row: func(m approval.Memory) []string {
		holds, values := termText(m.Remembered), "-"
		if m.Session != "" {
			holds = "in session " + m.Session
		}
		if m.Values != nil {
			values = fmt.Sprintf("%q", m.Values)
		}
		return []string{m.Approval, m.Tool, m.Rule, cmp.Or(m.Agent, "-"), cmp.Or(m.User, "-"), m.By, holds, values}
	},
}

func (a *app) forgetCommand() *cobra.Command {
	var note string
	cmd := &cobra.Command{Use: "forget ID", Short: "Withdraw what was remembered with a request", Args: takes(1, 1)}
	a.withApprovals(cmd, func(d approvalService, op operation) error {
		return a.reportApproval(d.Forget(op.ctx, requestID(op), note))
	})
	cmd.Flags().StringVar(&note, "note", "", "a `TEXT` for the record")
	return withAsFlag(cmd)
}
