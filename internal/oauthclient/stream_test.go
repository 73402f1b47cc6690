package oauthclient

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestALogoutEndsAnOpenStreamButNotACall(t *testing.T) {
	s := newScene(t)
	for _, c := range []struct{ method, rpc, want string }{
		{http.MethodGet, "", "signed out"},
		{http.MethodPost, "subscriptions/listen", "signed out"},
		{http.MethodPost, "tools/call", ""},
	} {
		s.signIn("ann")
		request := httptest.NewRequest(c.method, s.server.URL, nil)
		request.Header.Set("Mcp-Method", c.rpc)
		response, err := s.Do(t.Context(), s.server, Caller{User: "ann"}, func(string) (*http.Response, error) {
			body := io.NopCloser(strings.NewReader("12"))
			return &http.Response{StatusCode: http.StatusOK, Body: body, Request: request}, nil
		})
		testkit.Check(t, err)
		_, err = response.Body.Read(make([]byte, 1))
		testkit.Check(t, err)

		_, err = s.replica().Logout(t.Context(), s.server, "ann")
		testkit.Check(t, err)
		_, err = response.Body.Read(make([]byte, 1))
		testkit.Refused(t, err, c.want)
		testkit.Check(t, response.Body.Close())
	}
}

func TestAStreamOutlastsARefreshAndMoreScopesButNotALogoutAndALogin(t *testing.T) {
	s := newScene(t)
	s.signIn("ann")
	request := httptest.NewRequest(http.MethodGet, s.server.URL, nil)
	response, err := s.Do(t.Context(), s.server, Caller{User: "ann"}, func(string) (*http.Response, error) {
		body := io.NopCloser(strings.NewReader("123"))
		return &http.Response{StatusCode: http.StatusOK, Body: body, Request: request}, nil
	})
	testkit.Check(t, err)
	defer response.Body.Close()
	read := func() error {
		_, err := response.Body.Read(make([]byte, 1))
		return err
	}
	owner := ownerOf(s.server, "ann")
	a, err := s.vault.Account(t.Context(), owner)
	testkit.Check(t, err)

	isKept, err := s.vault.Renew(t.Context(), owner, a, a.Tokens)
	if err != nil || !isKept {
		t.Fatal("the refresh was not stored:", err)
	}
	testkit.Check(t, read())
	testkit.Check(t, s.vault.SignIn(t.Context(), owner, a.Tokens))
	testkit.Check(t, read())

	_, err = s.replica().Logout(t.Context(), s.server, "ann")
	testkit.Check(t, err)
	s.signIn("ann")
	testkit.Refused(t, read(), "signed out")
}
