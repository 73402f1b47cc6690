package session

import (
	"slices"

	"github.com/tollbar/tollbar/internal/state/limit"
)

// maxPaused bounds a session's paused calls. One that is forgotten keeps all that it has spent.
const maxPaused = 32

// Spent is what an allowed call has used up, which its repeat may take over if the call's tool pauses itself.
type Spent struct {
	Invocation string            `json:"invocation"`
	Call       string            `json:"call"` // the digest of its caller, tool, folder and arguments
	Record     int64             `json:"record"`
	Charges    []limit.ChargeKey `json:"charges,omitempty"`
	Marks      []string          `json:"marks,omitempty"` // their digests
	Approval   string            `json:"approval,omitempty"`
	Cost       string            `json:"cost"`               // the digest of its counters, amounts and marks
	Restarts   int               `json:"restarts,omitempty"` // how many calls have had its place before it
}

// AddPaused notes a call whose tool has paused itself. The caller saves the session.
func (s *Session) AddPaused(call Spent) {
	s.Paused = append(s.Paused[max(len(s.Paused)-maxPaused+1, 0):], call)
}

// FindPaused returns the oldest paused call that has an invocation and a digest, or nil.
func (s *Session) FindPaused(invocation, digest string) *Spent {
	i := slices.IndexFunc(s.Paused, func(call Spent) bool {
		return call.Invocation == invocation && call.Call == digest
	})
	if i < 0 {
		return nil
	}
	return new(s.Paused[i])
}

// RemovePaused forgets the paused call that has a record, and reports whether there was one. The caller saves the
// session.
func (s *Session) RemovePaused(record int64) bool {
	before := len(s.Paused)
	s.Paused = slices.DeleteFunc(s.Paused, func(call Spent) bool { return call.Record == record })
	return len(s.Paused) < before
}
