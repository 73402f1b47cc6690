package schema

import (
	"fmt"
	"testing"

	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// A flat schema gives the same verdict with and without guards, also where floats cannot tell a number from its bound.
func FuzzFlat(f *testing.F) {
	near := []string{
		"0", "-0", "0.0", "1", "-1", "149", "149.00", "1.49e2", "148.99", "149.01", "0.1", "0.3", "1e400", "-1e400",
		"1e-400", "149.00000000000000000001", "148.99999999999999999999", "0.10000000000000001", "9007199254740992",
		"9007199254740993", "-9007199254740993", "0.000000000000000000000000000000000000001",
	}
	for _, bound := range near {
		for _, value := range near {
			f.Add(bound, "150", value)
		}
	}
	others := []string{`"2027-01-01"`, `"soon"`, `"Soon"`, `"so!"`, `"s"`, `{"a":1}`, "null", "3", "3.5", "7"}
	for _, value := range others {
		f.Add("3", "7", value)
	}
	f.Fuzz(func(t *testing.T, first, second, text string) {
		value, err := strictjson.Default.Parse([]byte(text))
		if err != nil {
			return
		}
		for _, form := range []string{
			`{"minimum": %s, "maximum": %s}`,
			`{"maximum": %s, "exclusiveMaximum": %s, "format": "date"}`,
			`{"exclusiveMinimum": %s, "minimum": -%s, "type": "integer"}`,
			`{"type": "string", "minLength": %s, "maxLength": %s, "pattern": "^[a-z]"}`,
			`{"type": "string", "minLength": %s, "maxLength": %s, "contentEncoding": "base64"}`,
			`{"type": ["string", "object"], "minLength": %s, "maxLength": %s, "dependentRequired": {"a": ["b"]}}`,
			`{"exclusiveMaximum": %s, "enum": [%s, 1, 149, "soon"]}`,
		} {
			document, err := strictjson.Default.Parse(fmt.Appendf(nil, form, first, second))
			if err != nil {
				continue
			}
			s, err := CompileStrict(document)
			if err != nil || !s.isFlat {
				continue
			}
			v := newValidator(s.root)
			reason := v.validate(value, newDeadline())
			if fits := v.fitsFlat(s.root, value, newDeadline()); fits != (reason == nil) {
				t.Errorf("%s fits %s: %v, but with guards: %v", text, strictjson.Encode(document), fits, reason)
			}
		}
	})
}
