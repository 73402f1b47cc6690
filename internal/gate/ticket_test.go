package gate

import (
	"testing"

	"github.com/tollbar/tollbar/internal/event"
)

const ticketed = `
screen: {result: {cards: redact}}
facts: {order: {from: look}}
tools:
  look: {schema: true}
  read: {schema: true}
  pay: {schema: true, limits: [{name: once, max: 1, release: on-error}]}`

func (f *fixture) carry(tool string, ticket *event.Ticket) event.Decision {
	return f.Handle(f.t.Context(), &event.Event{Type: event.Call, Tool: tool, Ticket: ticket})
}

func TestOnlyAnUneventfulResultGoesAheadOfItsRecord(t *testing.T) {
	f := newFixture(t, ticketed)
	for _, c := range []struct {
		tool, text    string
		failed, ahead bool
	}{
		{"read", "fine", false, true},
		{"read", "4242 4242 4242 4242", false, false},
		{"look", "a fact", false, false},
		{"pay", "declined", true, false},
		{"pay", "paid", false, true}, // the failure gave the charge back
	} {
		ahead := false
		ticket := &event.Ticket{Deliver: func() { ahead = true }}
		call := f.carry(c.tool, ticket)
		outcome := &event.Event{Type: event.Result, Text: c.text, Failed: c.failed, Ticket: ticket}
		d := f.Handle(t.Context(), outcome)
		if !call.Allowed() || !d.Allowed() || d.Record != call.Record+1 || ahead != c.ahead {
			t.Errorf("%+v: %s, then %s as record %d, ahead: %v", c, summary(call), summary(d), d.Record, ahead)
		}
		if again := f.Handle(t.Context(), outcome); again.Allowed() {
			t.Errorf("%+v: the result counted twice", c)
		}
	}
	refused := new(event.Ticket)
	if d := f.carry("pay", refused); d.Allowed() || refused.Call != nil {
		t.Errorf("over the limit: %s, with %v open", summary(d), refused.Call)
	}
}
