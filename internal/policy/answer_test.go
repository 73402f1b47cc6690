package policy

import (
	"testing"

	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestAToolThatRunsIsNoAnswer(t *testing.T) {
	_, err := load(t, "tools: {json: {answer: true, effect: write}}")
	testkit.Refused(t, err, "runs nothing")
	p, err := load(t, `tools: {"*": {effect: write}, json: {answer: true}}`)
	testkit.Check(t, err)
	for key, want := range map[string]bool{"parameters": true, "inputSchema": false} {
		d, err := tooldef.Parse([]byte(`{"name":"json","` + key + `":{"type":"object"}}`))
		testkit.Check(t, err)
		tool := p.Tool("json", d)
		if tool.IsAnswer != want || tool.Effect.IsJudged() == want || p.Covers(nil, d) != want {
			t.Errorf("with %s, it is %+v", key, tool)
		}
	}
	if p.HookedTool("json", nil).IsAnswer || p.Tool("final_result", nil).IsAnswer {
		t.Error("a host's tool, or a name alone, counts as an answer")
	}
}

func TestAGlobOfAnswersLeavesOutAToolWithAnEffectOfItsOwn(t *testing.T) {
	p, err := load(t, `tools: {"final_*": {answer: true}, final_pay: {effect: critical}}`)
	testkit.Check(t, err)
	for name, want := range map[string]bool{"final_result": true, "final_pay": false} {
		if p.Tool(name, nil).IsAnswer != want {
			t.Errorf("%s is %+v", name, p.Tool(name, nil))
		}
	}
	_, err = load(t, `tools: {"*": {answer: true}}`)
	testkit.Refused(t, err, "every tool")
}
