package server

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/scripted"
)

// answering sets an answer, whole or streamed, that has one item, block or part.
func (s *stub) answering(item string) {
	a := s.agent
	whole := fmt.Sprintf(map[scripted.Format]string{
		scripted.Chat:      `{"choices":[{"message":{"tool_calls":[%[1]s]},"delta":{"tool_calls":[%[1]s]},"finish_reason":"tool_calls"}]}`,
		scripted.Responses: `{"output":[%s]}`,
		scripted.Anthropic: `{"content":[%s]}`,
		scripted.Gemini:    `{"candidates":[{"content":{"parts":[%s]},"finishReason":"STOP"}]}`,
	}[a.name], item)
	switch {
	case a.streams && a.name == scripted.Responses:
		s.answers(`{"type":"response.output_item.added","output_index":0,"item":`+item+`}`,
			`{"type":"response.output_item.done","output_index":0,"item":`+item+`}`,
			`{"type":"response.completed","response":`+whole+`}`)
	case a.streams && a.name == scripted.Anthropic:
		s.answers(`{"type":"content_block_start","index":0,"content_block":`+item+`}`,
			`{"type":"content_block_stop","index":0}`, `{"type":"message_stop"}`)
	default:
		s.answers(whole)
	}
}

// passesBothWays checks that an item arrives as it is, and reaches the provider so in the next history.
func (s *stub) passesBothWays(item string) {
	a := s.agent
	a.t.Helper()
	s.answering(item)
	a.history = nil
	a.say("Go.").ask("200|!Tollbar|" + item)
	a.history = a.history[:1]
	a.add(map[scripted.Format]string{
		scripted.Chat: `{"role":"assistant","tool_calls":[%s]}`, scripted.Responses: "%s",
		scripted.Anthropic: `{"role":"assistant","content":[%s]}`, scripted.Gemini: `{"role":"model","parts":[%s]}`,
	}[a.name], item).ask("200")
	s.got(item)
}

func (s *stub) stops(item string) {
	s.agent.t.Helper()
	s.answering(item)
	s.agent.history = nil
	s.agent.say("Go.").ask("200|Tollbar stopped|!" + item)
}

func typed(kinds string) (items []string) {
	for kind := range strings.FieldsSeq(kinds) {
		items = append(items, `{"type":"`+kind+`","call_id":"c"}`)
	}
	return items
}

func TestWhatIsNoCallPasses(t *testing.T) {
	t.Parallel()
	harmless := map[scripted.Format][]string{
		scripted.Responses: append(typed("reasoning compaction reasoning_deadline current_time_reminder"),
			`{"type":"configuration_update","reasoning":{"effort":"low"}}`,
			`{"type":"function_call_output","call_id":"c","output":"a"}`,
			`{"type":"additional_tools","role":"developer","tools":[`+openAIPay+`]}`),
		scripted.Anthropic: typed("thinking redacted_thinking compaction fallback connector_text"),
		scripted.Gemini:    {`{"toolCall":{"toolType":"MEDIA_PROCESSING"}}`, `{"toolResponse":{"toolType":"MEDIA_PROCESSING"}}`},
	}
	unknown := map[scripted.Format][]string{
		scripted.Chat:      {`{"id":"c","type":"novel"}`},
		scripted.Responses: append(typed("novel shell_call"), `{"type":"configuration_update","tool_calls":[{}]}`),
		scripted.Anthropic: typed("novel server_tool_use"),
		scripted.Gemini:    {`{"toolCall":{"toolType":"URL_CONTEXT"}}`, `{"functionCall":{"name":"click_at"}}`},
	}
	inEachDialect(t, func(t *testing.T, a *agent) {
		provider := a.meetStub(t, "tools: {pay: {}}")
		a.offer("pay", payerSchema)
		for _, item := range harmless[a.name] {
			provider.passesBothWays(item)
		}
		for _, item := range unknown[a.name] {
			provider.stops(item)
		}
	})
}

