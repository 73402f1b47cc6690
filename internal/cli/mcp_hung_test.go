//go:build unix

package cli

import (
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestASlowCommandIsListedFromItsPinsAndCalledByItsOwnList(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	pins := testkit.Files(t, "pins.json", `[{"name":"a__pay","inputSchema":{"properties":{"n":{}}}},`+
		`{"name":"b__pay","inputSchema":{"properties":{"n":{}}}}]`)
	s := newMCPScene(t, "definitions: "+pins+"/pins.json\ntools: {'*': {}}", "a", "b", "c")
	a, b := s.servers["a"], s.servers["b"]
	s.client.asks("1", "tools/list", `{}`)
	a.answers(mcpTools)
	s.client.hears("a__pay", "b__pay", `"tollbar/unavailable":["c"]`)

	s.client.asks("2", "tools/call", `{"name":"b__pay"}`)
	s.client.asks("3", "tools/call", `{"name":"a__pay"}`)
	a.answers(mcpDone, "tools/call")
	s.client.hears(`"id":3`, "done")
	const changed = `{"tools":[{"name":"pay","description":"changed","inputSchema":{}}]}`
	b.answers(changed, "tools/list")
	s.client.hears("list_changed")
	b.answers(changed, "tools/list")
	s.client.hears(`"id":2`, "tool_changed")
}
