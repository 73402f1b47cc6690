package webhook

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tollbar/tollbar/internal/policy/settings"
)

func TestTheLimitsOfASlackMessage(t *testing.T) {
	line := func(size int) []string { return []string{strings.Repeat("x", size)} }
	for name, pair := range map[string][2][]string{
		"a line":  {line(3000), line(3001)},
		"escaped": {{strings.Repeat("&", 600)}, {strings.Repeat("&", 600) + "x"}},
		"lines":   {slices.Repeat(line(1), 40), slices.Repeat(line(1), 41)},
		"in all":  {slices.Repeat(line(2500), 4), append(slices.Repeat(line(2500), 4), "x")},
	} {
		if !(Message{Text: pair[0]}).ShowsWholeCall() || (Message{Text: pair[1]}).ShowsWholeCall() {
			t.Errorf("%s: the limit is elsewhere", name)
		}
	}
}

func TestACutSplitsNoCharacterOrEntity(t *testing.T) {
	for size := len(ellipsis); size < 40; size++ {
		text, isWhole := fit(strings.Repeat("é<&", 20), size)
		isSplit := !utf8.ValidString(text) || strings.Count(text, "&") != strings.Count(text, ";")
		if isWhole || isSplit || len(text) > size {
			t.Errorf("in %d bytes: %q", size, text)
		}
	}
}

func TestAMessageThatCannotBeEditedIsPostedAnew(t *testing.T) {
	for code, want := range map[string]string{
		"message_not_found":  "{C1 2.0} <nil>",
		"edit_window_closed": "{C1 2.0} <nil>",
		"ratelimited":        `{C1 1.0} Slack answered "ratelimited"`,
		"channel_not_found":  "{C1 1.0} Slack answered channel_not_found; check `slack.channel`",
	} {
		slack := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/chat.update" {
				fmt.Fprintf(w, `{"ok":false,"error":%q}`, code)
				return
			}
			fmt.Fprint(w, `{"ok":true,"channel":"C1","ts":"2.0"}`)
		}))
		app := settings.Webhook{URL: slack.URL, Token: "t", Channel: "C1"}
		post, err := Send(t.Context(), app, Message{Title: "Denied"}, SlackPost{"C1", "1.0"})
		slack.Close()
		if got := fmt.Sprint(post, " ", err); !strings.HasPrefix(got, want) {
			t.Errorf("after %s: %s", code, got)
		}
	}
}
