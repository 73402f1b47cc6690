// Package ledger keeps the record of what a gate decided, and proves it. The
// records' headers are the leaves of an RFC 6962 Merkle tree, whose root is
// signed in C2SP checkpoints.
package ledger

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/tollbar/tollbar/internal/check/judge"
	"github.com/tollbar/tollbar/internal/check/origin"
	"github.com/tollbar/tollbar/internal/check/shape"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/permits"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

const (
	saltSize = 16
	pageSize = 512
)

// The types of record, beside those of events and an approver's answers.
const (
	PolicyLoaded = "policy"
	Voided       = "voided" // an allow whose call did not run
	Released     = "released"
	Pinned       = "pinned"
	KeyAdded     = "key-added"
	KeyRevoked   = "key-revoked"
	Erased       = "erased"
	Frozen       = "frozen"
	Unfrozen     = "unfrozen"
	TokenCreated = "token-created"
	TokenRevoked = "token-revoked"
	Held         = "held"     // a session, by a finding
	Revealed     = "revealed" // the exact text of a request for approval
	SetBack      = "clock-set-back"
	Connect      = "connect" // a connection that the proxy of `tollbar run` refused

	SignedIn  = "signed-in" // a user, to an upstream server
	SignedOut = "signed-out"

	RestoreAccepted = "restore-accepted"
)

// How a call ended, as the record of its result says.
const (
	Succeeded = "succeeded"
	Failed    = "failed"
	Unclear   = "unknown"
)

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
	Outcome  string        `json:"outcome,omitempty"`
	Permit   *Permit       `json:"permit,omitempty"`
	Key      *Key          `json:"key,omitempty"`
	Erases   []Span        `json:"erases,omitempty"`
	Prunes   *Span         `json:"prunes,omitempty"`
	Policy   string        `json:"policy,omitempty"`
	Digest   string        `json:"digest"` // SHA-256 of the salt, then the body
}

// Permit names the permit that a call was given.
type Permit struct {
	ID        string `json:"id"`
	Table     string `json:"table,omitempty"`
	Operation string `json:"operation,omitempty"`
}

// Key names a key that was added or revoked.
type Key struct {
	ID       string `json:"id"`
	Verifier string `json:"verifier,omitempty"` // of a key that signs checkpoints
	Replaces string `json:"replaces,omitempty"`
}

// Span is the first and last number of a run of records.
type Span [2]int64

func (s Span) String() string {
	if s[0] == s[1] {
		return fmt.Sprint(s[0])
	}
	return fmt.Sprintf("%d-%d", s[0], s[1])
}

// Body is the part of a record that can be erased.
type Body struct {
	User       string          `json:"user,omitempty"`
	Grants     []string        `json:"grants,omitempty"`
	Claims     map[string]any  `json:"claims,omitempty"`     // those that a rule read
	MoreClaims bool            `json:"moreClaims,omitempty"` // the caller had others
	Session    string          `json:"session,omitempty"`
	ID         json.RawMessage `json:"id,omitempty"`

	Host            string `json:"host,omitempty"`   // whose hook reported the event
	DelegatedToHost bool   `json:"handed,omitempty"` // an ask that was left to the host's prompt, and charged

	Cut      map[string]Cut `json:"cut,omitempty"` // the fields of a denial that were too large to keep whole
	Detected []string       `json:"detected,omitempty"`
	// Masked says that the arguments, or what was read or permitted, have had secrets taken out.
	Masked bool `json:"masked,omitempty"`
	// Unlisted is a tool's name that the model made up, and the header therefore lacks.
	Unlisted  string            `json:"unlisted,omitempty"`
	Cwd       string            `json:"cwd,omitempty"`
	Arguments json.RawMessage   `json:"arguments,omitempty"`
	Tags      map[string]string `json:"tags,omitempty"` // of the masked arguments; equal values have equal tags
	Read      *Read             `json:"read,omitempty"`
	Text      string            `json:"text,omitempty"`
	Write     *permits.Write    `json:"write,omitempty"`

	Message     string             `json:"message,omitempty"`
	Evaluations []event.Evaluation `json:"evaluations,omitempty"`
	Checked     []event.Check      `json:"checked,omitempty"`
	Judge       *judge.Ruling      `json:"judge,omitempty"`
	Sandbox     json.RawMessage    `json:"sandbox,omitempty"`
	Shape       *shape.Shape       `json:"shape,omitempty"` // of a result in a dry run
	Charges     []Charge           `json:"charges,omitempty"`
	Exceeded    []Charge           `json:"exceeded,omitempty"` // the charges that did not fit their limits
	Released    []Charge           `json:"released,omitempty"`
	Marks       []Mark             `json:"marks,omitempty"`      // that were set or cleared
	Remembered  []Remembered       `json:"remembered,omitempty"` // that were given, relied on or withdrawn
	Approval    string             `json:"approval,omitempty"`
	Finding     string             `json:"finding,omitempty"`
	Pinned      map[string]string  `json:"pinned,omitempty"` // digests, by tool
	Token       string             `json:"token,omitempty"`  // an API token's id, and its roles
	Roles       []string           `json:"roles,omitempty"`
	Source      string             `json:"source,omitempty"` // a policy's file, a key's URI, or the server of a sign-in
	PolicyText  *policy.Text       `json:"policyText,omitempty"`
	Operator    string             `json:"operator,omitempty"`
	// OperatorUnchecked marks an answer that was given on the state itself, under a name that its giver chose.
	OperatorUnchecked bool `json:"operatorUnchecked,omitempty"`
	// AsksAgain marks an ask whose request an earlier call made.
	AsksAgain bool `json:"asksAgain,omitempty"`
	// ExpiresIn is for how many seconds the request that this call made is open.
	ExpiresIn int64 `json:"expiresIn,omitempty"`
	// Supersedes is the record of the call whose open request this one closed.
	Supersedes int64 `json:"supersedes,omitempty"`
	// Partial marks an approval after which its request still needs another.
	Partial bool `json:"partial,omitempty"`
}

