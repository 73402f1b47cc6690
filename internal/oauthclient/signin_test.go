package oauthclient

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/credential"
	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/internal/testing/testkit/oauthserver"
)

func TestEachUserHasTheirOwnSignIn(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, s *scene) {
		s.expect("ann", mustSignIn)
		_, err := s.replica().Finish(t.Context(), s.approved("ann"), "cookie")
		testkit.Check(t, err)
		s.expect("ann", "you are ann")
		s.expect("bob", mustSignIn)
		s.signIn("bob")
		s.expect("bob", "you are bob")
		s.expectRequests("/register", 1)

		out, err := s.Logout(t.Context(), s.server, "ann")
		if err != nil || !out.WasSignedIn || out.NotRevoked != nil {
			t.Fatal(out, err)
		}
		s.expectRequests("/revoke", 2)
		s.expect("ann", mustSignIn)
		s.expect("bob", "you are bob")

		s.signIn("ann")
		unfinished := s.approved("bob")
		testkit.Check(t, credential.EraseUser(t.Context(), s.vault.Ring.Store, "bob"))
		_, err = s.Finish(t.Context(), unfinished, "cookie")
		testkit.Refused(t, err, "start again")
		s.expect("bob", mustSignIn)
		s.expect("ann", "you are ann")
	})
}

func TestOnlyALocalCallerHasASignInWithNoUser(t *testing.T) {
	s := newScene(t)
	s.signIn("")
	testkit.Contains(t, s.call(s.Service, Caller{Local: true}), "you are ")
	s.expect("", "names no user")
	s.server.Auth.Implied = true
	s.expect("", "401")
}

func TestATokenGoesOnlyWhereItWasMadeFor(t *testing.T) {
	s, other := newScene(t), oauthserver.New(t)
	s.signIn("ann")
	first := s.server
	for _, changed := range []policy.Server{
		{Name: "crm", URL: other.URL + "/mcp", Auth: first.Auth},
		{Name: "wiki", URL: first.URL, Auth: first.Auth},
		{Name: "crm", URL: first.URL, Auth: &policy.Auth{Kind: policy.OAuth, Issuer: other.URL}},
		{Name: "crm", URL: first.URL, Auth: &policy.Auth{Kind: policy.OAuth, ClientID: "another"}},
	} {
		s.server = changed
		s.expect("ann", mustSignIn)
	}
	if seen := other.Seen(""); len(seen) != 1 || seen[0].Authorization != "" {
		t.Errorf("the other server saw %v", seen)
	}
	s.server = first
	s.expect("ann", "you are ann")

	out, err := s.Logout(t.Context(), policy.Server{Name: "crm", URL: other.URL}, "ann")
	if err != nil || !out.WasSignedIn {
		t.Fatal("a logout left the tokens of the server's earlier URL", err)
	}
}

func TestAnAnswerMustBelongToItsSignIn(t *testing.T) {
	for name, c := range map[string]struct {
		key, value, binding string
		after               time.Duration
		want                string
	}{
		"as it was sent":  {binding: "cookie", after: credential.SignInTime - time.Minute},
		"too late":        {binding: "cookie", after: credential.SignInTime, want: "has expired"},
		"another browser": {binding: "other", want: "another browser"},
		"another state":   {key: "state", value: "x", binding: "cookie", want: "start again"},
		"another issuer":  {key: "iss", value: "https://other.example", binding: "cookie", want: "not from the issuer"},
		"no issuer":       {key: "iss", binding: "cookie", want: "not from the issuer"},
		"declined":        {key: "error", value: "access_denied", binding: "cookie", want: "access_denied"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			answer := s.approved("ann")
			if answer.Set(c.key, c.value); c.value == "" {
				answer.Del(c.key)
			}
			s.ahead.Store(int64(c.after))
			_, err := s.Finish(t.Context(), answer, c.binding)
			testkit.Refused(t, err, c.want)
			if c.want != "" {
				s.expectRequests("/token", 0)
				return
			}
			_, err = s.Finish(t.Context(), answer, c.binding)
			testkit.Refused(t, err, "has been used")
		})
	}
}

