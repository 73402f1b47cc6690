package model

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/event/history"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// This file finds a request's session. Under each key of a turn, the gate notes the session in which the caller was
// given it. A key that comes up in a second session, as `call_0` does, belongs to none from then on.

// maxPastTurns is how far back a history is searched for a turn that the gate gave.
const maxPastTurns = 64

// conversation is what a request's history says of its session, and what the answer adds to that.
type conversation struct {
	pieces  []piece
	isNamed bool // by a header, a token or a stored conversation
	isNew   bool
	isTaken bool // its calls were made in some session, and each such session has gone on by another request
	// earlierPrompts is how many user messages precede the latest turn that was given in this session. If the session
	// has not had one of those, it was put there later, as a summary or from another conversation.
	earlierPrompts int
	foreign        []string // the keys of turns that the gate never gave, such as examples

	given     givenTurns
	notedSize int // of given, when it was last noted
}

// owners has a session for each of some keys: "" for one that belongs to none, and nil for one that is not known.
type owners []*string

func (o owners) first() string {
	for _, session := range o {
		if session != nil && *session != "" {
			return *session
		}
	}
	return ""
}

func (o owners) anyKnown() bool {
	return slices.ContainsFunc(o, func(session *string) bool { return session != nil })
}

func turnNote(key string) string { return "turn " + key }

func (t *turn) ownersOf(keys []string) (owners, error) {
	var names []string
	for _, key := range keys {
		names = append(names, turnNote(key))
	}
	values, err := t.gate.KeptTogether(t.r.Context(), &t.caller, names)
	found := make(owners, len(values))
	for i, value := range values {
		if session, isKnown := strictjson.String(value); isKnown {
			found[i] = &session
		}
	}
	return found, err
}

// findSession gives the request the session that its history continues, or a new one, unless it has named one.
func (t *turn) findSession(pieces []piece) error {
	c := &t.conversation
	*c = conversation{pieces: pieces, isNamed: t.session != "", given: givenTurns{}}
	turns := pastTurns(pieces)
	session, isLatestKnown, err := t.searchTurns(turns[:min(len(turns), maxPastTurns)])
	if err != nil || c.isNamed {
		return err
	}
	if session == "" {
		session, err = t.claimTwin(isLatestKnown)
	}
	if session != "" {
		c.foreign = nil
	}
	if session == "" && err == nil {
		session, err = t.summarisedSession(pieces)
	}
	if session == "" && err == nil && turns != nil && !isLatestKnown {
		session, err = t.firstPromptSession(pieces)
	}
	if session == "" && err == nil && c.isTaken && t.endpoint.action != counting {
		return errSessionTaken
	}
	c.isNew = session == ""
	t.session = cmp.Or(session, "model-"+strings.ToLower(rand.Text()))
	return err
}

// searchTurns returns the session of the latest turn that belongs to one, and whether the very latest was given in any.
// That one nearly always settles it, so the others are read apart.
func (t *turn) searchTurns(turns []pastTurn) (session string, isLatestKnown bool, err error) {
	c := &t.conversation
	latest := min(len(turns), 1)
	for n, batch := range [][]pastTurn{turns[:latest], turns[latest:]} {
		if len(batch) == 0 {
			break
		}
		var keys []string
		var starts []int // of each key's turn
		for _, past := range batch {
			for _, key := range partsOf(c.pieces[past.from:past.to]).keysAfter(lastInput(c.pieces[:past.from])) {
				keys, starts = append(keys, key), append(starts, past.from)
			}
		}
		found, err := t.ownersOf(keys)
		if err != nil {
			return "", false, err
		}
		isLatestKnown = isLatestKnown || n == 0 && found.anyKnown()
		for i, owner := range found {
			if owner == nil {
				c.foreign = append(c.foreign, keys[i])
			} else if *owner != "" {
				c.foreign = nil
				if !c.isNamed || *owner == t.session {
					c.earlierPrompts = countPrompts(c.pieces[:starts[i]])
				}
				return *owner, isLatestKnown, nil
			}
		}
	}
	return "", isLatestKnown, nil
}

func countPrompts(pieces []piece) (count int) {
	for _, p := range pieces {
		if p.Kind == history.Prompt {
			count++
		}
	}
	return count
}

// firstPromptSession returns the session that format 1 stored for a conversation, or "". It named that after the first
// prompt, and noted no turns.
func (t *turn) firstPromptSession(pieces []piece) (string, error) {
	first := ""
	if i := slices.IndexFunc(pieces, func(p piece) bool { return p.Kind == history.Prompt }); i >= 0 {
		first = pieces[i].Text
	}
	e := t.event(event.Prompt, "")
	e.Session = "model-" + strictjson.Digest(first)[:24]
	known, err := t.gate.SeenPrompts(t.r.Context(), e)
	if len(known) == 0 {
		return "", err
	}
	return e.Session, err
}

// give takes a whole answer or an event, before the client gets it.
func (t *turn) give(data object) {
	c := &t.conversation
	if c.given == nil {
		return
	}
	mayEnd := c.given.take(t.walker(), data)
	if mayEnd {
		t.noteGiven()
	}
}

// noteGiven notes the keys of what the client is given. It must come before the client has the answer's end, and
// happens even if the answer breaks off, since a client may keep what it got.
func (t *turn) noteGiven() {
	c := &t.conversation
	if c.given.size() == c.notedSize {
		return
	}
	c.notedSize = c.given.size()
	var revisions []gate.Note
	for _, key := range c.foreign {
		revisions = append(revisions, ownKey(key, ""))
	}
	_, to := newPieces(c.pieces)
	input := lastInput(c.pieces[:to])
	for _, parts := range c.given {
		_, weak := parts.keys()
		keys := append(parts.keysAfter(input), weak...)
		for _, key := range keys {
			revisions = append(revisions, ownKey(key, t.session))
		}
		if parts.calls == nil {
			revisions = append(revisions, t.ownLines(string(parts.end))...)
		}
	}
	if !c.isNamed {
		revisions = append(revisions, t.twinRevisions()...)
	}
	t.fail(t.revise(context.WithoutCancel(t.r.Context()), revisions...))
}

// ownKey gives a key to a session, or to none if another has had it.
func ownKey(key, session string) gate.Note {
	return gate.Note{Name: turnNote(key), Amend: func(old raw) raw {
		if owner, isKnown := strictjson.String(old); isKnown && owner != session {
			return encode("")
		}
		return encode(session)
	}}
}
