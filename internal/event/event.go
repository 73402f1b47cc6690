// Package event holds what a host tells the gate and what the gate answers.
package event

import "encoding/json"

// Type says what happened in a conversation.
type Type string

// The types of event.
const (
	Call   Type = "call"
	Result Type = "result"
	Prompt Type = "prompt"
	Reply  Type = "reply"
	Tools  Type = "tools"
	// Run is how a host writes a Call that has Run set.
	Run Type = "run"
	// Confirm is the answer of a call's own user to a request for approval.
	Confirm Type = "confirm"
	// MCP is the type of record that a use of MCP's resources, prompts, sampling or roots leaves. No host sends it.
	MCP Type = "mcp"
)

// Caller is who acts. It comes from the host, never from the model.
type Caller struct {
	Agent  string         `json:"agent,omitempty"`
	User   string         `json:"user,omitempty"`
	Grants []string       `json:"grants,omitempty"`
	Claims map[string]any `json:"claims,omitempty"`
}

// Event is one step of a conversation. JSON stays as it was sent, so that the
// bytes that the gate judges are the bytes that it passes on.
type Event struct {
	Type    Type
	ID      json.RawMessage // a JSON string or number that pairs a result with its call
	Caller  Caller
	Session string
	Host    Host

	// A call.
	Tool      string
	Arguments json.RawMessage // empty when the call has none
	Defaults  json.RawMessage // an object, with what the tool would use for the arguments that the call leaves out
	Cwd       string
	Nonce     string // of one caller's calls that have it, only one is allowed
	Run       bool   // the gate is to run it in the tool's sandbox, and answer with the result
	// Invocation is a framework's own id for a call whose tool may pause. It is the same when the tool starts again.
	Invocation string

	// A result. It has Result, Text or both.
	Result  json.RawMessage
	Failed  bool
	Timeout bool            // nobody knows whether the tool did its work
	Sandbox json.RawMessage // what the gate ran the call under, if it did
	// Restarted says that the tool failed only to wait for a person, and may be called again from its start.
	Restarted bool
	// Whole is the message that has them, if the model will see more than they hold. Unpack takes them out of it again.
	Whole  json.RawMessage
	Unpack func(whole json.RawMessage) (result json.RawMessage, text string)

	Text  string          // a prompt, a reply, or a result's text
	Tools json.RawMessage // a complete list of definitions

	// A confirmation. Its note is the Text.
	Approval string
	Approved bool
	Remember string // "session" or a length of time, if the approval is for later calls too

	Traceparent string // if the event itself has one

	// Invalid is why the event could not be read. The gate denies and records it.
	Invalid error
}

// StringID returns s as an event's ID.
func StringID(s string) json.RawMessage {
	id, _ := json.Marshal(s) // a string always encodes
	return id
}
