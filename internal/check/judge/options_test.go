package judge

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestAVerdictMayBeInOneFence(t *testing.T) {
	const verdicts = `{"a":` + allow + `,"b":{"rationale":"It has ~~~ in it.","verdict":"deny"}}`
	for layout, isValid := range map[string]bool{
		"~~~json\nV\n~~~": true, "~~~\nV\n~~~": true, "\n~~~JSON\r\nV\r\n~~~\n": true, "~~~json\nV~~~": true,
		"Here:\n~~~json\nV\n~~~": false, "~~~json\nV\n~~~\nDone.": false, "~~~json\nV": false, "~~~js\nV\n~~~": false,
		"~~~json\nV\n~~~\n~~~json\nV\n~~~": false, "~~~\n~~~\nV\n~~~\n~~~": false, "~~~\nV\nV\n~~~": false,
	} {
		content := strings.ReplaceAll(strings.ReplaceAll(layout, "V", verdicts), "~", "`")
		j := serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, testkit.Completion(content)) })
		ruling, err := j.Ask(t.Context(), two, json.RawMessage("{}"))
		if (err == nil) != isValid || isValid && ruling.Verdicts[0].Verdict != "deny" {
			t.Errorf("%q gave %v, %v", layout, ruling, err)
		}
	}
}

func TestOptionsFollowWhatTheServerTakes(t *testing.T) {
	const (
		useOther = `{"error":{"message":"Unsupported parameter: 'max_tokens' is not supported with this model. ` +
			`Use 'max_completion_tokens' instead.","param":"max_tokens"}}`
		onlyOne  = `{"error":{"message":"Unsupported value: 'temperature' does not support 0 with this model."}}`
		extra    = `{"detail":[{"type":"extra_forbidden","loc":["body","max_completion_tokens"]}]}`
		tooLarge = `{"error":{"message":"max_tokens is too large: 300."}}`
	)
	for name, c := range map[string]struct {
		given         string
		refuses       map[string]string
		sent, failure string
		requests      int64 // for two questions
	}{
		"an older server": {"max_tokens", nil, "300 <nil> 0", "", 2},
		"a newer model":   {"max_tokens", map[string]string{"max_tokens": useOther}, "<nil> 300 0", "", 3},
		"a reasoning model": {
			"max_tokens", map[string]string{"max_tokens": useOther, "temperature": onlyOne}, "<nil> 300 <nil>", "", 4,
		},
		"a strict server": {"max_completion_tokens", map[string]string{"max_completion_tokens": extra}, "300 <nil> 0", "", 3},
		"a wrong value":   {"max_tokens", map[string]string{"max_tokens": tooLarge}, "", "too large", 2},
		"neither name": {
			"max_tokens", map[string]string{"max_tokens": useOther, "max_completion_tokens": extra}, "", "answered 400", 8,
		},
	} {
		t.Run(name, func(t *testing.T) {
			var requests atomic.Int64
			j := serve(t, func(w http.ResponseWriter, r *http.Request) {
				requests.Add(1)
				var body map[string]any
				testkit.Check(t, json.NewDecoder(r.Body).Decode(&body))
				for option, refusal := range c.refuses {
					if body[option] != nil {
						http.Error(w, refusal, http.StatusBadRequest)
						return
					}
				}
				sent := fmt.Sprint(body["max_tokens"], body["max_completion_tokens"], body["temperature"])
				if sent != c.sent {
					t.Errorf("it was sent %s, want %s", sent, c.sent)
				}
				fmt.Fprint(w, valid)
			})
			j.Options = map[string]any{c.given: json.Number("300"), "temperature": json.Number("0")}
			for range 2 {
				testkit.Refused(t, ask(t.Context(), j), c.failure)
			}
			if requests.Load() != c.requests {
				t.Errorf("%d requests, want %d", requests.Load(), c.requests)
			}
		})
	}
}
