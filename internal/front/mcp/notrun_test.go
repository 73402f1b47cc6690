package mcp

import (
	"fmt"
	"testing"

	"github.com/tollbar/tollbar/internal/admin"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func failing(id int, failure string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"error":%s}`, id, failure)
}

const openLink = `{"code":-32042,"message":"Open this.","data":{"elicitations":[{"mode":"url","url":"https://a.example/"}]}}`

func TestACallThatDidNotRunLeavesNothingThatBlocksItsRepeat(t *testing.T) {
	for name, tool := range map[string]string{
		"a charge": `{limits: [{name: once, max: 1}]}`,
		"a count":  `{rules: [{name: first, require: "session.called('pay') == 0"}]}`,
		"a mark":   `{marks: {paid: {for: 1h}}, rules: [{name: first, require: "!marked('paid')"}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			s := listed(t, "tools: {pay: "+tool+"}")
			for id, reply := range []string{
				failing(0, openLink), string(unsentLine([]byte("1"), internalError, "it is down")), failing(2, openLink),
				failing(3, `{"code":-32603,"message":"It broke.","tollbar/unsent":"a guess"}`),
			} {
				s.client.say(call(id, "pay", `{}`))
				s.server.hears(`"pay"`)
				s.server.say(reply)
				s.client.hears(`"error"`, "!"+unsentProof())
			}
			s.client.say(call(4, "pay", `{}`))
			s.client.hears(refused)
		})
	}
}

func TestACallThatDidNotRunLeavesAnEarlierMark(t *testing.T) {
	s := listed(t, `tools: {pay: {marks: {paid: {for: 1h}}}, erase: {rules: [{name: wait, require: "!marked('paid')"}]}}`)
	s.client.say(call(1, "pay", `{}`))
	s.server.answers(done)
	s.client.hears("done")
	s.client.say(call(2, "pay", `{}`))
	s.server.hears(`"pay"`)
	s.server.say(failing(2, openLink))
	s.client.hearsExactly(failing(2, openLink))
	s.client.say(call(3, "erase", `{}`))
	s.client.hears(refused)
}

func TestACallThatDidNotRunSpendsNoApproval(t *testing.T) {
	s := listed(t, "tools: {pay: {ask: true}}")
	s.client.say(call(1, "pay", `{}`))
	s.client.hears(refused)
	operator := admin.Of(s.gate, "")
	pending, err := operator.Approvals(t.Context(), false)
	testkit.Check(t, err)
	_, err = operator.Answer(t.Context(), pending[0].ID, approval.Approved, "")
	testkit.Check(t, err)
	s.client.say(call(2, "pay", `{}`))
	s.server.hears(`"id":2`)
	s.server.say(failing(2, openLink))
	s.client.hears("-32042")
	s.client.say(call(3, "pay", `{}`))
	s.server.answers(done, `"id":3`)
	s.client.hears("done")
	s.client.say(call(4, "pay", `{}`))
	s.client.hears(refused)
}

func TestAServerThatHasAPermitCannotUndoItsCall(t *testing.T) {
	s := listed(t, "tools: {pay: {permit: true, limits: [{name: once, max: 1}]}}")
	for id, reply := range []string{string(unsentLine([]byte("0"), internalError, "it is down")), failing(1, openLink)} {
		s.client.say(call(id, "pay", `{}`))
		s.server.hears(permitKey)
		s.server.say(reply)
		s.client.hears(`"error"`)
	}
	s.client.say(call(2, "pay", `{}`))
	s.client.hears(refused, "limit_exceeded")
}
