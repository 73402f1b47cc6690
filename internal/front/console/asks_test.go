package console_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/front/console"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestAsksCountsWhatBecameOfEachRequest(t *testing.T) {
	s := newSite(t, `version: 1
tools:
  pay:
    schema: true
    rules:
      - {name: large, require: args.amount <= 100, else: ask, expiry: 1h}
      - {name: huge, require: args.amount <= 1000, else: ask, expiry: 1h, quorum: 2}
`)
	pay := func(amount int) string {
		decision := s.send(s.token("agent", "ann"), fmt.Sprintf(`{"tool":"pay","arguments":{"amount":%d}}`, amount))
		testkit.Contains(t, decision, `"decision":"a`)
		return "/console/approvals/" + approvalIn(decision)
	}
	s.behind.Store(int64(72 * time.Hour))
	pay(101)
	s.behind.Store(int64(3 * time.Hour))
	maria, omar := s.signIn(s.token("admin,approver", "maria")), s.signIn(s.token("approver", "omar"))
	pay(102)
	maria.post(pay(103) + "/approve")  // and it is never used
	maria.post(pay(1001) + "/approve") // and it expires with one of two
	s.behind.Store(0)
	maria.post(pay(104) + "/approve")
	pay(104)
	maria.post(pay(105) + "/deny")
	pay(106)
	pay(106) // the same request
	maria.post(pay(1002) + "/approve")
	both := pay(1003)
	maria.post(both + "/approve")
	omar.post(both + "/approve")
	pay(1)

	page := maria.get("/console/asks?last=24h")
	expect(t, page, "200", "8 requests 3 approved1 denied 2 expired2 waiting")
	testkit.Contains(t, cellsOf(page, "pay/large"), "p.yaml:6 args.amount <= 100 | 9 | 8 | 3 | 1 | 2 | 2 | 75% approved")
	testkit.Contains(t, cellsOf(page, "pay/huge"), "| 3 | 3 | 1 | 0 | 1 | 1 | 100% approved")
	if strings.Index(page, "pay/large") > strings.Index(page, "pay/huge") {
		t.Error("the rule that asks most is not the first")
	}
	expect(t, maria.get(match(`href="([^"]*)">9<`, page)), "200", "9 asked")
	testkit.Contains(t, cellsOf(maria.get("/console/asks"), "pay/large"), "| 10 | 9 | 3 | 1 | 3 | 2 |")
	expect(t, maria.get("/console/asks?last=soon"), "400")
	b := newBrowser(s)
	b.signIn(s.token("auditor", "eli"))
	b.open("/console/asks")
	b.holds(`document.querySelector("#rules") && !document.querySelector("#learn")`)
}

func TestAsksTellsSupersededRequestsFromExpiredOnes(t *testing.T) {
	asking := func(rule string) string {
		return `{version: 1, name: n, tools: {pay: {schema: true, rules: [{name: large, else: ask, ` + rule + `}]}}}`
	}
	s := newSite(t, asking("require: args.amount <= 100, expiry: 10m"))
	host, v := s.token("host", ""), s.signIn(s.token("admin", "maria"))
	for _, user := range []string{"replaced", "unneeded", "late"} {
		s.ask(host, payment(user, 120))
	}
	s.reload(asking("require: args.amount <= 100, expiry: 5h, quorum: 2"))
	s.ask(host, payment("replaced", 120))
	s.reload(asking("require: args.amount <= 200"))
	testkit.Contains(t, s.send(host, payment("unneeded", 120)), allowed)
	expect(t, v.get("/console/asks"), "200", "4 requests", "0 expired2 waiting 2 superseded")

	s.behind.Store(int64(-20 * time.Minute))
	s.send(host, payment("late", 120)) // its request has expired, so this closes nothing
	expect(t, v.get("/console/asks"), "200", "1 expired1 waiting 2 superseded")
	s.behind.Store(int64(-4 * time.Hour))
	testkit.Contains(t, cellsOf(v.get("/console/asks"), "pay/large"), "| 4 | 4 | 0 | 0 | 1 | 1 | 2 |")
	s.behind.Store(int64(-5 * time.Hour))
	expect(t, v.get("/console/asks"), "200", "2 expired0 waiting 2 superseded")
}