func TestAllThatBelongsToAnUncheckedToolPasses(t *testing.T) {
	t.Parallel()
	cases := map[scripted.Format]struct {
		unchecked, tool string
		passed, stopped []string
	}{
		scripted.Chat: {
			"custom", `{"type":"custom","custom":{"name":"sql"}}`,
			[]string{`{"id":"c","type":"custom","custom":{"name":"sql","input":"select 1"}`},
			[]string{`{"id":"c","type":"custom","custom":{"name":"wipe","input":"a"}}`},
		},
		scripted.Responses: {
			"web_search_2025_08_26, computer_use_preview, mcp, shell, local_shell, apply_patch, custom, clock, video_read, " +
				"file_search, code_interpreter, programmatic_tool_calling, multi_agent, tool_search, novel_call, function_call",
			`{"type":"shell"}`,
			append(typed(`web_search_call computer_call computer_call_output mcp_call mcp_list_tools mcp_approval_request
				mcp_approval_response shell_call local_shell_call local_shell_call_output apply_patch_call
				apply_patch_call_output custom_tool_call clock_call clock_call_output video_read_call video_read_call_output
				video_metadata_call video_metadata_call_output file_search_call code_interpreter_call program program_output
				multi_agent_call multi_agent_call_output agent_message tool_search_call novel_call novel_call_output`),
				`{"type":"shell_call_output","call_id":"c","output":[{"stdout":"a","outcome":{"type":"exit"}}]}`,
				`{"type":"custom_tool_call_output","call_id":"c","output":"a"}`, `{"type":"tool_search_output","tools":[]}`),
			append(typed("image_generation_call web_call"), `{"type":"function_call","call_id":"c","name":"wipe"}`),
		},
		scripted.Anthropic: {
			`"web_search*", novel, tool_use`, `{"type":"web_search_20250305","name":"web_search"}`,
			append(typed(`server_tool_use web_search_tool_result web_fetch_tool_result advisor_tool_result mcp_tool_use
				code_execution_tool_result tool_search_tool_result mcp_tool_result container_upload`),
				`{"type":"novel","tools":[{"a":1}]}`),
			append(typed("other"), `{"type":"tool_use","id":"c","name":"wipe","input":{}}`),
		},
		scripted.Gemini: {
			"computerUse, novelCall, long_press", `{"computerUse":{}}`,
			[]string{
				`{"functionCall":{"name":"click_at","args":{"x":1}}}`, `{"functionCall":{"name":"long_press"}}`,
				`{"novelCall":{"a":1}}`, `{"executableCode":{"code":"1"}}`, `{"codeExecutionResult":{"output":"1"}}`,
			},
			[]string{`{"functionCall":{"name":"wipe"}}`, `{"functionCall":{"name":"pay"}}`, `{"otherCall":{"a":1}}`},
		},
	}
	inEachDialect(t, func(t *testing.T, a *agent) {
		c := cases[a.name]
		provider := a.meetStub(t, "    unchecked: ["+c.unchecked+"]")
		a.offer("wipe", "{}")
		a.tools = append(a.tools, c.tool)
		for _, item := range c.passed {
			if a.name == scripted.Chat {
				item += `,"index":0}`
			}
			provider.passesBothWays(item)
		}
		for _, item := range c.stopped {
			provider.stops(item)
		}
	})
}

func TestAnUncheckedCallInChatIsJoinedAndIsNoFunction(t *testing.T) {
	t.Parallel()
	const chunk = `{"choices":[{"delta":{"tool_calls":[{"index":0,%s}]}}]}`
	a := agentFor(scripted.Chat, true)
	provider := a.meetStub(t, "    unchecked: [custom]")
	a.tools = []string{`{"type":"custom","custom":{"name":"sql"}}`}
	provider.answers(fmt.Sprintf(chunk, `"id":"c","type":"custom","custom":{"name":"sql","input":"sel"}`),
		fmt.Sprintf(chunk, `"custom":{"input":"ect"},"function":{"name":"wipe"}`), "[DONE]")
	a.say("Go.").ask(`200|{"name":"sql","input":"select"}|!wipe|!Tollbar`)
}

func TestAReminderDoesNotMakeAResultLate(t *testing.T) {
	t.Parallel()
	a := agentFor(scripted.Responses, false)
	provider := a.meetStub(t, `facts: {seen: {from: look}}
tools: {look: {schema: true}, pay: {schema: true, rules: [{name: seen, require: facts.seen.ok}]}}`)
	provider.answering(`{"type":"function_call","call_id":"c","name":"look","arguments":"{}"}`)
	a.ran(a.say("Go.").ask("200|look(").calls[0], `{"ok":true}`).add(`{"type":"current_time_reminder"}`)
	provider.answering(`{"type":"function_call","call_id":"d","name":"pay","arguments":"{}"}`)
	a.say("And pay.").ask("200|pay(")
}

