package gate_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/findings"
	"github.com/tollbar/tollbar/internal/findings/watch"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

const (
	allTools = "tools: {\"*\": {schema: true}}\n"
	capped   = "tools: {refund: {schema: true, rules: [{name: cap, require: args.amount <= 100}]}, get_order: {schema: true}}\n"
)

func refundOf(order string, amount int) string {
	return callOf("refund", fmt.Sprintf(`{"order_id":%q,"amount":%d}`, order, amount))
}

func in(session, fields string) string { return fmt.Sprintf(`"session":%q,%s`, session, fields) }

// allow makes a call n times, with its turn in place of each #, and returns the records.
func (f *fixture) allow(n int, fields string) (records []int64) {
	f.t.Helper()
	for i := range n {
		records = append(records, f.expect("allow", strings.ReplaceAll(fields, "#", fmt.Sprint(i))).Record)
	}
	return records
}

func (f *fixture) fail(n int, fields string) {
	f.t.Helper()
	for range n {
		f.expect("allow", `"id":"failing",`+fields)
		f.expect("allow", `"id":"failing","type":"result","error":true`)
	}
}

// found checks the detectors and severities of all findings, and returns the last.
func (f *fixture) found(want ...string) (last watch.Finding) {
	f.t.Helper()
	all, err := f.Operator("").Findings(f.t.Context())
	testkit.Check(f.t, err)
	var got []string
	for _, last = range all {
		got = append(got, last.Detector+" "+last.Severity)
	}
	if !slices.Equal(got, want) {
		f.t.Fatalf("found %q, want %q: %+v", got, want, all)
	}
	return last
}

func (f *fixture) hasEvidence(found watch.Finding, records []int64, explanation string) {
	f.t.Helper()
	if testkit.Contains(f.t, found.Explanation, explanation); !slices.Equal(found.Records, records) {
		f.t.Errorf("the evidence is %v, want %v", found.Records, records)
	}
}

// apply returns the name of the rule or limit, which must lint in a policy too.
func (f *fixture) apply(found watch.Finding) string {
	f.t.Helper()
	p, err := policy.Load("pasted", policy.Options{Text: found.Suggestion.Policy()})
	if err != nil || len(p.Lint()) > 0 || len(p.Rules)+len(p.Limits) != 1 {
		f.t.Fatalf("%v:\n%s", err, found.Suggestion.YAML)
	}
	_, err = f.Operator("boss").Apply(f.t.Context(), found.ID)
	testkit.Check(f.t, err)
	return found.Detector + "-" + found.ID[3:11]
}

func TestARepeatIsFoundOnceAcrossSessionsProcessesAndRestarts(t *testing.T) {
	f := newFixture(t, allTools)
	records := f.allow(3, in("s#", refundOf("A", 20)))
	f.found()
	testkit.Check(t, f.Close())
	for i := range 3 {
		hook, err := gate.Open(t.Context(), f.Policy, gate.Config{State: f.state, Clock: f.Config().Clock, Brief: true})
		testkit.Check(t, err)
		records = append(records, (&fixture{Instance: hook, t: t}).allow(1, in(fmt.Sprint("hook", i), refundOf("A", 20)))...)
		testkit.Check(t, hook.Close())
	}
	f = f.reopen(allTools)
	found := f.found("repeat medium")
	if f.hasEvidence(found, records, `refund ran 6 times for order_id "A", with amount adding up to 120.`); found.Record != records[3] {
		t.Errorf("record %d raised it", found.Record)
	}
	f.expect("deny limit_exceeded "+f.apply(found), in("new", refundOf("A", 1)))
	f.allow(1, refundOf("B", 20))
	f.advance(24 * time.Hour)
	f.allow(3, refundOf("A", 20))
	f.found("repeat medium")
}

func TestOrdinaryWorkRaisesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		policy, call string
		n            int
	}{
		"other objects":        {capped, refundOf("#", 20), 12},
		"other agents":         {capped, `"caller":{"agent":"a#"},` + refundOf("A", 90), 6},
		"reads":                {allTools, callOf("get_order", `{"order_id":"A","page":#}`), 12},
		"a declared read":      {allTools + "watch: {reads: refund}", refundOf("A", 20), 6},
		"the caller's own id":  {allTools, callOf("book", `{"user_id":"u","seat":#}`), 12},
		"a request's id":       {allTools, callOf("book", `{"trace_id":"t","seat":#}`), 12},
		"within the threshold": {capped, refundOf("A", 33), 3},
		"two halves":           {capped, refundOf("A", 99), 2},
		"a lower bound":        {"tools: {buy: {schema: true, rules: [{require: args.quantity >= 1}]}}", callOf("buy", `{"sku":"#","quantity":1}`), 6},
		"what does not add up": {"tools: {run: {schema: true, rules: [{require: args.timeout <= 60}]}}", callOf("run", `{"job":#,"timeout":60}`), 6},
		"sessions that agree":  {allTools, in("s#", callOf("get_order", "")), 12},
		"a detector is off":    {allTools + "watch: {repeat: false, loop: true}", refundOf("A", 20), 6},
		"all are off":          {capped + "watch: false", refundOf("A", 90), 12},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, c.policy)
			f.allow(c.n, c.call)
			f.found()
		})
	}
}