// office asks about payments to addresses that look_up gave, until its results are said to be records.
const office = `version: 1
mode: dry-run
vars: {word: "${CONSOLE_TEST_WORD}", other: spelled-out-word}
tools:
  look_up: {schema: true, effect: read}
  pay:
    schema: true
    effect: write
    targets: [to]
    rules: [{name: words, require: "!(args.to in [vars.word, vars.other])"}]
`

func newOffice(t *testing.T) *site {
	t.Setenv("CONSOLE_TEST_WORD", "expanded-word")
	s := newSite(t, office)
	agent := s.token("agent", "ann")
	for i := range 6 {
		for _, event := range []string{
			`"type":"prompt","text":"Pay them"`, `"tool":"look_up","arguments":{"who":"vendor"}`,
			`"type":"result","result":{"email":"ann#@corp.example","id":#}`,
			`"tool":"pay","arguments":{"to":"ann#@corp.example","amount":3#}`, `"type":"result","result":"done"`,
		} {
			s.send(agent, strings.ReplaceAll(`{"session":"s#",`+event+"}", "#", fmt.Sprint(i)))
		}
	}
	return s
}

// learned runs learn, and returns the page once that has ended.
func (v *visitor) learned() (page string) {
	expect(v.t, v.post("/console/asks/learn"), "200 /console/asks")
	testkit.Eventually(v.t, "learn ends", func() bool {
		page = v.get("/console/asks")
		return !strings.Contains(page, "<progress")
	})
	return page
}

func TestAsksProposesFromStatedRecords(t *testing.T) {
	s := newOffice(t)
	v := s.signIn(s.token("admin", "maria"))
	expect(t, v.get("/console/asks"), "200", "6 calls ran that would have asked", "!rests on")
	expect(t, v.learned(), "200", "rests on the 12 calls that ran, in 6 sessions", "all of the ledger",
		"For the rule origin", "take the results of look_up for records", "6 of 6 results, in 6 sessions",
		"cannot show how many asks", "+ look_up: {schema: true, effect: read, returns: records}",
		"learned-pay-amount", "!expanded-word", "!spelled-out-word", "!"+s.gate.Policy.Dir)
	if now, _ := os.ReadFile(s.gate.Policy.File); string(now) != office {
		t.Errorf("the policy is now %s", now)
	}

	defer func(was int) { *console.MaxLearnedRecords = was }(*console.MaxLearnedRecords)
	*console.MaxLearnedRecords = 12
	expect(t, v.learned(), "200", "in 2 sessions", "It leaves out the", "nothing to change", "!For the rule origin")

	broken := strings.Replace(office, "effect: read", "effect: spelled-out-word", 1)
	testkit.Check(t, os.WriteFile(s.gate.Policy.File, []byte(broken), 0o600))
	expect(t, v.learned(), "200", "not those of the policy in force", "!spelled-out-word")
}

func TestAsksCountsTheBuiltInRule(t *testing.T) {
	s := newSite(t, `{version: 1, tools: {mail: {schema: true, effect: write, targets: to}}}`)
	s.send(s.token("agent", "ann"), `{"tool":"mail","arguments":{"to":"bob@shop.example"}}`)
	row := cellsOf(s.signIn(s.token("admin", "maria")).get("/console/asks"), "origin")
	testkit.Contains(t, row, "may make it ask less. | 1 | 1 | 0 | 0 | 0 | 1 | no answers")
}

func TestAsksOfANewGate(t *testing.T) {
	s := newSite(t, shop)
	expect(t, s.signIn(s.token("admin", "maria")).learned(), "200", "Nothing asked yet", "nothing to learn")
}

func TestAProposalArrivesAndIsSelectedInChromium(t *testing.T) {
	s := newOffice(t)
	b := newBrowser(s)
	b.signIn(s.token("admin", "maria"))
	b.open("/console/asks")
	b.click("#learn")
	b.await("For the rule origin")
	b.click("#easing pre")
	b.holds(`/^--- p.yaml\n\+\+\+ p.yaml\n@@ .*\n-.*\n\+[^]*returns: records.*\n+$/.test(getSelection().toString())`)
}
