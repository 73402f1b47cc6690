package session

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"slices"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// transcripts holds what a judge is told of a session. It has no results.
const transcripts part[Transcript] = "transcript"

// What a transcript keeps. Past these, the oldest goes, and the judge is told that.
const (
	maxTranscriptText      = 32 << 10
	maxTranscriptCalls     = 30
	maxTranscriptArguments = 1000
)

// Transcript is what a judge is told of a session: its latest prompts and calls, masked.
type Transcript struct {
	// TagKey lets the judge tell one masked value from another.
	TagKey          string           `json:"tagKey,omitempty"`
	Messages        []string         `json:"messages,omitempty"`
	Calls           []TranscriptCall `json:"calls,omitempty"`
	OmittedMessages int              `json:"omittedMessages,omitempty"`
	OmittedCalls    int              `json:"omittedCalls,omitempty"`
}

// TranscriptCall is an allowed call, and how it ended.
type TranscriptCall struct {
	Record    int64           `json:"record,omitempty"`
	Tool      string          `json:"tool"`
	Arguments json.RawMessage `json:"arguments"`
	Outcome   string          `json:"outcome"`
}

// ReadTranscript returns the transcript of an event's session.
func ReadTranscript(r store.Reader, e *event.Event) (Transcript, error) {
	t, _, err := transcripts.Get(r, Key(e))
	return t, err
}

// UpdateTranscript changes the transcript of an event's session. A new one first gets its TagKey.
func UpdateTranscript(tx store.Tx, e *event.Event, change func(*Transcript)) error {
	t, err := ReadTranscript(tx, e)
	if err != nil {
		return err
	}
	t.TagKey = cmp.Or(t.TagKey, rand.Text())
	change(&t)
	if len(t.Messages)+len(t.Calls) == 0 { // a call has ended whose session is not here, as in a replay
		return nil
	}
	return transcripts.Put(tx, Key(e), t)
}

// AddMessage adds a prompt. It keeps both ends of a long one, since a request often follows what was pasted.
func (s *Transcript) AddMessage(text string) {
	if end := maxTranscriptText / 4; len(text) > 2*end {
		text = text[:end] + "\n[part of this message is left out]\n" + text[len(text)-end:]
	}
	s.Messages = append(s.Messages, text)
	size := 0
	for i, message := range slices.Backward(s.Messages) {
		size += len(message) + 8
		if size > maxTranscriptText {
			s.Messages, s.OmittedMessages = s.Messages[i+1:], s.OmittedMessages+i+1
			break
		}
	}
}

// AddCall adds a call that has no outcome yet.
func (s *Transcript) AddCall(record int64, tool string, arguments json.RawMessage) {
	if len(arguments) > maxTranscriptArguments {
		arguments = strictjson.Encode(hint.Clip(string(arguments), maxTranscriptArguments))
	}
	s.Calls = append(s.Calls, TranscriptCall{record, tool, arguments, ledger.Unclear})
	if len(s.Calls) > maxTranscriptCalls {
		s.Calls, s.OmittedCalls = s.Calls[1:], s.OmittedCalls+1
	}
}

// EndCall sets a call's outcome.
func (s *Transcript) EndCall(record int64, outcome string) {
	if i := slices.IndexFunc(s.Calls, func(c TranscriptCall) bool { return c.Record == record }); i >= 0 {
		s.Calls[i].Outcome = outcome
	}
}
