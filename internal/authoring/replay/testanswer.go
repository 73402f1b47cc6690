package replay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tollbar/tollbar/internal/admin"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

// This file has the parts of a test that are about requests for approval.

// refused is what a step expects of an answer that does not count.
const refused = "refused"

// answerStep is an `approve` or a `deny`.
type answerStep struct {
	approver approval.Approver
	answer   approval.Answer
	expect   string // the request's status afterwards, or refused, or "" for any status
}

func readAnswer(action string, fields map[string]*yamldoc.Node) answerStep {
	outcomes := []string{string(approval.Approved), string(approval.Pending), string(approval.Denied), refused}
	s := answerStep{
		approver: readApprover(action, fields[action]),
		answer:   approval.Answer{Status: approval.Denied},
		expect:   fields["expect"].Choice(outcomes...),
	}
	if action == "approve" {
		s.answer.Status = approval.Approved
	}
	var err error
	if s.answer.Remember, err = approval.ParseTerm(fields["remember"].Text()); err != nil {
		fields["remember"].Fail("%v", err)
	}
	return s
}

// readApprover reads a person, or `true` for the state's administrator.
func readApprover(action string, n *yamldoc.Node) approval.Approver {
	if n.Value() == true {
		return approval.Approver{Name: "the test", Authority: approval.AsAdministrator}
	}
	var person event.Caller
	if n.IsMap() {
		person = readCaller(n, person)
	}
	if person.User == "" {
		n.Fail("write `%s: true`, or name a person, as in `%s: {user: lead, grants: [finance]}`", action, action)
	}
	return approval.Approver{Caller: person, Name: person.User, Authority: approval.AsApprover}
}

// readShown reads the values that a call's request is expected to show.
func readShown(n *yamldoc.Node) map[string]string {
	shown := map[string]string{}
	for _, f := range n.Pairs() {
		text, isText := f.Value.Value().(string)
		if !isText || text == "" {
			text = string(encode(f.Value))
		}
		shown[f.Name] = text
	}
	if n != nil && len(shown) == 0 {
		n.Fail("name the values that the request shows, as in {vendor: Acme}")
	}
	return shown
}

// answer answers the latest request, and fails unless that goes as the step expects.
func (r *trial) answer(ctx context.Context, s answerStep) error {
	if r.approval == "" {
		return errors.New("no call has asked yet, so there is nothing to answer")
	}
	request, err := admin.Of(r.gate, "").AnswerAs(ctx, s.approver, r.approval, s.answer)
	isRefused := errors.Is(err, approval.ErrNotYours) || errors.As(err, new(store.Refusal))
	switch {
	case isRefused && s.expect == refused:
		return nil
	case isRefused:
		return fmt.Errorf("the answer of %s was refused: %w", s.approver.Name, err)
	case err == nil && s.expect != "" && s.expect != string(request.Status):
		return fmt.Errorf("expected %s, but the answer of %s counted, and the request is %s",
			s.expect, s.approver.Name, request.Status)
	}
	return err
}

// describeRequest says what the request of a decision still needs.
func (r *trial) describeRequest(ctx context.Context, d event.Decision) (lines []string) {
	request, _ := approval.Get(r.gate.View(ctx), d.Approval) // a decision may have none
	for _, ask := range request.Asks {
		if request.Status == approval.Pending && ask.By == "" && len(request.Votes) > 0 {
			lines = append(lines, fmt.Sprintf("%s needs %s, and has %d", ask.Rule, ask.Who(), len(ask.ApprovedBy)))
		}
	}
	return lines
}

// shownMismatches compares the values that the request of a decision shows with those that a step expects.
func (r *trial) shownMismatches(ctx context.Context, expect map[string]string, d event.Decision) (wrong []string) {
	request, _ := approval.Get(r.gate.View(ctx), d.Approval) // without one, nothing is shown
	var all []approval.Shown
	for _, ask := range request.Asks {
		all = append(all, ask.Shown...)
	}
	for _, name := range slices.Sorted(maps.Keys(expect)) {
		want := approval.Shown{Name: name, Value: expect[name]}
		if !slices.Contains(all, want) {
			wrong = append(wrong, fmt.Sprintf("expected the request to show %q, got %q", want, all))
		}
	}
	return wrong
}
