package console

import (
	"html"
	"regexp"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/text/strictjson"

	"github.com/tollbar/tollbar/internal/text/htmltext"
)

var ownMarkup = regexp.MustCompile(`^<bdi dir="ltr">|</bdi>$|<span class="unseen">[^<>]*</span>`)

// What an approver reads of a value has no markup of the caller's and every visible character, and JSON keeps its value and digits.
func FuzzShown(f *testing.F) {
	for _, seed := range []string{`</bdi><img src=x>&lt;`, "a\u202eb\n\xffא 1", `{"\u0072m":[1.50,9007199254740993,-0,1E2,"\u003c` + strings.Repeat("a", 60) + `"]}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		shown := ownMarkup.ReplaceAllString(string(text(value)), "")
		visible := strings.Map(func(r rune) rune {
			if r != '\n' && htmltext.IsUnseen(r) {
				return -1
			}
			return r
		}, value)
		if strings.ContainsAny(shown, `<>"'`) || html.UnescapeString(shown) != visible {
			t.Fatalf("it is shown as %s", text(value))
		}
		if want, err := strictjson.Default.Parse([]byte(value)); err == nil {
			laidOut := indented(unescaped([]byte(value)))
			if got, _ := strictjson.Default.Parse([]byte(laidOut)); string(strictjson.Encode(got)) != string(strictjson.Encode(want)) {
				t.Fatalf("it is laid out as %s", laidOut)
			}
		}
	})
}
