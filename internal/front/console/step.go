package console

import (
	"bytes"
	"encoding/json"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// step is one event of the playground, with its decision.
type step struct {
	*ledger.Record
	Line      int
	Explained explained
	// Changed is what the gate passes on in the event's place. It is nil if the event goes on as it came.
	Changed    json.RawMessage
	IsRedacted bool
}

// IsPlain reports whether the event went on as it came, with nothing noted.
func (s step) IsPlain() bool {
	return s.Decision == event.Allow && s.DryRun == "" && len(s.Detected) == 0 && s.Changed == nil
}

// compare notes how the gate has changed an event that it allows.
func (s *step) compare(e *event.Event, d *event.Decision) {
	if !d.Allowed() {
		return
	}
	var came, goes json.RawMessage
	switch {
	case e.Type == event.Call:
		came, goes = e.Arguments, d.Arguments
	case e.Type == event.Tools:
		came = e.Tools
		goes, _ = strictjson.Marshal(d.Tools) // each is checked JSON
	case d.Text != nil && *d.Text != e.Text:
		came, goes = strictjson.Encode(e.Text), strictjson.Encode(*d.Text)
	default:
		came, goes = e.Result, d.Result
	}
	if strictjson.IsAbsent(came) {
		came = json.RawMessage("{}")
	}
	if len(goes) == 0 || strictjson.IsAbsent(goes) || strictjson.Equal(came, goes) {
		return
	}
	placeholder := []byte("[redacted:")
	s.Changed, s.IsRedacted = goes, bytes.Count(goes, placeholder) > bytes.Count(came, placeholder)
}
