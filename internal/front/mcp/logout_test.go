package mcp

import (
	"testing"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/credential"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestACallThatRunsAtALogoutEndsAndStaysCharged(t *testing.T) {
	overBothTransports(t, func(t *testing.T, u *restartable) {
		g := gateInMemory(t, "tools: {confirm: {limits: [{name: once, max: 1}]}}")
		vault, owner := credential.Vault{Ring: g.State()}, credential.Owner{User: "u", URL: u.URL}
		signIn := func() { testkit.Check(t, vault.SignIn(t.Context(), owner, credential.Tokens{Access: "a"})) }
		signIn()
		c := clientOfGate(t, g, policy.Server{URL: u.URL, Auth: &policy.Auth{Kind: policy.OAuth}})
		c.next(`"serverInfo"`)
		c.say(string(initialized))
		c.say(call(5, "confirm", `{}`))
		question := members([]byte(c.next("Sure?"))).ID()

		_, err := vault.SignOut(t.Context(), owner)
		testkit.Check(t, err)
		c.say(response(string(question), `{"action":"decline"}`)) // this server takes it with no token
		if u.isOld {
			c.next(`"id":5`, `"error"`, "its user has signed out")
		} else {
			c.next(`"id":5`, "the user said decline")
		}

		signIn()
		c.asks("tools/call", `{"name":"confirm","arguments":{}}`, "limit_exceeded")
		c.asks("ping", `{}`, `"result"`)
		u.wantRuns(t, "tools/call", 1)
	})
}
