// Package spelling gives one form to values that a tool may well take for the same.
package spelling

import (
	"encoding/json"
	"strings"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// Fold returns one form for all spellings of a decoded JSON value. A number becomes its text.
func Fold(value any) any {
	switch v := value.(type) {
	case string:
		return foldText(v)
	case json.Number:
		return string(strictjson.Canonical(v))
	case []any:
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = Fold(item)
		}
		return items
	case map[string]any:
		members := make(map[string]any, len(v))
		for name, member := range v {
			members[name] = Fold(member)
		}
		return members
	}
	return value
}

// foldText takes out differences of case and of Unicode form, and all spaces and invisible characters.
func foldText(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return strings.ToLower(text)
	}
	visible := strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.White_Space, unicode.Cc, unicode.Cf, unicode.Variation_Selector,
			unicode.Other_Default_Ignorable_Code_Point) {
			return -1
		}
		return r
	}, norm.NFKD.String(text))
	return norm.NFKC.String(cases.Fold().String(visible))
}
