package strictjson

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tollbar/tollbar/internal/text/number"
)

// Encode writes a value with its keys sorted and its numbers as they were read.
func Encode(value any) json.RawMessage { return appendValue(nil, value, false) }

// Canonical writes a value so that equal values have equal bytes. Stored keys
// are made from it, so its output must never change.
func Canonical(value any) json.RawMessage { return appendValue(nil, value, true) }

// List returns some texts as a JSON value. It is never nil.
func List(texts []string) []any {
	items := make([]any, len(texts))
	for i, text := range texts {
		items[i] = text
	}
	return items
}

// Digest returns the SHA-256 of a value's canonical form, in hexadecimal.
func Digest(value any) string {
	const typical = 128 // bytes, which saves growing the text from nothing
	sum := sha256.Sum256(appendValue(make([]byte, 0, typical), value, true))
	return hex.EncodeToString(sum[:])
}

// Equal reports whether two checked texts hold the same value. No text is an empty object.
func Equal(a, b json.RawMessage) bool {
	if bytes.Equal(a, b) {
		return true
	}
	var values [2]any
	for i, text := range []json.RawMessage{a, b} {
		if len(text) == 0 {
			values[i] = map[string]any{}
		} else if Unmarshal(text, &values[i]) != nil {
			return false
		}
	}
	return bytes.Equal(Canonical(values[0]), Canonical(values[1]))
}

func appendValue(out []byte, value any, canonical bool) []byte {
	switch v := value.(type) {
	case nil:
		return append(out, "null"...)
	case bool:
		return strconv.AppendBool(out, v)
	case string:
		return appendString(out, v)
	case json.Number:
		if canonical {
			return append(out, number.Canonical(string(v))...)
		}
		return append(out, v...)
	case []any:
		out = append(out, '[')
		for i, item := range v {
			if i > 0 {
				out = append(out, ',')
			}
			out = appendValue(out, item, canonical)
		}
		return append(out, ']')
	case map[string]any:
		out = append(out, '{')
		for i, name := range slices.Sorted(maps.Keys(v)) {
			if i > 0 {
				out = append(out, ',')
			}
			out = appendValue(append(appendString(out, name), ':'), v[name], canonical)
		}
		return append(out, '}')
	}
	panic(fmt.Sprintf("strictjson: %T is not a JSON value", value))
}

func appendString(out []byte, s string) []byte {
	out, _ = jsontext.AppendQuote(out, s) // broken text becomes U+FFFD
	return out
}

// Marshal is json.Marshal, but leaves <, > and & as they are.
func Marshal(v any) (json.RawMessage, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return nil, err
	}
	return out.Bytes()[:out.Len()-1], nil
}

// Unmarshal is json.Unmarshal for JSON that was already checked. It keeps
// numbers exact where the target's type is any.
func Unmarshal(data []byte, v any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(v)
}
