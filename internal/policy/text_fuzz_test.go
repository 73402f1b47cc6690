package policy

import (
	"maps"
	"strings"
	"testing"
)

// A quoted value is read as it was written, and nothing in it becomes another variable.
func FuzzEnvFile(f *testing.F) {
	f.Add("pa$$word # no comment", "# a comment")
	f.Add("one\nB=two\r\"", "")
	f.Fuzz(func(t *testing.T, value, comment string) {
		for quote, escaped := range map[string]string{
			"'": value, "`": value, `"`: strings.NewReplacer("\n", `\n`, "\r", `\r`, `"`, `\"`).Replace(value),
		} {
			unwritable := strings.Replace(quote, `"`, `\`, 1)
			if strings.Contains(value, unwritable) || strings.Contains(comment, "\n") {
				continue
			}
			text := "export A = " + quote + escaped + quote + " #" + comment + "\n#" + comment + "\nZ=last\r\n"
			if got := parseEnvFile(text); !maps.Equal(got, map[string]string{"A": value, "Z": "last"}) {
				t.Fatalf("%q is read as %q", text, got)
			}
		}
	})
}

// A password in a URL is masked whatever stands around the URL.
func FuzzSecretText(f *testing.F) {
	f.Add("psql ${HOST}", "--key=$${A} \x00")
	f.Add("https://a:1/", "b@c")
	const password = "hunter-two"
	f.Fuzz(func(t *testing.T, before, after string) {
		s := newSecretText(before + " postgres://ann:" + password + "@db/x " + after)
		s.markGroups(urlPassword())
		s.markGroups(assignment())
		s.eachGroup(urlTail(), s.markRandomWords)
		if masked, _ := s.masked(); strings.Contains(masked, password) && !strings.Contains(before+after, password) {
			t.Fatalf("it is masked as %q", masked)
		}
	})
}
