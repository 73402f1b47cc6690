package server

import (
	"testing"

	"github.com/tollbar/tollbar/internal/testing/scripted"
)

var mustCall = map[scripted.Format]string{
	scripted.Chat: `,"tool_choice":"required"`, scripted.Responses: `,"tool_choice":"required"`,
	scripted.Anthropic: `,"tool_choice":{"type":"any"}`,
	scripted.Gemini:    `,"toolConfig":{"functionCallingConfig":{"mode":"ANY"}}`,
}

func TestAHiddenToolForStructuredOutputIsReportedWithItsLine(t *testing.T) {
	t.Parallel()
	for _, d := range dialects {
		a := agentFor(d.name, false)
		provider := a.meetStub(t, "tools: {look: {}, Look: {}, Pay: {grants: [pay]}}")
		a.say("Go.")
		for _, c := range []struct {
			beside, name, schema string
			isRequired           bool
			want                 string
		}{
			{"look", "final_result", "{}", true, "400|final_result: {answer: true}"},
			{"look", "final_result_City", "{}", true, `400|final_result*\": {answer: true}`},
			{"look", "Weather", "{}", true, "400|Weather: {answer: true}"},
			{"look", "json", `{},"description":"Respond with a JSON object."`, false, "400|json: {answer: true}"},
			{"look", "final_result", "{}", false, "200"},
			{"look", "wipe", "{}", true, "200"},
			{"look", "Pay", "{}", true, "200"},
		} {
			a.tools, a.extra = nil, ""
			a.offer(c.beside, "{}")
			a.offer(c.name, c.schema)
			if c.isRequired {
				a.extra = mustCall[d.name]
			}
			a.ask(c.want)
			provider.got("!" + c.name)
		}
	}
}

func TestAnAnswerToolIsNeitherPinnedNorAskedAbout(t *testing.T) {
	t.Parallel()
	const stranger = `{"to":"eve@x.example"}`
	inEachDialect(t, func(t *testing.T, a *agent) {
		a.play(t, `screen: {reply: {cards: redact}}
tools: {"*": {effect: critical, targets: [to]}, final_result: {answer: true}}`,
			calling("final_result", stranger), calling("final_result", `{"note":"`+card+`"}`), calling("send", stranger))
		a.offer("send", `{"properties":{"to":{}}}`)
		a.offer("final_result", `{"properties":{"to":{}}}`)
		a.say("Go.").ask("200|final_result(" + stranger + ")")

		a.tools = a.tools[:1]
		a.offer("final_result", `{"properties":{"note":{}}}`)
		a.ask(`200|final_result({"note":"[redacted:cards]"})`)
		a.ask("200|!send(")
	})
}
