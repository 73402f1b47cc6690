package cli

import (
	"cmp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/gate"
)

func (a *app) approvalsCommand() *cobra.Command {
	var all bool
	list := a.operating(&cobra.Command{Use: "list", Short: "Show the calls that wait for a person", Args: takes(0, 0)},
		func(op operation) error { return a.listApprovals(op, all) })
	list.Flags().BoolVar(&all, "all", false, "also show answered, used and expired requests")
	return group("approvals", "See and answer requests for approval", list,
		a.answerCommand("approve ID", "Allow that exact call, once", gate.Approved),
		a.answerCommand("deny ID", "Refuse that exact call, until the request expires", gate.Denied))
}

func (a *app) listApprovals(op operation, all bool) error {
	requests, err := op.Approvals(op.ctx, all)
	if err != nil || a.json {
		return cmp.Or(err, printEach(a, requests))
	}
	if len(requests) == 0 {
		a.printf("No request is waiting in %s.", op.location)
	}
	for i, request := range requests {
		if i > 0 {
			a.printf("")
		}
		a.printApproval(request)
	}
	return nil
}

// printApproval never shortens the arguments: they are what is being approved.
func (a *app) printApproval(r gate.Approval) {
	status := string(r.Status)
	if r.By != "" {
		status += ", answered by " + r.By
	}
	a.printf("%s  %s  (%s)", r.ID, r.Tool, status)
	a.printf("  arguments  %s", r.Arguments)
	for _, field := range [][2]string{{"cwd", r.Cwd}, {"agent", r.Agent}, {"user", r.User}, {"note", r.Note}} {
		if field[1] != "" {
			a.printf("  %-9s  %s", field[0], field[1])
		}
	}
	for _, ask := range r.Asks {
		a.printf("  asks       %s: %s (%s)", cmp.Or(strings.Join(ask.Approvers, " or "), "any approver"), ask.Message, ask.Rationale)
	}
	a.printf("  expires    %s", r.Expires.Local().Format(time.DateTime+" MST"))
}

func (a *app) answerCommand(use, short string, answer gate.Status) *cobra.Command {
	var note string
	cmd := a.operating(&cobra.Command{Use: use, Short: short, Args: takes(1, 1)}, func(op operation) error {
		request, err := op.Answer(op.ctx, strings.ToLower(strings.TrimSpace(op.args[0])), answer, note)
		if err != nil {
			return err
		}
		if a.json {
			return a.printJSON(request)
		}
		a.printApproval(request)
		return nil
	})
	cmd.Flags().StringVar(&note, "note", "", "a `TEXT` for the record; after a deny, the model sees it too")
	return withAsFlag(cmd)
}
