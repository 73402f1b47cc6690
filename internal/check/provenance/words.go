package provenance

import (
	"iter"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tollbar/tollbar/internal/check/address"
	"github.com/tollbar/tollbar/internal/text/lazy"
)

// The punctuation that may stand around a value, and is no part of it.
const (
	opening = "([{'‘‚«$€£¥₹₩₽#"
	closing = ")]}'’».,;:!?%€…،؟"
)

var (
	grouped    = lazy.Regexp(`^[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?$`)
	spacedIBAN = lazy.Regexp(`\b[A-Za-z]{2}[0-9]{2}[ \x{a0}][A-Za-z0-9]{4}(?:[ \x{a0}](?:[0-9][A-Za-z0-9]{3}|` +
		`[A-Za-z0-9]{3}[0-9]|[A-Z0-9]{4})\b){1,6}(?:[ \x{a0}](?:[0-9][A-Z0-9]{0,2}|[A-Z][0-9][A-Z0-9]?)\b)?`)
)

func isBreak(r rune) bool {
	return unicode.IsSpace(r) || strings.ContainsRune("<>\"`„“”|—", r) || address.IsUnspaced(r)
}

// Words yields the normal form of each whole value in a text that has no space in it, and of each IBAN.
func Words(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, iban := range spacedIBANs(text) {
			if !yield(iban) {
				return
			}
		}
		for word := range strings.FieldsFuncSeq(strings.ReplaceAll(text, "](", "] ("), isBreak) {
			for _, value := range valuesIn(word) {
				for _, normal := range Vouched(value) {
					if !yield(normal) {
						return
					}
				}
			}
		}
	}
}

// spacedIBANs returns the IBANs that are written in groups. A number may follow one, so it also gives a shorter run of
// groups if its check digits hold.
func spacedIBANs(text string) (found []string) {
	for _, match := range spacedIBAN().FindAllString(text, -1) {
		whole, _ := address.IBAN(match)
		for end := len(whole); end >= 15; end = (end - 1) / 4 * 4 {
			if end == len(whole) || address.ValidIBAN(whole[:end]) {
				found = append(found, whole[:end])
			}
		}
	}
	return found
}

func valuesIn(word string) (values []string) {
	if len(word) > MaxValue {
		return nil
	}
	bare := trim(word)
	values = []string{bare}
	if bare != word {
		values = append(values, word)
	}
	if grouped().MatchString(bare) {
		return append(values, strings.ReplaceAll(bare, ",", ""))
	}
	if spans := address.FindURLs(word); len(spans) == 1 && strings.Contains(word, "/") {
		return append(values, word[spans[0].Start:spans[0].End])
	}
	login, _, hasColon := strings.Cut(bare, ":")
	if hasColon && strings.Contains(login, "@") && !address.IsMailbox(bare, address.Span{End: len(login)}) {
		return values // git@host:team/app.git names no email address
	}
	// Such as a@b.example,c@d.example or IBAN:DE89…, but not 10:30 or 1,5.
	start := 0
	for i := 1; i < len(bare)-1; i++ {
		if strings.IndexByte(",;:()=", bare[i]) >= 0 && !(isDigit(bare[i-1]) && isDigit(bare[i+1])) {
			values, start = append(values, trim(bare[start:i])), i+1
		}
	}
	if start > 0 {
		values = append(values, trim(bare[start:]))
	}
	return values
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

func trim(word string) string {
	word = strings.TrimRight(strings.TrimLeft(word, opening), closing)
	if strings.HasPrefix(word, "*") && strings.HasSuffix(word, "*") { // emphasis, where one alone is a glob
		word = strings.TrimRight(strings.TrimLeft(word, opening+"*"), closing+"*")
	}
	return strings.TrimSuffix(strings.TrimSuffix(word, "'s"), "’s")
}

// Text is a text that values are looked for in.
type Text struct {
	text  string
	words map[string]bool
}

// Read indexes the words of a text.
func Read(text string) *Text { return Reread(text, nil) }

// Reread is Read, but quicker if the text is an earlier one with more lines. That one may be nil.
func Reread(text string, earlier *Text) *Text {
	t, rest := &Text{text, map[string]bool{}}, text
	if earlier != nil && earlier.text == text {
		return earlier
	} else if earlier != nil && strings.HasPrefix(text, earlier.text) && text[len(earlier.text)] == '\n' {
		t.words, rest = maps.Clone(earlier.words), text[len(earlier.text):]
	}
	for word := range Words(rest) {
		t.words[strings.Clone(word)] = true // or it would keep an earlier text in memory
	}
	return t
}

// Has reports whether one of the text's words has this normal form.
func (t *Text) Has(normal string) bool { return t.words[normal] }

// Except returns the normal forms of the words that another text lacks.
func (t *Text) Except(other *Text) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t.words)), other.Has)
}

// Mentions reports whether the text has a value whole: not as a part of a longer word or address.
func (t *Text) Mentions(value string) bool {
	normal, isTyped := classify(value)
	return normal != "" && len(value) <= MaxValue && (t.words[normal] || !isTyped && hasPhrase(t.text, normal))
}

func hasPhrase(text, phrase string) bool {
	for at := 0; ; at++ {
		i := strings.Index(text[at:], phrase)
		if i < 0 {
			return false
		}
		at += i
		before := strings.TrimRight(text[max(at-8, 0):at], opening)
		after := text[at+len(phrase):]
		if strings.HasSuffix(before, "*") && strings.HasPrefix(after, "*") {
			before, after = strings.TrimRight(before, opening+"*"), strings.TrimLeft(after, "*")
		}
		after = strings.TrimLeft(strings.TrimPrefix(strings.TrimPrefix(after[:min(len(after), 16)], "'s"), "’s"),
			closing)
		left, _ := utf8.DecodeLastRuneInString(before)
		right, _ := utf8.DecodeRuneInString(after)
		if (before == "" || isBreak(left)) && (after == "" || isBreak(right)) {
			return true
		}
	}
}
