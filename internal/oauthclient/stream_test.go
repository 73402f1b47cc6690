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
