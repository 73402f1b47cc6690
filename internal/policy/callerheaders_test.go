package policy

import (
	"encoding/json"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestHeadersFromTheCaller(t *testing.T) {
	t.Setenv("PREFIX", "${caller.agent}")
	caller := &event.Caller{User: "José ${PREFIX}", Agent: "bot", Grants: []string{"pay", "x,admin"}}
	caller.Claims = map[string]any{
		"org": map[string]any{"id": json.Number("7")}, "https://a.example/vip": true, "none": []any{},
		"lines": "a\r\nX-Admin: 1", "padded": []any{" admin"}, "empty": "",
	}
	for _, c := range []struct{ written, want, refusal string }{
		{written: "${caller.user}", want: "José ${PREFIX}"},
		{written: "${PREFIX}", want: "${caller.agent}"},
		{written: "${PREFIX}/${caller.agent}/$${caller.user}", want: "${caller.agent}/bot/${caller.user}"},
		{written: "${caller.grants}", want: "pay,x%2Cadmin"},
		{written: "${caller.claims.org.id} ${caller.claims.https://a.example/vip}", want: "7 true"},
		{written: "${caller.claims.none}", want: ""},
		{written: "${caller.claims.absent}", refusal: "this caller lacks"},
		{written: "${caller.claims.empty}", refusal: "this caller lacks"},
		{written: "${caller.claims.org}", refusal: "is not text"},
		{written: "${caller.claims.lines}", refusal: "control character"},
		{written: "${caller.claims.padded}", refusal: "white space"},
	} {
		p, err := loadText(t, `servers: {s: {url: "https://s.example", headers: {X: `+strconv.Quote(c.written)+`}}}`)
		testkit.Check(t, err)
		servers, err := p.Servers()
		testkit.Check(t, err)
		headers, err := servers[0].HeadersFor(caller)
		if c.refusal != "" {
			testkit.Refused(t, err, c.refusal)
		} else if err != nil || headers["X"] != c.want {
			t.Errorf("%s gives %q, %v; want %q", c.written, headers["X"], err, c.want)
		}
	}
}

func TestOnlyAServersHeadersSpeakOfTheCaller(t *testing.T) {
	for text, refusal := range map[string]string{
		`servers: {s: {url: "https://s.example", headers: {X: "${caller.name}"}}}`:         "a header can have",
		`servers: {s: {url: "https://s.example", headers: {X: "${caller.user} ${A:-b}"}}}`: "only ${NAME}",
		`servers: {s: {url: "https://s.example/${caller.user}"}}`:                          "only ${NAME}",
		`facts: {f: {http: "https://f.example/{key}", headers: {X: "${caller.user}"}}}`:    "only ${NAME}",
	} {
		_, err := loadText(t, text)
		testkit.Refused(t, err, refusal)
	}
}

func loadText(t *testing.T, text string) (*Policy, error) {
	t.Helper()
	dir := testkit.Files(t, "tollbar.yaml", "version: 1\nname: p\n"+text)
	return Load(filepath.Join(dir, "tollbar.yaml"), Options{})
}
