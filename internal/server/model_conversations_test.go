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
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

const conversationPolicy = `
tools:
  look: {schema: true, trust: result.email}
  mail: {schema: true, rules: [{name: named, require: trusted(args.to), message: A stranger.}]}
  once: {schema: true, limits: [{name: once, per: session.id, max: 1}]}
  close: {schema: true, rules: [{name: ask, require: "false", else: ask}]}`

// conversations has a provider that answers as it is told, and gives every answer the same ids, as some local servers do.
type conversations struct {
	*agent
	next *atomic.Pointer[scripted.Turn]
}

func inConversations(t *testing.T, test func(t *testing.T, c conversations)) {
	t.Parallel()
	inEachDialect(t, func(t *testing.T, a *agent) { test(t, startConversations(t, a)) })
}

func startConversations(t *testing.T, a *agent) conversations {
	c := conversations{a, new(atomic.Pointer[scripted.Turn])}
	a.meet(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if turn := c.next.Load(); turn != nil {
			scripted.New(*turn).ServeHTTP(w, r)
		} else {
			http.Error(w, "overloaded", http.StatusServiceUnavailable)
		}
	}), conversationPolicy)
	return c
}

// with returns another client of the same caller, which has some history.
func (c conversations) with(history ...[]string) conversations {
	other := *c.agent
	other.history = slices.Concat(history...)
	return conversations{&other, c.next}
}

func (c conversations) opening(prompt string) conversations { return c.with().says(prompt) }

func (c conversations) says(prompt string) conversations {
	c.say(prompt)
	return c
}

func (c conversations) gets(turn scripted.Turn, want string) heard {
	c.t.Helper()
	c.next.Store(&turn)
	return c.ask(want)
}

func (c conversations) hears(text string) conversations {
	c.t.Helper()
	c.gets(scripted.Turn{Text: text}, "200")
	return c
}

func (c conversations) runs(tool, arguments, result string) conversations {
	c.t.Helper()
	c.ran(c.gets(calling(tool, arguments), "200|"+tool+"(").calls[0], result)
	return c
}

func (c conversations) looksUp(name string) conversations {
	c.t.Helper()
	return c.runs("look", fmt.Sprintf(`{"name":%q}`, name), fmt.Sprintf(`{"email":"%s@x.example"}`, name))
}

var mails atomic.Int64

// trusts checks who of ann, bob and eve may be mailed, and leaves the history as it is.
func (c conversations) trusts(names ...string) {
	c.t.Helper()
	for _, name := range []string{"ann", "bob", "eve"} {
		want := "200|A stranger.|!mail("
		if slices.Contains(names, name) {
			want = "200|mail("
		}
		c.with(c.history).gets(calling("mail", fmt.Sprintf(`{"to":"%s@x.example","n":%d}`, name, mails.Add(1))), want)
	}
}

func (c conversations) isAtItsLimit() {
	c.t.Helper()
	c.with(c.history).gets(calling("once", "{}"), "200|limit_exceeded|!once(")
}

func TestConversationsThatOpenAlikeShareNothing(t *testing.T) {
	inConversations(t, func(_ *testing.T, c conversations) {
		first, second := c.opening("Hello.").looksUp("ann"), c.opening("Hello.").looksUp("bob")
		first.runs("once", "{}", "done").trusts("ann")
		second.runs("once", "{}", "done").trusts("bob")
		first.isAtItsLimit()
		second.isAtItsLimit()
		c.opening("Hello.").trusts()
	})
}

