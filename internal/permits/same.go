package permits

import (
	"bytes"
	"cmp"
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
	clock        = regexp.MustCompile(`^[0-9]{2}:[0-9]{2}$`)
	instant      = regexp.MustCompile(`^([0-9]{4}-[0-9]{2}-[0-9]{2})(?:[T ]([0-9]{2}:[0-9]{2})(?:(:[0-9]{2})(\.[0-9]+)?)?(?:Z| ?([-+][0-9]{2}):?([0-9]{2})?(?: [A-Z]{3,5})?)?)?$`)
)

// Same reports whether a column holds a signed value. A database may respell a
// value for the column's type, but may not round it or cut it. It must take
// whatever `same` in the PostgreSQL guard takes.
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
			_, isNumber := stored.(json.Number)
			return (isNumber || isContainer(stored)) && Same(stored, want)
		}
		return clock.MatchString(want) && text == want+":00" ||
			uuid.MatchString(want) && uuid.MatchString(text) && strings.EqualFold(want, text) || sameInstant(want, text)
	case []any, map[string]any:
		parsed, err := Sizes.Parse([]byte(text))
		return err == nil && equal(signed, parsed)
	}
	return false
}

func isContainer(value any) bool {
	_, isList := value.([]any)
	_, isObject := value.(map[string]any)
	return isList || isObject
}

func equal(a, b any) bool { return bytes.Equal(strictjson.Canonical(a), strictjson.Canonical(b)) }

// sameInstant takes a time with no zone as UTC, and a date as its midnight.
func sameInstant(a, b string) bool {
	read := func(text string) string {
		parts := instant.FindStringSubmatch(text)
		if parts == nil {
			return ""
		}
		t, err := time.Parse(time.RFC3339, parts[1]+"T"+cmp.Or(parts[2], "00:00")+cmp.Or(parts[3], ":00")+cmp.Or(parts[5], "+00")+":"+cmp.Or(parts[6], "00"))
		if err != nil {
			return ""
		}
		return fmt.Sprint(t.Unix(), " ", strings.TrimRight(parts[4], ".0"))
	}
	return read(a) != "" && read(a) == read(b)
}

// Value returns a Go value for a column as a JSON value, with every digit that it has.
func Value(v any) (any, error) {
	switch v.(type) {
	case json.Number, json.RawMessage: // the converter would make text of these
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
