package tooldef

import (
	"slices"
	"strings"
	"unicode"
)

var (
	readingWords = []string{"get", "list", "read", "search", "find", "describe", "show", "view", "count", "lookup"}
	// Any of these may join a second action to the first, as in get_or_create.
	joiningWords = []string{"and", "or", "then", "replace", "write", "delete", "remove", "update", "create", "set", "add", "clear"}
)

// Words parts a name in snake, kebab or camel case, and puts it in lower case.
func Words(name string) []string {
	var spaced strings.Builder
	last := ' '
	for _, r := range name {
		if unicode.IsUpper(r) && (unicode.IsLower(last) || unicode.IsDigit(last)) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
		last = r
	}
	return strings.FieldsFunc(spaced.String(), func(r rune) bool { return strings.ContainsRune("_-. ", r) })
}

// SoundsLikeReading guesses from its name that a tool changes nothing. No call is decided on that.
func SoundsLikeReading(name string) bool {
	if _, own, hasServer := strings.Cut(name, "__"); hasServer {
		name = own
	}
	words := Words(name)
	return len(words) > 0 && slices.Contains(readingWords, words[0]) &&
		!slices.ContainsFunc(words, func(word string) bool { return slices.Contains(joiningWords, word) })
}
