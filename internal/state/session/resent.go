package session

import (
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/store"
)

// This file serves hosts that send a conversation's whole history with every turn.

var (
	// withheld holds the results that their schema stopped, by digest.
	withheld = store.Table[string]{Name: "withheld_results", Parent: sessions.Name}
	// memos are kept by the digest of a caller and a name.
	memos = store.Table[memo]{Name: "memos", Expires: func(m memo) time.Time { return IdleAt(m.Time, m.Expiry) }}
)

// marks identifies the prompts that a session has had.
const marks part[[]string] = "mark"

// maxMarks is how many of a session's prompts are known when they come again.
const maxMarks = 1000

// Marks returns those of the prompts that have been decided in an event's session, the latest last.
func Marks(r store.Reader, e *event.Event) ([]string, error) {
	known, _, err := marks.Get(r, Key(e))
	return known, err
}

// NoteMark remembers a prompt's mark. The session must be saved too, since the marks are deleted with it.
func NoteMark(tx store.Tx, e *event.Event) error {
	if e.Host.Mark == "" {
		return nil
	}
	known, _, err := marks.Get(tx, Key(e))
	known = append(slices.DeleteFunc(known, func(mark string) bool { return mark == e.Host.Mark }), e.Host.Mark)
	return errors.Join(err, marks.Put(tx, Key(e), known[max(len(known)-maxMarks, 0):]))
}

func resultKey(e Pairing) string { return store.Digest([]any{e.key, string(e.Whole)}) }

// NoteWithheld remembers a resent result that its schema stopped.
func NoteWithheld(tx store.Tx, e Pairing, d *event.Decision) error {
	if !e.Host.Resends || d.Reason != event.ResultInvalid {
		return nil
	}
	return withheld.Put(tx, e.session, resultKey(e), d.Message)
}

// Withheld returns the message with which a result was withheld, if it was.
func Withheld(r store.Reader, e *event.Event) (message string, found bool, err error) {
	return withheld.Get(r, Key(e), resultKey(PairingOf(e)))
}

type memo struct {
	User   string          `json:"user,omitempty"`
	Time   time.Time       `json:"time"`
	Value  json.RawMessage `json:"value"`
	Expiry time.Duration   `json:"expiry,omitempty"` // as a session's
}

func memoKey(c *event.Caller, name string) string { return store.Digest([]any{c.Agent, c.User, name}) }

// KeepMemo stores a front's note on a caller's conversation, until it has been idle for so long.
func KeepMemo(tx store.Tx, c *event.Caller, name string, value json.RawMessage, expiry time.Duration) error {
	return memos.Put(tx, "", memoKey(c, name), memo{c.User, tx.Now().UTC(), value, expiry})
}

// Memo returns the value of a note, or nil.
func Memo(r store.Reader, c *event.Caller, name string) (json.RawMessage, error) {
	m, _, err := memos.Get(r, "", memoKey(c, name))
	return m.Value, err
}
