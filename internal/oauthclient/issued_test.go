package oauthclient

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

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

func TestOnlyTheMostRecentTokensAreKept(t *testing.T) {
	s := newScene(t)
	s.server.Auth = &policy.Auth{Kind: policy.Exchange, TokenURL: s.upstream.URL + "/token"}
	use := func(caller int) {
		testkit.Check(t, s.Ready(t.Context(), s.server, Caller{JWT: fmt.Sprint(caller)}))
	}
	for caller := range maxIssued {
		use(caller)
	}
	use(0)
	s.expectRequests("/token", maxIssued)
	use(maxIssued)
	use(1)
	s.expectRequests("/token", maxIssued+2)
}

// slowIssuer answers after a time, unless the request ends first.
type slowIssuer time.Duration

func (d slowIssuer) RoundTrip(r *http.Request) (*http.Response, error) {
	select {
	case <-r.Context().Done():
		return nil, r.Context().Err()
	case <-time.After(time.Duration(d)):
		return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
	}
}

func TestAnIssuerHasALimitedTimeToAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for delay, isInTime := range map[time.Duration]bool{14 * time.Second: true, 16 * time.Second: false} {
			client := thisMachine.client()
			client.Transport = slowIssuer(delay)
			response, err := client.Get("http://127.0.0.1/token")
			if err == nil {
				response.Body.Close()
			}
			if (err == nil) != isInTime {
				t.Errorf("after %v: %v", delay, err)
			}
		}
	})
}