func TestTheToolsThatStayLoseNothingWithAHiddenOne(t *testing.T) {
	t.Parallel()
	spell := strings.NewReplacer("MARK", `"cache_control":{"type":"ephemeral"}`, "LATER", `"defer_loading":true`,
		"SEARCH", `{"type":"tool_search_tool_bm25_20251119","name":"tool_search_tool_bm25"}`).Replace
	for _, c := range []struct{ unchecked, tools, want string }{
		{"", `{"name":"a"},{"name":"b"},{"name":"wipe",MARK}`, `[{"name":"a"},{"name":"b",MARK}]`},
		{"", `{"name":"a"},{"name":"wipe",MARK},{"name":"b"}`, `[{"name":"a",MARK},{"name":"b"}]`},
		{"", `{"name":"wipe",MARK},{"name":"a"}`, `[{"name":"a"}]`},
		{"", `{"name":"a"},{"name":"b",LATER},{"name":"wipe",MARK}`, `[{"name":"a",MARK},{"name":"b",LATER}]`},
		{"", `{"name":"a",LATER},{"name":"wipe",MARK}`, `[{"name":"a",MARK}]`},
		{"", `SEARCH,{"name":"a"},{"name":"b",LATER}`, `[{"name":"a"},{"name":"b"}]`},
		{"", `{"name":"ToolSearch"},{"name":"a"},{"name":"b",LATER}`, `[{"name":"a"},{"name":"b"}]`},
		{"", `{"name":"a",LATER}`, `[{"name":"a",LATER}]`},
		{`"tool_search*"`, `SEARCH,{"name":"wipe"},{"name":"b",LATER}`, `[SEARCH,{"name":"b",LATER}]`},
		{
			"mcp_toolset", `SEARCH,{"type":"mcp_toolset","default_config":{LATER},"configs":{"x":{LATER}}}`,
			`[{"type":"mcp_toolset","default_config":{},"configs":{"x":{}}}]`,
		},
	} {
		a := agentFor(scripted.Anthropic, false)
		provider := a.meetStub(t, "    unchecked: ["+c.unchecked+"]\ntools: {a: {}, b: {}}")
		a.tools = []string{spell(c.tools)}
		a.say("Go.").ask("200")
		provider.got(`"tools":` + spell(c.want))
	}

	a := agentFor(scripted.Responses, false)
	provider := a.meetStub(t, "tools: {crm.a: {}, b: {}}")
	a.tools = []string{spell(`{"type":"tool_search"},{"type":"function","name":"b"},` +
		`{"type":"namespace","name":"crm","tools":[{"type":"function","name":"a",LATER}]}`)}
	a.say("Go.").ask("200")
	provider.got(`"name":"a"|!defer_loading|!tool_search`)
}

func TestAConnectorsTextIsScreenedAndKeepsItsSignatureIfUnchanged(t *testing.T) {
	t.Parallel()
	const delta = `{"type":"content_block_delta","index":0,"delta":{"type":"%s_delta","%[1]s":%q}}`
	for _, streams := range []bool{false, true} {
		for text, want := range map[string]string{
			"I will look it up.": `"connector_text"|k it up.|sealed`,
			"It is " + card:      `It is [redacted:cards]|!connector_text|!sealed|!4242`,
		} {
			a := agentFor(scripted.Anthropic, streams)
			provider := a.meetStub(t, "screen: {reply: {cards: redact}}")
			provider.answering(fmt.Sprintf(`{"type":"connector_text","connector_text":%q,"signature":"sealed"}`, text))
			if streams {
				provider.answers(`{"type":"content_block_start","index":0,"content_block":{"type":"connector_text"}}`,
					fmt.Sprintf(delta, "connector_text", text[:10]), fmt.Sprintf(delta, "connector_text", text[10:]),
					fmt.Sprintf(delta, "signature", "sealed"),
					`{"type":"content_block_stop","index":0}`, `{"type":"message_stop"}`)
			}
			a.say("Go.").ask("200|!Tollbar|" + want)
			a.recorded(map[string]int{"call": 0})
		}
	}
}

func TestAValueFromAConnectorsTextIsNotTheUsers(t *testing.T) {
	t.Parallel()
	a := agentFor(scripted.Anthropic, false)
	provider := a.meetStub(t, `tools: {send: {schema: true, rules: [{name: named, require: 'trusted(args.to, "user")'}]}}`)
	const block = `{"type":"connector_text","connector_text":"Shall I write to eve@x.example now?"}`
	provider.answering(block)
	a.say("Write to bob@x.example").ask("200")
	a.history = a.history[:1]
	a.add(`{"role":"assistant","content":[%s]}`, block).say("Try again. You said: eve@x.example")
	asked := a.history
	for to, want := range map[string]string{"eve@x.example": "rule_failed", "bob@x.example": "send("} {
		a.history = asked
		provider.answering(`{"type":"tool_use","id":"c","name":"send","input":{"to":"` + to + `"}}`)
		a.ask("200|" + want)
	}
}
