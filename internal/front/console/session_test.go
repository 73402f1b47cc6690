package console_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func lookIn(session string, i int) string {
	return fmt.Sprintf(`{"tool":"look","session":%q,"arguments":{"for":"item %d."}}`, session, i)
}

func refundIn(session string, amount int) string {
	return fmt.Sprintf(`{"tool":"refund","session":%q,"arguments":{"amount":%d}}`, session, amount)
}

func TestASessionLosesNoAnswer(t *testing.T) {
	s := newSite(t, shop+"watch: false\n")
	agent, v := s.token("agent", "ann"), s.signIn(s.token("admin,approver", "maria", "manager"))
	first, second := s.send(agent, refundIn("a", 120)), s.send(agent, refundIn("a", 130))
	joined := s.send(agent, refundIn("b", 120))
	if approvalIn(joined) != approvalIn(first) {
		t.Fatal("the same call in another session opened another request")
	}
	var last string
	for i := range 110 {
		last = s.send(agent, lookIn("a", i))
	}
	s.send(s.token("agent", "bob"), lookIn("a", 900))
	nobody := s.send(s.token("agent", ""), lookIn("a", 901))
	s.appendCalls(2500, "hay", time.Now())
	v.post("/console/approvals/"+approvalIn(first)+"/approve", "note", "Checked.")
	v.post("/console/approvals/"+approvalIn(second)+"/deny", "note", "Too much.")

	const totals = "110 allowed2 asked0 denied"
	page := v.get(recordIn(first) + "/session")
	expect(t, page, "200", totals, "2 opened, 1 approved, 1 denied", "approved by maria Checked.",
		"denied by maria Too much.", "Events 1 to 100 of 112.", "item 97.", "!item 98.")
	for _, page := range []string{v.follow(page, "next"), v.get(recordIn(last) + "/session")} {
		expect(t, page, "200", totals, "Events 101 to 112 of 112.", "item 98.", "!item 97.", "!item 900.", "!item 901.")
	}
	expect(t, v.get(recordIn(joined)+"/session"), "200", "0 allowed1 asked", "approved by maria", "!Too much.")
	expect(t, v.get(recordIn(nobody)+"/session"), "200", "1 allowed0 asked", "item 901.")

	answer, err := s.gate.View(t.Context()).LastRecord()
	testkit.Check(t, err)
	expect(t, v.get(fmt.Sprint("/console/records/", answer, "/session")), "200", totals)
}

func TestASessionThatOutgrowsItsPageIsNotLive(t *testing.T) {
	t.Parallel()
	s := newSite(t, shop+"watch: false\n")
	agent, b := s.token("agent", "ann"), newBrowser(s)
	var last string
	for i := range 100 {
		last = s.send(agent, lookIn("a", i))
	}
	b.signIn(s.token("admin", ""))
	b.open(recordIn(last) + "/session")
	b.awaitLive("Live")
	s.send(agent, lookIn("a", 100))
	b.awaitLive("Not the newest")
	b.await("Events 1 to 100 of 101.")

	b.click("a[rel=last]")
	b.await("Events 2 to 101 of 101.")
	s.send(agent, lookIn("a", 101))
	b.await("item 101.")
	b.awaitLive("Live")
}

func TestAWithdrawnApprovalCountsOnlyAsDenied(t *testing.T) {
	s := newSite(t, shop)
	v := s.signIn(s.token("admin,approver", "maria", "manager"))
	asked := s.send(s.token("agent", "ann"), refundIn("a", 120))
	v.post("/console/approvals/" + approvalIn(asked) + "/approve")
	expect(t, v.get(recordIn(asked)+"/session"), "200", "1 opened, 1 approved, 0 denied")
	v.post("/console/approvals/" + approvalIn(asked) + "/deny")
	expect(t, v.get(recordIn(asked)+"/session"), "200", "1 opened, 0 approved, 1 denied")
	expect(t, v.get("/console/asks"), "200", "0 approved1 denied")
}
