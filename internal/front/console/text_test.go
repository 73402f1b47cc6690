package console

import (
	"strings"
	"testing"
)

func TestNestedArgumentsAreShownAsTheyRun(t *testing.T) {
	raw := []byte(`{"cmd":["\u0072\u006d",9007199254740993.10],"o":{"\u0074o":"\u202e"}}`)
	all := members(raw)
	for shown, want := range map[string]string{
		string(all[0].Value): "[&#34;rm&#34;,9007199254740993.10]", string(all[1].Value): `&#34;to&#34;:&#34;<span class="unseen">U+202E`, string(brief(raw)): "&#34;rm&#34;",
	} {
		if !strings.Contains(shown, want) {
			t.Errorf("%s lacks %s", shown, want)
		}
	}
}

func TestNumbersAmongRightToLeftLettersAreMarked(t *testing.T) {
	for value, want := range map[string]bool{"א 12 34": true, "שלום": false, "é 12 34": false} {
		if strings.Contains(string(text(value)), "right to left") != want {
			t.Errorf("%q: %s", value, text(value))
		}
	}
}

func TestANameSurvivesTheFreezeForm(t *testing.T) {
	for _, name := range []string{"", "maria", "ev\nil", " padded ", `"quoted"`, "żółw"} {
		if typed := forInput(name); strings.Contains(typed, "\n") || fromInput(typed+" ") != name {
			t.Errorf("%q became %q, and then %q", name, typed, fromInput(typed))
		}
	}
}
