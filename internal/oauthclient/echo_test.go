package oauthclient

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/internal/testing/testkit/oauthserver"
)

func TestAServerThatQuotesItsTokenShowsStars(t *testing.T) {
	s := newScene(t)
	s.server.Auth = &policy.Auth{Kind: policy.Exchange, TokenURL: s.upstream.URL + "/token"}
	s.upstream.Set(func(script *oauthserver.Script) { script.Echo = true })
	testkit.Contains(t, s.call(s.Service, Caller{JWT: "jwt"}), `"you are jwt, with Bearer `+strings.Repeat("*", 33)+`"`)
}

func TestATokenIsHiddenHoweverItsAnswerIsCut(t *testing.T) {
	const token = "aab-0123456789-aab"
	text := "a" + token + token[:9] + token + " " + token[:17]
	want := strings.ReplaceAll(text, token, strings.Repeat("*", len(token)))
	for cut := range len(text) {
		open := func() io.Reader {
			parts := io.MultiReader(strings.NewReader(text[:cut]), strings.NewReader(text[cut:]))
			return &hidingReader{ReadCloser: io.NopCloser(parts), token: []byte(token)}
		}
		testkit.Check(t, iotest.TestReader(open(), []byte(want)))
		if got, _ := io.ReadAll(open()); string(got) != want {
			t.Errorf("cut at %d: %s", cut, got)
		}
	}
}
