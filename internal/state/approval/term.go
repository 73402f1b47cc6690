package approval

import (
	"errors"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

// longestTerm is the most that an approval can be remembered for.
const longestTerm = 365 * 24 * time.Hour

// Term says how long an approval is remembered. With the zero Term it is not.
type Term struct {
	isSession bool
	length    time.Duration
}

// ForSession lasts as long as the session that asked, and holds only there.
var ForSession = Term{isSession: true}

// ParseTerm reads "session", or a length of time as a policy writes it. It gives the zero Term for "".
func ParseTerm(text string) (Term, error) {
	text = strings.ToLower(strings.ReplaceAll(text, " ", ""))
	switch text {
	case "":
		return Term{}, nil
	case "session":
		return ForSession, nil
	}
	length, err := yamldoc.ParseDuration(text)
	if err != nil || length < time.Second || length > longestTerm {
		return Term{}, errors.New("write `session`, or a length of time from 1s to 365d, such as 30m, 8h or 7d")
	}
	return Term{length: length}, nil
}

// IsZero reports that nothing is to be remembered.
func (t Term) IsZero() bool { return t == Term{} }

// String returns the text that ParseTerm reads.
func (t Term) String() string {
	switch {
	case t.isSession:
		return "session"
	case t.IsZero():
		return ""
	}
	return hint.Duration(t.length)
}

// start returns an answer that holds for the term, from now, or nil for the zero Term. It names no rule yet.
func (t Term) start(id, by string, now time.Time) *ledger.Remembered {
	if t.IsZero() {
		return nil
	}
	answer := &ledger.Remembered{Approval: id, By: by, For: t.String()}
	if !t.isSession {
		answer.Until = now.Add(t.length).UTC()
	}
	return answer
}
