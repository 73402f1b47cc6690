// Package ledger writes and reads the records of what a gate decided.
package ledger

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/tollbar/tollbar/internal/check/strictjson"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/store"
)

const saltSize = 16

// Header is the part of a record that never changes. It says nothing about a person.
type Header struct {
	Number   int64         `json:"record"`
	Time     time.Time     `json:"time"`
	Type     string        `json:"type"` // an event's type, or an operator's action
	Agent    string        `json:"agent,omitempty"`
	Tool     string        `json:"tool,omitempty"`
	Decision event.Verdict `json:"decision,omitempty"`
	Reason   event.Reason  `json:"reason,omitempty"`
	Rule     string        `json:"rule,omitempty"`
	DryRun   event.Verdict `json:"dryRun,omitempty"`
	About    int64         `json:"about,omitempty"` // the record of the call that this follows from
	Policy   string        `json:"policy,omitempty"`
	Body     string        `json:"body"` // SHA-256 of the salt, then the body
}

// Body is the part of a record that can be erased.
type Body struct {
	User    string          `json:"user,omitempty"`
	Grants  []string        `json:"grants,omitempty"`
	Claims  map[string]any  `json:"claims,omitempty"`
	Session string          `json:"session,omitempty"`
	ID      json.RawMessage `json:"id,omitempty"`

	Cwd       string          `json:"cwd,omitempty"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
	Read      *Read           `json:"read,omitempty"`
	Text      string          `json:"text,omitempty"`
	Outcome   string          `json:"outcome,omitempty"`

	Message     string             `json:"message,omitempty"`
	Evaluations []event.Evaluation `json:"evaluations,omitempty"`
	Checked     []event.Check      `json:"checked,omitempty"`
	Charges     []Charge           `json:"charges,omitempty"`
	Released    []Charge           `json:"released,omitempty"`
	Approval    string             `json:"approval,omitempty"`
	Pinned      map[string]string  `json:"pinned,omitempty"` // digests, by tool
	Operator    string             `json:"operator,omitempty"`
}

// Read is what a call's rules read beyond the call itself.
type Read struct {
	Facts  []Fact              `json:"facts,omitempty"`
	Keys   map[string][]string `json:"keys,omitempty"` // of each fact that was iterated
	Prompt *string             `json:"prompt,omitempty"`
	Called map[string]int64    `json:"called,omitempty"`
}

// Fact is one lookup.
type Fact struct {
	Name  string `json:"name"`
	Key   string `json:"key"`
	Found bool   `json:"found"`
	Value any    `json:"value,omitempty"`
}

// Charge is an amount on one counter of a limit.
type Charge struct {
	Limit   string      `json:"limit"`
	Counter string      `json:"counter"`
	Amount  json.Number `json:"amount"`
}

// Append adds a record, and returns its number.
func Append(tx store.Tx, header Header, body Body) (int64, error) {
	number, err := tx.NextRecord()
	if err != nil {
		return 0, err
	}
	r := store.Record{Number: number, Salt: make([]byte, saltSize)}
	rand.Read(r.Salt)
	if r.Body, err = strictjson.Marshal(body); err != nil {
		return 0, err
	}
	header.Number, header.Time, header.Body = number, tx.Now().UTC(), digest(r)
	if r.Header, err = strictjson.Marshal(header); err != nil {
		return 0, err
	}
	return number, tx.Append(r)
}

// Open decodes a record, and checks that the body is the one that its header names.
func Open(r store.Record) (header Header, body Body, err error) {
	err = errors.Join(strictjson.Unmarshal(r.Header, &header), strictjson.Unmarshal(r.Body, &body))
	if err == nil && header.Body != digest(r) {
		err = errors.New("its body has changed")
	}
	if err != nil {
		return header, body, fmt.Errorf("record %d: %w", r.Number, err)
	}
	return header, body, nil
}

// The salt keeps an erased body from being guessed from its digest.
func digest(r store.Record) string {
	h := sha256.New()
	h.Write(r.Salt)
	h.Write(r.Body)
	return hex.EncodeToString(h.Sum(nil))
}