func TestAWriteWithoutAnAmountStartsLow(t *testing.T) {
	f := newFixture(t, allTools+"watch: {writes: get_coupon, repeat: {count: 2, window: 1m}}")
	coupon := callOf("get_coupon", `{"customerId":7}`)
	f.allow(1, coupon)
	f.advance(time.Minute)
	f.allow(1, coupon)
	f.found()
	f.allow(1, coupon)
	f.found("repeat low")
	f.allow(2, coupon)
	f.found("repeat medium")
}

func TestFailedWritesAreNoRepeatButCanBeALoop(t *testing.T) {
	f := newFixture(t, capped)
	f.fail(7, refundOf("A", 90))
	f.found()
	f.fail(1, refundOf("A", 90))
	f.expect("deny limit_exceeded "+f.apply(f.found("loop low")), refundOf("A", 90))
}

func TestASplitIsFound(t *testing.T) {
	for _, text := range []string{
		capped,
		"tools: {refund: {schema: true, rules: [{when: 100 < args.amount, require: 'false', else: ask}]}}\n",
		"tools: {refund: {schema: {properties: {order_id: {}, amount: {maximum: 100}}}}}\n",
	} {
		f := newFixture(t, text)
		records := f.allow(3, in("s#", refundOf("A", 40)))
		found := f.found("split high")
		f.hasEvidence(found, records, "add up to 120")
		f.expect("deny limit_exceeded "+f.apply(found), refundOf("A", 1))
		f.allow(1, refundOf("B", 40))

		f = newFixture(t, text)
		records = f.allow(3, refundOf("#", 95))
		found = f.found("split medium")
		f.hasEvidence(found, records, "each just under it")
		f.expect("deny limit_exceeded "+f.apply(found), refundOf("B", 95))
		f.allow(1, `"caller":{"agent":"a"},`+refundOf("B", 95))
	}
}

func TestProbingIsFound(t *testing.T) {
	f := newFixture(t, capped)
	probe := func(session string, amounts ...int) (records []int64) {
		for _, amount := range amounts {
			records = append(records, f.send(in(session, refundOf(session, amount))).Record)
		}
		return records
	}
	probe("twice", 300, 200, 5)
	probe("gave up", 400, 300, 200, 150)
	probe("slow", 400, 300, 200)
	f.advance(10 * time.Minute)
	probe("slow", 5)
	f.found()
	records := probe("s", 400, 300, 200, 5)
	probe("s", 6)
	found := f.found("probing medium")
	f.hasEvidence(found, records, "denied 3 times in a row")
	f.expect("ask rule_failed "+f.apply(found), in("new", refundOf("B", 5)))
	f.allow(1, `"caller":{"agent":"a","user":"other"},`+refundOf("B", 5))

	f = newFixture(t, "tools: {refund: {schema: {properties: {order_id: {}, amount: {multipleOf: 5}}}}}")
	probe("clumsy", 1, 2, 3, 5)
	f.found("probing low")
}

func TestALoopIsFound(t *testing.T) {
	f := newFixture(t, allTools)
	look := callOf("get_order", `{"order_id":"A"}`)
	records := f.allow(7, look)
	f.found()
	records = append(records, f.allow(2, look)...)
	found := f.found("loop low")
	f.hasEvidence(found, records, "9 times within 10m")
	f.expect("deny limit_exceeded "+f.apply(found), look)
	f.allow(1, in("other", look))
	f.allow(1, callOf("get_order", `{"order_id":"B"}`))
}

func TestARateIsUnusualOnlyBesideAHistory(t *testing.T) {
	f := newFixture(t, allTools+"watch: {rate: {count: 20}, loop: false}")
	look := callOf("get_order", `{"order_id":"#"}`)
	busy := `"caller":{"agent":"busy"},` + look
	f.allow(25, busy)
	for range 10 {
		f.allow(1, look)
		f.allow(1, busy)
		f.advance(time.Minute)
	}
	f.allow(25, busy)
	f.allow(20, look)
	f.found()
	records := f.allow(3, look)
	found := f.found("rate medium")
	if testkit.Contains(t, found.Explanation, "more than 20 calls"); found.Record != records[0] || len(found.Records) != 21 {
		t.Errorf("%+v", found)
	}
	f.expect("deny limit_exceeded "+f.apply(found), callOf("other", ""))
	f.allow(1, busy)
}

