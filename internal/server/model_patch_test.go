package server

import (
	"testing"

	"github.com/tollbar/tollbar/internal/testing/scripted"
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
