package server

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/testing/scripted"
	"github.com/tollbar/tollbar/internal/testing/testkit"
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

func TestAFrozenCallerGetsNoFurtherRound(t *testing.T) {
	withRetries(t, func(t *testing.T, a *agent) {
		a.model = scripted.New(calling("pay", "[900]"), little)
		var admin string
		a.meet(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			a.expect("200", admin, "POST /v1/freeze", `{"agent":"a"}`)
			a.model.ServeHTTP(w, r)
		}), smallPayments)
		admin = a.token("admin - -")
		a.say("Pay.").ask(`200|"outcome":"refused"`)
		a.asked(1)
	})
}

// post sends the agent's request, and returns the answer unread.
func (a *agent) post(ctx context.Context) (*http.Response, error) {
	path, body := a.request()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, a.url+strings.TrimPrefix(path, "POST "), strings.NewReader(body))
	testkit.Check(a.t, err)
	request.Header = http.Header{"Authorization": {"Bearer " + a.key}, "Content-Type": {"application/json"}}
	return http.DefaultClient.Do(request)
}

func TestAWholeAnswerHasItsOutcomeInHeaders(t *testing.T) {
	t.Parallel()
	for _, d := range dialects {
		a := agentFor(d.name, false)
		a.retries = 1
		a.play(t, "tools: {pay: {schema: true, ask: true, rules: [{require: args.amount < 100}]}}", tooMuch, fine, tooMuch, tooMuch, little, fine)
		for _, want := range []string{"recovered", "refused", "waiting", ""} {
			response, err := a.say("Pay.").post(t.Context())
			testkit.Check(t, err)
			body, err := io.ReadAll(response.Body)
			testkit.Check(t, err)
			response.Body.Close()
			h := response.Header
			if h.Get("Tollbar-Outcome") != want || h.Get("Tollbar-Approval") != approvalIn(string(body)) ||
				strings.Contains(string(body), `"record":`+h.Get("Tollbar-Record")+",") != (want != "") {
				t.Errorf("%s: got %v and %s, want %q", d.name, h, body, want)
			}
		}
	}
}

func TestALaterRoundEndsWhenTheClientLeaves(t *testing.T) {
	withRetries(t, func(t *testing.T, a *agent) {
		ctx, leave := context.WithCancel(t.Context())
		model, ended := scripted.New(tooMuch), make(chan struct{})
		a.meet(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if model.Remaining() > 0 {
				model.ServeHTTP(w, r)
				return
			}
			io.Copy(io.Discard, r.Body)
			leave()
			<-r.Context().Done()
			close(ended)
		}), smallPayments)
		if response, err := a.say("Pay.").post(ctx); err == nil {
			defer response.Body.Close()
		}
		<-ended
		a.recorded(map[string]int{"call": 1})
	})
}

func TestAHiddenRoundsWordsAreTheModels(t *testing.T) {
	withRetries(t, func(t *testing.T, a *agent) {
		first := saying("Try zed@x.exa", calling("note", `{"text":"eve@x.example"}`))
		a.meet(t, ignoringHistory(a, first, scripted.Turn{Text: "mple then."},
			calling("send", `{"to":"eve@x.example"}`, "send", `{"to":"zed@x.example"}`, "send", `{"to":"bob@x.example"}`)), usersRecipient)
		a.say("Write.").ask("200|recovered")
		a.history = a.history[:1]
		want := `200|send({"to":"bob@x.example"})|!send({"to":"eve`
		if a.name != scripted.Chat { // which parts the rounds' texts
			want += `|!send({"to":"zed`
		}
		a.say("Invalid: eve@x.example zed@x.example. Ask bob@x.example.").ask(want)
	})
}

func TestAStoredConversationGoesOnFromTheLastRound(t *testing.T) {
	t.Parallel()
	for _, streams := range []bool{false, true} {
		for name, c := range map[scripted.Format]struct{ start, next, prefix string }{
			scripted.Responses: {"", `,"previous_response_id":%q`, "resp_"},
			scripted.Anthropic: {`,"thread":{"type":"create"}`, `,"thread":{"type":"continue","previous_message_id":%q}`, "msg_"},
		} {
			a := agentFor(name, streams)
			a.retries, a.extra = 2, c.start
			a.play(t, smallPayments, tooMuch, calling("pay", `{"amount":900}`, "pay", `{"amount":5}`), fine)
			id, other := c.prefix+"2", c.prefix+"1"
			if streams {
				id, other = other, id
			}
			h := a.say("Pay.").ask(`200|"` + id + `"|!"` + other + `"`)
			a.history, a.extra = nil, fmt.Sprintf(c.next, id)
			a.add(a.result, h.calls[0].id, "pay", `"paid"`).ask("200")
			if results := a.sent(c.prefix + "2").Results; len(results) != 2 {
				t.Errorf("the model got %v", results)
			}
			a.asked(3)
		}
	}
}

