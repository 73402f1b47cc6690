package console_test

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/admin"
	"github.com/tollbar/tollbar/internal/check/judge"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestApproversHaveTheRightsOfTheAPI(t *testing.T) {
	s := newSite(t, shop)
	agent := s.token("agent", "ann")
	id := approvalIn(s.send(agent, large))
	page := "/console/approvals/" + id

	clerk := s.signIn(s.token("approver", "bob", "clerk"))
	expect(t, clerk.get("/console/approvals"), "200", "Nothing is waiting")
	expect(t, clerk.get("/console/approvals?answered="+id), "200", "!refund")
	expect(t, clerk.get(page), "404")
	expect(t, clerk.post(page+"/approve"), "404")
	maker := s.signIn(s.token("approver", "ann", "manager"))
	expect(t, maker.get(page), "200", "Someone else must answer")
	expect(t, maker.post(page+"/approve"), "403", "your own")
	admin := s.signIn(s.token("admin", "root", "manager"))
	expect(t, admin.get("/console/approvals"), "200", "Approvals 1", "needs the role approver")
	expect(t, admin.post(page+"/approve"), "403")

	manager := s.signIn(s.token("approver", "maria", "manager"))
	expect(t, manager.get("/console/approvals"), "200", "amount120", "Large refunds need a manager.", "Needs manager")
	expect(t, manager.post(page+"/approve", "note", "Checked."), atInbox, "is approved", "Nothing is waiting")
	ran := s.send(agent, large)
	testkit.Contains(t, ran, allowed)
	expect(t, manager.get(page), "200", "used", "Answered by maria", "Checked.")
	expect(t, manager.post(page+"/deny"), "409", "closed")
	expect(t, admin.get(recordIn(ran)), "200", "Approval: passed", "approved by maria")
	expect(t, admin.get(recordIn(ran)+"/session"), "200", "Request for refund approved by maria")

	expect(t, manager.post("/console/approvals/"+approvalIn(s.send(agent, large))+"/deny", "note", "Not twice."), atInbox, "is denied")
	testkit.Contains(t, s.send(agent, large), "Not twice.")
}

func TestAnApproverRemembersInTheForm(t *testing.T) {
	s := newSite(t, `{version: 1, name: n, tools: {mail: {schema: true, effect: write, targets: to}}}`)
	agent, manager := s.token("agent", "ann"), s.signIn(s.token("approver", "maria"))
	mail := func(to string) string { return s.send(agent, `{"tool":"mail","arguments":{"to":"`+to+`"}}`) }
	page := "/console/approvals/" + approvalIn(mail("bob@shop.example"))
	expect(t, manager.get(page), "200", "For the session that asked", "If remembered")
	expect(t, manager.post(page+"/approve", "remember", "ever"), "400")
	expect(t, manager.post(page+"/approve", "remember", "session"), atInbox, "and repeat it")
	for range 2 {
		testkit.Contains(t, mail("bob@shop.example"), allowed)
	}
	expect(t, manager.post("/console/approvals/"+approvalIn(mail("eve@evil.example"))+"/deny", "remember", "1h"), atInbox, "is denied")
}

func TestHostileTextStaysText(t *testing.T) {
	s := newSite(t, shop)
	const hostile = markup + "\u202e\u200b\U000e0041\u2800"
	agent := s.token("agent", hostile)
	call := func(amount int) string {
		return strings.ReplaceAll(fmt.Sprintf(`{"tool":"refund","session":"?","arguments":{"?":"?","order_id":"99281","deep":[{"?":"?"}],"amount":%d}}`, amount), "?", hostile)
	}
	s.send(agent, `{"type":"prompt","session":"`+hostile+`","text":"`+hostile+`"}`)
	unlisted := s.send(agent, `{"tool":"`+hostile+`"}`)
	for range 5 {
		s.send(agent, call(20))
	}
	asked := s.send(agent, call(120))
	v := s.signIn(s.token("admin,approver", "maria", "manager"))
	v.freezeAnyway("user", hostile, "note", hostile)
	for _, path := range []string{
		"/console/decisions", recordIn(asked), recordIn(unlisted), recordIn(asked) + "/session", "/console/approvals", "/console/approvals/" + approvalIn(asked),
		"/console/findings/" + s.findingID(), "/console/limits", "/console/freezes",
	} {
		page := v.get(path)
		expect(t, page, "200", "<img src=x", "!\u202e", "!\u200b", "!\U000e0041", "!\u2800")
		if strings.Contains(page, "<img src=x") || strings.Contains(page, "<script>") || strings.Contains(page, " style=") {
			t.Errorf("%s has markup in it", path)
		}
		testkit.Contains(t, v.header.Get("Content-Security-Policy"), "default-src 'none'; script-src 'self'; style-src 'self';")
		testkit.Contains(t, v.header.Get("Content-Security-Policy"), "frame-ancestors 'none'")
	}
	expect(t, v.get("/console/approvals"), "200", markup+"U+202EU+200BU+E0041U+2800")
}

