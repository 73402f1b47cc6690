package server

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/testing/scripted"
)

var (
	tooMuch = calling("pay", `{"amount":900}`)
	little  = calling("pay", `{"amount":5}`)
)

func saying(text string, turn scripted.Turn) scripted.Turn {
	turn.Text = text
	return turn
}

func withRetries(t *testing.T, test func(t *testing.T, a *agent)) {
	t.Parallel()
	inEachDialect(t, func(t *testing.T, a *agent) {
		a.retries = 2
		test(t, a)
	})
}

// asked checks how many requests the model has had, and that it took them all.
func (a *agent) asked(want int) {
	a.t.Helper()
	requests := a.model.Requests()
	if len(requests) != want {
		a.t.Errorf("the model had %d requests, want %d", len(requests), want)
	}
	for _, r := range requests {
		if r.Status != http.StatusOK {
			a.t.Errorf("the model refused a request: %s\n%s", r.Error, r.Body)
		}
	}
}

func TestTheModelGoesOnAfterARefusal(t *testing.T) {
	withRetries(t, func(t *testing.T, a *agent) {
		a.play(t, smallPayments, saying("First.", tooMuch), saying("Second.", little), fine)
		h := a.say("Pay.").ask(`200|pay({"amount":5})|"outcome":"recovered"|"rounds":2|"reason":"rule_failed"|!900|!Tollbar stopped`)
		if text := strings.ReplaceAll(h.text, "\n", ""); text != "First.Second." || len(h.calls) != 1 {
			t.Errorf("got %q and %v", h.text, h.calls)
		}
		results := a.sent("First.|900").Results
		if len(results) != 1 || results[0].ID != "call_1_1" || !strings.Contains(results[0].Text, "rule_failed") {
			t.Errorf("the model got %v", results)
		}
		a.ran(h.calls[0], "paid").ask("200|!tollbar")
		a.sent("rule_failed|paid")
		a.asked(3)
		a.recorded(map[string]int{"call": 2})
	})
}

func TestRetriesAreBounded(t *testing.T) {
	withRetries(t, func(t *testing.T, a *agent) {
		a.play(t, smallPayments, tooMuch, tooMuch, tooMuch, little)
		h := a.say("Pay.").ask(`200|"outcome":"refused"|"rounds":3|"record":|!pay(|!900`)
		if strings.Count(h.text, "Tollbar stopped") != 1 {
			t.Errorf("got %q", h.text)
		}
		a.asked(3)
		a.recorded(map[string]int{"call": 3})
	})
}

func TestARefusalIsMarkedWithoutRetries(t *testing.T) {
	t.Parallel()
	inEachDialect(t, func(t *testing.T, a *agent) {
		a.play(t, smallPayments, tooMuch, little)
		a.say("Pay.").ask(`200|Tollbar stopped|"outcome":"refused"|"rounds":1`)
		a.asked(1)
	})
}

func TestATurnWithAnAllowedCallGoesToTheClient(t *testing.T) {
	withRetries(t, func(t *testing.T, a *agent) {
		a.play(t, smallPayments, calling("pay", `{"amount":900}`, "pay", `{"amount":5}`), calling("pay", `{"amount":6}`, "pay", `{"amount":900}`))
		a.say("Pay.").ask(`200|pay({"amount":5})|Tollbar stopped|"outcome":"partial"`)
		a.ask(`200|pay({"amount":6})|Tollbar stopped|"outcome":"partial"`)
		a.asked(2)
	})
}

func TestACallThatWaitsEndsTheAnswer(t *testing.T) {
	withRetries(t, func(t *testing.T, a *agent) {
		policy := "tools: {pay: {schema: true, ask: true, rules: [{require: args.amount < 100}]}}"
		a.play(t, policy, tooMuch, little, little)
		h := a.say("Pay.").ask(`200|must approve|!pay(|"rounds":2`)
		id := approvalIn(h.text)
		if !strings.Contains(h.raw, fmt.Sprintf(`"outcome":"waiting","approval":%q,"record":`, id)) {
			t.Errorf("got %s", h.raw)
		}
		a.asked(2)
		a.answer(id, approval.Approved)
		a.say("It is approved.").ask(`200|pay({"amount":5})|!tollbar`)
		a.asked(3)
	})
}

func TestAProvidersErrorInALaterRoundLeavesTheRefusal(t *testing.T) {
	withRetries(t, func(t *testing.T, a *agent) {
		a.play(t, smallPayments, saying("First.", tooMuch))
		a.say("Pay.").ask(`200|First.|Tollbar stopped|"outcome":"refused"|"rounds":1|!run out`)
	})
}

func TestACutInALaterRoundIsNoSuccess(t *testing.T) {
	withRetries(t, func(t *testing.T, a *agent) {
		var requests atomic.Int32
		a.meet(t, altered(scripted.New(tooMuch, saying("Second.", little)), func(w http.ResponseWriter, events []string) {
			all := strings.Join(events, "")
			if requests.Add(1) == 2 {
				all = all[:strings.Index(all, "call_2_1")]
			}
			fmt.Fprint(w, all)
		}), smallPayments)
		if a.say("Pay."); a.streams {
			a.ask(`200|"error"|!pay(|!recovered`)
		} else {
			a.ask(`200|"outcome":"refused"|!pay(`)
		}
	})
}

func TestASecretIsMaskedAcrossRounds(t *testing.T) {
	withRetries(t, func(t *testing.T, a *agent) {
		a.play(t, "screen: {reply: {secrets: redact, cards: redact}}\n"+smallPayments,
			saying("It is "+card[:9], tooMuch), scripted.Turn{Text: card[9:] + " today."},
			saying("Use", tooMuch), scripted.Turn{Text: liveKey + " today."},
			saying("Room 42", tooMuch), scripted.Turn{Text: "7 is free."})
		for _, want := range []string{"It is " + card[:9] + "[redacted:cards] today.", "Use[redacted:secrets] today.", "Room 427 is free."} {
			if h := a.say("Tell.").ask("200"); strings.ReplaceAll(h.text, "\n", "") != want {
				t.Errorf("got %q, want %q", h.text, want)
			}
		}
	})
}

func TestADeniedReplyGetsNoFurtherRound(t *testing.T) {
	withRetries(t, func(t *testing.T, a *agent) {
		a.play(t, "screen: {reply: {secrets: deny}}\n"+smallPayments, saying("Use "+liveKey+" now.", tooMuch), fine)
		a.say("Tell.").ask(`200|Tollbar withheld|"outcome":"refused"`)
		a.asked(1)
	})
}

func TestTheRoundsShareTheLimitOnTokens(t *testing.T) {
	limits := map[scripted.Format]string{
		scripted.Chat: `"max_completion_tokens":%d`, scripted.Responses: `"max_output_tokens":%d`,
		scripted.Anthropic: `"max_tokens":%d`, scripted.Gemini: `"generationConfig":{"maxOutputTokens":%d}`,
	}
	withRetries(t, func(t *testing.T, a *agent) {
		a.play(t, smallPayments, slices.Repeat([]scripted.Turn{tooMuch}, 3)...)
		a.extra = `,"stream_options":{"include_usage":true},` + fmt.Sprintf(limits[a.name], 25)
		a.say("Pay.").ask(`200|"outcome":"refused"|"rounds":2`)
		a.sent(fmt.Sprintf(limits[a.name], 20))
		a.asked(2)
	})
}
