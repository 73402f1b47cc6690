package admin

import (
	"cmp"
	"context"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/logging"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/store"
)

// Request returns a request as it stands now.
func (o Operator) Request(ctx context.Context, id string) (approval.Request, error) {
	return approval.Get(o.store.View(ctx), id)
}

// Approvals lists the requests, oldest first. Without all, only those that wait for an answer.
func (o Operator) Approvals(ctx context.Context, all bool) ([]approval.Request, error) {
	return approval.List(o.store.View(ctx), all)
}

// Waiting returns chosen requests that wait for an answer, soonest to expire first.
func (o Operator) Waiting(
	ctx context.Context, s store.Search, chosen func(*approval.Request) bool,
) (store.Page[approval.Request], error) {
	return approval.Waiting(o.store.View(ctx), s, chosen)
}

// CountWaiting counts the requests that wait, up to a most.
func (o Operator) CountWaiting(ctx context.Context, most int) (int, error) {
	return approval.CountWaiting(o.store.View(ctx), most)
}

// Answer answers a request as an administrator, for every one of its asks.
func (o Operator) Answer(
	ctx context.Context, id string, answer approval.Status, note string,
) (approval.Request, error) {
	return o.AnswerWith(ctx, id, approval.Answer{Status: answer, Note: note})
}

// AnswerWith is Answer for an approval that may be remembered.
func (o Operator) AnswerWith(ctx context.Context, id string, answer approval.Answer) (approval.Request, error) {
	return o.AnswerAs(ctx, o.asApprover(), id, answer)
}

// Remembered lists the approvals that hold for later calls, oldest first.
func (o Operator) Remembered(ctx context.Context) ([]approval.Memory, error) {
	return approval.ListRemembered(o.store.View(ctx))
}

// Forget withdraws what was remembered with a request.
func (o Operator) Forget(ctx context.Context, id, note string) (approval.Request, error) {
	return approval.Forget(ctx, o.store, id, o.Name, note)
}

// Reveal returns an open request with nothing masked.
func (o Operator) Reveal(ctx context.Context, id string) (approval.Request, error) {
	return o.RevealTo(ctx, o.asApprover(), id)
}

func (o Operator) asApprover() approval.Approver {
	return approval.Approver{Name: cmp.Or(o.Name, "an administrator"), Authority: approval.AsAdministrator}
}

// AnswerAs answers a request as far as the approver may.
func (o Operator) AnswerAs(
	ctx context.Context, p approval.Approver, id string, answer approval.Answer,
) (approval.Request, error) {
	a, record, err := p.Answer(ctx, o.store, id, answer)
	if err != nil {
		return a, err
	}
	line := logging.Answer{
		Record: record, About: a.Record, Approval: a.ID, Status: string(answer.Status), Approver: p.Name,
		Tool: a.Tool, Caller: event.Caller{Agent: a.Agent, User: a.User},
	}
	if len(a.Asks) > 0 {
		line.Rule = a.Asks[0].Rule
	}
	logging.Answered(ctx, line)
	return a, nil
}

// RevealTo returns an open request with nothing masked, if the approver may answer it.
func (o Operator) RevealTo(ctx context.Context, p approval.Approver, id string) (approval.Request, error) {
	return p.Reveal(ctx, o.keys, id)
}
