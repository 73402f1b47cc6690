package screen

import (
	"iter"
	"strings"
)

func byteSet(members string) (set [256]bool) {
	for i := range len(members) {
		set[members[i]] = true
	}
	return set
}

func hasPrefixFold(text, prefix string) bool {
	return len(text) >= len(prefix) && strings.EqualFold(text[:len(prefix)], prefix)
}

func hasSuffixFold(text, suffix string) bool {
	return len(text) >= len(suffix) && strings.EqualFold(text[len(text)-len(suffix):], suffix)
}

func isUpper(b byte) bool { return 'A' <= b && b <= 'Z' }
func isLower(b byte) bool { return 'a' <= b && b <= 'z' }
func isDigit(b byte) bool { return '0' <= b && b <= '9' }

func hasByte(text string, is func(byte) bool) bool {
	for i := range len(text) {
		if is(text[i]) {
			return true
		}
	}
	return false
}

func isUpperCase(text string) bool { return hasByte(text, isUpper) && !hasByte(text, isLower) }

func isSeparator(r rune) bool { return r >= 0x80 || !isAlphanumeric(byte(r)) }

// wordsOf yields the words and numbers of an identifier: DBPassword2 is DB, Password and 2.
func wordsOf(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for start := 0; start < len(text); {
			if !isAlphanumeric(text[start]) {
				start++
				continue
			}
			end := start + 1
			for end < len(text) && continuesWord(text, end) {
				end++
			}
			if !yield(text[start:end]) {
				return
			}
			start = end
		}
	}
}

func continuesWord(text string, i int) bool {
	if isUpper(text[i]) {
		return isUpper(text[i-1]) && (i+1 == len(text) || !isLower(text[i+1]))
	}
	return isAlphanumeric(text[i]) && isDigit(text[i]) == isDigit(text[i-1])
}

// splitWords returns the words and numbers of a name, in lower case.
func splitWords(name string) []string {
	words := make([]string, 0, 4)
	for word := range wordsOf(name) {
		words = append(words, strings.ToLower(word))
	}
	return words
}

// looksRandom reports whether a text is generated, unlike names, paths and dates, which are made of words and numbers.
func looksRandom(text string) bool {
	const shortest = 7
	for part := range strings.FieldsFuncSeq(text, isSeparator) {
		if len(part) >= shortest && !isMadeOfWords(part) {
			return true
		}
	}
	return false
}

// isMadeOfWords reports whether a run of letters and digits is an identifier: few words, most of which can be spoken,
// and at most one number.
func isMadeOfWords(run string) bool {
	words, numbers, letters, spoken := countWords(run)
	if words == 2 && numbers == 1 && letters <= 3 && !isDigit(run[0]) { // such as rfc3161
		return true
	}
	return numbers <= 1 && 10*spoken >= 6*letters && (words <= 2 || 10*words <= 3*len(run)+5)
}

// isCompoundName reports whether a text is in camel or snake case, with at most one number among mostly real words,
// as SVCParamIPv4Hint is.
func isCompoundName(text string) bool {
	_, numbers, _, spoken := countWords(text)
	hasWordBreaks := hasByte(text, isUpper) && hasByte(text, isLower) || strings.Contains(text, "_")
	return hasWordBreaks && numbers <= 1 && 2*spoken > len(text)
}

// isNotPhrase reports whether a text with a token's prefix is more than a long name or path. Words around a token
// do not make it a phrase, since a phrase has fewer other letters and digits than a token.
func isNotPhrase(text string) bool {
	parts, length := 0, 0
	for part := range strings.FieldsFuncSeq(text, isSeparator) {
		parts, length = parts+1, length+len(part)
	}
	if parts < 5 {
		return true
	}
	_, _, _, spoken := countWords(text)
	return spoken < 35 || length-spoken > 6 || looksRandom(text)
}

// countWords returns how many words a text has, how many of them are numbers, the letters in the others, and how many
// of those letters are in words that can be spoken.
func countWords(text string) (words, numbers, letters, spoken int) {
	for word := range wordsOf(text) {
		words++
		if isDigit(word[0]) {
			numbers++
			continue
		}
		letters += len(word)
		if canBeSpoken(word) {
			spoken += len(word)
		}
	}
	return words, numbers, letters, spoken
}

func canBeSpoken(word string) bool {
	consonants, hasVowel := 0, false
	for i := range len(word) {
		// The pairs ch, ph, sh and th are one sound.
		if word[i]|0x20 != 'h' || i == 0 || strings.IndexByte("cpst", word[i-1]|0x20) < 0 {
			consonants++
		}
		if strings.IndexByte("aeiouy", word[i]|0x20) >= 0 {
			consonants, hasVowel = 0, true
		}
		if consonants == 5 {
			return false
		}
	}
	return hasVowel && len(word) >= 3
}

// lastLine returns what follows a text's last line feed.
func lastLine(text string) string { return text[strings.LastIndexByte(text, '\n')+1:] }
