package gate

import (
	"encoding/json"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/state/mcpsession"
	"github.com/tollbar/tollbar/internal/state/session"
)

// MCPSessions returns where the MCP front keeps what other replicas need of its sessions.
func (g *Gate) MCPSessions() mcpsession.Store { return mcpsession.Of(g.keys) }

// StoredTicket is a ticket in a form that can be encoded, so that another process can report its call's result.
type StoredTicket struct {
	Call       session.OpenCall `json:"call"`
	Definition json.RawMessage  `json:"definition,omitempty"`
}

// StoreTicket returns the stored form of an open call's ticket.
func StoreTicket(t *event.Ticket) (stored StoredTicket) {
	stored.Call, _ = t.Call.(session.OpenCall)
	if stored.Call.Definition != nil {
		stored.Definition = stored.Call.Definition.Raw
	}
	return stored
}

// Ticket undoes StoreTicket. The call can no longer be voided.
func (s StoredTicket) Ticket() (t *event.Ticket, err error) {
	if s.Definition != nil {
		s.Call.Definition, err = tooldef.Parse(s.Definition)
	}
	return &event.Ticket{Call: s.Call}, err
}
