package approval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/mask"
	"github.com/tollbar/tollbar/internal/state/control"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
)

// ErrNoRequest and ErrNotYours are the refusals that concern who asks, not the request's state.
var (
	ErrNoRequest = store.Refusal("there is no such request; `tollbar approvals list` shows those that wait")
	ErrNotYours  = errors.New("you may not answer this request")
)

// AnsweredError refuses an answer because an earlier one stands. Nothing has changed. It is also a store.Refusal.
type AnsweredError struct {
	Status  Status // of the request
	By      string // who answered first
	message string
}

func (e *AnsweredError) Error() string { return e.message }
func (e *AnsweredError) Unwrap() error { return store.Refusal(e.message) }

// Answer is what an approver says to a request.
type Answer struct {
	Status   Status // Approved or Denied
	Note     string
	Remember Term
	// Withdraws lets a denial end the approval that others have given.
	Withdraws bool
}

// Answer adds p's approval to a request, or denies it. It is approved once each ask has all the approvals that it
// needs. An answer that would change nothing, or would overturn another, gives an *AnsweredError.
func (p Approver) Answer(
	ctx context.Context, s store.Store, id string, answer Answer,
) (a Request, record int64, err error) {
	answer.Note = mask.Default().Text(answer.Note)
	err = s.Update(ctx, store.Synced, func(tx store.Tx) (err error) {
		a, record, err = p.answer(tx, id, answer)
		return err
	}, func(tx store.Tx) { _, _, _ = p.answer(tx, id, answer) })
	return a, record, err
}

// answer is the transaction of Answer.
func (p *Approver) answer(tx store.Tx, id string, answer Answer) (a Request, record int64, err error) {
	if a, _, err = approvals.Get(tx, "", id); err != nil {
		return a, 0, err
	}
	stands, err := p.check(tx, &a)
	if err != nil {
		return a, 0, err
	} else if !stands {
		return a, 0, a.closedError(answer)
	}
	sessionExpiry, err := a.loadSubjects(tx)
	if err := errors.Join(err, a.dropMemories(tx)); err != nil { // this answer may shorten or end them
		return a, 0, err
	}
	if err := a.voidFrozen(tx); err != nil {
		return a, 0, err
	}
	vote := p.vote(&a, answer.Status)
	if vote.Person, err = control.WithAliases(tx, vote.Person); err != nil { // so that a person counts once
		return a, 0, err
	}
	if err := cmp.Or(a.checkSecond(vote, answer), p.checkRemember(&a, answer)); err != nil {
		return a, 0, err
	}
	vote.Note, vote.Time, vote.Term = answer.Note, tx.Now().UTC(), answer.Remember.start(id, p.Name, tx.Now())
	a.take(vote)

	header := ledger.Header{Type: string(answer.Status), Agent: a.Agent, Tool: a.Tool, About: a.Record}
	body := ledger.Body{User: a.User, Approval: id, Message: answer.Note, Operator: p.Name, Remembered: a.remembered()}
	body.OperatorUnchecked, body.Partial = vote.IsAdministrator, a.Status == Pending
	record, err = ledger.Append(tx, header, body)
	if err == nil && a.Status == Approved {
		err = a.storeMemories(tx, record, sessionExpiry)
	}
	return a, record, errors.Join(err, a.put(tx), a.announceChange(tx))
}

// check refuses someone who may not answer a request, and reports whether the request still stands.
func (p *Approver) check(r store.Reader, a *Request) (stands bool, err error) {
	frozen, err := control.IsFrozen(r, &p.Caller)
	stands, unknown := a.Refresh(r)
	isLinked, unread := p.isLinkedToMaker(r, a)
	switch {
	case err != nil || unknown != nil || unread != nil:
		return false, cmp.Or(err, unknown, unread)
	case a.ID == "" || p.Authority == AsCaller && !p.made(a):
		return false, ErrNoRequest
	case frozen:
		return false, fmt.Errorf("%w: an operator has stopped you", ErrNotYours)
	case isLinked:
		return false, fmt.Errorf("%w: it is your own, under another id that your issuer gives you", ErrNotYours)
	case p.MayAnswer(a):
		return stands, nil
	case p.made(a):
		return false, fmt.Errorf("%w: it is your own, and its approvers do not include `user`", ErrNotYours)
	case p.mayHaveMade(a):
		return false, fmt.Errorf("%w: it may be your own, since its user has your name or address", ErrNotYours)
	}
	return false, fmt.Errorf("%w: it needs a grant that you do not have", ErrNotYours)
}

