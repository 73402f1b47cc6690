package gate_test

import (
	"testing"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestAnAnswersRecordSaysIfItsNameIsUnchecked(t *testing.T) {
	f := newFixture(t, "tools: {pay: {schema: true, rules: [{require: false, else: ask, quorum: 2}]}}")
	id := f.send(callOf("pay", "")).Approval
	for name, authority := range map[string]approval.Authority{"ana": approval.AsApprover, "bo": approval.AsAdministrator} {
		p := approval.Approver{Caller: event.Caller{User: name}, Name: name, Authority: authority}
		_, err := f.Operator("").AnswerAs(t.Context(), p, id, approval.Answer{Status: approval.Approved})
		testkit.Check(t, err)
		all := f.records()
		r, err := ledger.Open(all[len(all)-1])
		testkit.Check(t, err)
		if r.Operator != name || r.OperatorUnchecked != (name == "bo") {
			t.Errorf("the answer of %s is recorded as that of %q, unchecked: %v", name, r.Operator, r.OperatorUnchecked)
		}
	}
}
