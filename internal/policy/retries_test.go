package policy

import (
	"strings"
	"testing"
)

func TestAModelsRetries(t *testing.T) {
	const refused = -1
	for given, want := range map[string]int{
		"": 2, "retries: 0": 0, "retries: 10": 10, "retries: 11": refused, "retries: -1": refused, "retries: many": refused,
	} {
		p, err := Load("p.yaml", Options{Text: []byte("version: 1\nmodels: {openai: {" + given + "}}")})
		if err != nil {
			if want != refused || !strings.Contains(err.Error(), "from 0 to 10") {
				t.Errorf("%s: %v", given, err)
			}
			continue
		}
		if models, err := p.Models(); err != nil || models["openai"].Retries != want {
			t.Errorf("%s: got %v, %v", given, models, err)
		}
	}
}
