package mcp

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/event/wire"
	"github.com/tollbar/tollbar/internal/policy"
)

func TestTheSignInToolBehindAHub(t *testing.T) {
	m := &member{Server: policy.Server{Name: strings.Repeat("long", 15), Auth: &policy.Auth{Kind: policy.OAuth}}}
	p, name := &proxy{hub: new(hub)}, signInToolOf(m.Name)
	p.who = &requester{servers: map[string]policy.Server{m.Name: m.Server}}
	p.hub.joined.Store(&[]*member{m})
	if got := m.fullName(clientName(name)); got != name {
		t.Errorf("its shortened name leads to %q", got)
	}
	for own, isStandIn := range map[string]bool{"other": true, signInTool: false} {
		list := &toolList{items: []json.RawMessage{[]byte(`{"name":"` + own + `"}`)}}
		p.listed.Store(&lastListing{lists: map[string]*toolList{m.Name: list}})
		request := parseMessage(wire.Line{Data: []byte(call(1, name, `{}`))}, checked)
		if got := p.isSignInTool(request, name); got != isStandIn {
			t.Errorf("beside the server's own %s, the gate answers the call: %t", own, got)
		}
	}
}
