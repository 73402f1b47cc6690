package oauthclient

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"sync"
	"testing"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/internal/testing/testkit/oauthserver"
)

func jwtOf(issuer, user string) string {
	encode := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	return encode(`{"alg":"RS256"}`) + "." + encode(fmt.Sprintf(`{"iss":%q,"sub":%q}`, issuer, user)) + "." + encode("x")
}

func TestAJWTIsExchangedAtItsOwnIssuer(t *testing.T) {
	s, other := newScene(t), oauthserver.New(t)
	s.server.Auth = &policy.Auth{Kind: policy.Exchange, Audience: "crm"}
	s.upstream.Set(func(script *oauthserver.Script) {
		script.Resource = map[string]any{"authorization_servers": []string{other.URL}}
	})
	s.expect("ann", "this caller has none")
	for _, user := range []string{"ann", "bob", "ann"} {
		jwt := jwtOf(s.upstream.URL, user)
		testkit.Contains(t, s.call(s.Service, Caller{User: user, JWT: jwt}), "you are "+jwt)
	}
	s.expectRequests("/token", 2)
	form := s.upstream.Seen("/token")[0].Form
	if form.Get("audience") != "crm" || form.Get("grant_type") != "urn:ietf:params:oauth:grant-type:token-exchange" {
		t.Errorf("the form is %v", form)
	}
	if seen := other.Seen(""); len(seen) > 0 {
		t.Errorf("the issuer that the server named saw %v", seen)
	}
}

func TestCallersShareTheGatesOwnToken(t *testing.T) {
	s := newScene(t)
	s.server.Auth = &policy.Auth{
		Kind: policy.ClientCredentials, Issuer: s.upstream.URL, ClientID: "gate", ClientSecret: "secret",
	}
	for round := range 2 {
		var all sync.WaitGroup
		for i := range 8 {
			all.Go(func() { s.expect(fmt.Sprint(i), "you are the gate") })
		}
		all.Wait()
		s.expectRequests("/token", 1+round)
		s.upstream.Expire()
	}

	s.answerTokens(401, `{"error":"invalid_client"}`)
	s.expect("ann", "its issuer answered invalid_client")
	s.answerTokens(200, `{"access_token":"unknown"}`)
	s.expect("ann", "401")
	s.expectRequests("/token", 5)
}

func TestATokenRequestFollowsNoRedirect(t *testing.T) {
	s, other := newScene(t), oauthserver.New(t)
	s.server.Auth = &policy.Auth{Kind: policy.Exchange, TokenURL: s.upstream.URL + "/token"}
	s.upstream.Set(func(script *oauthserver.Script) {
		script.Token = http.RedirectHandler(other.URL+"/token", http.StatusTemporaryRedirect).ServeHTTP
	})
	testkit.Contains(t, s.call(s.Service, Caller{JWT: "jwt"}), "answered 307")
	if seen := other.Seen(""); len(seen) > 0 {
		t.Errorf("the other server saw %v", seen)
	}
}
