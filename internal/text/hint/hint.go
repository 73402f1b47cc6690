// Package hint helps to word messages for people.
package hint

import (
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"
)

// Nearest returns the known name that word most likely misspells, or "".
func Nearest(word string, known []string) string {
	typed := []rune(strings.ToLower(word))
	best, least := "", min(max(len(typed)/3, 1), 2)+1
	for _, name := range known {
		if name == word || len(name) > len(word)+8 || len(word) > len(name)+8 {
			continue
		}
		if d := distance(typed, []rune(strings.ToLower(name))); d < least || d == least && name < best {
			best, least = name, d
		}
	}
	return best
}

// DidYouMean returns a suggestion to append to a message, or "".
func DidYouMean(word string, known []string) string {
	if name := Nearest(word, known); name != "" {
		return fmt.Sprintf("; did you mean `%s`?", name)
	}
	return ""
}

// Choices is DidYouMean, but lists the known names when none is near.
func Choices(word string, known []string) string {
	if near := DidYouMean(word, known); near != "" || len(known) == 0 {
		return near
	}
	return "; use one of " + Clip(strings.Join(known, ", "), 300)
}

// Clip shortens text that a message quotes to about n bytes.
func Clip(text string, n int) string {
	if len(text) <= n {
		return text
	}
	return strings.ToValidUTF8(text[:n], "") + "…"
}

// Duration writes 1h where Go writes 1h0m0s.
func Duration(d time.Duration) string {
	if day := 24 * time.Hour; d > day && d%day == 0 {
		return fmt.Sprint(int64(d/day), "d")
	}
	text := d.String()
	for _, zero := range []string{"m0s", "h0m"} {
		if strings.HasSuffix(text, zero) {
			text = text[:len(text)-2]
		}
	}
	return text
}

// distance counts insertions, deletions, replacements and swaps of neighbours.
func distance(a, b []rune) int {
	older, last, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range last {
		last[j] = j
	}
	for i := 1; i <= len(a); i++ {
		row[0] = i
		for j := 1; j <= len(b); j++ {
			replace := last[j-1]
			if a[i-1] != b[j-1] {
				replace++
			}
			row[j] = min(replace, last[j]+1, row[j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
		older, last, row = last, row, older
	}
	return last[len(b)]
}

// Printable spells out whatever could move the cursor, reorder a line or hide
// in it. The escapes are JSON's, so JSON stays valid.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) &&
			!unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}
