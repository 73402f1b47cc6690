package gate_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestADecisionShowsAVarsURLUnlessItHasASecret(t *testing.T) {
	for query, isShown := range map[string]bool{"sig=hush": false, "q=hush": true} {
		f := newFixture(t, `
vars: {feed: "https://feed.example/?`+query+`"}
tools:
  fetch: {schema: true, rules: [{name: own, require: args.url == vars.feed}]}
`)
		d := f.send(callOf("fetch", `{"url":"other"}`))
		if d.Allowed() || strings.Contains(fmt.Sprint(d), "hush") != isShown {
			t.Errorf("for %s the decision is %+v", query, d)
		}
	}
}
