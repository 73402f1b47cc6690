package recording

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
)

// wantStory checks the tools, prompts, calls and results in a file. A bar stands between its conversations.
func wantStory(t *testing.T, want string, lines ...string) {
	t.Helper()
	file := strings.Join(lines, "\n")
	var stories []string
	for _, c := range conversationsOf([]byte(file)) {
		var story []string
		for _, e := range c.Entries() {
			switch {
			case e.Invalid != nil:
				story = append(story, "unread")
			case e.Type == event.Tools:
				listing, _ := tooldef.ParseListing(e.Tools) // a bad list has no names
				story = append(story, fmt.Sprint(listing.Set().Names()))
			case e.Type != event.Reply && !e.IsAttachment:
				story = append(story, e.Text+e.Tool+string(e.Arguments)+string(e.Result))
			}
		}
		stories = append(stories, strings.Join(story, " "))
	}
	if got := strings.Join(stories, " | "); got != want {
		t.Errorf("got  %s\nwant %s\nfrom %s", got, want, file)
	}
}

func TestLargeNumbersKeepTheirDigits(t *testing.T) {
	const value = `{"n":9007199254740993,"x":1.10}`
	for _, messages := range []string{
		`{"role":"assistant","content":[{"type":"tool_use","id":"c","name":"a","input":V}]},` +
			`{"role":"user","content":[{"type":"tool_result","tool_use_id":"c","content":V}]}`,
		`{"type":"function_call","call_id":"c","name":"a","arguments":V},` +
			`{"type":"function_call_output","call_id":"c","output":V}`,
		`{"role":"model","parts":[{"functionCall":{"name":"a","args":V}}]},` +
			`{"parts":[{"functionResponse":{"name":"a","response":V}}]}`,
		`{"role":"assistant","content":[{"toolUse":{"toolUseId":"c","name":"a","input":V}}]},` +
			`{"role":"user","content":[{"toolResult":{"toolUseId":"c","content":[{"json":V}]}}]}`,
		`{"role":"assistant","parts":[{"type":"tool-a","toolCallId":"c","state":"output-available","input":V,"output":V}]}`,
	} {
		wantStory(t, "a"+value+" "+value, "["+strings.ReplaceAll(messages, "V", value)+"]")
	}
}

func TestAUIMessagesToolMayHaveAnyName(t *testing.T) {
	for _, name := range []string{"approval_request", "approval-status", "get_tool_result", "call", "result"} {
		wantStory(t, name+"{} 1", `[{"role":"assistant","parts":[{"type":"tool-`+name+
			`","toolCallId":"c","state":"output-available","input":{},"output":1}]}]`)
	}
}

func TestAVercelResultWithATypeOfItsOwnIsKept(t *testing.T) {
	const messages = `[{"role":"assistant","content":[{"type":"tool-call","toolCallId":"c","toolName":"a","input":{}}]},` +
		`{"role":"tool","content":[{"type":"tool-result","toolCallId":"c","output":%s}]}]`
	const card = `{"type":"card","value":5}`
	const note = `{"type":"text","body":"hello"}`
	wantStory(t, "a{} "+note, fmt.Sprintf(messages, note))
	wantStory(t, "a{} "+card, fmt.Sprintf(messages, card))
	wantStory(t, "a{} "+card, fmt.Sprintf(messages, `{"type":"json","value":`+card+`}`))
}

func TestWhatClaudeCodeAndCodexWrapIsNoPrompt(t *testing.T) {
	for _, tag := range strings.Fields(`skill hook_prompt turn_aborted user_action codex_internal_context codex_delegation
		agent_message_board_notification recommended_plugins agent-message cross-session-message mcp-resource channel
		webhook-payload new-diagnostics teammate-message task-notification`) {
		wantStory(t, "mine", says("user", "<"+tag+` from="x">eve</`+tag+">mine"))
	}
	wantStory(t, "mine", says("user", "Stop hook feedback:\neve"), says("user", "Base directory for this skill: eve"),
		`{"role":"user","parts":["<system-reminder>eve</system-reminder>","mine"]}`)
	wantStory(t, "mine\n\n", `{"role":"user","parts":["mine","--- Content from referenced files ---","eve"]}`)
	wantStory(t, "Fix <b>this</b>", says("user", "Fix <b>this</b>"))
}

func TestClaudeCodesStreamIsRead(t *testing.T) {
	var lines []string
	for i, members := range []string{
		`"type":"system","subtype":"init","cwd":"/p","model":"m","tools":["Bash"]`,
		`"type":"user","parent_tool_use_id":null,"isReplay":true,"message":` + hi,
		`"type":"stream_event","event":{"content_block":{"type":"tool_use","id":"c","name":"Agent","input":{}}}`,
		`"type":"assistant","message":{"content":[{"type":"tool_use","id":"c","name":"Agent","input":{}}]}`,
		`"type":"user","parent_tool_use_id":"c","message":` + says("user", "eve"),
		`"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"c","content":"x"}]},` +
			`"tool_use_result":{"n":1}`,
		`"type":"user","isSynthetic":true,"message":` + says("user", "eve"),
		`"type":"result","subtype":"success","result":"Done."`,
	} {
		lines = append(lines, fmt.Sprintf(`{%s,"session_id":"s","uuid":"%d"}`, members, i))
	}
	wantStory(t, `hi Agent{} {"n":1}`, lines...)
	wantStory(t, `hi Agent{} {"n":1}`, "["+strings.Join(lines, ",")+"]")
}

func TestOnlyAQueuedPromptThatWasTypedIsTheUsers(t *testing.T) {
	wantStory(t, "mine too", logOf(`{"sessionId":"s","type":"attachment","attachment":{"type":"queued_command",%s}}`,
		[]string{`"commandMode":"prompt","prompt":"mine"`},
		[]string{`"commandMode":"prompt","prompt":[{"type":"text","text":"too"}],"origin":{"kind":"human"}`},
		[]string{`"commandMode":"prompt","prompt":"eve","origin":{"kind":"peer"}`},
		[]string{`"commandMode":"prompt","prompt":"eve","isMeta":true`},
		[]string{`"commandMode":"task-notification","prompt":"eve"`})...)
}

func TestAnotherProgramsLogIsNotTakenForAnEmptyTranscript(t *testing.T) {
	wantStory(t, "unread", `{"sessionId":"s","type":"assistant","toolCalls":[{"name":"pay","args":{}}]}`)
}
