package htmltext

import (
	"html"
	"regexp"
	"strings"
	"testing"
)

// A text adds no markup and no unseen character, and a text with no such character reads as it was written.
func FuzzText(f *testing.F) {
	f.Add(`</bdi><script>"&amp;'`)
	f.Add("a\u202eb\xff\n\u05d01")
	ours := regexp.MustCompile(`^<bdi dir="ltr">|<span class="unseen">[^<>]*</span>\n?|</bdi>$`)
	f.Fuzz(func(t *testing.T, text string) {
		rest := ours.ReplaceAllString(string(Text(text)), "")
		seen := strings.Map(func(r rune) rune {
			if IsUnseen(r) {
				return -1
			}
			return r
		}, text)
		if strings.ContainsAny(rest, `<>"'`) || html.UnescapeString(rest) != seen {
			t.Fatalf("it is shown as %q", Text(text))
		}
	})
}
