//go:build unix

package parity

import (
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// Each request goes to a server that has just started, and no token or header names a session.
func TestAnyReplicaTellsConversationsApart(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	for database, newState := range databases {
		t.Run(database, func(t *testing.T) {
			t.Parallel()
			s, format := newSite(t, newState(t)), chat{}
			model := s.startProvider()
			token := strings.TrimSpace(string(s.run("", "tokens", "create", "--agent", "support", "--user", "ann", "--grant", "refund")))
			try := func(c call, exchange ...string) call {
				model.willCall(format, c)
				survivor, _ := format.read(s, s.post(s.serve(model.url)+"/models/scripted/"+format.path(), token, format.request(exchange...)))
				return survivor
			}
			own := format.exchange(try(call{tool: "verify_order", arguments: `{"order_id":"0"}`}))
			other := format.exchange(try(call{tool: "save_note", arguments: "{}"}))
			refund := call{tool: "issue_refund", arguments: `{"order_id":"0","amount":1}`}
			if try(refund, own).tool == "" {
				t.Error("the conversation lost the order that it verified")
			}
			if try(refund, other).tool != "" {
				t.Error("another conversation had that order")
			}
		})
	}
}
