package tooldef

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"

	"github.com/tollbar/tollbar/internal/check/schema"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

const (
	markPattern = `\[redacted:`
	// markedText is the schema of a text in which something was redacted.
	markedText = `{"type":"string","pattern":"\\[redacted:"}`
	// sampleNumber is redacted only where its member's name, such as password, makes it a secret.
	sampleNumber = "73914620581"
)

// WithoutOutput returns a definition less its output schema.
func WithoutOutput(definition json.RawMessage) json.RawMessage {
	return without(definition, "outputSchema")
}

// WithStandardOutput returns a definition whose output schema is standard JSON Schema. One that already is stays as
// it was written.
func WithStandardOutput(definition json.RawMessage) json.RawMessage {
	return reading.Edit(definition, func(output json.RawMessage) json.RawMessage {
		written, _ := reading.Parse(output) // it is part of a definition that was parsed
		standard := schema.Standard(written)
		if strictjson.Digest(standard) == strictjson.Digest(written) {
			return output
		}
		return strictjson.Encode(standard)
	}, "outputSchema")
}

// Redaction says what screening may replace in a result, beside any text.
type Redaction struct {
	OfAnyNumber bool
	// Changes reports whether a value is redacted in a member of that name.
	Changes func(member string, value json.RawMessage) bool
}

// AdmitRedactions returns a definition whose output schema also takes what a redaction makes of a result that fitted
// it.
func AdmitRedactions(definition json.RawMessage, r Redaction) json.RawMessage {
	return reading.Edit(definition, func(output json.RawMessage) json.RawMessage {
		w := widener{Redaction: r, refersIntoOneOf: bytes.Contains(output, []byte("/oneOf/"))}
		return w.widen(output, "")
	}, "outputSchema")
}

type widener struct {
	Redaction
	refersIntoOneOf bool // so that keyword cannot be renamed
}

// widen returns a schema, or a list of them, that also accepts marks, for the values in a member of that name.
func (w widener) widen(raw json.RawMessage, member string) json.RawMessage {
	if items, err := reading.Array(raw); err == nil {
		for i := range items {
			items[i] = w.widen(items[i], member)
		}
		return strictjson.Join(items)
	}
	s, err := reading.Object(raw)
	if err != nil {
		return raw
	}
	if w.refusesMark(s, member) {
		return strictjson.Object{}.With("anyOf",
			strictjson.Join([]json.RawMessage{raw, json.RawMessage(markedText)})).JSON()
	}
	for i, keyword := range s {
		s[i].Value = w.widenInside(keyword.Name, keyword.Value, member)
	}
	// Two values can get the same mark, a mark can fit several branches, and a key can be redacted too.
	s = s.Without("uniqueItems")
	if s.Get("oneOf") != nil && s.Get("anyOf") == nil && !w.refersIntoOneOf {
		s = s.With("anyOf", s.Get("oneOf")).Without("oneOf")
	}
	if patterns, err := reading.Object(s.Get("patternProperties")); err == nil {
		s = s.With("patternProperties", patterns.With(markPattern, []byte("{}")).JSON())
	}
	return s.JSON()
}

// widenInside is widen for the schemas in one keyword's value.
func (w widener) widenInside(keyword string, value json.RawMessage, member string) json.RawMessage {
	if keyword == "not" || keyword == "if" { // widening those would narrow
		return value
	}
	return editChildren(keyword, value, func(name *string, child json.RawMessage) json.RawMessage {
		return w.widen(child, *cmp.Or(name, &member))
	})
}

// refusesMark reports whether a schema takes some value that it would refuse once that is redacted.
func (w widener) refusesMark(s strictjson.Object, member string) bool {
	values, _ := reading.Array(s.Get("enum")) // none, if it has no enum
	if s.Get("const") != nil {
		values = append(values, s.Get("const"))
	}
	if len(values) > 0 {
		return slices.ContainsFunc(values, func(value json.RawMessage) bool { return w.Changes(member, value) })
	}
	isNumber := hasType(s, "integer") || hasType(s, "number")
	if limitsText(s) || isNumber && w.OfAnyNumber {
		return true
	}
	return (isNumber || s.Get("$ref") != nil) && w.Changes(member, json.RawMessage(sampleNumber))
}

// hasType reports whether a schema names a type.
func hasType(s strictjson.Object, name string) bool {
	return bytes.Contains(s.Get("type"), strictjson.Encode(name))
}

func limitsText(s strictjson.Object) bool {
	isText := s.Get("type") == nil && s.Get("properties") == nil || hasType(s, "string")
	return isText && slices.ContainsFunc([]string{"pattern", "format", "minLength", "maxLength"},
		func(keyword string) bool {
			return s.Get(keyword) != nil
		})
}
