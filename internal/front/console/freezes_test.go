package console_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// freezeAnyway sends the form, and again if it warns.
func (v *visitor) freezeAnyway(pairs ...string) string {
	page := v.post("/console/freeze", pairs...)
	if confirms := confirmsIn(page); confirms != "" {
		return v.post("/console/freeze", append(pairs, "confirms", confirms)...)
	}
	return page
}

func confirmsIn(page string) string { return match(`name="confirms" value="(\w+)"`, page) }

func TestFreezeWarnsOfOneselfAndOfANameNeverSeen(t *testing.T) {
	s := newSite(t, shop)
	agent, v := s.token("agent", "ann"), s.signIn(s.token("admin", "root"))
	s.send(agent, large)
	expect(t, v.post("/console/freeze", "user", "root"), "200", "This freezes you", "Freeze anyway", "Nobody is frozen")
	expect(t, v.post("/console/freeze", "agent", "suport", "user", "ann"), "200", `No record has the agent "suport"`, "!the user \"", "Nobody is frozen")
	warned := v.post("/console/freeze", "user", "Ann", "note", "A leak.")
	expect(t, warned, "200", `No record has the user "Ann"`, "Nobody is frozen")
	testkit.Contains(t, warned, `value="A leak."`)
	expect(t, v.post("/console/freeze", "user", "anne", "confirms", confirmsIn(warned)), "200", `the user "anne"`, "Nobody is frozen")
	frozen := v.post("/console/freeze", "user", "Ann", "confirms", confirmsIn(warned))
	expect(t, frozen, "200 /console/freezes", "Every agent for Ann", "!anyway")
	v.post("/console/unfreeze", "id", match(`name="id" value="(\w+)"`, frozen))
	expect(t, v.post("/console/freeze", "user", "Ann"), "200", `No record has the user "Ann"`)

	expect(t, v.post("/console/freeze", "agent", "support", "user", "root"), "200 /console/freezes", "Agent support for root")
	expect(t, v.post("/console/freeze", "user", "ann"), "200 /console/freezes", "Every agent for ann")
	expect(t, s.send(agent, large), "200", `"frozen"`)
}

func TestASecondNoteOnAFreezeIsKept(t *testing.T) {
	s := newSite(t, shop)
	token := s.token("admin", "root")
	first, second := s.signIn(token), s.signIn(s.token("admin", "lead"))
	first.freezeAnyway("user", "ann", "note", "A leak.")
	for _, note := range []string{"Keep it until Monday.", "Keep it until Monday.", ""} {
		second.post("/console/freeze", "user", "ann", "note", note)
	}
	expect(t, first.get("/console/freezes"), "200", "by root: “A leak.”", "lead added: “Keep it until Monday.”")
	if records := s.getAPI(token, "/v1/records?type=frozen"); strings.Count(records, `"message"`) != 2 {
		t.Errorf("want a record of each note, got %s", records)
	}
	for i := range 9 {
		second.post("/console/freeze", "user", "ann", "note", fmt.Sprint("Note ", i))
	}
	expect(t, s.getAPI(token, "/v1/freezes"), "200", "A leak.", "Monday", "Note 8")
	expect(t, second.post("/console/freeze", "user", "ann", "note", "Note 9"), "200", "A leak.", "!Monday", "Note 0", "Note 9")
}

func TestFreezeListsTheSessionsThatFindingsHold(t *testing.T) {
	s := newSite(t, shop+"watch: {split: {response: freeze}}\n")
	agent, root := s.token("agent", "ann"), s.token("admin", "root")
	v := s.signIn(root)
	expect(t, v.get("/console/freezes"), "200", "No finding holds a session")
	const call = `{"session":"s1","tool":"refund","arguments":{"order_id":"99281","amount":20}}`
	testkit.Eventually(t, "the hold", func() bool { return strings.Contains(s.send(agent, call), `"frozen"`) })
	id := match(`findings/(\w+)"`, v.get("/console/freezes"))
	page := s.replica().signIn(root).get("/console/freezes")
	expect(t, page, "200", "Session s1 of agent support for ann Its calls are denied until finding "+id)
	expect(t, v.get(match(`href="(/console/records/\d+/session)"`, page)), "200", "99281")
	expect(t, s.getAPI(root, "/v1/holds"), "200", `"session":"s1"`, id)
	v.post("/console/findings/" + id + "/dismiss")
	expect(t, v.get("/console/freezes"), "200", "No finding holds a session")
}
