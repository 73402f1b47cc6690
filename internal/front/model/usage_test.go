package model

import "testing"

func TestUsageIsAddedUpAtAnyDepth(t *testing.T) {
	for _, c := range [][3]string{
		{`{"in":10,"d":{"cached":4,"a":null}}`, `{"in":12,"d":{"cached":8,"a":1},"new":3}`, `{"in":22,"d":{"cached":12,"a":1},"new":3}`},
		{`{"cost":0.25,"tier":"a","d":{"n":1}}`, `{"cost":0.5,"tier":"b","d":null}`, `{"cost":0.75,"tier":"b","d":{"n":1}}`},
		{
			`{"d":[{"modality":"TEXT","n":1}]}`, `{"d":[{"modality":"IMAGE","n":2},{"modality":"TEXT","n":3}]}`,
			`{"d":[{"modality":"TEXT","n":4},{"modality":"IMAGE","n":2}]}`,
		},
	} {
		if got := string(addUsage(open(raw(c[0])), open(raw(c[1]))).JSON()); got != c[2] {
			t.Errorf("got %s, want %s", got, c[2])
		}
	}
}

func TestThinkingStaysWithinTheTokensThatAreLeft(t *testing.T) {
	for request, want := range map[string]string{
		`{"max_tokens":4000,"thinking":{"budget_tokens":3999}}`: `{"budget_tokens":3899}`,
		`{"max_tokens":4000,"thinking":{"budget_tokens":2000}}`: `{"budget_tokens":2000}`,
		`{"max_tokens":1125,"thinking":{"budget_tokens":1100}}`: `{"budget_tokens":1024}`,
		`{"max_tokens":1124,"thinking":{"budget_tokens":1100}}`: ``,
	} {
		refused := new(turn)
		refused.round.usage = with(nil, "output_tokens", 100)
		if got := string(anthropic{}.nextRequest(refused, open(raw(request)), nil).Get("thinking")); got != want {
			t.Errorf("%s: got %s, want %s", request, got, want)
		}
	}
}

func TestAnthropicsUsageListsEachRound(t *testing.T) {
	joined := new(turn)
	joined.earlier = []round{{usage: open(raw(`{"input_tokens":1,"cache_creation_input_tokens":90,"output_tokens":2}`))}}
	joined.round.usage = open(raw(`{"input_tokens":3,"cache_read_input_tokens":90,"output_tokens":4}`))
	const want = `{"input_tokens":4,"cache_creation_input_tokens":90,"output_tokens":6,"cache_read_input_tokens":90,"iterations":[` +
		`{"type":"message","input_tokens":1,"cache_creation_input_tokens":90,"cache_read_input_tokens":0,"output_tokens":2},` +
		`{"type":"message","input_tokens":3,"cache_creation_input_tokens":0,"cache_read_input_tokens":90,"output_tokens":4}]}`
	if got := string(joined.withIterations(nil).Get("usage")); got != want {
		t.Errorf("got %s", got)
	}
}
