package mcpsession

import (
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/state/keys"
)

// Bounds on the messages that wait in one session.
const (
	MaxMessageBytes = 1 << 20 // of all together
	maxMessages     = 64
	messageTime     = time.Minute
)

// Message is one that a replica has been given, and that only another can deliver.
type Message struct {
	Number      int64           `json:"number"`
	Time        time.Time       `json:"time"`
	IsForClient bool            `json:"forClient,omitempty"` // or else it is from the client
	Line        keys.Ciphertext `json:"line"`
}

// Send adds a message. It drops the oldest ones that leave it no room.
func (s *Session) Send(line keys.Ciphertext, isForClient bool) {
	s.LastMessage++
	s.Messages = append(s.Messages, Message{Number: s.LastMessage, Time: s.Seen, IsForClient: isForClient, Line: line})
	size := 0
	for _, m := range s.Messages {
		size += len(m.Line.Data)
	}
	for len(s.Messages) > maxMessages || len(s.Messages) > 1 && size > MaxMessageBytes {
		size -= len(s.Messages[0].Line.Data)
		s.Messages = s.Messages[1:]
	}
}

// Take removes the messages that have these numbers, and returns them.
func (s *Session) Take(numbers []int64) (taken []Message) {
	s.Messages = slices.DeleteFunc(s.Messages, func(m Message) bool {
		isTaken := slices.Contains(numbers, m.Number)
		if isTaken {
			taken = append(taken, m)
		}
		return isTaken
	})
	return taken
}

func (s *Session) dropOldMessages() {
	s.Messages = slices.DeleteFunc(s.Messages, func(m Message) bool { return s.Seen.Sub(m.Time) > messageTime })
}
