// Package session keeps what each session has said, called and learned.
package session

import (
	"cmp"
	"errors"
	"net/url"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/store"
)

// Key returns what an event's session is stored under. It includes the caller, so two callers with one session id share
// nothing.
func Key(e *event.Event) string {
	return store.Digest([]any{e.Caller.Agent, e.Caller.User, e.Session})
}

// sessions is by Key. Most other tables of this package belong to it.
var sessions = store.Table[Session]{
	Name: "sessions", Expires: func(s Session) time.Time { return IdleAt(s.Seen, s.Expiry) },
}

// part is a value that a session has one of. The string is its id in the table `session_parts`.
type part[T any] string

func (part[T]) table() store.Table[T] {
	return store.Table[T]{Name: "session_parts", Parent: sessions.Name}
}

func (p part[T]) Get(r store.Reader, key string) (T, bool, error) {
	return p.table().Get(r, key, string(p))
}

func (p part[T]) Put(tx store.Tx, key string, value T) error {
	return p.table().Put(tx, key, string(p), value)
}

// IdleAt returns when something that was last seen at a time has expired.
// That time may be a tenth of the expiry behind.
func IdleAt(seen time.Time, expiry time.Duration) time.Time {
	expiry = cmp.Or(expiry, policy.DefaultSessionExpiry)
	return seen.Add(expiry).Add(expiry / 10) // their sum could overflow
}

// ErrStale says that what an event was judged by changed before its commit, so it must be judged again.
var ErrStale = errors.New("the session kept changing while the event was decided")

// Session is what is kept of one conversation, beside its facts, its trust and its open calls.
type Session struct {
	key string

	Agent string    `json:"agent,omitempty"`
	User  string    `json:"user,omitempty"`
	ID    string    `json:"id"`
	Seen  time.Time `json:"seen"`
	// Version goes up when the prompt, a fact or what is trusted changes.
	Version int64            `json:"version,omitempty"`
	Calls   int64            `json:"calls,omitempty"`  // that were allowed
	Called  map[string]int64 `json:"called,omitempty"` // likewise, of its first tools

	First  int64 `json:"first,omitempty"`  // the record of the first of them
	Voided int64 `json:"voided,omitempty"` // calls that were allowed, but did not run

	Root string `json:"root,omitempty"` // of its project, once a policy has needed it
	// CredentialMatches counts its searches that have matched a value in a credential file.
	CredentialMatches int `json:"credentialMatches,omitempty"`

	// Expiry is the longest session_expiry of the policies that have used it.
	Expiry time.Duration `json:"expiry,omitempty"`

	Holds       []Hold           `json:"holds,omitempty"`
	Paused      []Spent          `json:"paused,omitempty"`
	Changes     []openChange     `json:"changes,omitempty"`
	StaleBefore map[string]int64 `json:"staleBefore,omitempty"` // by fact: what calls before this record gave is stale
	// MayHaveMore has a record for each fact. A call before that record may have added a key.
	MayHaveMore map[string]int64 `json:"mayHaveMore,omitempty"`
	Redacted    []string         `json:"redacted,omitempty"` // the detectors whose marks the model has been given

	FactBytes int `json:"factBytes,omitempty"`
	Vouched   int `json:"vouched,omitempty"`
	Sightings int `json:"sightings,omitempty"`

	NoteBytes    int   `json:"noteBytes,omitempty"`    // the size of its notes
	NotesLost    bool  `json:"notesLost,omitempty"`    // some did not fit
	HasRead      bool  `json:"hasRead,omitempty"`      // one of them is of a result
	OpeningCalls int64 `json:"openingCalls,omitempty"` // how many calls were noted before that

	Said       int64 `json:"said,omitempty"`       // bytes ever added to its userWords
	ModelBytes int   `json:"modelBytes,omitempty"` // the size of its modelTexts
}

// ID is what expressions see as session.id.
func ID(e *event.Event) string {
	return url.PathEscape(e.Caller.Agent) + "/" + url.PathEscape(e.Caller.User) + "/" + e.Session
}

// Load returns an event's session, which is empty if it is new.
func Load(r store.Reader, e *event.Event) (*Session, error) {
	key := Key(e)
	s, _, err := sessions.Get(r, "", key)
	s.key = key
	return &s, err
}

// Save stores the session, as seen now.
func (s *Session) Save(tx store.Tx, e *event.Event) error {
	s.Agent, s.User, s.ID, s.Seen = e.Caller.Agent, e.Caller.User, e.Session, tx.Now().UTC()
	return sessions.Put(tx, "", s.key, *s)
}

// LastCall returns the number of the latest allowed call. That of a voided call is not used again.
func (s *Session) LastCall() int64 { return s.Calls + s.Voided }

// Made reports whether a call is one of this session's. A call that is kept in a ticket outlasts
// a session that is erased or expires, and a new session may then have the same name.
func (s *Session) Made(call OpenCall) bool { return s.Calls > 0 && s.First <= call.Record }

// KeepFor makes the session last at least so long when idle, whichever gate sweeps the state.
// It reports whether that is longer than before.
func (s *Session) KeepFor(expiry time.Duration) bool {
	if s.Expiry == 0 && !s.Seen.IsZero() { // nothing says which policy started it
		expiry = max(expiry, policy.DefaultSessionExpiry)
	}
	isLonger := expiry > s.Expiry
	s.Expiry = max(s.Expiry, expiry)
	return isLonger
}

// Touch notes a new prompt. Calls that have read the session's prompt or facts then decide again.
func Touch(tx store.Tx, e *event.Event, expiry time.Duration) error {
	s, err := Load(tx, e)
	if err != nil {
		return err
	}
	s.Version++
	s.endBatch()
	s.KeepFor(expiry)
	return s.Save(tx, e)
}

// NoteRedacted remembers the detectors whose marks a session's model has been given.
func NoteRedacted(tx store.Tx, e *event.Event, detectors []string, expiry time.Duration) error {
	if len(detectors) == 0 {
		return nil
	}
	s, err := Load(tx, e)
	if err != nil {
		return err
	}
	s.Redacted = append(s.Redacted, detectors...)
	slices.Sort(s.Redacted)
	s.Redacted = slices.Compact(s.Redacted)
	s.KeepFor(expiry)
	return s.Save(tx, e)
}
