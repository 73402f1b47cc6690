package server

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/scripted"
	"github.com/tollbar/tollbar/internal/text/rawjson"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

func TestOnlyThePatchToolIsJudgedOfCustomTools(t *testing.T) {
	t.Parallel()
	const policy = `
tools: {"*": {schema: true, rules: [{name: kept, require: '!args.input.contains("Delete")'}]}}`
	for _, streams := range []bool{false, true} {
		a := agentFor(scripted.Responses, streams)
		a.retries = 1
		a.play(t, policy, calling("apply_patch", "*** Begin Patch Delete"), calling("apply_patch", "*** Begin Patch Add"),
			calling("exec", "*** Begin Patch Run"))
		a.tools = []string{`{"type":"custom","name":"apply_patch"}`, `{"type":"custom","name":"exec"}`}
		a.say("Go.").ask(`200|"input":"*** Begin Patch Add"|recovered|!Delete`)
		a.sent(`{"type":"custom","name":"apply_patch"}|custom_tool_call_output|rule_failed|!"exec"`)
		a.ask("200|only whole function calls|!Patch Run")
	}
}

func TestACompactionGivesOnlyThePatchesThatTheClientSent(t *testing.T) {
	t.Parallel()
	const (
		patch  = `{"type":"custom_tool_call","call_id":%q,"name":"apply_patch","input":%q}`
		result = `{"type":"custom_tool_call_output","call_id":%q,"output":"Done."}`
	)
	ran := func(id, input string) string { return fmt.Sprintf(patch+","+result, id, input, id) }
	a := agentFor(scripted.Responses, false)
	provider := a.meetStub(t, `tools: {apply_patch: {schema: true, rules: [{name: never, require: "false"}]}}`)
	a.tools = []string{`{"type":"custom","name":"apply_patch"}`}
	provider.answering(fmt.Sprintf(patch, "c", "Refused"))
	answer := a.say("Go.").ask("200|Tollbar stopped").raw
	notice := rawjson.Items(strictjson.Members([]byte(strings.TrimPrefix(answer, "200 "))).Get("output"))[0]
	a.history[1] = string(notice) // with its id, by which the gate puts the call back
	a.history = append(a.history, ran("d", "Kept"), ran("e", "Original"))
	a.path = "responses/compact"
	provider.answering(ran("c", "Refused") + "," + ran("d", "Kept") + "," + ran("e", "Changed"))
	a.ask("200|" + ran("d", "Kept") + `|!"call_id":"c"|!Changed`)
	provider.got(`"input":"Refused"`)
}
