package cli

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/admin"
	"github.com/tollbar/tollbar/internal/front/api"
	"github.com/tollbar/tollbar/internal/state/approval"
)

// approvalService is where requests are answered: the state itself, or a server.
type approvalService interface {
	Approvals(ctx context.Context, all bool) ([]approval.Request, error)
	Approval(ctx context.Context, id string, exact bool) (approval.Request, error)
	AnswerWith(ctx context.Context, id string, answer approval.Answer) (approval.Request, error)
	Remembered(ctx context.Context) ([]approval.Memory, error)
	Forget(ctx context.Context, id, note string) (approval.Request, error)
}

// localApprovals is the state itself.
type localApprovals struct{ admin.Operator }

func (d localApprovals) Approval(ctx context.Context, id string, exact bool) (approval.Request, error) {
	if exact {
		return d.Reveal(ctx, id)
	}
	return d.Request(ctx, id)
}

func (a *app) approvalsCommand() *cobra.Command {
	var all, remembered bool
	list := a.withApprovals(&cobra.Command{
		Use: "list", Short: "Show the calls that wait for a person", Args: takes(0, 0),
	},
		func(d approvalService, op operation) error {
			if remembered {
				return a.listRemembered(d, op)
			}
			return a.listApprovals(d, op, all)
		})
	list.Flags().BoolVar(&remembered, "remembered", false,
		"show the approvals that hold for later calls, in place of requests")
	list.Flags().BoolVar(&all, "all", false, "also show answered, used and expired requests")
	return group("approvals", "See and answer requests for approval",
		`On the state itself, these commands act as an administrator, and each --as name counts as one
approver. With --server, they go through the API, with the rights of the token. See
docs/approvals.md.`,
		list, a.showApprovalCommand(),
		a.answerCommand("approve ID", "Allow that exact call: once, unless you give --remember", approval.Approved),
		a.answerCommand("deny ID", "Refuse that exact call, until the request expires", approval.Denied),
		a.forgetCommand())
}

func (a *app) withApprovals(cmd *cobra.Command, run func(approvalService, operation) error) *cobra.Command {
	var server api.Client
	cmd.Flags().StringVar(&server.URL, "server", "", "go through the service at this `URL`, in place of the state")
	cmd.Flags().StringVar(&server.Token, "token", "", "your `TOKEN` for --server; prefer to set TOLLBAR_TOKEN")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if server.URL != "" {
			return run(server, operation{ctx: cmd.Context(), location: server.URL, args: args})
		} else if cmd.Flags().Changed("token") { // or they would answer as an administrator without meaning to
			return usageError(cmd, "--token needs --server")
		}
		return a.operate(cmd, args, func(op operation) error { return run(localApprovals{op.Operator}, op) })
	}
	return a.withJSONFlag(cmd)
}

func (a *app) listApprovals(d approvalService, op operation, all bool) error {
	requests, err := d.Approvals(op.ctx, all)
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

// printApproval prints a request. It never shortens the arguments: they are what is being approved.
func (a *app) printApproval(r approval.Request) {
	status := string(r.Status)
	if r.By != "" {
		status += ", answered by " + r.By
	}
	a.printf("%s  %s  (%s)", r.ID, r.Tool, status)
	a.printf("  arguments  %s", r.Arguments)
	if r.Masked && (r.Status == approval.Pending || r.Status == approval.Approved) {
		a.printf("  masked     %s", r.MaskNotice())
	}
	for _, field := range [][2]string{{"cwd", r.Cwd}, {"agent", r.Agent}, {"user", r.User}, {"session", r.Session}} {
		if field[1] != "" {
			a.printf("  %-9s  %s", field[0], field[1])
		}
	}
	if r.Note != "" && len(r.Votes) == 0 { // a request of format 1
		a.printf("  note       %s", r.Note)
	}
	for _, ask := range r.Asks {
		a.printf("  asks       %s: %s (%s)", ask.Who(), ask.Message, ask.Rationale)
		for _, shown := range ask.Shown {
			a.printf("             %s", shown)
		}
		for _, value := range ask.Values {
			a.printf("             %s", doubtText(value))
		}
		if ask.Remembered != nil {
			a.printf("             remembered by %s, %s", ask.Remembered.By, termText(*ask.Remembered))
		}
		if ask.Progress() != "" && r.Status == approval.Pending {
			a.printf("             %s", ask.Progress())
		}
	}
	for _, vote := range r.Votes {
		a.printf("  answer     %s", vote)
	}
	a.printf("  expires    %s", r.Expires.Local().Format(time.DateTime+" MST"))
}

// reportApproval prints the outcome of a command on one request.
func (a *app) reportApproval(request approval.Request, err error) error {
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(request)
	}
	a.printApproval(request)
	return nil
}

func requestID(op operation) string { return strings.ToLower(strings.TrimSpace(op.args[0])) }

func (a *app) showApprovalCommand() *cobra.Command {
	var exact bool
	cmd := a.withApprovals(&cobra.Command{Use: "show ID", Short: "Show one request", Args: takes(1, 1)},
		func(d approvalService, op operation) error {
			return a.reportApproval(d.Approval(op.ctx, requestID(op), exact))
		})
	cmd.Flags().BoolVar(&exact, "exact", false, "show an open request with its secrets unmasked, and record that")
	return withAsFlag(cmd)
}

func (a *app) answerCommand(use, short string, status approval.Status) *cobra.Command {
	answer := approval.Answer{Status: status}
	cmd := a.withApprovals(&cobra.Command{Use: use, Short: short, Args: takes(1, 1)},
		func(d approvalService, op operation) error {
			return a.reportApproval(d.AnswerWith(op.ctx, requestID(op), answer))
		})
	cmd.Flags().StringVar(&answer.Note, "note", "", "a `TEXT` for the record; after a deny, the model sees it too")
	if status == approval.Approved {
		cmd.Flags().Var(termFlag{&answer.Remember}, "remember",
			"for this long, let the caller repeat the call, and count its approved targets as the user's own")
		withoutVariables(cmd, "remember")
	} else {
		cmd.Flags().BoolVar(&answer.Withdraws, "withdraw", false, "deny it even if someone else has approved it")
		withoutVariables(cmd, "withdraw")
	}
	return withAsFlag(cmd)
}
