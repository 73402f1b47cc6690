package replay

import (
	"fmt"
	"testing"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestStepsAboutARequest(t *testing.T) {
	const text = "version: 1\ntools: {pay: {schema: true, ask: true, approvers: [finance], quorum: 2, show: {sum: '1 + 1'}}}"
	p, err := policy.Load("p.yaml", policy.Options{Text: []byte(text)})
	testkit.Check(t, err)
	const ana, bo = "{user: ana, grants: [finance]}", "{user: bo, grants: [finance]}"
	for steps, want := range map[string]string{
		"{approve: " + ana + "}, {approve: " + bo + ", expect: approved}, {call: pay}": "<nil>",
		"{approve: true}, {approve: true}":                                             "needs a different person",
		"{approve: " + ana + "}, {call: pay}":                                          "ask needs 2 people of finance, and has 1",
		"{approve: " + ana + ", expect: approved}":                                     "the request is pending",
		"{approve: " + ana + ", expect: refused}":                                      "the answer of ana counted",
		"{approve: {user: ana}}":                                                       "needs a grant",
		"{deny: " + ana + ", expect: denied}":                                          "<nil>",
		"{call: pay, expect: {shown: {sum: 2}}}":                                       "<nil>",
		"{call: pay, expect: {shown: {sum: 3}}}":                                       `to show "sum: 3", got ["sum: 2"]`,
		"{call: pay, expect: {shown: {}}}":                                             "name the values",
		"{approve: {grants: [finance]}}":                                               "name a person",
		"{approve: false}":                                                             "name a person",
	} {
		file, err := ParseTests("p.test.yaml", []byte("tests: [{name: n, steps: [{call: pay, expect: ask}, "+steps+"]}]"))
		if err != nil {
			testkit.Refused(t, err, want)
			continue
		}
		failure, err := (&Tester{Policy: p}).Run(t.Context(), file.Tests[0])
		testkit.Check(t, err)
		testkit.Contains(t, fmt.Sprint(failure), want)
	}
}