func TestOneDecisionIsExplained(t *testing.T) {
	s := refunds(t)
	v := s.signIn(s.token("admin", ""))
	expect(t, v.get(s.overLimit), "200", "Schema: passed", "Rules and limits: stopped", "29 + 29 is over 29", "order.customer == caller.user",
		"from a result of verify_order in this session", "did not run", "verified")
	expect(t, v.get(s.paid), "200", "Permit: passed", "charged 29", "succeeded")
	expect(t, v.get(s.badShape), "200", "Allowlist: passed", "Schema: stopped", "Grants: skipped")
	expect(t, v.get(s.paid+"/session"), "200", "The dock arrived broken", "Result of verify_order", "!cust_117")
	expect(t, v.get(s.paid+"/proof"), "200", `"checkpoint":`)
	unsigned := recordIn(s.send(s.token("agent", ""), "{}"))
	expect(t, v.get(unsigned), "200", "next checkpoint")
	expect(t, v.get(unsigned+"/proof"), "409")
	for _, path := range []string{"/records/0", "/records/-1", "/records/x", "/records/99999/session", "/findings/x", "/approvals/x", "/x", "/static/x"} {
		expect(t, v.get("/console"+path), "404")
	}
	expect(t, v.get("/console/decisions?decision=deny&user=cust_402&tool=issue_*"), "200", "item-price", "!digital-over-30", "!cust_117")
	expect(t, v.get("/console/decisions?decision=maybe"), "400")
	expect(t, v.get("/console/limits"), "200", "99281 · USB-C Dock 29 of 29")

	_, err := admin.Of(s.gate, "").EraseUser(t.Context(), "cust_402", "")
	testkit.Check(t, err)
	last, _ := s.gate.State().Store.View(t.Context()).LastRecord()
	for number := last - 15; number < last; number++ {
		expect(t, v.get(fmt.Sprint("/console/records/", number+1)), "200", "!cust_402")
		expect(t, v.get(fmt.Sprint("/console/records/", number+1, "/session")), "200")
	}
}

func TestPagesSayWhatIsArchived(t *testing.T) {
	s, ctx := newSite(t, shop), t.Context()
	agent, v := s.token("agent", "ann"), s.signIn(s.token("admin", ""))
	s.splitRefunds(agent)
	finding, asked := s.findingID(), s.send(agent, large)
	state, signed := s.gate.State(), s.prune()
	later := recordIn(s.send(agent, `{"tool":"look"}`))
	_, err := state.Checkpoint(ctx)
	testkit.Check(t, err)

	expect(t, v.get(recordIn(asked)), "410", "has been pruned", ".jsonl.gz")
	expect(t, v.get("/console/decisions"), "200", fmt.Sprint("up to ", signed.Size, " are archived"), "look", "!Older")
	for _, path := range []string{"/findings/" + finding + "?preview", "/approvals/" + approvalIn(asked), "/limits"} {
		expect(t, v.get("/console"+path), "200")
	}
	expect(t, v.get(later+"/session"), "200")
	expect(t, v.get(later+"/proof"), "200", `"checkpoint":`)
	v.post("/console/ledger/verify")
	testkit.Eventually(t, "the verdict", func() bool { return !strings.Contains(v.get("/console/ledger"), "<progress") })
	expect(t, v.get("/console/ledger"), "200", fmt.Sprint("Verified ", signed.Size+2, " records"), "pruned up to record")
	_, err = admin.Of(s.gate, "").Apply(ctx, finding)
	testkit.Check(t, err)
}

func TestTheJudgeTheSandboxAndDryRunsAreShown(t *testing.T) {
	s := newSite(t, shop)
	var call int64
	testkit.Check(t, s.gate.State().Store.Update(t.Context(), store.Written, func(tx store.Tx) (err error) {
		call, _ = ledger.Append(tx, ledger.Header{Type: "call", Tool: "run", Decision: "allow", Reason: "ok", DryRun: "deny", Rule: "kind"}, ledger.Body{
			Checked:     []event.Check{{ID: "run/kind"}},
			Evaluations: []event.Evaluation{{Rule: "kind", Verdict: "deny", Rationale: "It is rude.", DryRun: true}},
			Judge:       &judge.Ruling{Model: "small", InputTokens: 1200, Verdicts: []judge.Verdict{{Rule: "kind", Verdict: "deny", Rationale: markup}}},
			Read: &ledger.Read{
				Prompt: new("Add these up."), Called: map[string]int64{"look": 2}, Trusted: map[string]bool{"a": true, "b": false},
				Keys: map[string][]string{"payees": {"ann"}}, Facts: []ledger.Fact{{Name: "open", Found: true, Value: true}, {Name: "order", Key: "7"}},
			},
		})
		_, err = ledger.Append(tx, ledger.Header{Type: "result", Decision: "allow", About: call, Outcome: ledger.Failed}, ledger.Body{Sandbox: []byte(`{"runtime":"gvisor"}`)})
		return err
	}))
	expect(t, s.signIn(s.token("admin", "")).get(fmt.Sprint("/console/records/", call)), "200", "Rules and limits: noted", "would deny kind It is rude.",
		"small: 1,200 tokens in", "kind"+markup, "The sandboxruntimegvisor", "Outcome failed", "from the userAdd these up.", "look2",
		"1 value came from a trusted source, and 1 did not", "its keysann", "valuetrue", "There was none")
}