// Read is what a call's rules read beyond the call itself.
type Read struct {
	Facts   []Fact              `json:"facts,omitempty"`
	Keys    map[string][]string `json:"keys,omitempty"` // of each fact that was iterated
	Prompt  *string             `json:"prompt,omitempty"`
	Called  map[string]int64    `json:"called,omitempty"`
	Trusted map[string]bool     `json:"trusted,omitempty"` // by a digest of the value and the source
	Origins []Origin            `json:"origins,omitempty"`
	Marked  []Mark              `json:"marked,omitempty"`

	Root       string       `json:"root,omitempty"` // session.root
	Disposable []Disposable `json:"disposable,omitempty"`

	AbsentClaims []string `json:"absentClaims,omitempty"` // that were looked for, and that the caller lacked
}

// Disposable is one answer of disposable().
type Disposable struct {
	Path string `json:"path"` // as the rule gave it
	Part string `json:"part,omitempty"`
	Is   bool   `json:"is"`
}

// Origin is where one value of a call came from.
type Origin struct {
	// Key is the digest of the value, unless the record is masked. Screening would take a "key" for a secret.
	Key      string `json:"digest,omitempty"`
	Argument string `json:"argument,omitempty"` // its dotted path, if the built-in rule traced it
	InText   bool   `json:"inText,omitempty"`   // it is a link inside an argument that is no target
	origin.Trace
	Quote *origin.Quote `json:"quote,omitempty"` // the result that an answer to this person repeats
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
	Record  int64       `json:"record,omitempty"` // of the call, if the charge is given back
}

// Record is a stored record, decoded.
type Record struct {
	Header
	Body
	IsErased bool `json:"erased,omitempty"` // it has no body
	// IsRemoved says that no erasure names it, so the body was removed by hand. Only Erasures.Check sets it.
	IsRemoved bool `json:"removed,omitempty"`
}

// Shown is a record for a listing, where `id` is its number. It renames the event's own.
type Shown struct {
	ID int64 `json:"id"`
	*Record
	Event json.RawMessage `json:"event,omitempty"`
}

// Shown returns the record for a listing, where a body that was removed by hand is not called erased.
func (r *Record) Shown() Shown {
	shown := *r
	shown.IsErased = r.IsErased && !r.IsRemoved
	return Shown{r.Number, &shown, r.ID}
}

// Open decodes a record, and checks that it has not changed by itself. Only
// a Verifier shows that it is the one that was signed.
func Open(stored store.Record) (r Record, err error) {
	r.Header, err = openHeader(stored)
	r.IsErased = stored.Body == nil
	if err == nil && !r.IsErased {
		if err = checkBody(stored, r.Header); err == nil {
			err = strictjson.UnmarshalStored(stored.Body, &r.Body)
			r.Tool = cmp.Or(r.Tool, r.Unlisted)
		}
	}
	if err != nil {
		return r, fmt.Errorf("record %d: %w; run `tollbar ledger verify`", stored.Number, err)
	}
	return r, nil
}

func openHeader(r store.Record) (h Header, err error) {
	if string(r.Hash) != string(leafHash(r.Header)) || strictjson.UnmarshalStored(r.Header, &h) != nil {
		return Header{}, errors.New("its header has changed")
	}
	return h, nil
}

func checkBody(r store.Record, h Header) error {
	// With a salt of any length, the start of a body could be moved into it.
	if len(r.Salt) != saltSize || h.Digest != digest(r) {
		return errors.New("its body has changed")
	}
	return nil
}

// Stored returns one record as it is stored.
func Stored(r store.View, number int64) (store.Record, error) {
	page, err := r.Records(number-1, 1)
	if err != nil {
		return store.Record{}, err
	}
	if len(page) == 0 || page[0].Number != number {
		return store.Record{}, absent(r, number)
	}
	return page[0], nil
}

// ErrStop is what a visitor returns to end EachStored or Each early, with no error.
var ErrStop = errors.New("no more records are wanted")

// EachStored visits the records above a number, in order, until there are no more.
func EachStored(ctx context.Context, r store.View, after int64, visit func(store.Record) error) error {
	return ignoreStop(eachStoredUpTo(ctx, r, after, math.MaxInt64, visit))
}

func ignoreStop(err error) error {
	if errors.Is(err, ErrStop) {
		return nil
	}
	return err
}

func eachStoredUpTo(ctx context.Context, r store.View, after, end int64, visit func(store.Record) error) error {
	for after < end && ctx.Err() == nil {
		page, err := r.Records(after, int(min(end-max(after, 0), pageSize)))
		if err != nil || len(page) == 0 {
			return err
		}
		for _, record := range page {
			if record.Number > end { // the records before it have been pruned
				return nil
			}
			if err := visit(record); err != nil {
				return err
			}
			after = record.Number
		}
	}
	return ctx.Err()
}

// Each is EachStored, with each record opened.
func Each(ctx context.Context, r store.View, after int64, visit func(*Record) error) error {
	return EachStored(ctx, r, after, func(stored store.Record) error {
		record, err := Open(stored)
		if err != nil {
			return err
		}
		return visit(&record)
	})
}

func leafHash(header []byte) []byte {
	hash := tlog.RecordHash(header)
	return hash[:]
}

// The salt keeps an erased body from being guessed from its digest.
func digest(r store.Record) string {
	h := sha256.New()
	h.Write(r.Salt)
	h.Write(r.Body)
	return hex.EncodeToString(h.Sum(nil))
}