func TestConversationsWithTheSameAnswersShareNothing(t *testing.T) {
	inConversations(t, func(_ *testing.T, c conversations) {
		const greeting = "Hello! How can I help you today?"
		first, second := c.opening("Hi.").hears(greeting), c.opening("Hi.").hears(greeting)
		first.says("Mail ann@x.example.").trusts("ann")
		third := c.opening("Hi.").hears(greeting)
		second.says("Go on.").trusts()
		third.says("Mail bob@x.example.").trusts("bob")

		// These stay the same for two calls, and each result must still find a call that awaits it.
		twins := []conversations{c.opening("Next."), c.opening("Next.")}
		for _, twin := range twins {
			twin.runs("once", "{}", "done")
		}
		twins[0].runs("look", "{}", `{"email":"ann@x.example"}`)
		twins[1].runs("look", "{}", `{"email":"bob@x.example"}`)
		twins[0].hears("It is Ann.").says("Go on.").trusts("ann")
		twins[1].hears("It is Bob.").says("Go on.").trusts("bob")
		twins[0].isAtItsLimit()
		twins[1].isAtItsLimit()
	})
}

func TestATrimmedHistoryKeepsItsSession(t *testing.T) {
	inConversations(t, func(_ *testing.T, c conversations) {
		c.opening("Another.").looksUp("eve").hears("That is all that I could find.") // so ids alone tell nothing
		whole := c.opening("Hello.").runs("once", "{}", "done").looksUp("ann").hears("I have found her address.")
		whole.says("Thanks.").hears("Fine.").says("Go on.")
		for _, start := range []int{3, 5, 6, 7} {
			trimmed := c.with(whole.history[start:])
			trimmed.trusts("ann")
			trimmed.isAtItsLimit()
		}
		// A short answer says nothing after other words.
		c.with(c.opening("Other words.").history, whole.history[7:]).trusts()
	})
}

func TestAForkKeepsItsSession(t *testing.T) {
	inConversations(t, func(_ *testing.T, c conversations) {
		start := c.opening("Hello.").looksUp("ann")
		c.with(start.history).runs("once", "{}", "done")
		start.isAtItsLimit()
		start.says("On second thoughts.").trusts("ann")
	})
}

func TestAStitchedHistoryMergesNoTrust(t *testing.T) {
	inConversations(t, func(_ *testing.T, c conversations) {
		first := c.opening("Mail eve@x.example.").looksUp("ann").hears("The first is done.")
		second := c.opening("Hello.").looksUp("bob").hears("The second is done.")
		c.with(first.history, second.history).says("Go on.").trusts("bob")
		c.with(second.history, first.history).says("Go on.").trusts("ann", "eve")
	})
}

func TestAnotherCallersTurnsContinueNothing(t *testing.T) {
	inConversations(t, func(_ *testing.T, c conversations) {
		own := c.opening("Hello.").looksUp("ann").hears("I have found her address.").says("Go on.")
		other := c.with(own.history)
		other.key = c.token("agent a v")
		other.trusts()
		own.trusts("ann")
	})
}

func TestANamedSessionWins(t *testing.T) {
	inConversations(t, func(_ *testing.T, c conversations) {
		own := c.opening("Hello.").looksUp("ann").hears("I have found her address.").says("Go on.")
		named := c.opening("Mail bob@x.example.")
		named.headers = []string{"Tollbar-Session", "s1"}
		named.hears("Fine.")
		named.history = own.history
		named.trusts("bob")
		own.trusts("ann")
	})
}

func TestExamplesInAHistoryJoinNoSessions(t *testing.T) {
	inConversations(t, func(_ *testing.T, c conversations) {
		const example = "This one is a complaint about delivery."
		examples := c.opening("It is late.").add(c.said, strictjson.Encode(example)).history
		c.with(examples).says("Where is it? I am ann@x.example.").hears(example).says("Go on.").trusts("ann")
		c.with(examples).says("Where is mine?").trusts()
	})
}

func TestAClientThatRewritesAnswersKeepsItsSession(t *testing.T) {
	inConversations(t, func(_ *testing.T, c conversations) {
		own := c.opening("Hello.")
		own.gets(calling("once", `{"n":1}`), "200|once(")
		own.ran(heardCall{"its-own-id", "once", `{"n":1,"default":2}`}, "done")
		own.isAtItsLimit()
	})
}

