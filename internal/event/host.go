package event

import "encoding/json"

// Host says what the sender of an event can do, and has what the gate needs to make use of that. The zero value is a
// program that sends each event once, pairs a result with its call by ID, and does all that a decision says.
type Host struct {
	// Hook names the coding agent whose hook reports the event.
	// Such a host sends no schemas, and may deliver a call twice.
	Hook string

	// Root is the project's folder, if the host is confined to one.
	// Otherwise a session's first `cwd` says where that is.
	Root string
	// IsHidden, if set, reports whether that confinement keeps the host from reading a file.
	IsHidden func(path string) bool

	CanAsk         bool // it can ask its own user, and doing so allows nothing that it would refuse
	CannotRewrite  bool // it passes on only what it sent
	CannotWithhold bool // the model sees the result whatever the answer, so screening is a dry run

	// SeesNoPrompt is set by a front that never sees the user's words, and reports all else that reaches the model.
	SeesNoPrompt bool

	// Resends is set if the host sends a conversation's whole history with each turn.
	Resends bool
	Mark    string // names a prompt in that history, so that it is known when it comes again
	Interim bool   // a result there is of a tool that is still at work, so its call stays open. Timeout is set too

	// UsersWords is what the user wrote of a prompt, and Added is what their agent put beside that, such as a file.
	// If Added is empty, all of the prompt is the user's.
	UsersWords, Added string

	MCP *MCPRequest // set if the event came over MCP

	Ticket *Ticket // set if the host holds the open call itself
	Once   *Once   // set if the host may retry the event
}

// IsObserver reports that the host only sees calls and results go by. It may lack their ids and structured content,
// report a result twice, or report one of a call that was changed after it was judged.
func (h *Host) IsObserver() bool { return h.Hook != "" || h.Resends }

// MCPRequest describes the request behind an event, for its log line and its span. It is empty for an event that is
// no request of its own.
type MCPRequest struct {
	Method   string
	ID       json.RawMessage
	Version  string // of the protocol, if the request names it
	OverHTTP bool
}

// Ticket holds an open call for a front that carries the call to its tool, and reports one result for it.
// The two events share it, so the state need not pair them.
type Ticket struct {
	Call      any // the gate's, from an allow until the result
	Allowance any // likewise, for taking the allow back
	// Repeats is an open call that its server has declined.
	// The gate voids that call if it allows this one in its place.
	Repeats *Event
}

// Once identifies an event that may be sent again, and must then get the same answer.
type Once struct {
	Key    string
	Digest string // of all that was sent
}
