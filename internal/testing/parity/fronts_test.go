//go:build unix

package parity

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/tollbar/tollbar"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/postgres"
)

// verdict is as a decision and a record both spell it.
type verdict struct{ Decision, Reason, Rule string }

// effect is what the agent's side saw of a call.
type effect struct {
	ran     string   // the arguments that the tool got, or "" if it did not run
	told    string   // what the model read instead
	verdict *verdict // nil where the front has no place for one
	// isUnreadable says that the arguments broke the whole answer of a model, so the gate saw no call.
	isUnreadable bool
}

// A front sets itself up on a site, and then holds conversations. It runs each call that it is allowed to, and reports the result.
type front func(*site) (begin func(conversation) (perform func(call) effect, end func()))

var fronts = map[string]front{
	"library": library, "check": check, "http": eventsOverHTTP, "mcp": mcpOverStdio, "hook": claudeHook,
	"model-chat": modelProxy(chat{}), "model-anthropic": modelProxy(anthropic{}),
	"model-responses": modelProxy(responses{}), "model-gemini": modelProxy(gemini{}),
	"mcp-http": mcpOverHTTP, "typescript": typeScript,
}

func library(s *site) func(conversation) (func(call) effect, func()) {
	g, err := tollbar.Open(policyFile, tollbar.WithState(s.state), tollbar.WithKeyDir(s.keyDir), postgres.Enable())
	testkit.Check(s, err)
	s.Cleanup(func() { g.Close() })
	return func(in conversation) (func(call) effect, func()) {
		caller := tollbar.Caller{Agent: "support", User: in.user, Grants: []string{in.grant}, Session: in.session}
		return func(c call) effect {
			d := g.Check(s.Context(), tollbar.Call{Caller: caller, Tool: c.tool, Arguments: []byte(c.arguments)})
			e := effect{verdict: &verdict{string(d.Verdict), d.Reason, d.Rule}}
			if d.Allowed() {
				e.ran = string(d.Arguments)
				testkit.Check(s, g.Report(s.Context(), d, json.RawMessage(result(d.Arguments)), nil).Err())
			} else {
				e.told = d.Err().Error()
			}
			return e
		}, func() {}
	}
}

// member writes a call's arguments into an object, unless it has none.
func (c call) member(name string) string {
	if c.arguments == "" {
		return ""
	}
	return fmt.Sprintf(",%q:%s", name, c.arguments)
}

func (s *site) performEvents(send func(string) []byte) func(call) effect {
	return func(c call) effect {
		d := decode[event.Decision](s, send(fmt.Sprintf(`{"id":%q,"tool":%s%s}`, c.id, quote(c.tool), c.member("arguments"))))
		e := effect{ran: string(d.Arguments), verdict: &verdict{string(d.Verdict), string(d.Reason), d.Rule}}
		if d.Allowed() {
			send(fmt.Sprintf(`{"type":"result","id":%q,"result":%s}`, c.id, result(d.Arguments)))
		} else {
			e.told = d.Explain()
		}
		return e
	}
}

func check(s *site) func(conversation) (func(call) effect, func()) {
	return func(in conversation) (func(call) effect, func()) {
		process := s.start(append([]string{"check"}, in.flags()...)...)
		return s.performEvents(process.ask), process.end
	}
}

func (s *site) post(url, token, body string) []byte {
	answer := testkit.Request(http.DefaultClient, http.MethodPost, url, token, body)
	text, isOK := strings.CutPrefix(answer, "200 ")
	if !isOK {
		s.Fatalf("%s\ngot %s", body, answer)
	}
	return []byte(text)
}

func eventsOverHTTP(s *site) func(conversation) (func(call) effect, func()) {
	url := s.serve("http://model.example") + "/v1/events" // no model is called
	return func(in conversation) (func(call) effect, func()) {
		token := s.token(in)
		return s.performEvents(func(body string) []byte { return s.post(url, token, body) }), func() {}
	}
}

// claudeHook does as Claude Code does: the tool runs unless the hook objects, and its user says no to every question.
func claudeHook(s *site) func(conversation) (func(call) effect, func()) {
	return func(in conversation) (func(call) effect, func()) {
		send := func(name string, c call, more string) []byte {
			text := fmt.Sprintf(`{"hook_event_name":%q,"session_id":%q,"tool_use_id":%q,"tool_name":%s%s%s}`, name, in.session, c.id, quote(c.tool), c.member("tool_input"), more)
			return s.run(text, append([]string{"hook", "claude-code", "--timeout", "5m"}, in.flags()...)...)
		}
		return func(c call) effect {
			if out := send("PreToolUse", c, ""); len(out) > 0 {
				answer := decode[struct {
					HookSpecificOutput struct {
						PermissionDecision, PermissionDecisionReason string
						UpdatedInput                                 json.RawMessage
					}
				}](s, out).HookSpecificOutput
				if answer.PermissionDecision != "" {
					return effect{told: answer.PermissionDecisionReason}
				}
				c.arguments = string(answer.UpdatedInput)
			}
			if c.tool != "save_note" { // whose result nothing reads, and each event costs a process
				send("PostToolUse", c, `,"tool_response":`+result([]byte(c.arguments)))
			}
			return effect{ran: c.arguments}
		}, func() {}
	}
}
