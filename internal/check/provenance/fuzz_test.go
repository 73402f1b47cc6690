package provenance

import (
	"strings"
	"testing"
)

// A word of its own is mentioned whatever stands around it, and neither end of an address is.
func FuzzMentions(f *testing.F) {
	f.Add("Pay (DE89 3704 0044 0532 0130 00) $1,200.50 to", "Ann@Corp.example", "*now*, see [x](https://www.a.example/b/).")
	f.Add("a@b.example,c@d.example", "https://a.example:443/?q#f", "10:30")
	f.Add("给", "1.50", "’s")
	f.Add("0", "http://", "10:30")
	f.Fuzz(func(t *testing.T, before, value, after string) {
		if value != "" && len(value) <= MaxValue && !strings.ContainsFunc(value, isBreak) && !strings.Contains(value, "](") {
			if !Read(before + " " + value + " " + after).Mentions(value) {
				t.Fatal("the word is not mentioned")
			}
			if !NewEcho(map[string]any{"text": before + " " + value + " " + after}).Has(value) {
				t.Fatal("the word is not taken for an echo")
			}
		}
		const part = "ann@corp.example"
		if strings.Contains(strings.ToLower(before+after), "corp") {
			return
		}
		for _, longer := range []string{"jo" + part, "jo." + part, part + ".net", part + "s"} {
			if Read(before + longer + after).Mentions(part) {
				t.Fatalf("%s vouches for %s", longer, part)
			}
		}
	})
}
