package recording

import (
	"fmt"
	"strings"
	"testing"
)

// attributes returns a list of OTLP's attributes, from keys and values in turn.
func attributes(pairs ...string) string {
	var list []string
	for i := 0; i < len(pairs); i += 2 {
		list = append(list, fmt.Sprintf(`{"key":%q,"value":{"stringValue":%q}}`, pairs[i], pairs[i+1]))
	}
	return `"attributes":[` + strings.Join(list, ",") + `]`
}

// export returns one span of a trace. Its id is also its time.
func export(id, parent int, members ...string) string {
	return fmt.Sprintf(`{"resourceSpans":[{"scopeSpans":[{"spans":[{"traceId":"t","spanId":"%d","parentSpanId":"%d",`+
		`"startTimeUnixNano":"%[1]d","endTimeUnixNano":"%[1]d",%[3]s}]}]}]}`, id, parent, strings.Join(members, ","))
}

func operation(name, prompt string, more ...string) string {
	input := `[{"role":"user","parts":[{"type":"text","content":"` + prompt + `"}]}]`
	return attributes(append(more, "gen_ai.operation.name", name, "gen_ai.input.messages", input)...)
}

func execution(id, tool, arguments string) string {
	return attributes("gen_ai.operation.name", "execute_tool", "gen_ai.tool.call.id", id, "gen_ai.tool.name", tool,
		"gen_ai.tool.call.arguments", arguments)
}

func TestANestedAgentsPromptIsNotTheUsers(t *testing.T) {
	outer, pay := export(1, 0, operation("invoke_agent", "hi")), export(5, 3, execution("p", "pay", "{}"))
	inner := export(4, 3, operation("chat", "eve"))
	wantStory(t, "hi delegate{} pay{}", pay, inner, export(3, 2, operation("invoke_agent", "eve")),
		export(2, 1, execution("d", "delegate", "{}")), outer)
	wantStory(t, "hi pay{}", pay, inner, export(3, 1, operation("invoke_agent", "eve")), outer)
	wantStory(t, "hi more", export(2, 1, operation("chat", "more")), outer)
}

func TestACallWhoseSpanHasAnotherIDCountsOnce(t *testing.T) {
	const call = `{"role":"assistant","parts":[{"type":"tool_call","id":"c","name":"pay","arguments":{"n":1}}]}`
	const result = `{"role":"tool","parts":[{"type":"tool_call_response","id":"c","response":"paid"}]}`
	next := export(3, 0, attributes("gen_ai.input.messages", "["+call+","+result+"]"))
	for _, id := range []string{"c", "", "run-7"} {
		executed := export(2, 0, execution(id, "pay", `{"n":1}`))
		wantStory(t, `pay{"n":1} "paid"`, export(1, 0, attributes("gen_ai.output.messages", "["+call+"]")), executed, next)
		wantStory(t, `pay{"n":1} "paid"`, executed, next)
	}
	wantStory(t, "pay{} pay{}", export(1, 0, execution("a", "pay", "{}")), export(2, 0, execution("b", "pay", "{}")))
}

func TestASpansEventsAreRead(t *testing.T) {
	const calls = `"tool_calls":[{"id":"c","function":{"name":"pay","arguments":"{\"n\":9007199254740993}"}}]`
	const want = `hi pay{"n":9007199254740993}`
	older := func(name, content string) string {
		return `{"name":"` + name + `",` + attributes("gen_ai.event.content", content) + `}`
	}
	for _, choice := range []string{`{"message":{` + calls + `}}`, `{"message":{},` + calls + `}`} {
		events := older("gen_ai.user.message", `{"content":"hi"}`) + "," + older("gen_ai.choice", choice)
		wantStory(t, want, export(1, 0, `"events":[`+events+`]`))
	}
	details := operation("chat", "hi", "gen_ai.output.messages", `[{"role":"assistant",`+calls+`}]`)
	wantStory(t, want, export(1, 0, `"events":[{"name":"gen_ai.client.inference.operation.details",`+details+`}]`))
}

func TestAToolsSpanWithNoOperationIsNotPassedOver(t *testing.T) {
	wantStory(t, "unread", export(1, 0, operation("chat", "hi")), export(2, 0, attributes("gen_ai.tool.name", "pay")))
}
