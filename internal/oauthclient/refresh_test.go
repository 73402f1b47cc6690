package oauthclient

import (
	"sync"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/state/credential"
	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/internal/testing/testkit/oauthserver"
)

func TestReplicasRefreshATokenOnce(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, s *scene) {
		s.signIn("ann")
		replicas := []*Service{s.Service, s.replica(), s.replica()}
		s.upstream.Set(func(script *oauthserver.Script) { script.BeforeToken = func() { time.Sleep(2 * leasePoll) } })
		for round := range 3 {
			s.upstream.Expire()
			var all sync.WaitGroup
			for i := range 12 {
				all.Go(func() { testkit.Contains(t, s.call(replicas[i%3], Caller{User: "ann"}), "you are ann") })
			}
			all.Wait()
			s.expectRequests("/token", 2+round)
		}
		if got := s.upstream.Seen("/token")[1].Form.Get("resource"); got != s.server.URL {
			t.Errorf("the refresh was for %q", got)
		}
	})
}

func TestATokenIsRefreshedJustBeforeItExpires(t *testing.T) {
	s := newScene(t)
	s.signIn("ann")
	s.ahead.Store(int64(50 * time.Minute))
	s.expect("ann", "you are ann")
	s.expectRequests("/token", 1)

	s.ahead.Store(int64(time.Hour - renewMargin))
	s.answerTokens(503, "")
	s.expect("ann", "you are ann") // with the old token, which still holds
	s.upstream.Set(func(script *oauthserver.Script) { script.Token = nil })
	s.expect("ann", "you are ann")
	s.expect("ann", "you are ann")
	s.expectRequests("/token", 3)
}

func TestAnIssuerThatIsDownHasRevokedNothing(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, s *scene) {
		s.signIn("ann")
		s.upstream.Expire()
		for status, body := range map[int]string{
			503: "%s", 429: `{"error":"invalid_grant"}`, 403: "<html>%s", 200: "%s",
			400: `{"error":"temporarily_unavailable","error_description":"%s"}`, 404: `{"error":"%s"}`,
		} {
			s.answerTokens(status, body)
			s.expect("ann", "its issuer")
		}
		s.upstream.Set(func(script *oauthserver.Script) { script.Token = nil })
		s.expect("ann", "you are ann")

		s.upstream.Revoke()
		s.expect("ann", mustSignIn)
		if a, err := s.vault.Account(t.Context(), ownerOf(s.server, "ann")); a != nil || err != nil {
			t.Errorf("the revoked tokens are kept (%v)", err)
		}
		s.signIn("ann")
		s.expect("ann", "you are ann")
	})
}

func TestTheLeaseOfADeadProcessEnds(t *testing.T) {
	s := newScene(t)
	s.signIn("ann")
	owner := ownerOf(s.server, "ann")
	a, err := s.vault.Account(t.Context(), owner)
	testkit.Check(t, err)
	for _, want := range []bool{true, false} {
		if isTaken, err := s.vault.Lease(t.Context(), owner, a); isTaken != want || err != nil {
			t.Fatal(isTaken, err)
		}
	}
	s.upstream.Expire()
	time.AfterFunc(3*leasePoll, func() { s.ahead.Store(int64(credential.LeaseTime)) })
	s.expect("ann", "you are ann")
}

func TestALogoutDuringARefreshStands(t *testing.T) {
	s := newScene(t)
	s.upstream.Set(func(script *oauthserver.Script) { script.Issuer = map[string]any{"revocation_endpoint": ""} })
	s.signIn("ann")
	s.upstream.Expire()
	s.upstream.Set(func(script *oauthserver.Script) {
		script.BeforeToken = func() {
			out, err := s.Logout(t.Context(), s.server, "ann")
			testkit.Refused(t, err, "")
			testkit.Refused(t, out.NotRevoked, "no way to revoke")
		}
	})
	s.expect("ann", mustSignIn)
	s.expect("ann", mustSignIn)
}

func TestARefreshThatIsRefusedInOtherWordsOffersASignIn(t *testing.T) {
	for status, body := range map[int]string{
		200: `{"error":"bad_refresh_token"}`, 400: `{"error":"Expired: %s"}`, 401: `{"message":"%s"}`,
	} {
		s := newScene(t)
		s.signIn("ann")
		s.upstream.Expire()
		s.answerTokens(status, body)
		s.expect("ann", mustSignIn)
		s.upstream.Set(func(script *oauthserver.Script) { script.Token = nil })
		s.expect("ann", "you are ann") // the tokens were kept
	}
}
