package server

import (
	"regexp"
	"testing"

	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestOnlyApproversAndAdminsSeeShownValues(t *testing.T) {
	t.Parallel()
	s := newSite(t, `
vars: {payee: Acme}
tools: {pay: {schema: true, ask: true, approvers: [user, finance], quorum: 2, show: {payee: vars.payee}}}`)
	agent, ana, bo := s.token("agent a u"), s.token("approver - ana finance"), s.token("approver - bo finance")
	path := "/v1/approvals/" + approvalIn(s.expect(asks+"|!Acme", agent, events, pay))
	for _, caller := range []string{agent, s.token("host a -")} {
		s.expect("200|!Acme", caller, "GET "+path, "")
		s.expect("200|!Acme", caller, "GET "+path+"?wait=0.01", "")
	}
	for _, reader := range []string{ana, s.token("admin - root"), s.token("approver - u")} {
		s.expect(`200|"shown":[{"name":"payee","value":"Acme"}]|"quorum":2`, reader, "GET "+path, "")
		s.expect("200|Acme", reader, "GET /v1/approvals", "")
	}
	s.expect(`200|"status":"pending"|!Acme`, agent, "POST "+path+"/approve", "")
	s.expect(`200|"status":"approved"|"approvedBy":["u","ana"]`, ana, "POST "+path+"/approve", "")
	s.expect("409|already approved by u, ana|note was not recorded", bo, "POST "+path+"/deny", `{"note":"No."}`)
	s.expect(`200|"status":"denied"|"by":"bo"`, bo, "POST "+path+"/withdraw", "")
	s.expect(`200|"decision":"deny"|!Acme`, agent, events, pay)
}

func TestAnApproverDoesNotSeeTheValuesOfTheirOwnRequest(t *testing.T) {
	t.Parallel()
	s := newSite(t, "vars: {payee: Acme}\ntools: {pay: {schema: true, ask: true, show: {payee: vars.payee}}}")
	id, own := approvalIn(s.do(s.token("agent a u"), events, pay)), s.token("approver - u")
	s.expect("200|!Acme|"+id, own, "GET /v1/approvals/"+id, "")
	s.expect("200|!Acme|"+id, own, "GET /v1/approvals", "")
}

func TestAFormShowsItsUsersValuesAndSaysWhoAnsweredFirst(t *testing.T) {
	t.Parallel()
	u := newUpstream(t, "crm")
	s := newSite(t, `
vars: {mine: Acme, theirs: Globex}
tools:
  add:
    rules:
      - {name: consent, require: false, else: ask, approvers: [user], show: {mine: vars.mine}}
      - {name: money, require: false, else: ask, approvers: [finance], show: {theirs: vars.theirs}}`, only(u.URL))
	token := s.token("agent a u")
	call := func(want, answer string) string {
		return s.expect(want, token, mcpPost, rawCall("add", `{"text":"x"}`, answer), headersFor("add")...)
	}
	form := call("200|input_required|mine: Acme|!Globex", "")
	s.answer(approvalIn(form), approval.Approved)
	state := regexp.MustCompile(`"requestState":"[^"]+",`).FindString(form)
	call("200|isError|already approved by boss", state+`"inputResponses":{"approval":{"action":"decline"}},`)
	testkit.Contains(t, u.seen(), "[] ")
	call("200|!isError", "")
}
