package gate_test

import (
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestAnErasureEmptiesAKeyThatSpellsTheUserOtherwise(t *testing.T) {
	f := newFixture(t, `
tools:
  mail: {schema: true, limits: [{name: each, per: args.to, max: 5}]}
`)
	f.send(callOf("mail", `{"to":"Zoe@Corp.example"}`))
	f.send(callOf("mail", `{"to":"max@corp.example"}`))
	_, err := f.Operator("boss").EraseUser(t.Context(), "zoe@corp.example", "")
	testkit.Check(t, err)
	counters, err := f.Operator("boss").Counters(t.Context())
	testkit.Check(t, err)
	keys := ""
	for _, c := range counters {
		keys += c.KeyText()
	}
	if len(counters) != 2 || keys != "max@corp.example" {
		t.Errorf("the counters are %+v", counters)
	}
}
