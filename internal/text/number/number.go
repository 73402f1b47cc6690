// Package number reads and writes exact decimal numbers.
package number

import (
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"github.com/tollbar/tollbar/internal/text/lazy"
)

// plainZeros is how many zeros are written out before an exponent takes over.
const plainZeros = 40

// maxExponent keeps a short text from becoming a huge integer.
const maxExponent = 100_000

var jsonSyntax = lazy.Regexp(`^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?$`)

// IsJSON reports whether text is a number in JSON's syntax.
func IsJSON(text string) bool { return jsonSyntax().MatchString(text) }

// Size returns the count of digits in a decimal and the magnitude of its exponent.
func Size(text string) (digits, exponent int) {
	_, whole, fraction, exponent := split(text)
	return len(whole) + len(fraction), max(exponent, -exponent)
}

func split(text string) (negative bool, whole, fraction string, exponent int) {
	text, negative = strings.CutPrefix(text, "-")
	if i := strings.IndexAny(text, "eE"); i >= 0 {
		// Out of range, ParseInt gives the nearest value, which is past every limit.
		e, _ := strconv.ParseInt(text[i+1:], 10, 31)
		text, exponent = text[:i], int(e)
	}
	whole, fraction, _ = strings.Cut(text, ".")
	return negative, whole, fraction, exponent
}

// Parse reads a decimal such as "12", "-0.5" or "1e3".
func Parse(text string) (*big.Rat, error) {
	if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
		return new(big.Rat).SetInt64(whole), nil
	}
	if digits, exponent := Size(text); digits > maxExponent || exponent > maxExponent {
		return nil, fmt.Errorf("a number of more than %d digits is too large", maxExponent)
	}
	// SetString also knows fractions, hexadecimal and underscores.
	if strings.Trim(text, "0123456789.eE+-") == "" {
		if r, ok := new(big.Rat).SetString(text); ok {
			return r, nil
		}
	}
	return nil, fmt.Errorf("%.40q is not a decimal number, such as 1234.5", text)
}

// Canonical respells a JSON number so that equal numbers have equal text.
func Canonical(text string) string {
	negative, whole, fraction, exponent := split(text)
	all := strings.TrimLeft(whole+fraction, "0")
	digits := strings.TrimRight(all, "0")
	if digits == "" {
		return "0"
	}
	exponent += len(all) - len(digits) - len(fraction)
	point := len(digits) + exponent
	switch {
	case exponent > plainZeros || point < -plainZeros:
		digits += "e" + strconv.Itoa(exponent)
	case exponent >= 0:
		digits += strings.Repeat("0", exponent)
	case point > 0:
		digits = digits[:point] + "." + digits[point:]
	default:
		digits = "0." + strings.Repeat("0", -point) + digits
	}
	if negative {
		return "-" + digits
	}
	return digits
}

// Format writes r in canonical form. A fraction that no decimal equals, such
// as 1/3, is rounded to 30 places.
func Format(r *big.Rat) string {
	if r.IsInt() && r.Num().IsInt64() {
		return strconv.FormatInt(r.Num().Int64(), 10)
	}
	places, exact := r.FloatPrec()
	if !exact {
		places = 30
	}
	return Canonical(r.FloatString(places))
}