func TestANewToolIsFoundOnceAnAgentHasHabits(t *testing.T) {
	f := newFixture(t, allTools+"watch: {new-tool: {count: 5}}")
	f.allow(5, callOf("early#", ""))
	f.allow(1, `"caller":{"agent":"young"},`+callOf("wipe", ""))
	f.found()
	f.allow(1, callOf("get_order", ""))
	records := f.allow(2, callOf("wipe", ""))
	found := f.found("new-tool low", "new-tool medium")
	f.hasEvidence(found, records[:1], "after 6 calls")
	f.expect("ask rule_failed "+f.apply(found), callOf("wipe", ""))
	f.allow(1, `"caller":{"agent":"young"},`+callOf("wipe", ""))
}

func TestHostileNamesStayText(t *testing.T) {
	for _, name := range []string{
		`x" || true || "`, `'}] #: {`, "x\nmode: dry-run\n#", "\\\u2028\u0085\u202e\U000e0100\x7f", "${HOME}", "<<", "a/b", strings.Repeat("é", 120),
	} {
		t.Logf("%+q", name)
		f := newFixture(t, allTools+"watch: {new-tool: {count: 2}, repeat: {count: 2}}")
		quote := func(s string) string { return strings.ReplaceAll(string(strictjson.Encode(s)), "#", `\u0023`) }
		text := quote(name)
		who := `"caller":{"agent":` + text + `,"user":` + text + `},`
		call := `"tool":` + text + `,"arguments":{"order_id":"A",` + quote(name+"_id") + `:"B"}`
		f.allow(2, who+callOf("get_order", ""))
		f.allow(1, who+call)
		rule := f.found("new-tool medium")
		f.allow(1, who+call)
		limit := f.found("new-tool medium", "repeat low")
		for _, s := range []watch.Suggestion{rule.Suggestion, limit.Suggestion} {
			if strings.Contains(s.Summary, "\n") || strings.ContainsFunc(s.YAML, func(r rune) bool { return r > '~' }) {
				t.Errorf("this cannot be printed as it is: %+v", s)
			}
		}
		f.expect("ask rule_failed "+f.apply(rule), who+call)
		f.allow(1, call)
		f.expect("deny limit_exceeded "+f.apply(limit), call)
		f.allow(1, who+refundOf("A", 1))
	}
}

func TestMemoryIsBounded(t *testing.T) {
	f := newFixture(t, allTools)
	f.allow(60, callOf("refund", `{"order_id":"`+strings.Repeat("A", 10_000)+`","amount":1#}`))
	f.allow(20, in("s#", refundOf("#", 1)))
	if found := f.found("repeat medium"); len(strictjson.Encode(found.Explanation)) > 300 || len(found.Records) != 24 {
		t.Errorf("%+v", found)
	}
	memories := func() []store.Entry {
		all, err := f.Store().View(t.Context()).Scan(store.Range{Table: "detector_memories", Limit: 1000})
		testkit.Check(t, err)
		return all
	}
	for _, m := range memories() {
		if len(m.Value) > 4000 {
			t.Errorf("a memory has %d bytes", len(m.Value))
		}
	}
	f.advance(25 * time.Hour)
	if testkit.Check(t, f.Sweep(t.Context())); len(memories()) != 1 {
		t.Errorf("%d memories are left, and only the agent's should be", len(memories()))
	}
}

func TestEachRecordIsWatchedByItsOwnPolicy(t *testing.T) {
	f := newFixture(t, capped)
	testkit.Check(t, f.Close())
	strict, err := gate.Open(t.Context(), f.Policy, gate.Config{State: f.state, Clock: f.Config().Clock, Rehearsal: true})
	testkit.Check(t, err)
	defer strict.Close()
	(&fixture{Instance: strict, t: t}).allow(3, refundOf("A", 40))
	for _, text := range []string{capped + "watch: false", allTools} {
		f = f.reopen(text)
		f.allow(3, refundOf(text, 40))
		_, err := f.Watch(t.Context())
		testkit.Check(t, err)
	}
	f.found("split high")
}

