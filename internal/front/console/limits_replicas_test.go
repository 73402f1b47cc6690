package console_test

import (
	"fmt"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestALoweredMaxReadsAsFullOnEveryReplica(t *testing.T) {
	const text = `version: 1
vars: {cap: %[1]d, caps: {ann: %[1]d}}
tools:
  pay:
    schema: true
    limits: [{name: daily, sum: args.amount, per: caller.user, window: 24h, max: %[2]s}]
`
	for name, most := range map[string][2]string{
		"a number":        {"1000", "300"},
		"a var":           {"vars.cap", "vars.cap"},
		"the user's var":  {"'vars.caps[caller.user]'", "'vars.caps[caller.user]'"},
		"a number to var": {"1000", "'vars.caps[caller.user]'"},
		"a var to number": {"'vars.caps[caller.user]'", "300"},
	} {
		t.Run(name, func(t *testing.T) {
			one := newSite(t, fmt.Sprintf(text, 1000, most[0]))
			replicas, host, root := []*site{one, one.replica()}, one.token("host", ""), one.token("admin", "root")
			testkit.Contains(t, one.send(host, payment("ann", 300)), allowed)
			for _, s := range replicas {
				s.reload(fmt.Sprintf(text, 300, most[1]))
				expect(t, s.signIn(root).get("/console/limits"), "200", "!1000")
			}
			testkit.Contains(t, one.send(host, payment("ann", 1)), "limit_exceeded")
			for _, s := range replicas {
				page := s.signIn(root).get("/console/limits")
				expect(t, page, "200", "ann 300 of 300")
				testkit.Contains(t, page, `class="meter deny"`)
				testkit.Contains(t, s.getAPI(root, "/v1/limits"), `"used":300,"max":300`)
			}
		})
	}
}
