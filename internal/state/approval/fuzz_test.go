package approval

import (
	"testing"
)

// A term is within its bounds, and is the same when it is written and read again.
func FuzzParseTerm(f *testing.F) {
	for _, text := range []string{"Session", "8 h", "365d", "1h30m", "1.5s", "366d", ""} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		term, err := ParseTerm(text)
		if err != nil {
			return
		}
		again, err := ParseTerm(term.String())
		if err != nil || again != term || term.length < 0 || term.length > longestTerm {
			t.Fatalf("%v is written as %q (%v)", term.length, term, err)
		}
	})
}