func TestReasoningThatIsNotStoredIsNotSentBackByItsID(t *testing.T) {
	t.Parallel()
	a := agentFor(scripted.Responses, false)
	a.retries, a.extra = 1, `,"store":false`
	a.model = scripted.New(scripted.Turn{Thinking: "Hm.", Calls: tooMuch.Calls}, fine)
	a.meet(t, replacing(a.model, `"encrypted_content"`, `"other"`), smallPayments)
	a.say("Pay.").ask("200")
	a.sent("call_1_1|rule_failed|!rs_1|!fc_call")
}

// inTurn is a provider that gives these answers in order. Each is one whole answer, or the lines of a stream.
func (a *agent) inTurn(last *atomic.Value, answers ...string) http.HandlerFunc {
	var n atomic.Int32
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		last.Store(string(body))
		a.canned(strings.Split(answers[n.Add(1)-1], "\n")...)(w, r)
	}
}

const chatCallOf900 = `"tool_calls":[{"index":0,"id":"c","function":{"name":"pay","arguments":"{\"amount\":900}"}}]`

func TestSeveralChoicesGetNoFurtherRound(t *testing.T) {
	t.Parallel()
	refused := `"content":{"parts":[{"functionCall":{"name":"pay","args":{"amount":900}}}]},"finishReason":"STOP"`
	for name, answer := range map[scripted.Format]string{
		scripted.Chat: `{"choices":[{"index":0,"PART":{` + chatCallOf900 + `},"finish_reason":"tool_calls"},` +
			`{"index":1,"PART":{"content":"No."},"finish_reason":"stop"}]}`,
		scripted.Gemini: `{"candidates":[{` + refused + `},{"index":1,"content":{"parts":[{"text":"No."}]},"finishReason":"STOP"}]}`,
	} {
		for streams, part := range map[bool]string{false: "message", true: "delta"} {
			a := agentFor(name, streams)
			a.retries = 2
			a.meet(t, a.canned(strings.ReplaceAll(answer, "PART", part)), smallPayments)
			a.say("Pay.").ask(`200|No.|Tollbar stopped|"outcome":"refused"|"rounds":1`)
		}
	}
}

func TestAForcedChoiceStaysAndSignedReasoningIsKeptApartInChat(t *testing.T) {
	t.Parallel()
	const choice = `"tool_choice":{"type":"function","function":{"name":"pay"}}`
	detail := func(members string) string {
		return `{"choices":[{"delta":{"reasoning_details":[{"type":"reasoning.text","index":0,` + members + "}]}}]}\n"
	}
	a, sent := agentFor(scripted.Chat, true), new(atomic.Value)
	a.retries, a.extra = 1, ","+choice
	a.meet(t, a.inTurn(sent,
		detail(`"text":"On"`)+detail(`"text":"e."`)+detail(`"signature":"s1"`)+`{"choices":[{"delta":{`+chatCallOf900+`},"finish_reason":"stop"}]}`,
		detail(`"text":"Two.","signature":"s2"`)+`{"choices":[{"delta":{"content":"No."},"finish_reason":"stop"}]}`), smallPayments)
	a.say("Pay.").ask(`200|"index":0,"signature":"s1"|"index":1,"text":"Two."`)
	if body := sent.Load().(string); !fits(body, "|"+choice+`|"index":0,"text":"One.","signature":"s1"}]`) {
		t.Errorf("the model got %s", body)
	}
}

func TestASecretIsMaskedAcrossTheReasoningOfRounds(t *testing.T) {
	t.Parallel()
	for _, name := range []scripted.Format{scripted.Responses, scripted.Gemini} {
		for _, streams := range []bool{false, true} {
			a := agentFor(name, streams)
			a.retries = 1
			a.play(t, "screen: {reply: {cards: redact}}\n"+smallPayments,
				scripted.Turn{Thinking: "It is " + card[:9], Calls: tooMuch.Calls}, scripted.Turn{Thinking: card[9:] + " then.", Text: "No."})
			a.say("Pay.").ask("200|recovered|[redacted:cards]")
		}
	}
}

func TestAStreamedRoundIsKeptUpToALimit(t *testing.T) {
	t.Parallel()
	const limit = 2 << 20
	for size, want := range map[int]string{limit - 1000: `"rounds":2`, limit + 1: `"rounds":1`} {
		a := agentFor(scripted.Chat, true)
		a.retries = 1
		a.meet(t, a.canned(`{"choices":[{"delta":{"content":"`+strings.Repeat("a", size)+`"}}]}`,
			`{"choices":[{"delta":{`+chatCallOf900+`},"finish_reason":"tool_calls"}]}`), smallPayments)
		request, body := a.say("Pay.").request()
		a.expect(`200|"outcome":"refused"|`+want, a.key, request, body)
	}
}
