package console_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

func TestThePlaygroundShowsWhatTheGateNotedOrChanged(t *testing.T) {
	s := newSite(t, shop)
	v := s.signIn(s.token("admin", ""))
	const (
		card   = "4242424242424242"
		tools  = "\ntools: {a: {schema: true}}"
		call   = `{"id":"1","tool":"a"}` + "\n"
		prompt = `{"type":"prompt","text":"Pay with ` + card + `"}`
		plain  = "!Nothing objected"
	)
	for _, c := range [][]string{
		{"screen: {prompt: {cards: redact}}", prompt, "allow redacted Prompt", "detected cards.", "What the model gets", "Pay with [redacted:cards]", plain},
		{"screen: {prompt: {cards: flag}}", prompt, "allow detected Prompt", "and redacted nothing", "!What the model gets", plain},
		{"screen: {prompt: {cards: deny}}", prompt, "deny detected Prompt", "!redacted nothing", "!What the model gets"},
		{"mode: dry-run\nscreen: {prompt: {cards: deny}}", prompt, "allow would deny", "the decision would be deny", plain},
		{"screen: {prompt: {cards: redact}}", `{"type":"prompt","text":"Hello"}`, "Nothing objected", "!detected", "!What the model gets"},
		{"screen: {reply: {cards: redact}}", `{"type":"reply","text":"` + card + `"}`, "What the user gets", "[redacted:cards]", plain},
		{"screen: {result: {cards: redact}}" + tools, call + `{"id":"1","type":"result","result":{"n":"` + card + `"}}`,
			"redacted Result of a", "What the model getsn[redacted:cards]", "!What the tool gets", plain},
		{"screen: {result: {cards: redact}}" + tools, call + `{"id":"1","type":"result","text":"Use ` + card + `"}`, "Use [redacted:cards]", plain},
		{"screen: {result: {cards: redact}}" + tools, call + `{"id":"1","type":"result","text":"Fine"}`, "Nothing objected", "!What the"},
		{"screen: {arguments: {cards: redact}}" + tools, `{"tool":"a","arguments":{"n":"` + card + `"}}`, "redacted a", "What the tool getsn[redacted:cards]"},
		{"tools: {a: {schema: true, bind: {who: caller.user}}}", call, "What the tool getswhocust_402", "!redacted"},
		{"tools: {a: {schema: true, rules: [{name: r, require: 'false', else: ask, mode: dry-run}]}}", call, "allow would ask a"},
		{"mode: dry-run" + tools, `{"tool":"b"}`, "allow would deny"},
	} {
		expect(t, v.play("version: 1\n"+c[0], c[1]), "200", c[2:]...)
	}
}

func TestThePlaygroundListsOnlySoManyProblems(t *testing.T) {
	s := newSite(t, shop)
	v := s.signIn(s.token("admin", ""))
	text := "version: 1\n"
	for i := range 50 {
		text += fmt.Sprintf("key%d: 1\n", i)
	}
	expect(t, v.play(text, ""), "200", "policy:51:1", "!more problem", "!The policy loads")
	expect(t, v.play(text+"a: 1\nb: 1", ""), "200", "policy:52:1: from here on, 2 more problems", "!policy:53")
}

// write replaces a field's text, as typing does.
func (b browser) write(id, text string) {
	run(b, chromedp.Evaluate[bool](fmt.Sprintf(`document.getElementById(%q).focus(), document.activeElement.select(),
		document.execCommand("insertText", false, %q)`, id, text)))
}

func TestThePlaygroundsErrorsLeadToTheirLinesInChromium(t *testing.T) {
	s := newSite(t, shop)
	b := newBrowser(s)
	b.signIn(s.token("admin", ""))
	b.open("/console/playground")
	const selected = `(({value, selectionStart, selectionEnd}) => value.slice(selectionStart, selectionEnd))(document.activeElement)`

	b.write("policy", "version: 1\n"+strings.Repeat("# 語\n", 80)+"tools:\n  a: {shema: true}")
	b.click("form.playground button.primary")
	b.await("policy:83:7")
	b.click("#outcome a")
	b.holds(selected + ` == "shema: true}"`)
	b.holds(`{
		const [number, field, frame] = ["#policy-83", "#policy", ".policy .editor"].map((s) => document.querySelector(s).getBoundingClientRect());
		const style = getComputedStyle(document.activeElement);
		const line = field.top + parseFloat(style.paddingTop) + 82 * parseFloat(style.lineHeight) - document.activeElement.scrollTop;
		Math.abs(number.top - line) < 1 && number.top >= frame.top && number.bottom <= frame.bottom
	}`)

	b.write("policy", "version: 1")
	b.holds(`document.querySelectorAll(".policy li").length == 1`)
	b.write("events", "\n\njunk\n")
	b.click("form.playground button.primary")
	b.await("cannot be read")
	b.click("#outcome summary a")
	b.holds(selected + ` == "junk"`)
}

func TestThePlaygroundKeepsADraftForItsWriterInChromium(t *testing.T) {
	s := newSite(t, shop)
	maria, lee, b := s.token("admin", "maria"), s.token("admin", "lee"), newBrowser(s)
	const draft = "version: 1 # my draft"
	const isKept = `document.getElementById("policy").value == "` + draft + `"`
	const isGone = `!JSON.stringify(localStorage).includes("my draft") && !document.getElementById("policy")?.value.includes("my draft")`
	signInAgain := func(token string) {
		b.open("/console/sign-in")
		run(b, chromedp.SendKeys(`input[name="token"]`, token+"\r"))
		b.await("Sign out")
	}
	start := func() {
		signInAgain(maria)
		b.open("/console/playground")
		b.write("policy", draft)
		b.open("/console/playground")
		b.holds(isKept)
	}

	start()
	signInAgain(maria)
	b.open("/console/playground")
	b.holds(isKept + ` && document.querySelectorAll(".policy li").length == 1`)
	signInAgain(lee)
	b.holds(isGone)
	b.open("/console/playground")
	b.holds(isGone)

	start()
	b.click("form.account button:last-child")
	b.await("To make a token")
	b.holds(isGone)

	start()
	// The click is stopped from loading the page, which the check would otherwise race with.
	b.holds(`addEventListener("click", (e) => e.preventDefault()), true`)
	b.click("a[data-discard]")
	b.holds(`localStorage.getItem("draft") == null`)
}
