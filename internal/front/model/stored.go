package model

import (
	"cmp"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"net/http"
	"strings"

	"github.com/tollbar/tollbar/internal/check/screen"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// All callers share the provider's key, and with it whatever the provider stores. So the gate notes which caller
// was given each id, and what a request that continues from there needs.

// thread is what the gate keeps under the id or token from which a provider can go on with a conversation.
type thread struct {
	Session       string `json:"session"`
	UnsentResults []raw  `json:"owed,omitempty"`   // the results of refused calls, which the provider waits for
	Tools         string `json:"tools,omitempty"`  // names the note with the tools that the stored history declares
	StoredAs      string `json:"as,omitempty"`     // the id of its last round, if the client has that of the first
	Sealed        []byte `json:"sealed,omitempty"` // a pausedReply
}

// loadNote reads one of the caller's notes.
func (t *turn) loadNote(name string, into any) (found bool, err error) {
	kept, err := t.gate.Kept(t.r.Context(), &t.caller, name)
	if kept == nil {
		return false, err
	}
	return true, strictjson.Unmarshal(kept, into)
}

// note adds to what storeNotes will store.
func (t *turn) note(name string, value any) {
	t.notes = append(t.notes, gate.Note{Caller: t.caller, Name: name, Value: encode(value)})
}

// storeNotes stores the notes. It must come before the client is given what they are about.
func (t *turn) storeNotes() {
	if t.broken == nil && t.notes != nil {
		t.broken = t.gate.Keep(context.WithoutCancel(t.r.Context()), t.notes...)
	}
	t.notes = nil
}

// revise stores changes to the caller's notes at once, in one transaction.
func (t *turn) revise(ctx context.Context, revisions ...gate.Note) error {
	for i := range revisions {
		revisions[i].Caller = t.caller
	}
	return t.gate.Keep(ctx, revisions...)
}

func errNotTheCallers(field string) error {
	return web.Fail(http.StatusBadRequest,
		"%s is not one that this caller got through the gate, or it is too old; send the whole history instead", field)
}

// continueThread loads the session, the unsent results and the tools of a stored conversation, which a field names.
func (t *turn) continueThread(field, name string) (previous thread, err error) {
	found, err := t.loadNote(name, &previous)
	if err != nil {
		return previous, err
	}
	if !found {
		return previous, errNotTheCallers(field)
	}
	t.session, t.storedAs = cmp.Or(t.session, previous.Session), cmp.Or(t.storedAs, previous.StoredAs)
	t.unsentResults = append(t.unsentResults, previous.UnsentResults...)
	if previous.Tools != "" {
		_, err = t.loadNote(previous.Tools, &t.inherited)
	}
	return previous, err
}

// noteThread notes what a later request needs to continue from this answer.
func (t *turn) noteThread(name string) { t.noteThreadAs(name, "") }

// noteJoinedThread notes that a stream of several rounds, which has the first one's id, continues from the last.
func (t *turn) noteJoinedThread(prefix string) {
	if t.earlier != nil {
		t.noteThreadAs(prefix+t.earlier[0].id, t.round.id)
	}
}

func (t *turn) noteThreadAs(name, storedAs string) {
	next := thread{Session: t.session, UnsentResults: t.unsentResults, StoredAs: storedAs}
	if lasting := t.listing.lasting; lasting != nil {
		next.Tools = "tools " + strictjson.Digest(string(encode(lasting))) // one copy serves every turn
		t.note(next.Tools, lasting)
	}
	for _, text := range t.newPrompts { // a compaction may bring them back
		t.grant(promptID(text))
	}
	t.note(name, next)
}

// grant notes that the caller was given an id, for checkGranted.
func (t *turn) grant(id string) {
	if id != "" {
		t.note("id "+id, true)
	}
}

// checkGranted refuses an id that the caller was not given. Using one makes it last longer.
func (t *turn) checkGranted(field, id string) error {
	found, err := t.loadNote("id "+id, new(bool))
	if err != nil {
		return err
	}
	if !found {
		return errNotTheCallers(field)
	}
	t.grant(id)
	return nil
}

// reserve notes that the caller was given an id, for checkNotReserved. It is for the kinds of id that a caller may also
// have from elsewhere.
func (t *turn) reserve(id string) {
	if id != "" {
		t.grant(id)
		t.notes = append(t.notes, gate.Note{Name: "reserved " + id, Value: raw("true")})
	}
}

// checkNotReserved refuses an id that only other callers were given.
func (t *turn) checkNotReserved(field, id string) error {
	if id == "" {
		return nil
	}
	isOwn, err := t.loadNote("id "+id, new(bool))
	if err != nil || isOwn {
		return err
	}
	reserved, err := t.gate.Kept(t.r.Context(), new(event.Caller), "reserved "+id)
	if reserved != nil {
		return errNotTheCallers(field)
	}
	return err
}

// pausedReply is how far the screening of a reply had got when the provider gave a token to continue it with.
// It may hold half a secret, so it is stored under a key that comes from the token, which the state does not have.
type pausedReply struct {
	screen.Position
	Denied bool `json:"denied,omitempty"`
}

// plainToken gives a token one spelling, since clients decode its base64 and encode it again.
var plainToken = strings.NewReplacer("-", "+", "_", "/", "=", "")

func tokenCipher(token string) (cipher.AEAD, error) {
	key, err := hkdf.Key(sha256.New, []byte(token), nil, "tollbar paused reply", 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// notePaused notes a screener's position, so that a request with this token can go on from there.
func (t *turn) notePaused(token string, v *textScreener) {
	token = plainToken.Replace(token)
	sealer, err := tokenCipher(token)
	if err != nil {
		t.broken = err
		return
	}
	t.note("continuation "+token, thread{Session: t.session, Sealed: sealer.Seal(nil, nil, encode(v.position()), nil)})
}

// resumePaused makes the answer's first text go on from the one that a token continues.
func (t *turn) resumePaused(field, token string) error {
	token = plainToken.Replace(token)
	previous, err := t.continueThread(field, "continuation "+token)
	if err != nil {
		return err
	}
	sealer, err := tokenCipher(token)
	if err != nil {
		return err
	}
	paused, err := sealer.Open(nil, nil, previous.Sealed, nil)
	if err != nil {
		return err
	}
	t.resumed = new(pausedReply)
	return strictjson.Unmarshal(paused, t.resumed)
}
