package pattern

import (
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

// Match agrees with package regexp.
func FuzzMatch(f *testing.F) {
	f.Add(`(?i)\bk[a-z]{2,3}$`, "a \u212aey")
	f.Add(`(?m)^a*|\B.\z`, "b\n\xffé")
	f.Add(`\b(x|)+y`, "-x")
	f.Fuzz(func(t *testing.T, source, text string) {
		parsed, err := Parse(source)
		if err != nil || Size(parsed) > 2000 {
			return
		}
		p, err := Compile(parsed)
		if err != nil {
			t.Fatal(err)
		}
		standard := regexp.MustCompile(source)
		long := strings.Repeat(" ", utf8.RuneSelf) + text // Match skips bytes only in a long text
		for _, text := range []string{text, long} {
			if got := p.Match(text, func(int) {}); got != standard.MatchString(text) {
				t.Fatalf("on %q, it says %v", text, got)
			}
		}
	})
}
