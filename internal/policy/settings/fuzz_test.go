package settings

import (
	"strings"
	"testing"
)

// A template loses nothing, and an escaped reference is no field.
func FuzzParseTemplate(f *testing.F) {
	f.Add("a ${caller.user}$${caller.agent} ${KEY} ${caller.claims.org}")
	f.Add("${caller.}${caller.${caller.grants}}")
	f.Fuzz(func(t *testing.T, written string) {
		template, _ := ParseTemplate(written)
		joined := template.Texts[0]
		for i, field := range template.Fields {
			joined += "${caller." + field + "}" + template.Texts[i+1]
		}
		if joined != written {
			t.Fatalf("its parts make %q", joined)
		}
		if escaped, _ := ParseTemplate(strings.ReplaceAll(written, "${", "$${")); escaped.Fields != nil {
			t.Fatalf("escaped, it has the fields %q", escaped.Fields)
		}
	})
}
