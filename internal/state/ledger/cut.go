package ledger

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/lazymap"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// No limit counts a denied event, so its record must be of bounded size.
const (
	maxDeniedField = 64 << 10 // bytes of JSON, past which a field is cut
	keptOfText     = 1 << 10  // of one text or argument in a field that is cut
	keptArguments  = 16       // how many of them
)

// Cut describes a field that a record does not hold whole, as the JSON that it would have been.
type Cut struct {
	Bytes  int    `json:"bytes"`
	SHA256 string `json:"sha256,omitempty"` // absent if anything was masked
}

// CutInputs shortens the oversized fields that say what was sent and read. They must be masked first, since half a
// secret is not detected.
func (b *Body) CutInputs(isMasked bool) {
	cut(b, isMasked, "arguments", &b.Arguments, startOfArguments)
	cut(b, isMasked, "id", &b.ID, startOfJSON)
	cut(b, isMasked, "session", &b.Session, startOfText)
	cut(b, isMasked, "cwd", &b.Cwd, startOfText)
	cut(b, isMasked, "grants", &b.Grants, nothing)
	cut(b, isMasked, "claims", &b.Claims, nothing)
	cut(b, isMasked, "read", &b.Read, nothing)
}

// CutDecision is CutInputs for the fields that come with the decision.
func (b *Body) CutDecision(isMasked bool) {
	cut(b, isMasked, "tags", &b.Tags, nothing)
	cut(b, isMasked, "message", &b.Message, startOfText)
	cut(b, isMasked, "evaluations", &b.Evaluations, startOfEvaluations)
}

// cut shortens a field of b if it is too large, and describes the whole in b.Cut.
func cut[T any](b *Body, isMasked bool, name string, field *T, shorten func(T) T) {
	whole, isTooLarge := measure(*field)
	if !isTooLarge {
		return
	}
	if isMasked {
		whole.SHA256 = ""
	}
	lazymap.Set(&b.Cut, name, whole)
	*field = shorten(*field)
}

// measure describes a value that is too large for the record of a denial.
func measure(value any) (c Cut, isTooLarge bool) {
	if isSurelyShort(value) {
		return c, false
	}
	whole, _ := strictjson.Marshal(value) // Append reports one that cannot be encoded
	if len(whole) <= maxDeniedField {
		return c, false
	}
	sum := sha256.Sum256(whole)
	return Cut{len(whole), hex.EncodeToString(sum[:])}, true
}

// isSurelyShort reports whether a text or some JSON is too short to be cut, however it is encoded. Every record's
// fields are measured, and this spares encoding most of them.
func isSurelyShort(value any) bool {
	const longestEscape = len(`\u0000`)
	switch v := value.(type) {
	case string:
		return len(`""`)+longestEscape*len(v) <= maxDeniedField
	case json.RawMessage:
		return len(v) <= maxDeniedField
	}
	return false
}

// LargeArguments describes arguments that a denial cuts, whether this record has them whole or not, so that the two
// can be compared. It has no digest for masked ones.
func (b *Body) LargeArguments() (c Cut, areLarge bool) {
	if c, isCut := b.Cut["arguments"]; isCut || b.Masked || len(b.Arguments) <= maxDeniedField {
		return c, isCut
	}
	return measure(b.Arguments)
}

func nothing[T any](T) (zero T) { return zero }

func startOfText(text string) string { return hint.Clip(text, keptOfText) }

func startOfEvaluations(all []event.Evaluation) (short []event.Evaluation) {
	for _, e := range all {
		e.Rationale, e.Expression, e.Values = startOfText(e.Rationale), startOfText(e.Expression), nil
		short = append(short, e)
	}
	return short
}

// startOfArguments returns an object with the start of each of the first arguments.
func startOfArguments(arguments json.RawMessage) json.RawMessage {
	members, _ := strictjson.Checked.Object(arguments) // only an object is recorded
	members = members[:min(len(members), keptArguments)]
	for i, m := range members {
		members[i].Name, members[i].Value = startOfText(m.Name), startOfJSON(m.Value)
	}
	return members.JSON()
}

// startOfJSON returns a short value as it is, and the start of a long one as a string.
func startOfJSON(value json.RawMessage) json.RawMessage {
	if len(value) <= keptOfText {
		return value
	}
	text, isText := strictjson.String(value)
	if !isText {
		text = string(value[:min(len(value), 2*keptOfText)])
	}
	return strictjson.Encode(startOfText(text))
}
