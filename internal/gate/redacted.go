package gate

import (
	"fmt"
	"slices"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/session"
	"github.com/tollbar/tollbar/internal/state/store"
)

// This file keeps a model from writing a redaction's placeholder over the value that it stands for.

// redactionRule is the name of the built-in rule, in decisions and in requests for approval.
const redactionRule = "redaction-mark"

// noteRedacted remembers which placeholders a screening has given to a session's model.
func (g *Gate) noteRedacted(tx store.Tx, e *event.Event, screening screened) error {
	return session.NoteRedacted(tx, e, screening.redacted, g.Policy.SessionExpiry)
}

// findRedactions looks for placeholders in the arguments as the model wrote them, since the gate's own redaction of
// arguments is meant to run.
func (c *call) findRedactions() error {
	c.redactions = c.gate.screen.RedactionsIn(c.sentArgs)
	return nil
}

// checkRedactions asks about a call that brings back a placeholder which its session was given.
// It is part of the transaction.
func (c *call) checkRedactions(s *session.Session) {
	i := slices.IndexFunc(c.redactions, func(detector string) bool { return slices.Contains(s.Redacted, detector) })
	if i < 0 {
		return
	}
	placeholder := "[redacted:" + c.redactions[i] + "]"
	message := fmt.Sprintf("The arguments have %s, which only stands for a hidden value, "+
		"and could be written over the real one. "+
		"A call that leaves that part alone needs no approval for this.", placeholder)
	c.hold(redactionRule, message, "this session was shown "+placeholder)
}
