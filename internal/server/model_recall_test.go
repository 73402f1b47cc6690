package server

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/testing/scripted"
)

// These tests are of what a session keeps of refused rounds, and of the histories that the provider then gets.

func TestRefusedArgumentsAreKeptMasked(t *testing.T) {
	const password = "kq7Zp2vXw9Lm"
	escaped := fmt.Sprintf(`\u%04x%s`, liveKey[0], liveKey[1:])
	secrets := calling("pay", `{"amount":900,"password":"`+password+`","memo":"one\n`+escaped+`"}`)
	withRetries(t, func(t *testing.T, a *agent) {
		a.play(t, smallPayments, secrets, little, fine)
		h := a.say("Pay.").ask("200|recovered")
		a.ran(h.calls[0], "paid").ask("200")
		a.sent("rule_failed|!" + password + "|!" + liveKey[1:])
	})
}

func TestALargeRefusedCallDisplacesNoOther(t *testing.T) {
	t.Parallel()
	large := calling("pay", `{"amount":901,"memo":"`+strings.Repeat("a ", 1<<19)+`"}`)
	for _, name := range []scripted.Format{scripted.Anthropic, scripted.Responses} {
		a := agentFor(name, false)
		a.retries = 1
		a.play(t, smallPayments, tooMuch, little, large, little, fine)
		a.say("Pay.")
		for range 2 {
			a.ran(a.ask("200|recovered").calls[0], "paid")
		}
		a.ask("200")
		if results := a.sent("900|!901").Results; len(results) != 4 {
			t.Errorf("%s: the model got %v", name, results)
		}
	}
}

func TestSimultaneousRecoveriesAreAllKept(t *testing.T) {
	t.Parallel()
	const clients = 12
	var together sync.WaitGroup
	var answers, reminded atomic.Int32
	together.Add(clients)
	a := agentFor(scripted.Chat, false)
	a.retries, a.headers = 1, []string{"Tollbar-Session", "one"}
	a.meet(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		message := chatCallOf900
		if strings.Contains(string(body), "Go on.") {
			message = `"content":"Fine."`
			reminded.Add(int32(strings.Count(string(body), "rule_failed")))
		} else if strings.Contains(string(body), "rule_failed") {
			together.Done()
			together.Wait()
			message = fmt.Sprintf(`"content":"Answer %d."`, answers.Add(1))
		}
		fmt.Fprintf(w, `{"choices":[{"message":{%s},"finish_reason":"stop"}]}`, message)
	}), smallPayments)
	request, body := a.say("Pay.").request()
	var all sync.WaitGroup
	for range clients {
		all.Go(func() { a.do(a.key, request, body, a.headers...) })
	}
	all.Wait()
	for n := range clients {
		a.history = a.history[:1]
		a.add(a.said, fmt.Sprintf(`"Answer %d."`, n+1)).say("Go on.").ask("200")
	}
	if reminded.Load() != clients {
		t.Errorf("the model was reminded %d times, want %d", reminded.Load(), clients)
	}
}

func TestALastRoundThatSaysNothingIsNoRecovery(t *testing.T) {
	withRetries(t, func(t *testing.T, a *agent) {
		a.play(t, smallPayments, saying("First.", tooMuch), scripted.Turn{})
		a.say("Pay.").ask(`200|"outcome":"refused"|"rounds":2`)
	})
}

// A provider refuses a turn that ends in reasoning, and reasoning that is parted from the item which it led to.
func TestARefusedCallIsPutBackInItsPlace(t *testing.T) {
	t.Parallel()
	const (
		thinking  = `{"type":"thinking","thinking":"Hm.","signature":"s1"}`
		toolUse   = `{"type":"tool_use","id":"c1","name":"pay","input":{"amount":900}}`
		reasoning = `{"type":"reasoning","id":"rs_1","summary":[]}`
		message   = `{"type":"message","id":"m1","role":"assistant","content":[{"type":"output_text","text":"First."}]}`
		call      = `{"type":"function_call","call_id":"c%d","name":"pay","arguments":"{\"amount\":%d}"}`
		output    = `{"type":"function_call_output","call_id":"c%d","output":"paid"}`
	)
	refused, allowed := fmt.Sprintf(call, 1, 900), fmt.Sprintf(call+","+call, 2, 5, 3, 6)
	onlyThinking := `{"role":"assistant","content":[` + thinking + "]}"
	join := func(parts ...string) string { return strings.Join(parts, ",") }
	forms := map[scripted.Format]string{
		scripted.Anthropic: `{"type":"message","content":[%s],"stop_reason":"end_turn"}`,
		scripted.Responses: `{"output":[%s]}`,
	}
	for _, c := range []struct {
		name                       scripted.Format
		first, last, history, want string
	}{
		{scripted.Anthropic, join(thinking, toolUse), "", onlyThinking, join(thinking, toolUse) + `|!"content":[]`},
		{scripted.Responses, join(reasoning, message, refused), "", join(reasoning, message), join(message, refused)},
		{scripted.Responses, join(reasoning, refused, message), "", join(reasoning, message), join(reasoning, refused)},
		{scripted.Responses, refused, allowed, allowed + fmt.Sprintf(","+output+","+output, 2, 3), allowed},
	} {
		a, sent := agentFor(c.name, false), new(atomic.Value)
		a.retries, a.headers = 1, []string{"Tollbar-Session", "one"}
		answer := func(parts string) string { return fmt.Sprintf(forms[c.name], parts) }
		a.meet(t, a.inTurn(sent, answer(c.first), answer(c.last), answer("")), smallPayments)
		a.say("Pay.").ask(`200|"rounds":2`)
		a.history = append(a.history[:1], c.history)
		a.say("Go on.").ask("200")
		if body := sent.Load().(string); !fits(body, "|rule_failed|"+c.want) {
			t.Errorf("the model got %s\nwant: %s", body, c.want)
		}
	}
}

