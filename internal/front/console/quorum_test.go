package console_test

import (
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestARequestShowsItsValuesAndWhoHasAnswered(t *testing.T) {
	s := newSite(t, `{version: 1, name: n, tools: {pay: {schema: true, ask: true, quorum: 2, show: {payee: '"<b>" + args.to'}}}}`)
	const pay = `{"tool":"pay","arguments":{"to":"Acme"}}`
	agent := s.token("agent", "ann")
	signIn := func(user string) *visitor { return s.signIn(s.token("approver", user)) }
	first, second, third := signIn("maria"), signIn("lee"), signIn("kim")
	page := "/console/approvals/" + approvalIn(s.send(agent, pay))
	expect(t, first.get(page), "200", "payee: <b>Acme", "Needs 2 approvers")
	expect(t, first.post(page+"/approve", "note", "Rang them."), atInbox, "still needs another approver")
	expect(t, first.post(page+"/approve"), "409", "already approved by you")
	expect(t, second.get(page), "200", "approved by maria (1 of 2)", "Rang them.")
	expect(t, second.post(page+"/approve"), atInbox, "is approved")
	expect(t, third.post(page+"/deny", "note", "No."), "409", "already approved by maria, lee", "note was not recorded")
	testkit.Contains(t, s.send(agent, pay), allowed)
}

func TestTheInboxShowsValuesOnlyToThoseWhoMayAnswer(t *testing.T) {
	s := newSite(t, `{version: 1, name: n, vars: {payee: Acme},
  tools: {pay: {schema: true, ask: true, show: {payee: vars.payee}}}}`)
	id := approvalIn(s.send(s.token("agent", "ann"), `{"tool":"pay","arguments":{}}`))
	expect(t, s.signIn(s.token("approver", "maria")).get("/console/approvals"), "200", "payee: Acme")
	own := s.signIn(s.token("approver", "ann")).get("/console/approvals")
	if strings.Contains(own, "Acme") || !strings.Contains(own, "it is your own") {
		t.Errorf("the inbox should list %s without its values: %s", id, own)
	}
}
