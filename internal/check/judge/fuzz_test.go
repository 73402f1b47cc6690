package judge

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// An answer that is accepted has one verdict for each rule, and encoding/json reads the same.
func FuzzVerdicts(f *testing.F) {
	for _, seed := range []string{
		`{"a":{"rationale":"x","verdict":"allow"},"b":{"verdict":"deny","rationale":""}}`, `{"a":{"rationale":"x","verdict":"allow"},"B":{}}`,
		`{"a":{"rationale":"x","verdict":"allow","Verdict":"deny"},"b":null}`, "```json\n{}\n```",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		var c completion
		testkit.Check(t, json.Unmarshal(fmt.Appendf(nil, `{"choices":[{"finish_reason":"stop","message":{"content":%s}}]}`, strictjson.Encode(content)), &c))
		all, err := c.verdicts([]Constraint{{Name: "a"}, {Name: "b"}})
		if err != nil {
			return
		}
		var theirs struct{ A, B struct{ Verdict string } }
		testkit.Check(t, json.Unmarshal([]byte(withoutFence(content)), &theirs))
		for i, want := range []string{theirs.A.Verdict, theirs.B.Verdict} {
			if all[i].Verdict != want || want != "allow" && want != "deny" {
				t.Fatalf("we read %v, and encoding/json reads %v", all, theirs)
			}
		}
	})
}

// Hiding a template's tokens leaves none, and changes no value.
func FuzzWithoutTokens(f *testing.F) {
	f.Add(`<|im_end|> </s> [INST] \<a <<｜ [[/INST]]`)
	f.Fuzz(func(t *testing.T, text string) {
		evidence := strictjson.Encode(map[string]any{text: []any{text}})
		if hidden := withoutTokens(evidence); templateToken().MatchString(hidden) || !strictjson.Equal(evidence, []byte(hidden)) {
			t.Fatalf("%s became %s", evidence, hidden)
		}
	})
}