// Anthropic sends a call that its code execution makes in message_start, with no other event before message_stop.
func TestALaterRoundMayStartWithItsCall(t *testing.T) {
	t.Parallel()
	const (
		call  = `{"type":"tool_use","id":"c%d","name":"pay","input":{"amount":%d}}`
		start = `{"type":"message_start","message":{"id":"m","content":[%s],"stop_reason":%s,"usage":{"output_tokens":3}}}` + "\n"
		stop  = `{"type":"message_stop"}`
	)
	first := fmt.Sprintf(start, "", "null") +
		`{"type":"content_block_start","index":0,"content_block":` + fmt.Sprintf(call, 1, 900) + "}\n" +
		`{"type":"content_block_stop","index":0}` + "\n" +
		`{"type":"message_delta","delta":{"stop_reason":"tool_use"}}` + "\n" + stop
	whole := func(amount int) string {
		return fmt.Sprintf(start, fmt.Sprintf(call, amount, amount), `"tool_use"`) + stop
	}
	a := agentFor(scripted.Anthropic, true)
	a.retries = 2
	a.meet(t, a.inTurn(new(atomic.Value), first, whole(900), whole(5), whole(900)), smallPayments)
	a.say("Pay.").ask(`200|pay({"amount":5})|"stop_reason":"tool_use"|"outcome":"recovered"|"output_tokens":9|!900|!"error"`)
	a.say("Again.").ask(`200|Tollbar stopped|"outcome":"refused"`)
}

func TestABlockedLaterRoundOfGeminiHasTheOutcome(t *testing.T) {
	t.Parallel()
	for _, streams := range []bool{false, true} {
		a := agentFor(scripted.Gemini, streams)
		a.retries = 1
		a.meet(t, a.inTurn(new(atomic.Value),
			`{"candidates":[{"content":{"parts":[{"functionCall":{"name":"pay","args":{"amount":900}}}]},`+
				`"finishReason":"STOP"}]}`,
			`{"promptFeedback":{"blockReason":"SAFETY"}}`), smallPayments)
		a.say("Pay.").ask(`200|SAFETY|"outcome":"refused"`)
	}
}

func TestAnUnavailableGateGivesNoFurtherRound(t *testing.T) {
	withRetries(t, func(t *testing.T, a *agent) {
		sessions := store.Table[any]{Name: "sessions"}
		damageSessions := func(tx store.Tx) error {
			all, err := sessions.All(tx, "")
			for id := range all {
				err = errors.Join(err, sessions.Put(tx, "", id, "damaged"))
			}
			return err
		}
		a.model = scripted.New(little, little)
		a.meet(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if err := a.gate.State().Store.Update(r.Context(), store.Written, damageSessions); err != nil {
				t.Error(err)
			}
			a.model.ServeHTTP(w, r)
		}), smallPayments)
		a.say("Pay.").ask(`200|"outcome":"refused"|"reason":"unavailable"|!pay(`)
		a.asked(1)
	})
}

func TestAStoppedStreamHasItsOutcomeWhereLibrariesKeepIt(t *testing.T) {
	t.Parallel()
	for name, place := range map[scripted.Format]string{
		scripted.Chat: `"delta":{"tollbar":{`, scripted.Anthropic: `"stop_details":{"outcome"`,
	} {
		a := agentFor(name, true)
		a.retries = 1
		a.play(t, smallPayments, tooMuch, fine, tooMuch, tooMuch)
		a.say("Pay.").ask("200|recovered|!" + place)
		if h := a.say("Again.").ask(`200|"outcome":"refused"`); strings.Count(h.raw, place) != 1 {
			t.Errorf("got %s", h.raw)
		}
	}
}

func TestAnOutcomeInAChatHistoryStaysFromTheProvider(t *testing.T) {
	t.Parallel()
	a := agentFor(scripted.Chat, true)
	a.play(t, smallPayments, fine)
	a.say("Pay.").add(`{"role":"assistant","content":"No.","tollbar":{"stopped":[{"tool":"pay"}]}}`).say("Why?").ask("200")
	a.sent("No.|!tollbar")
}