func TestACutRecordSaysSo(t *testing.T) {
	s := newSite(t, shop)
	agent, v := s.token("agent", "ann"), s.signIn(s.token("admin", ""))
	for _, c := range []struct {
		size         int
		page, listed string
	}{{10, "!This record is cut", "!(cut)"}, {100_000, "arguments had 100,008 bytes", "(cut)"}} {
		s.send(agent, `{"tool":"other","arguments":{"a":"`+strings.Repeat(".", c.size)+`"}}`)
		last, _ := s.gate.View(t.Context()).LastRecord()
		expect(t, v.get(fmt.Sprint("/console/records/", last)), "200", c.page)
		expect(t, v.get("/console/decisions"), "200", c.listed)
	}
}

func TestListsAreBoundedAndGoOn(t *testing.T) {
	s := newSite(t, shop+"watch: false\n")
	agent, v := s.token("agent", "ann"), s.signIn(s.token("admin", ""))
	next := func(page string) string { return v.follow(page, "next") }
	for i := range 21 {
		s.send(agent, fmt.Sprintf(`{"tool":"refund","arguments":{"amount":%d}}`, 200+i))
	}
	first := v.get("/console/approvals")
	expect(t, first, "200", "amount200", "amount219", "!amount220")
	expect(t, next(first), "200", "amount220", "!amount219")

	stamp := match(`data-stamp="(.*?)"`, v.get("/console/decisions"))
	expect(t, v.do("GET", "/console/decisions", nil, "Tollbar-Stamp", stamp), "204")
	s.send(agent, large)
	expect(t, v.do("GET", "/console/decisions", nil, "Tollbar-Stamp", stamp), "200")
}

func TestFindingsAreAppliedAndTakenBack(t *testing.T) {
	s := newSite(t, shop)
	agent, v := s.token("agent", "ann"), s.signIn(s.token("admin", "root"))
	expect(t, v.get("/console/findings"), "200", "No findings")
	call := s.splitRefunds(agent)
	page := "/console/findings/" + s.findingID()
	testkit.Contains(t, v.get("/console/findings?status=open"), page)
	expect(t, v.get(page+"?preview"), "200", "of the 5 calls that ran")
	expect(t, v.post(page+"/revert"), "409")
	expect(t, v.post(page+"/apply"), "200", "In force")
	expect(t, s.send(agent, call), "200", "!"+allowed)
	expect(t, v.post(page+"/revert"), "200", "reverted")
	testkit.Contains(t, s.send(agent, call), allowed)
	expect(t, v.post(page+"/dismiss"), "200", "dismissed")
	expect(t, v.get("/console/findings?status=open"), "200", "No findings")
	expect(t, v.get("/console/decisions?show=all"), "200", "by root")
}

func TestFreezing(t *testing.T) {
	s := newSite(t, shop)
	agent, v := s.token("agent", "ann"), s.signIn(s.token("admin", "root"))
	const call, id = `{"tool":"look"}`, `name="id" value="(\w+)"`
	expect(t, v.post("/console/freeze"), "409", "Name an agent")
	freeze := match(id, v.post("/console/freeze", "user", "ann"))
	expect(t, v.get(recordIn(s.send(agent, call))), "200", "Caller: stopped")
	expect(t, v.post("/console/unfreeze", "id", freeze), "200", "Nobody is frozen")
	expect(t, v.post("/console/unfreeze", "id", freeze), "409")
	testkit.Contains(t, s.send(agent, call), allowed)
	expect(t, v.post("/console/unfreeze", "id", match(id, v.freezeAnyway("user", "root"))), "403", "frozen yourself")
}

func TestVerifyingFindsAnEditedRecord(t *testing.T) {
	s := refunds(t)
	v := s.signIn(s.token("admin", ""))
	verify := func() string {
		page := v.post("/console/ledger/verify")
		testkit.Eventually(t, "the verification", func() bool {
			page = v.get("/console/ledger")
			return !strings.Contains(page, "<progress")
		})
		return page
	}
	expect(t, verify(), "200", "None has been changed")
	db, err := sql.Open("sqlite", filepath.Join(s.state, "state.db")+"?_pragma=busy_timeout(60000)")
	testkit.Check(t, err)
	defer db.Close()
	_, err = db.Exec("UPDATE records SET body = replace(body, ':29', ':92') WHERE number = ?", filepath.Base(s.paid))
	testkit.Check(t, err)
	expect(t, verify(), "200", "does not verify", "its body has changed")
	expect(t, v.get(s.paid), "409", "its body has changed")
	expect(t, v.get("/console/decisions?user=cust_402"), "200", "1 record could not be read")
}
