package screen

import (
	"slices"
	"strings"
)

// written is the place of a value in a text.
type written struct {
	start, end int    // what a mask may cover
	quote      string // what opens it, if anything
	phraseEnd  int    // its end if its spaces are surely inside quotes, or 0
}

// readValue returns the place of an assignment's value. line is the text that leads up to it.
func readValue(text string, a assignment, line string) written {
	rest := text[a.value:]
	w := written{start: a.value, quote: openingQuote(rest, a)}
	w.start += len(w.quote)
	rest = rest[len(w.quote):]
	length := closingOffset(rest[:min(len(rest), longestQuoted)], w.quote, a.separator)
	if length < 0 {
		w.end = w.start + maskableLength(rest, bare)
		return w
	}
	value := rest[:length]
	isProtected := w.quote == "{" || w.quote != "" && opensString(line, w.quote)
	if !isProtected || isReread(line, rest[length:]) {
		w.end = w.start + maskableLength(value, delimited)
		return w
	}
	w.end = w.start + maskableLength(value, quoted)
	// A brace quotes nothing in a shell, so it protects only the word that it is joined to.
	isInString := w.quote != "{" || strings.Count(value, " ") == 1
	if isInString && strings.Contains(value, " ") && passphrase().MatchString(value) {
		w.phraseEnd = w.start + length
	}
	return w
}

func openingQuote(value string, a assignment) string {
	for _, quote := range []string{`"`, `'`, `\"`, `\'`} {
		if strings.HasPrefix(value, quote) {
			return quote
		}
	}
	if a.isTight && a.separator == '=' && strings.HasPrefix(value, "{") { // ODBC's
		return "{"
	}
	return ""
}

// closingOffset returns where the closing quote, brace or tag is, or -1.
func closingOffset(rest, quote string, separator byte) int {
	rest, _, _ = strings.Cut(rest, "\n")
	switch {
	case quote == "{":
		return strings.IndexByte(strings.ReplaceAll(rest, "}}", "__"), '}')
	case quote != "":
		end := strings.Index(rest, quote)
		// Text right after it shows that this quote opens a string, and so the first one closed another.
		if after := end + len(quote); end >= 0 && after < len(rest) &&
			strings.IndexByte(" \t\r;,)]}>/\\&|.", rest[after]) < 0 {
			isOtherQuote := (rest[after] == '"' || rest[after] == '\'') && rest[after] != quote[len(quote)-1]
			if !isOtherQuote {
				return -1
			}
		}
		return end
	case separator == '>':
		return strings.Index(rest, "</")
	}
	return -1
}

// isTemplate reports whether the value is a slot in braces, or the code between two joined strings.
func (w written) isTemplate(text string) bool {
	value := text[w.start:w.end]
	if w.quote == "{" {
		isName := identifier().MatchString(strings.TrimSuffix(value, "!r")) && !hasByte(value, isDigit)
		return len(value) < 2 || strings.HasPrefix(value, "{") || isName
	}
	return w.quote != "" && (strings.HasPrefix(value, "+") || strings.HasPrefix(value, ".")) && !looksRandom(value)
}

// authSchemes are how the first words of Authorization headers end.
var authSchemes = strings.Fields("basic bearer bot key negotiate ntlm oauth sha256 ssws token")

// afterScheme skips the first word of a value such as "Token abc".
func (w written) afterScheme(text string) written {
	scheme := strings.ToLower(text[w.start:w.end])
	isScheme := slices.ContainsFunc(authSchemes, func(ending string) bool { return strings.HasSuffix(scheme, ending) })
	if isScheme && strings.HasPrefix(text[w.end:], " ") {
		w.start = w.end + 1
		w.end = w.start + maskableLength(text[w.start:], bare)
	}
	return w
}
