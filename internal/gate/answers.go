package gate

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/repeat"
	"github.com/tollbar/tollbar/internal/state/store"
)

// pollEvery is how soon a wait sees an answer, which any process may give.
const pollEvery = 100 * time.Millisecond

// MaxWait bounds how long a caller may wait for an answer.
const MaxWait = 10 * time.Minute

// confirm applies the answer of a call's own user, as its host reports it.
func (g *Gate) confirm(ctx context.Context, e *event.Event) (event.Decision, error) {
	if err := g.CheckRestore(ctx); err != nil {
		return event.Decision{}, err
	}
	term, err := approval.ParseTerm(e.Remember)
	if err != nil {
		return g.refuse(ctx, e, event.RequestInvalid, `The answer does not count: for "remember", `+err.Error()+".")
	}
	answer := approval.Answer{Status: approval.Denied, Note: e.Text, Remember: term}
	if e.Approved {
		answer.Status = approval.Approved
	}
	user := approval.Approver{Caller: e.Caller, Name: cmp.Or(e.Caller.User, "the user")}
	_, record, err := user.Answer(ctx, g.store, e.Approval, answer)
	if _, refused := errors.AsType[store.Refusal](err); refused || errors.Is(err, approval.ErrNotYours) {
		return g.refuse(ctx, e, event.RequestInvalid, "The answer does not count: "+err.Error()+".")
	}
	d := passing(e)
	d.Record, d.Approval = record, e.Approval
	return d, err
}

// Await returns a request once it is not pending, or as it is when the wait is over.
func (g *Gate) Await(ctx context.Context, id string, wait time.Duration) (approval.Request, error) {
	waiting, cancel := context.WithTimeout(ctx, min(wait, MaxWait))
	defer cancel()
	for {
		a, err := approval.Get(g.store.View(context.WithoutCancel(ctx)), id)
		if err != nil || a.Status != approval.Pending || waiting.Err() != nil {
			return a, err
		}
		select {
		case <-time.After(pollEvery):
		case <-waiting.Done():
		}
	}
}

// AwaitApproval waits until a person answers the ask d, and then decides the call again. It returns d if d is no ask,
// if patience ends first, or if isValid, which may be nil, says that the caller has lost its right to call meanwhile.
func (g *Gate) AwaitApproval(
	ctx, patience context.Context, e *event.Event, d event.Decision, isValid func() bool,
) event.Decision {
	if d.Verdict != event.Ask {
		return d
	}
	again, isAnswered := *e, false
	if patience.Err() == nil {
		a, _ := g.Await(patience, d.Approval, MaxWait) // after an error, it is still unanswered
		isAnswered = a.Status == approval.Approved || a.Status == approval.Denied
	}
	if e.Host.Once != nil { // a retry must find the second decision, if the first try got that far
		again.Host.Once = &event.Once{Key: e.Host.Once.Key + "\n" + d.Approval, Digest: e.Host.Once.Digest}
		_, found, _ := repeat.Find(g.store.View(ctx), &again)
		isAnswered = isAnswered || found
	}
	if !isAnswered || ctx.Err() != nil || isValid != nil && !isValid() {
		return d
	}
	return g.Handle(ctx, &again)
}