func TestAUserIsAskedForEachScopeOnce(t *testing.T) {
	s := newScene(t)
	s.signIn("ann")
	s.upstream.Set(func(script *oauthserver.Script) { script.Scope, script.Withheld = "write", "admin" })
	s.expect("ann", mustSignIn)
	if isSignedIn, _ := s.IsSignedIn(t.Context(), s.server, "ann"); isSignedIn {
		t.Error("the wanted sign-in counts as done")
	}
	s.upstream.Set(func(script *oauthserver.Script) { script.Scope = "read" }) // only the state has "write" now
	s.expect("ann", "you are ann")
	s.signIn("ann")
	s.upstream.Set(func(script *oauthserver.Script) { script.Scope = "write" })
	s.expect("ann", "you are ann")

	s.upstream.Set(func(script *oauthserver.Script) { script.Scope = "admin" })
	s.expect("ann", mustSignIn)
	s.signIn("ann")
	s.expect("ann", "was not given")
}

func TestThePolicysScopesAreTheOnlyOnes(t *testing.T) {
	s := newScene(t)
	s.server.Auth.Scopes = []string{"read"}
	s.upstream.Set(func(script *oauthserver.Script) { script.Scope = "admin" })
	s.signIn("ann")
	s.expect("ann", "allow no other")
	s.upstream.Set(func(script *oauthserver.Script) { script.Scope = "read" })
	s.expect("ann", "you are ann")
}

func TestAClientThatFinishesNoSignInIsReplaced(t *testing.T) {
	s := newScene(t)
	s.signIn("ann")
	for range credential.MaxUnfinished {
		s.approved("bob")
	}
	s.expectRequests("/register", 1)
	s.approved("bob")
	s.expectRequests("/register", 2)
}

func TestALocalSignInWaitsForItsOwnAnswer(t *testing.T) {
	s := newScene(t)
	l, err := s.BeginLocal(t.Context(), s.server, "ann", Challenge{})
	testkit.Check(t, err)
	if again, _ := s.BeginLocal(t.Context(), s.server, "ann", Challenge{}); again != l {
		t.Error("a second sign-in began")
	}
	back := s.upstream.Approve(t, l.URL, "ann")
	stray := url.URL{Scheme: "http", Host: back.Host, Path: back.Path, RawQuery: "state=x&error=access_denied"}
	testkit.Contains(t, testkit.Request(http.DefaultClient, "GET", stray.String(), "", ""), "not signed in")
	testkit.Contains(t, testkit.Request(http.DefaultClient, "GET", back.String(), "", ""), "You are signed in")
	<-l.Done()
	testkit.Check(t, l.Err())
	s.expect("ann", "you are ann")
}

func TestTheLimitsOfASignIn(t *testing.T) {
	for extra, want := range []string{"", "than"} {
		s := newScene(t)
		s.upstream.Set(func(script *oauthserver.Script) { script.Scope = strings.Repeat("s", maxScopes+extra) })
		_, err := s.begin("ann")
		testkit.Refused(t, err, want)

		s = newScene(t)
		s.answerTokens(200, `{"access_token":"`+strings.Repeat("t", maxToken+extra)+`"}`)
		_, err = s.Finish(t.Context(), s.approved("ann"), "cookie")
		testkit.Refused(t, err, want)

		padding := strings.Repeat("p", maxMetadata-200+200*extra)
		s.upstream.Set(func(script *oauthserver.Script) { script.Resource = map[string]any{"padding": padding} })
		_, err = s.begin("ann")
		testkit.Refused(t, err, want)
	}
}

func TestASignInFollowsThePolicysScopes(t *testing.T) {
	s := newScene(t)
	s.upstream.Set(func(script *oauthserver.Script) {
		script.Issuer = map[string]any{"scopes_supported": []string{"offline_access"}}
	})
	s.server.Auth.Scopes = []string{"read"}
	s.signIn("ann")
	s.server.Auth.Scopes = []string{"read", "write"}
	s.expect("ann", "you are ann") // nobody signs in for a scope that is not needed yet
	s.upstream.Set(func(script *oauthserver.Script) { script.Scope = "write" })
	s.expect("ann", mustSignIn)
	s.signIn("ann")
	s.expect("ann", "you are ann")

	s.server.Auth.Scopes = []string{"read"}
	s.expect("ann", mustSignIn)
	s.signIn("ann")
	s.expect("ann", "allow no other")
}

func TestServersOfOneIssuerDoNotShareARegisteredClient(t *testing.T) {
	s, other := newScene(t), oauthserver.New(t)
	s.signIn("ann")
	s.signIn("bob")
	s.expectRequests("/register", 1)
	other.Set(func(script *oauthserver.Script) {
		script.Resource = map[string]any{"authorization_servers": []string{s.upstream.URL}}
	})
	s.server.Name, s.server.URL = "wiki", other.URL+"/mcp"
	s.approved("ann")
	s.expectRequests("/register", 2)
}