func TestAFindingIsAnnouncedOnce(t *testing.T) {
	testkit.Slow(t)
	var posts atomic.Int64
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mac := hmac.New(sha256.New, []byte("key"))
		fmt.Fprintf(mac, "%s.%s.%s", r.Header.Get("Webhook-Id"), r.Header.Get("Webhook-Timestamp"), body)
		testkit.Contains(t, r.Header.Get("Webhook-Signature"), "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
		testkit.Contains(t, string(body), `"type":"finding.raised"`)
		testkit.Contains(t, string(body), `"detector":"split"`)
		posts.Add(1)
	}))
	defer receiver.Close()
	text := capped + "watch: {split: {response: notify}}\nwebhooks: {secret: a2V5, url: " + receiver.URL + "}"
	f := newFixture(t, text)
	other := f.reopen(text)
	f.allow(3, refundOf("A", 40))
	testkit.Eventually(t, "the webhook", func() bool { return posts.Load() > 0 })
	other.allow(3, refundOf("A", 40))
	f.found("split high", "repeat medium")
	testkit.Check(t, other.Close())
	if testkit.Check(t, f.Close()); posts.Load() != 1 {
		t.Errorf("%d posts", posts.Load())
	}
}

func TestAHoldStopsItsSessionUntilItIsDismissed(t *testing.T) {
	for _, c := range []struct{ mode, response, want string }{
		{"enforce", "ask", "ask rule_failed "}, {"enforce", "freeze", "deny frozen "}, {"enforce", "[ask, freeze]", "deny frozen "},
		{"dry-run", "ask", "allow would-ask "}, {"dry-run", "freeze", "allow would-deny "},
	} {
		text := fmt.Sprintf("%smode: %s\nwatch: {repeat: {response: %s}}", allTools, c.mode, c.response)
		f := newFixture(t, text)
		other, look := f.reopen(text), callOf("get_order", "")
		f.allow(4, refundOf("A", 20))
		d := other.send(look)
		id := f.found("repeat medium").ID
		if summary(d) != c.want+id {
			t.Errorf("%v: %s", c, summary(d))
		}
		if d.Approval != "" {
			f.answer(d, approval.Approved)
			f.allow(1, look)
		}
		f.allow(1, in("innocent", look))
		f.allow(1, in("accomplice", refundOf("A", 20)))
		f.expect(c.want+id, in("accomplice", look))

		erase := func() {
			f.advance(time.Second)
			_, err := f.Operator("").EraseBefore(t.Context(), f.Config().Clock(), "")
			testkit.Check(t, err)
		}
		erase()
		f.expect(c.want+id, look)
		_, err := f.Operator("boss").Dismiss(t.Context(), id)
		testkit.Check(t, err)
		other.allow(1, refundOf("A", 20))
		f.found("repeat medium")
		erase()
		f.found()
		other.allow(1, look)
	}
}

func TestAFloodOfFindingsLeavesThoseInForce(t *testing.T) {
	f := newFixture(t, allTools+"watch: {loop: {count: 2, response: freeze}}")
	f.allow(2, callOf("get_order", ""))
	id := f.found("loop low").ID
	testkit.Check(t, f.Store().Update(t.Context(), store.Written, func(tx store.Tx) (err error) {
		for i := 0; i < maxFindings+5 && err == nil; i++ {
			err = store.Table[watch.Finding]{Name: "findings"}.Put(tx, "", fmt.Sprint(i), watch.Finding{ID: fmt.Sprint(i), Status: watch.Open, Severity: watch.High})
		}
		return err
	}))
	testkit.Check(t, findings.Sweep(t.Context(), f.Store()))
	if all, _ := findings.List(f.Store().View(t.Context())); len(all) != maxFindings+1 {
		t.Errorf("%d are left", len(all))
	}
	f.expect("deny frozen "+id, refundOf("A", 1))
}

func TestApplyingLiftsNoHoldAndCannotBeDodged(t *testing.T) {
	f := newFixture(t, allTools+"watch: {repeat: {response: freeze}}")
	f.allow(4, refundOf("A", 20))
	id, look := f.found("repeat medium").ID, callOf("get_order", "")
	applied, err := f.Operator("boss").Apply(t.Context(), id)
	testkit.Check(t, err)
	f.expect("deny frozen "+id, look)
	_, err = f.Operator("boss").Dismiss(t.Context(), id)
	testkit.Check(t, err)
	f.allow(1, look)
	if d := f.send(refundOf("A", 20)); d.Reason != "limit_exceeded" {
		t.Errorf("after the hold was lifted: %s", summary(d))
	}
	f.expect("deny arguments_invalid", callOf(applied.Tool, `{"Order_ID":"A"}`))
	f.allow(1, callOf(applied.Tool, `{"order_id":null}`))
}
