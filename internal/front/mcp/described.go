package mcp

import (
	"cmp"

	"github.com/tollbar/tollbar/internal/event"
)

// described returns what logs and spans say of a client's request.
func (m *message) described() *event.MCPRequest {
	id := m.id
	if m.sentID != nil {
		id = m.sentID
	}
	return &event.MCPRequest{
		Method: m.method, ID: id, OverHTTP: m.from.headers != nil,
		Version: cmp.Or(m.version(), m.from.headers.Get(versionHeader)),
	}
}

// overMCP returns the host of an event that is no request of its own.
func overMCP() event.Host { return event.Host{MCP: new(event.MCPRequest)} }
