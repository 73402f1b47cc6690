package classify

import (
	"slices"
	"strings"
	"unicode"

	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/wordlist"
)

type set map[string]bool

func wordSet(text string) set { return wordlist.Set(text) }

// has reports whether the set has a word, or its singular.
func (s set) has(word string) bool {
	return slices.ContainsFunc(stems(word), func(stem string) bool { return s[stem] })
}

func (s set) hasAny(words []string) bool { return slices.ContainsFunc(words, s.has) }

// hasExactly is hasAny without singulars.
func (s set) hasExactly(words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return s[word] })
}

// stems returns a word, and what it may be without the ending of a plural or a third person.
func stems(word string) []string {
	found := []string{word}
	for _, ending := range [][2]string{{"s", ""}, {"es", ""}, {"ies", "y"}} {
		if stem, ok := strings.CutSuffix(word, ending[0]); ok && len(stem) > 1 {
			found = append(found, stem+ending[1])
		}
	}
	return found
}

var camelCase = lazy.Regexp(`(\p{Ll}|\d)(\p{Lu})|(\p{Lu})(\p{Lu}\p{Ll}{2})`)

// split parts a name or a sentence into words in lower case. It keeps URLs whole, and parts getHTTPStatus in three.
func split(text string) []string {
	spaced := strings.ToLower(camelCase().ReplaceAllString(text, "$1$3 $2$4"))
	return fields(spaced)
}

// fields is split for prose, where JavaScript is one word.
func fields(text string) []string {
	return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r)
	})
}

// joinPhrasal makes one verb of two words such as "check out".
func joinPhrasal(words []string) (joined []string) {
	for i := 0; i < len(words); i++ {
		word := words[i]
		if i+1 < len(words) {
			if one, ok := phrasalVerbs[strings.TrimSuffix(word, "s")+" "+words[i+1]]; ok {
				word = one
				i++
			}
		}
		joined = append(joined, word)
	}
	return joined
}

func last(words []string) string {
	if len(words) == 0 {
		return ""
	}
	return words[len(words)-1]
}

var (
	sentenceEnd = lazy.Regexp(`[.!?;](\s|$)|[。！\n]`)
	// heading matches what comes before a description's sentence: "[Beta]" or "Purpose:".
	heading = lazy.Regexp(`^\s*(\[[^\]]*\]|\([^)]*\)|<[^>]*>|(?i:purpose|description|summary|deprecated)\W*:)`)
	// reference starts the part of a description that is about arguments, results or other tools.
	reference = lazy.Regexp(`(?im)^\W*(args|arguments|parameters|params?|returns|examples?|usage|notes?)\W*:`)
)

// sentences returns those of a description that say what the tool does.
func sentences(description string) (found []string) {
	description = heading().ReplaceAllString(description, "")
	if at := reference().FindStringIndex(description); at != nil && at[0] > 0 {
		description = description[:at[0]]
	}
	for _, sentence := range sentenceEnd().Split(description, 12) {
		if strings.ContainsFunc(sentence, unicode.IsLetter) {
			found = append(found, sentence)
		}
	}
	return found
}
