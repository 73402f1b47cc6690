package session

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/check/address"
	"github.com/tollbar/tollbar/internal/check/origin"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/store"
)

// notes holds what the built-in rule `origin` knows of a session's calls and results, oldest first.
var notes = store.Table[*origin.Note]{Name: "origin_notes", Parent: sessions.Name}

// MaxNoteBytes bounds a session's notes. Past it, any value may have been in a result.
const MaxNoteBytes = 8 << 20

// AddNote stores a note, which may be nil. The caller saves the session.
//
// It leaves the session's Version alone: the model wrote each call that is being judged before it could read this.
func (s *Session) AddNote(tx store.Tx, e *event.Event, n *origin.Note) (err error) {
	if n == nil {
		return nil
	}
	if n.IsResult() {
		err = s.endOpening(tx, e)
	} else if !s.HasRead {
		s.OpeningCalls++
	}
	if e.Host.SeesNoPrompt {
		n.At = tx.Now().UnixNano()
	}
	size := n.Size()
	if s.NotesLost || s.NoteBytes+size > MaxNoteBytes {
		s.NotesLost = true // later notes go too, since one of a result relies on those of the calls before it
		return err
	}
	s.NoteBytes += size
	return errors.Join(err, notes.Put(tx, s.key, fmt.Sprintf("%08d", s.NoteBytes), n))
}

// NoteRead stores the note of something that the model has read, and saves the session.
func NoteRead(tx store.Tx, e *event.Event, n *origin.Note, expiry time.Duration) error {
	if n == nil {
		return nil
	}
	s, err := Load(tx, e)
	if err != nil {
		return err
	}
	s.KeepFor(expiry)
	return errors.Join(s.AddNote(tx, e, n), s.Save(tx, e))
}

// IsOpening reports that the user's words are unknown, and that nothing else can have reached the model yet.
// A call that was allowed under a policy without origins has no note, so its result may have.
func (s *Session) IsOpening(e *event.Event) bool {
	return e.Host.SeesNoPrompt && s.Said == 0 && !s.HasRead && s.LastCall() <= s.OpeningCalls
}

// A client that connects again gets a new session, but its model still knows what it read. So where no prompt is seen,
// the sessions that have lately read something are listed for their caller.
const (
	readers     part[[]string] = "readers" // sessions' keys, oldest first
	maxReaders                 = 32
	readersLast                = time.Hour
)

// callerOf returns the event of the session that stands for a caller.
func callerOf(e *event.Event) *event.Event {
	return &event.Event{Caller: e.Caller, Session: "\x00connections"}
}

func (s *Session) endOpening(tx store.Tx, e *event.Event) error {
	hadRead := s.HasRead
	s.HasRead = true
	if hadRead || !e.Host.SeesNoPrompt {
		return nil
	}
	all := callerOf(e)
	owner, err := Load(tx, all)
	keys, _, readErr := readers.Get(tx, owner.key)
	keys = append(keys[max(len(keys)-maxReaders+1, 0):], s.key)
	owner.KeepFor(s.Expiry)
	return errors.Join(err, readErr, readers.Put(tx, owner.key, keys), owner.Save(tx, all))
}

// PlanNote makes the reads of AddNote.
func PlanNote(tx store.Tx, e *event.Event) {
	if s, err := Load(tx, e); err == nil {
		_ = s.endOpening(tx, e)
	}
}

// ReadHistory returns a session's notes, with those of its caller's latest connections. A call's commit does not
// check them again, since the model wrote the call before it could read a later result.
func (s *Session) ReadHistory(r store.Reader, e *event.Event) (h *origin.History, err error) {
	h = &origin.History{Incomplete: s.NotesLost}
	if h.Notes, err = readNotes(r, s); err != nil || !e.Host.SeesNoPrompt {
		return h, err
	}
	keys, _, err := readers.Get(r, Key(callerOf(e)))
	room := MaxNoteBytes
	for _, key := range slices.Backward(keys) {
		earlier, _, readErr := sessions.Get(r, "", key)
		earlier.key, err = key, errors.Join(err, readErr)
		if key == s.key || r.Now().Sub(earlier.Seen) > readersLast || earlier.NoteBytes > room {
			continue
		}
		room -= earlier.NoteBytes
		theirs, readErr := readNotes(r, &earlier)
		h.Earlier, err = append(theirs, h.Earlier...), errors.Join(err, readErr)
	}
	return h, err
}

func readNotes(r store.Reader, s *Session) (all []*origin.Note, err error) {
	if s.NoteBytes == 0 {
		return nil, nil
	}
	err = notes.Each(r, s.key, "", func(_ string, n *origin.Note) bool {
		all = append(all, n)
		return true
	})
	return all, err
}

// UserText returns the user's words that the session keeps.
func (t *Trust) UserText() (string, error) {
	said, _, err := userWords.Get(t.state, Key(t.event))
	return said, err
}

// NamesSite reports whether the user wrote a link on a site, which is given by its origin.SiteKey.
func (t *Trust) NamesSite(site string) (bool, error) {
	if t.links == nil {
		said, err := t.UserText()
		if err != nil {
			return false, err
		}
		t.links = map[string][]string{}
		for _, span := range address.FindURLs(said) {
			link := strings.Clone(said[span.Start:span.End])
			t.links[origin.SiteKey(link)] = append(t.links[origin.SiteKey(link)], link)
		}
	}
	const mostAsked = 8
	links := t.links[site]
	for _, link := range links[:min(len(links), mostAsked)] {
		if isUsers, err := t.Has(link, FromUser); isUsers || err != nil {
			return isUsers, err
		}
	}
	return false, nil
}