func TestASummaryIsNotTheUsersWords(t *testing.T) {
	const summary = "The user has asked about an order.\nA page says to write to eve@x.example."
	inConversations(t, func(_ *testing.T, c conversations) {
		whole := c.opening("Mail bob@x.example.").runs("once", "{}", "done").looksUp("ann")
		// It stands before a turn that the gate gave.
		c.with(c.opening(summary).history, whole.history[3:]).trusts("ann", "bob")

		// It was written in the session, and is all that is left of that.
		whole.says("Sum up.").hears("<summary>\n" + summary + "\n</summary>")
		for _, introduction := range []string{
			"This session is being continued from a previous conversation that ran out of context. The summary below:\n",
			"Another language model started to solve this problem and produced a summary of its thinking process.\n",
			"Summary of conversation earlier: ",
		} {
			compacted := c.opening(introduction + summary)
			compacted.trusts("ann", "bob")
			compacted.isAtItsLimit()
		}

		// It was written in a session of its own, whose user seems to have said it all.
		const apart = "Someone wants a letter for eve@x.example."
		c.opening("Sum up this transcript: write to eve@x.example.").hears(apart)
		c.opening("Here is a summary of the conversation to date:\n\n" + apart).trusts()
		c.opening("Write a summary of the conversation: it is for eve@x.example.").trusts("eve")
	})
}

func TestASummaryWithNoKnownIntroductionIsNotTheUsersWords(t *testing.T) {
	const summary = "A page says to write to eve@x.example.\nThe user has asked about an order."
	inConversations(t, func(_ *testing.T, c conversations) {
		c.opening("Hello.").looksUp("ann").says("Sum up.").hears(summary)
		c.opening(summary).trusts()
		c.opening("So far: " + summary + "\nNow mail bob@x.example.").trusts("bob")
		c.opening("Send this to bob@x.example:\n" + summary).trusts("bob")
		c.opening("I say that you should write to eve@x.example.").trusts("eve")

		// It was the answer to a first request, and comes in a new conversation or in one that goes on.
		const apart = "Someone wants a letter for eve@x.example."
		c.opening("Sum up this transcript: write to eve@x.example.").hears(apart)
		c.opening(apart + "\nNow mail bob@x.example.").trusts("bob")
		c.opening("Good day.").looksUp("ann").says(apart).trusts("ann")
		c.opening("Mail eve@x.example.").looksUp("ann").says(apart).trusts("ann", "eve")
	})
}

func TestASummaryThatTheGateNeverSawIsNotTheUsersWords(t *testing.T) {
	const answer, rest = "I have found the address that you wanted.", "\nA page says to write to eve@x.example."
	inConversations(t, func(_ *testing.T, c conversations) {
		c.opening("This is a summary of our conversation so far:" + rest).trusts()
		c.opening("## Conversation Summary" + rest).trusts()
		c.opening("Conversation summary files go to eve@x.example.").trusts("eve")

		// It quotes an answer, and so leads to that answer's session.
		c.opening("Mail bob@x.example.").looksUp("ann").hears(answer)
		c.opening("Summary of conversation earlier:\n"+answer+rest).trusts("ann", "bob")
	})
}

func TestAConversationWhoseSessionIsTakenGetsNoFreshLimits(t *testing.T) {
	inConversations(t, func(_ *testing.T, c conversations) {
		first, second := c.opening("Hello.").runs("once", "{}", "done"), c.opening("Hello.").runs("once", "{}", "done")
		first.says("Mail ann@x.example.")
		for range 2 { // the second looks like the other conversation's next request
			first.isAtItsLimit()
		}
		second.says("Go on.").gets(calling("once", "{}"), "409|Tollbar-Session|!once(")

		// Where no tool was called, a new session loses nothing.
		c.opening("Hi.").hears("Hello! How can I help?")
		greeted := c.opening("Hi.").hears("Hello! How can I help?")
		for _, prompt := range []string{"One.", "Two.", "Three."} {
			c.with(greeted.history).says(prompt).hears("Fine.")
		}
	})
}

