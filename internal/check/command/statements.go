package command

import (
	"slices"
	"strings"
	"unicode"
)

// statements returns the effects of texts in a language such as SQL.
//
// Only keywords are looked for, and nothing is parsed: the clients speak dialects and have commands of their own that
// no one parser accepts.
func (m match) statements(language string, texts []Word) (effects []Effect) {
	p := lookUp("language", language)
	for _, text := range texts {
		var all [][]string
		if !text.Unknown {
			all = splitStatements(text.Text, language == "sql", !p.has("strings-count"))
		}
		if text.Unknown || len(all) > maxStatements {
			effects = append(effects, Effect{Name: Unknown, Word: m.Name})
			continue
		}
		for _, words := range all {
			a := &arguments{Call: m.Call, program: p}
			for _, word := range words {
				a.operands = append(a.operands, operand{Word: Word{Text: word}})
			}
			found, _ := a.judge()
			for _, e := range found {
				if !slices.ContainsFunc(effects, func(other Effect) bool { return other.Name == e.Name }) {
					effects = append(effects, e)
				}
			}
		}
	}
	return effects
}

// disputed holds what makes dialects disagree on where a string or a comment ends.
var disputed = []string{`\'`, `\"`, "$$", "/*!", "/*M!", "'''", `"""`}

// splitStatements returns the words of each statement, without strings and comments. Where it is in doubt what is
// a string, the words in strings count too. A line ends a statement, unless that is SQL and no client's command.
func splitStatements(text string, isSQL, skipsText bool) (all [][]string) {
	skipsText = skipsText &&
		!slices.ContainsFunc(disputed, func(mark string) bool { return strings.Contains(text, mark) })
	var words []string
	end := func() {
		if words != nil {
			all = append(all, words)
		}
		words = nil
	}
	for rest := text; rest != "" && len(all) <= maxStatements; {
		length := 1
		isCommand := words != nil && strings.IndexAny(words[0], `\.`) == 0
		switch c := rest[0]; {
		case c == ';', c == '\n' && (!isSQL || isCommand || strings.HasPrefix(rest, "\n.")):
			end()
		case c == '\\' && isSQL && len(rest) > 1:
			end()
			length += max(1, wordLength(rest[1:]))
			words = append(words, rest[:length])
		case c == '.' && isSQL && words == nil, wordLength(rest) > 0:
			length += wordLength(rest[1:])
			words = append(words, rest[:length])
		case skipsText:
			length, skipsText = textLength(rest, isSQL)
			if words == nil && !isSQL && length > 2 && c != '/' { // a quoted command
				words = append(words, rest[1:length-1])
			}
		}
		rest = rest[length:]
	}
	end()
	return all
}

func wordLength(text string) int {
	return len(text) - len(strings.TrimLeftFunc(text, func(r rune) bool {
		return r == '_' || r > unicode.MaxASCII || unicode.IsLetter(r) || unicode.IsDigit(r)
	}))
}

// textLength returns the length of the string or comment that text starts with, or else 1. It reports whether
// every dialect would agree. They do not on one that never ends, or on a quote after a #, a $ or a `.
func textLength(text string, isSQL bool) (length int, isAgreed bool) {
	var opening, closing string
	switch c := text[0]; {
	case c == '\'' || c == '"':
		opening, closing = text[:1], text[:1]
	case strings.HasPrefix(text, "/*"):
		opening, closing = "/*", "*/"
	case isSQL && strings.HasPrefix(text, "-- "):
		line, _, _ := strings.Cut(text, "\n")
		return len(line), true
	case c == '$':
		return 1, !strings.HasPrefix(text[1+wordLength(text[1:]):], "$")
	case c == '#' || c == '`' || strings.HasPrefix(text, "--") || strings.HasPrefix(text, "//"):
		// Up to the next such mark, so that no text is searched twice.
		end := strings.IndexAny(text[1:], text[:1]+"\n")
		if end < 0 {
			end = len(text) - 1
		}
		return 1, strings.Count(text[:end+1], "'")%2 == 0 && strings.Count(text[:end+1], `"`)%2 == 0
	default:
		return 1, true
	}
	inside, _, ends := strings.Cut(text[len(opening):], closing)
	if !ends || strings.Contains(inside, "/*") && opening == "/*" { // comments nest in only some dialects
		return 1, false
	}
	return len(opening) + len(inside) + len(closing), true
}
