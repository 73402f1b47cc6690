package permits

import (
	"bytes"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tollbar/tollbar/internal/check/strictjson"
	"github.com/tollbar/tollbar/internal/number"
)

var (
	plainDecimal = regexp.MustCompile(`^-?(0|[1-9][0-9]*)(\.[0-9]+)?$`)
	uuid         = regexp.MustCompile(`^[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}$`)
	instant      = regexp.MustCompile(`^([0-9]{4}-[0-9]{2}-[0-9]{2})[T ]([0-9]{2}:[0-9]{2}:[0-9]{2})(\.[0-9]+)?(Z|[-+][0-9]{2}:[0-9]{2})$`)
)

// Same reports whether a column holds a signed value. A database may respell a
// value for the column's type, but may not round it or cut it. The function
// `same` in the PostgreSQL guard must agree with this one.
func Same(signed, stored any) bool {
	if equal(signed, stored) {
		return true
	}
	text, isText := stored.(string)
	switch want := signed.(type) {
	case bool:
		return equal(stored, map[bool]json.Number{false: "0", true: "1"}[want])
	case json.Number:
		return isText && plainDecimal.MatchString(text) && equal(want, json.Number(text))
	case string:
		if !isText {
			return plainDecimal.MatchString(want) && equal(json.Number(want), stored)
		}
		return uuid.MatchString(want) && uuid.MatchString(text) && strings.EqualFold(want, text) || sameInstant(want, text)
	case []any, map[string]any:
		parsed, err := Sizes.Parse([]byte(text))
		return err == nil && equal(signed, parsed)
	}
	return false
}

func equal(a, b any) bool { return bytes.Equal(strictjson.Canonical(a), strictjson.Canonical(b)) }

func sameInstant(a, b string) bool {
	read := func(text string) string {
		parts := instant.FindStringSubmatch(text)
		if parts == nil {
			return ""
		}
		t, err := time.Parse(time.RFC3339, parts[1]+"T"+parts[2]+parts[4])
		if err != nil {
			return ""
		}
		return fmt.Sprint(t.Unix(), " ", strings.TrimRight(parts[3], ".0"))
	}
	return read(a) != "" && read(a) == read(b)
}

// Value returns a Go value for a column as a JSON value, with every digit that it has.
func Value(v any) (any, error) {
	switch v.(type) {
	case json.Number, json.RawMessage, float32: // a driver would make text of the first two, and widen the third
	default:
		if converted, err := driver.DefaultParameterConverter.ConvertValue(v); err == nil {
			v = converted
		} else if _, failed := v.(driver.Valuer); failed {
			return nil, err
		}
	}
	if raw, ok := v.([]byte); ok {
		v = string(raw)
	}
	if text, ok := v.(string); ok && !utf8.ValidString(text) {
		return nil, fmt.Errorf("%.40q is not text", text)
	}
	if n, ok := v.(json.Number); ok && !number.IsJSON(string(n)) {
		return nil, fmt.Errorf("%.40q is not a number", n)
	}
	encoded, err := strictjson.Marshal(v)
	if err != nil {
		return nil, err
	}
	return Sizes.Parse(encoded)
}
