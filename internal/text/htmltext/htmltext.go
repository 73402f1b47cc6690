// Package htmltext writes a stranger's text into HTML so that it stays text, and hides nothing.
package htmltext

import (
	"fmt"
	"html/template"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/bidi"

	"github.com/tollbar/tollbar/internal/text/hint"
)

// Text escapes a text, names each character that cannot be seen, and keeps its direction from spreading.
func Text(s string) template.HTML { return escape(s, "<span class=\"unseen\">↵</span>\n") }

// Lines escapes a text as Text does, but does not mark the ends of its lines.
func Lines(s string) template.HTML { return escape(s, "\n") }

func escape(s, newline string) template.HTML {
	var out strings.Builder
	out.WriteString("<bdi dir=\"ltr\">")
	if strings.ContainsFunc(s, isRightToLeft) && strings.ContainsFunc(s, unicode.IsDigit) {
		// Such letters change the order in which numbers are shown.
		out.WriteString(`<span class="unseen">right to left</span>`)
	}
	start := 0
	for i, r := range s {
		if ' ' <= r && r <= '~' || !IsUnseen(r) {
			continue
		}
		out.WriteString(template.HTMLEscapeString(s[start:i]))
		if r == '\n' {
			out.WriteString(newline)
		} else {
			fmt.Fprintf(&out, "<span class=\"unseen\">%U</span>", r)
		}
		_, size := utf8.DecodeRuneInString(s[i:])
		start = i + size
	}
	return template.HTML(out.String() + template.HTMLEscapeString(s[start:]) + "</bdi>")
}

func isRightToLeft(r rune) bool {
	p, _ := bidi.LookupRune(r)
	return p.Class() == bidi.R || p.Class() == bidi.AL || p.Class() == bidi.AN
}

// IsUnseen reports whether a character is shown by its code.
func IsUnseen(r rune) bool {
	const blankBraille = '\u2800'
	return r == utf8.RuneError || r == blankBraille || hint.Printable(string(r)) != string(r)
}

// Number writes a whole number with commas.
func Number(value any) string {
	digits := fmt.Sprint(value)
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// Count writes a number and its noun.
func Count(value any, noun string) string {
	if n := Number(value); n != "1" {
		return n + " " + noun + "s"
	}
	return "1 " + noun
}
