package console_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/admin"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func payingUnder(limit string) string {
	return "version: 1\nvars: {cap: 250}\ntools:\n  pay:\n    schema: true\n    limits: [" + limit + "]\n"
}

func (s *site) reload(text string) {
	p, err := policy.Load(filepath.Join(testkit.Files(s.t, "p.yaml", text), "p.yaml"), policy.Options{})
	testkit.Check(s.t, err)
	testkit.Check(s.t, s.gate.Reload(s.t.Context(), p))
}

func (s *site) getAPI(token, path string) string {
	return testkit.Request(http.DefaultClient, "GET", s.url+path, token, "")
}

func payment(user string, amount int) string {
	return fmt.Sprintf(`{"tool":"pay","caller":{"user":%q},"arguments":{"amount":%d}}`, user, amount)
}

func TestLimitsShowsThePolicyInForce(t *testing.T) {
	const sum = "sum: args.amount, per: caller.user, "
	s := newSite(t, payingUnder("{name: daily, "+sum+"max: 1000, window: 24h}"))
	host, root := s.token("host", ""), s.token("admin", "root")
	v := s.signIn(root)
	s.behind.Store(int64(2 * time.Hour))
	s.send(host, payment("ann", 200))
	s.behind.Store(0)
	s.send(host, payment("ann", 100))
	for _, c := range []struct{ limit, page, meter, json string }{
		{"{name: daily, " + sum + "max: 300, window: 24h}", "ann 300 of 300", "deny", `"used":300,"max":300,"window":"24h"`},
		{"{name: daily, " + sum + "max: 300, window: 1h}", "in any 1h. ann 100 of 300", "allow", `"used":100,"max":300,"window":"1h"`},
		{"{name: daily, " + sum + "max: vars.cap + 100}", "never reset. ann 300 of 350", "ask", `"used":300,"max":350}`},
		{"{name: budget, " + sum + "max: 600, window: 24h}", "pay/budget sum of args.amount ≤ 600", "allow", `"limit":"pay/budget"`},
		{"", "stops nothing. It counted in any 24h. ann 300 used", "", `"used":300,"window":"24h","removed":true`},
		{"{name: daily, " + sum + `max: 'caller.user == "ann" ? 50 : 900'}`, "300 used The max was edited", "", `"used":300,"maxVaries":true`},
	} {
		s.reload(payingUnder(c.limit))
		page := v.get("/console/limits")
		expect(t, page, "200", c.page)
		if got := match(`class="meter (\w+)"`, page); got != c.meter {
			t.Errorf("under %s, the meter is %q", c.limit, got)
		}
		testkit.Contains(t, s.getAPI(root, "/v1/limits"), c.json)
	}
	expect(t, s.send(host, payment("ann", 1)), "200", "limit_exceeded")
	expect(t, v.get("/console/limits"), "200", "ann 300 of 50", "as the key's last call found it")
}

func TestLimitsShowsAnAppliedSuggestionUntilItIsReverted(t *testing.T) {
	s := newSite(t, shop)
	v := s.signIn(s.token("admin", "root"))
	s.splitRefunds(s.token("agent", "ann"))
	id := s.findingID()
	v.post("/console/findings/" + id + "/apply")
	expect(t, v.get("/console/limits"), "200", "applied suggestion of finding "+id, "!no longer in force")
	v.post("/console/findings/" + id + "/revert")
	expect(t, v.get("/console/limits"), "200", "!applied suggestion", "no longer in force")
}

func TestTheFullestCounterComesFirstAndAnyCanBeFound(t *testing.T) {
	s := newSite(t, payingUnder("{name: daily, sum: args.amount, per: caller.user, max: 100, window: 24h}"))
	host, root := s.token("host", ""), s.token("admin", "root")
	v := s.signIn(root)
	for i := 100; i > 30; i-- { // the fullest is the oldest
		s.send(host, payment(fmt.Sprintf("User%d.", i), i))
	}
	first := v.get("/console/limits")
	expect(t, first, "200", "in any 24h. User100. 100 of 100 User99. 99 of 100", "User41.", "!User40.")
	second := v.get(match(`rel="next" href="(.*?)"`, first))
	expect(t, second, "200", "in any 24h. User40.", "User31.", "!User41.", "!More")
	expect(t, v.get("/console/limits?q=user31"), "200", "User31. 31 of 100", "!User32.")
	expect(t, v.get("/console/limits?q=DAILY+31"), "200", "User31.", "!User32.")
	expect(t, v.get("/console/limits?q=window"), "200", "No counter matches")
	expect(t, v.get("/console/limits?limit=pay/weekly"), "200", "No counter matches")
	expect(t, v.get("/console/limits?limit=pay/daily&skip=-4"), "200", "User100.")
	expect(t, s.getAPI(root, "/v1/limits?skip=1&limit=1"), "200", `"per":["User99."]`, `"more":true`, "!User98.")
	expect(t, s.getAPI(root, "/v1/limits?limit=1000&search=user31&name=pay/daily"), "200", "User31.", `"more":false`)
	for _, bad := range []string{"limit=1001", "limit=0", "skip=-1", "q=a"} {
		expect(t, s.getAPI(root, "/v1/limits?"+bad), "400")
	}
	expect(t, s.getAPI(host, "/v1/limits"), "403")
}

func TestACallLinksToItsCounterAndSaysWhatWasGivenBack(t *testing.T) {
	s := newSite(t, payingUnder("{name: daily, sum: args.amount, per: caller.user, max: 100, release: on-error}"))
	host, v := s.token("host", ""), s.signIn(s.token("admin", "root"))
	counterOf := func(record string) string {
		return v.get(match(`href="(/console/limits\?counter=.*?)"`, v.get(record)))
	}
	s.send(host, payment("bob", 7))
	failed := recordIn(s.send(host, strings.Replace(payment("ann", 30), "{", `{"id":1,`, 1)))
	single, rest := recordIn(s.send(host, payment("ann", 20))), recordIn(s.send(host, payment("ann", 40)))
	denied := recordIn(s.send(host, payment("ann", 11)))
	expect(t, counterOf(denied), "200", "ann 90 of 100", "tollbar limits release lc_", "!bob")
	expect(t, counterOf(recordIn(s.send(host, payment("eve", 101)))), "200", "Nothing counts on this counter")

	expect(t, v.get(failed), "200", "charged 30", "!given back")
	s.send(host, `{"id":1,"type":"result","caller":{"user":"ann"},"error":true,"result":"The bank is closed."}`)
	expect(t, v.get(failed), "200", "charged 30, and given back")

	operator := admin.Of(s.gate, "root")
	counters, err := operator.Counters(t.Context())
	testkit.Check(t, err)
	number, _ := strconv.ParseInt(filepath.Base(single), 10, 64)
	testkit.Check(t, operator.Release(t.Context(), counters[0], number))
	expect(t, v.get(single), "200", "charged 20, and given back by root")
	expect(t, v.get(rest), "200", "charged 40", "!given back")
	testkit.Check(t, operator.Release(t.Context(), counters[0], 0))
	expect(t, v.get(rest), "200", "charged 40, and given back by root")
	expect(t, v.get(recordIn(s.send(host, payment("ann", 5)))), "200", "charged 5", "!given back")
}
