// Package wordlist looks words up in lists that are written as one text, with white space between the words.
package wordlist

import "strings"

// Set returns a list's words, for a long list or many look-ups.
func Set(list string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(list) {
		set[word] = true
	}
	return set
}

// Among reports whether a word is in a list. It reads the list each time, and so costs nothing at the program's start.
func Among(word, list string) bool {
	if !strings.Contains(list, word) { // which is the usual case, and quicker to see
		return false
	}
	for listed := range strings.FieldsSeq(list) {
		if listed == word {
			return true
		}
	}
	return false
}
