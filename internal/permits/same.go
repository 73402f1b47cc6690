package permits

import (
	"bytes"
	"cmp"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/number"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

var (
	plainDecimal = lazy.Regexp(`^-?(0|[1-9][0-9]*)(\.[0-9]+)?$`)
	uuid         = lazy.Regexp(`^[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}$`)
	clock        = lazy.Regexp(`^[0-9]{2}:[0-9]{2}$`)
	instant      = lazy.Regexp(`^([0-9]{4}-[0-9]{2}-[0-9]{2})(?:[T ` +
		`]([0-9]{2}:[0-9]{2})(?:(:[0-9]{2})(\.[0-9]+)?)?(?:Z| ?([-+][0-9]{2}):?([0-9]{2})?)?)?$`)
	// zoneName ends a time that a Go driver has written to SQLite, as in "+0100 CET".
	zoneName = lazy.Regexp(`( [-+][0-9]{4}) (?:[A-Z]{3,5}|[-+][0-9]{2,4})$`)
)

// Same reports whether a column of some kind holds a signed value. A column's type may respell a value, but may not
// round it or cut it. This is `same` of the PostgreSQL guard (dbguard/check.py), and the two must agree.
func Same(signed, stored any, kind Kind) bool {
	if equal(signed, stored) {
		return true
	}
	storedText, isText := stored.(string)
	if kind == Text || kind == Untyped && isText {
		if n, isNumber := signed.(json.Number); isNumber {
			return isText && storedText == withoutExponent(n)
		}
		return spells(stored, signed)
	}
	if kind == JSON {
		return isContainer(stored) && spells(signed, stored)
	}
	if truth, isBool := signed.(bool); isBool {
		return equal(stored, map[bool]json.Number{false: "0", true: "1"}[truth])
	}
	signedText, isSignedText := signed.(string)
	switch {
	case !isSignedText || !isText:
		return spells(signed, stored)
	case uuid().MatchString(signedText):
		return strings.ToLower(signedText) == storedText
	case clock().MatchString(signedText):
		return signedText+":00" == storedText
	}
	return sameInstant(signedText, zoneName().ReplaceAllString(storedText, "$1"))
}

// SameSigned reports whether one column could hold both of two signed values.
func SameSigned(a, b any, kind Kind) bool {
	if Same(a, b, kind) || Same(b, a, kind) {
		return true
	}
	text, _ := b.(string)
	switch {
	case kind != Typed:
		return false
	case plainDecimal().MatchString(text):
		return Same(a, json.Number(text), kind)
	}
	return uuid().MatchString(text) && Same(a, strings.ToLower(text), kind)
}

// spells reports whether text is a string that writes out value, which is a number or a container.
func spells(text, value any) bool {
	written, isText := text.(string)
	if !isText {
		return false
	}
	if _, isNumber := value.(json.Number); isNumber {
		return plainDecimal().MatchString(written) && equal(value, json.Number(written))
	}
	parsed, err := Sizes.Parse([]byte(written))
	return err == nil && isContainer(value) && equal(value, parsed)
}

// withoutExponent moves a number's point by its exponent. Trailing zeros stay, so 1.50e1 is 15.0.
func withoutExponent(n json.Number) string {
	mantissa, exponent, _ := strings.Cut(strings.ToLower(string(n)), "e")
	shift, _ := strconv.Atoi(exponent) // none is 0, and Sizes bounds it
	_, fraction, _ := strings.Cut(mantissa, ".")
	value, _ := new(big.Rat).SetString(string(n))
	if value == nil {
		return string(n)
	}
	sign := ""
	if strings.HasPrefix(mantissa, "-") { // a zero may have one too
		sign = "-"
	}
	return sign + value.Abs(value).FloatString(max(len(fraction)-shift, 0))
}

func isContainer(value any) bool {
	_, isList := value.([]any)
	_, isObject := value.(map[string]any)
	return isList || isObject
}

func equal(a, b any) bool { return bytes.Equal(strictjson.Canonical(a), strictjson.Canonical(b)) }

// sameInstant reports whether two texts are the same time. One with no zone is in UTC, and a date is its midnight.
func sameInstant(a, b string) bool {
	read := func(text string) string {
		parts := instant().FindStringSubmatch(text)
		if parts == nil {
			return ""
		}
		t, err := time.Parse(time.RFC3339, parts[1]+"T"+cmp.Or(parts[2], "00:00")+cmp.Or(parts[3], ":00")+
			cmp.Or(parts[5], "+00")+":"+cmp.Or(parts[6], "00"))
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
		if raw == nil { // drivers store it as NULL
			return nil, nil
		}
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