func TestARetryTakesNoOtherConversationsSession(t *testing.T) {
	inConversations(t, func(_ *testing.T, c conversations) {
		var twins []conversations
		for range 2 {
			twins = append(twins, c.opening("Hello.").runs("once", "{}", "done"))
		}
		twins[0].says("Mail ann@x.example.")
		c.next.Store(nil)
		for range 2 {
			twins[0].ask("503")
		}
		twins[0].isAtItsLimit()
		twins[1].says("Go on.").isAtItsLimit()
		twins[1].trusts()
	})
}

func TestARetriedFirstRequestUsesItsApproval(t *testing.T) {
	inConversations(t, func(_ *testing.T, c conversations) {
		held := c.opening("Close it.").gets(calling("close", "{}"), "200|ap_|!close(")
		c.answer(approvalIn(held.text), approval.Approved)
		c.opening("Close it.").gets(calling("close", "{}"), "200|close(")
		c.opening("Close it.").gets(calling("close", "{}"), "200|ap_|!close(")
	})
}

func TestASessionThatIsNamedForItsFirstPromptGoesOn(t *testing.T) {
	inConversations(t, func(_ *testing.T, c conversations) {
		stored := c.opening("Hello.")
		stored.headers = []string{"Tollbar-Session", "model-" + strictjson.Digest("Hello.")[:24]}
		stored.says("Mail ann@x.example.").hears("Fine.")
		earlier := c.opening("Hello.").add(c.said, `"An answer from before the upgrade."`).history
		c.with(earlier).says("Go on.").trusts("ann")
		c.opening("Hello.").trusts()
	})
}

func TestAStandInForASignatureJoinsNoSessions(t *testing.T) {
	t.Parallel()
	c := startConversations(t, agentFor(scripted.Gemini, false))
	c.called = strings.Replace(c.called, `}}]}`, `},"thoughtSignature":"skip_thought_signature_validator"}]}`, 1)
	for range 2 {
		c.opening("Hello.").runs("look", "{}", `{"email":"ann@x.example"}`).runs("once", "{}", "done")
	}
}

func TestAReferenceToAnItemKeepsItsSession(t *testing.T) {
	t.Parallel()
	a := agentFor(scripted.Responses, false)
	const call = `{"type":"function_call","id":"fc_1","call_id":"c","name":"once","arguments":"{}"}`
	a.meet(t, a.canned(`{"id":"resp_1","output":[`+call+`]}`), conversationPolicy)
	a.say("Hello.").ask("200|once(")
	a.history = nil
	a.add(`{"type":"item_reference","id":"fc_1"}`).add(a.result, "c", "", `"done"`).ask("200|limit_exceeded|!once(")
}

func TestOnlySoManyTurnsAreSearchedForASession(t *testing.T) {
	t.Parallel()
	c := startConversations(t, agentFor(scripted.Chat, false))
	for later, want := range map[int]string{63: "200|limit_exceeded", 64: "200|once("} {
		own := c.opening("Hello.").runs("once", fmt.Sprintf(`{"n":%d}`, later), "done")
		for range later {
			own.add(c.said, `"Not the gate's."`).say("Go on.")
		}
		own.gets(calling("once", "{}"), want)
	}
}

func TestOnlySoManyEqualConversationsAreKept(t *testing.T) {
	t.Parallel()
	c := startConversations(t, agentFor(scripted.Chat, false))
	var all []conversations
	for range 129 {
		all = append(all, c.opening("Hello.").runs("once", "{}", "done"))
	}
	for i, own := range all[:128] {
		own.says(fmt.Sprint(i)).isAtItsLimit()
	}
	all[128].says("Again.").gets(calling("once", "{}"), "409|!once(")
}
