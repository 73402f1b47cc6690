package oauthclient

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/keys"
	"github.com/tollbar/tollbar/internal/state/pgdriver"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/internal/testing/testkit/oauthserver"
)

const mustSignIn = "must sign in"

// scene is a gate's service and a server that wants a sign-in.
type scene struct {
	*Service
	t        *testing.T
	upstream *oauthserver.Server
	server   policy.Server

	location, keyDir string
	ahead            atomic.Int64 // of a SQLite state's clock
}

func newScene(t *testing.T) *scene { return newSceneIn(t, t.TempDir()) }

func newSceneIn(t *testing.T, location string) *scene {
	s := &scene{t: t, upstream: oauthserver.New(t), location: location, keyDir: t.TempDir()}
	s.server = policy.Server{Name: "crm", URL: s.upstream.URL + "/mcp", Auth: &policy.Auth{Kind: policy.OAuth}}
	s.Service = s.replica()
	return s
}

func onBothDatabases(t *testing.T, test func(*testing.T, *scene)) {
	t.Run("SQLite", func(t *testing.T) { test(t, newScene(t)) })
	t.Run("PostgreSQL", func(t *testing.T) { test(t, newSceneIn(t, testkit.Database(t))) })
}

// leakCheck is a log that may hold no secret.
type leakCheck struct{ t *testing.T }

func (l leakCheck) Write(text []byte) (int, error) {
	if bytes.Contains(text, []byte(oauthserver.SecretMark)) {
		l.t.Errorf("a secret is in %s", text)
	}
	return len(text), nil
}

// replica opens the state again, as another process would.
func (s *scene) replica() *Service {
	now := func() time.Time { return time.Now().Add(time.Duration(s.ahead.Load())) }
	state, err := store.Open(s.t.Context(), s.location, now, pgdriver.Open)
	testkit.Check(s.t, err)
	s.t.Cleanup(func() { state.Close() })
	return New(&keys.Ring{Store: state, Dir: s.keyDir}, slog.New(slog.NewTextHandler(leakCheck{s.t}, nil)))
}

func (s *scene) begin(user string) (string, error) {
	return s.Begin(s.t.Context(), SignIn{
		Server: s.server, User: user, RedirectURL: "https://gate.example/back", Binding: "cookie",
	})
}

// approved returns the issuer's answer to a new sign-in.
func (s *scene) approved(user string) url.Values {
	s.t.Helper()
	link, err := s.begin(user)
	testkit.Check(s.t, err)
	return s.upstream.Approve(s.t, link, user).Query()
}

func (s *scene) signIn(user string) {
	s.t.Helper()
	_, err := s.Finish(s.t.Context(), s.approved(user), "cookie")
	testkit.Check(s.t, err)
}

// call returns the answer to whoami, or else what went wrong.
func (s *scene) call(service *Service, caller Caller) string {
	response, err := service.Do(s.t.Context(), s.server, caller, func(token string) (*http.Response, error) {
		request, _ := http.NewRequest(http.MethodPost, s.server.URL, strings.NewReader(`{"id":1,"method":"tools/call"}`))
		if token != "" {
			request.Header.Set("Authorization", "Bearer "+token)
		}
		return http.DefaultClient.Do(request)
	})
	if _, ok := errors.AsType[*SignInError](err); ok {
		return mustSignIn
	} else if err != nil {
		fmt.Fprint(leakCheck{s.t}, err)
		return err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return response.Status + string(body)
}

func (s *scene) expect(user, want string) {
	s.t.Helper()
	testkit.Contains(s.t, s.call(s.Service, Caller{User: user}), want)
}

func (s *scene) expectRequests(path string, want int) {
	s.t.Helper()
	if got := s.upstream.Seen(path); len(got) != want {
		s.t.Errorf("got %d requests for %s, want %d", len(got), path, want)
	}
}

// answerTokens has the token endpoint answer with a body, in which %s stands for the request's form.
func (s *scene) answerTokens(status int, body string) {
	s.upstream.Set(func(script *oauthserver.Script) {
		script.Token = func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(status)
			io.WriteString(w, strings.ReplaceAll(body, "%s", r.PostForm.Encode()))
		}
	})
}