// isLinkedToMaker reports whether only the ids that earlier tokens have linked show a request to be p's own. An answer
// from Slack or with a gate's token has no claims to show it. Such a link is reason to refuse, and never to allow.
func (p *Approver) isLinkedToMaker(r store.Reader, a *Request) (bool, error) {
	if p.Authority != AsApprover || p.mayHaveMade(a) {
		return false, nil
	}
	approver, err := control.WithAliases(r, p.person())
	maker, unread := control.WithAliases(r, a.maker())
	return approver.Is(maker), cmp.Or(err, unread)
}

// closedError refuses an answer to a request that no longer stands.
func (a *Request) closedError(answer Answer) error {
	closed := fmt.Sprintf("is %s and closed; a new call makes a new request", a.Status)
	if a.By == "" {
		return store.Refusal("request " + a.ID + " " + closed)
	}
	return a.answeredError(answer, a.By, "was already answered by "+a.By+", and "+closed)
}

// checkSecond refuses an answer that an earlier one leaves no room for.
func (a *Request) checkSecond(v *Vote, answer Answer) error {
	if a.Status == Denied && (v.Status == Denied || !v.IsAdministrator) {
		advice := ", and only `tollbar approvals` on the state itself can change that"
		return a.answeredError(answer, a.By, "was denied by "+a.By+advice)
	}
	own := a.approvalBy(v)
	mayRevise := own != nil && own.IsAdministrator == v.IsAdministrator && own.Person.MayBe(v.Person)
	if v.Status == Denied {
		if a.Status != Approved || mayRevise || answer.Withdraws {
			return nil
		}
		advice := fmt.Sprintf("; to overturn that, run `tollbar approvals deny %s --withdraw`", a.ID)
		return a.answeredError(answer, a.By, "was already approved by "+a.By+advice)
	}
	switch {
	case mayRevise && !answer.Remember.IsZero():
		return nil
	case a.Status == Approved:
		return a.answeredError(answer, a.By, "was already approved by "+a.By)
	case own != nil:
		return a.answeredError(answer, own.By,
			"was already approved by you, as "+own.By+", and needs a different person")
	case v.IsAdministrator && v.Person.MayBe(a.maker()) && slices.ContainsFunc(a.Asks, Ask.needsSeveralOthers):
		reason := store.Refusal("its user has your name, and does not count towards its quorum")
		return fmt.Errorf("%w: %w", ErrNotYours, reason)
	case a.Status == Pending && !a.isHelpedBy(v):
		return a.unneededError(answer)
	}
	return nil
}

func (ask Ask) needsSeveralOthers() bool {
	return ask.Needs() > 1 && !slices.Contains(ask.Approvers, OwnUser)
}

// unneededError refuses an approval of asks that are already answered.
func (a *Request) unneededError(answer Answer) error {
	var names, open []string
	for _, ask := range a.Asks {
		if ask.By == "" {
			open = append(open, ask.Who())
		} else if !slices.Contains(names, ask.By) {
			names = append(names, ask.By)
		}
	}
	for _, earlier := range a.Recalled {
		names = append(names, earlier.By+" (remembered)")
	}
	by := strings.Join(names, ", ")
	advice := " for your part, and still needs someone else: " + strings.Join(open, "; ")
	return a.answeredError(answer, by, "was already approved by "+by+advice)
}

func (a *Request) answeredError(answer Answer, by, what string) error {
	message := "request " + a.ID + " " + what
	if answer.Note != "" {
		message += "; your note was not recorded"
	}
	return &AnsweredError{Status: a.Status, By: by, message: message}
}

// take adds a vote. A denial voids all before it. An approval voids a denial, and the same person's earlier approval.
func (a *Request) take(v *Vote) {
	for i := range a.Votes {
		earlier := &a.Votes[i]
		earlier.IsVoid = earlier.IsVoid || v.Status == Denied || earlier.Status == Denied || earlier.isBySamePerson(v)
	}
	if a.Status == Denied {
		a.Note = ""
	}
	a.Votes, a.Note = append(a.Votes, *v), cmp.Or(v.Note, a.Note)
	a.count()
	if v.Status == Denied {
		a.Status, a.By, a.Note = Denied, v.By, v.Note
	}
}

// voidFrozen takes the approvals of those who have been frozen since out of the count.
func (a *Request) voidFrozen(r store.Reader) error {
	for i, v := range a.Votes {
		frozen, err := v.isFrozen(r)
		if err != nil {
			return err
		} else if frozen {
			a.Votes[i].IsVoid = true
			a.count()
		}
	}
	return nil
}

// HasFrozenApprover reports whether the request counts on someone who has been frozen since they approved it.
func (a *Request) HasFrozenApprover(r store.Reader) (bool, error) {
	for _, v := range a.Votes {
		if frozen, err := v.isFrozen(r); frozen || err != nil {
			return frozen, err
		}
	}
	return false, nil
}

func (v *Vote) isFrozen(r store.Reader) (bool, error) {
	if !v.counts() {
		return false, nil
	}
	return control.IsPersonFrozen(r, v.Person)
}
