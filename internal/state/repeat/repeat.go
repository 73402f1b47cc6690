// Package repeat keeps the answers to events that have an idempotency key, so that a retry gets the same one.
// It also keeps the nonces of allowed calls, so that a replay is refused.
package repeat

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/permits"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// repeats holds the answers to events that have an idempotency key, by repeatKey, and the nonces that are used.
var repeats = store.Table[Entry]{Name: "repeats", Expires: expiryOf}

func expiryOf(r Entry) time.Time {
	if r.IsNonce {
		return r.Time.Add(nonceTime)
	}
	return r.Time.Add(repeatTime)
}

// repeatTime is how long such a key is remembered, at least.
const repeatTime = 24 * time.Hour

// ErrRepeated is what the second of two events with one key gets from Keep.
var ErrRepeated = errors.New("an event with this idempotency key has been answered")

// Answer is what a repeated event gets.
type Answer struct {
	Decision event.Decision `json:"decision"`
	// Claims are signed again for each repeat. That is the same permit, and the state never holds it.
	Claims *permits.Claims `json:"claims,omitempty"`
}

// Entry is what is stored for one key.
type Entry struct {
	User   string    `json:"user,omitempty"`
	Digest string    `json:"digest"` // shows whether a later event is the same one
	Time   time.Time `json:"time"`
	// Sealed is the answer, encrypted: it has unmasked arguments and results. The key comes from the event itself, so
	// only who repeats the event can open it. The embedded answer then has only the record's number. In an entry
	// with nothing sealed, it is whole.
	Sealed []byte `json:"sealed,omitempty"`
	Answer
	// Given says that a repeat may have signed the permit, so the call cannot be taken back.
	Given bool `json:"given,omitempty"`
	// IsNonce says that the entry stands for a used nonce, and has no answer.
	IsNonce bool `json:"isNonce,omitempty"`
}

// derive returns a value for one purpose that cannot be worked out without the event and its key.
func derive(once *event.Once, purpose string) []byte {
	mac := hmac.New(sha256.New, []byte(once.Digest))
	mac.Write([]byte(purpose + "\n" + once.Key))
	return mac.Sum(nil)
}

func answerCipher(once *event.Once) (cipher.AEAD, error) {
	block, err := aes.NewCipher(derive(once, "seal"))
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// seal stores the answer to an event.
func (r *Entry) seal(once *event.Once, a Answer) error {
	aead, err := answerCipher(once)
	if err != nil {
		return err
	}
	plain, err := strictjson.Marshal(a)
	if err != nil {
		return err
	}
	r.Digest, r.Sealed = hex.EncodeToString(derive(once, "match")), aead.Seal(nil, nil, plain, nil)
	r.Answer = Answer{Decision: event.Decision{Record: a.Decision.Record}}
	return nil
}

// IsFor reports whether the entry answers this event, and not another that had its key.
func (r *Entry) IsFor(once *event.Once) bool {
	if r.Sealed == nil {
		return r.Digest == once.Digest
	}
	return r.Digest == hex.EncodeToString(derive(once, "match"))
}

// Open decrypts the answer, for the event that it is for.
func (r *Entry) Open(once *event.Once) (a Answer, err error) {
	if r.Sealed == nil {
		return r.Answer, nil
	}
	aead, err := answerCipher(once)
	if err != nil {
		return a, err
	}
	plain, err := aead.Open(nil, nil, r.Sealed, nil)
	if err != nil {
		return a, fmt.Errorf("the stored answer to an idempotency key is damaged: %w", err)
	}
	err = strictjson.Unmarshal(plain, &a)
	return a, err
}

func repeatKey(e *event.Event) string {
	return store.Digest([]any{e.Caller.Agent, e.Caller.User, e.Host.Once.Key})
}

// Keep stores the answer to an event that has a key. It is part of the transaction that decides, so that of two events
// with one key only one commits. With a nil decision it only checks that.
func Keep(tx store.Tx, e *event.Event, d *event.Decision, claims *permits.Claims) error {
	if e.Host.Once == nil {
		return nil
	}
	if _, found, err := repeats.Get(tx, "", repeatKey(e)); err != nil {
		return err
	} else if found {
		return ErrRepeated
	}
	if d == nil {
		return nil
	}
	r := Entry{User: e.Caller.User, Time: tx.Now().UTC()}
	if err := r.seal(e.Host.Once, Answer{*d, claims}); err != nil {
		return err
	}
	return repeats.Put(tx, "", repeatKey(e), r)
}

// Forget deletes the answer to a call, and reports whether the call can be taken back.
func Forget(tx store.Tx, e *event.Event) (bool, error) {
	if e.Host.Once == nil {
		return true, nil
	}
	if r, _, err := repeats.Get(tx, "", repeatKey(e)); r.Given || err != nil {
		return false, err
	}
	return true, repeats.Delete(tx, "", repeatKey(e))
}

// Find returns the entry that has an event's idempotency key.
func Find(r store.Reader, e *event.Event) (entry Entry, found bool, err error) {
	return repeats.Get(r, "", repeatKey(e))
}

// MarkGiven stores that a repeat of the event has been given the answer.
func (r *Entry) MarkGiven(tx store.Tx, e *event.Event) error {
	r.Given = true
	return repeats.Put(tx, "", repeatKey(e), *r)
}

// Replace gives later repeats of an event another answer.
func Replace(tx store.Tx, e *event.Event, d *event.Decision) error {
	r, found, err := Find(tx, e)
	if !found { // its user has been erased meanwhile
		return err
	}
	if err := r.seal(e.Host.Once, Answer{Decision: *d}); err != nil {
		return err
	}
	return repeats.Put(tx, "", repeatKey(e), r)
}

// Sweep deletes the answers that are too old to be asked for again.
func Sweep(ctx context.Context, s store.Store) error { return repeats.Sweep(ctx, s, nil) }

// EraseUser deletes the answers to a user's events.
func EraseUser(ctx context.Context, s store.Store, user string) error {
	return repeats.DeleteWhere(ctx, s, func(r Entry) bool { return r.User == user })
}
