// Package oauthserver is an MCP server with its own OAuth issuer, whose faults a test can script.
// The issuer rotates refresh tokens, and ends a grant whose old one is used again.
package oauthserver

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/oauth2"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// SecretMark starts every token and secret that a Server makes, so that a test can look for leaks.
const SecretMark = "s3cr3t-"

// Server has its MCP endpoint at /mcp. Its one tool, whoami, answers with the name of the token's owner.
type Server struct {
	URL string

	mu      sync.Mutex
	script  Script
	seen    []Request
	codes   map[string]*grant
	access  map[string]*grant
	refresh map[string]*grant
}

// Script is what a test can change.
type Script struct {
	Resource, Issuer map[string]any   // laid over the two metadata documents
	Metadata         string           // the URL in the challenge
	Scope            string           // that a token needs
	Withheld         string           // a scope that the issuer never gives
	Token            http.HandlerFunc // answers in place of the token endpoint
	Echo             bool             // whoami also quotes the token
	BeforeToken      func()
}

// Request is one that the server has seen.
type Request struct {
	Path          string
	Form          url.Values
	Authorization string
}

type grant struct {
	owner, challenge, latest string
	scopes                   []string
	isRevoked                bool
}

// New starts a server.
func New(t testing.TB) *Server {
	s := &Server{codes: map[string]*grant{}, access: map[string]*grant{}, refresh: map[string]*grant{}}
	s.script.Scope = "read"
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

// Set changes the script.
func (s *Server) Set(change func(*Script)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.script)
}

// Seen returns the requests for a path, or for "" all of them.
func (s *Server) Seen(path string) []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.seen), func(r Request) bool { return path != "" && r.Path != path })
}

// Expire voids the access tokens.
func (s *Server) Expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.access)
}

// Revoke ends every grant.
func (s *Server) Revoke() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, g := range s.refresh {
		g.isRevoked = true
	}
}

// Approve signs in at an authorization URL, and returns the URL that the browser is sent back to.
func (s *Server) Approve(t testing.TB, link, owner string) *url.URL {
	t.Helper()
	parsed, err := url.Parse(link)
	testkit.Check(t, err)
	asked := parsed.Query()
	back, err := url.Parse(asked.Get("redirect_uri"))
	testkit.Check(t, err)
	s.mu.Lock()
	defer s.mu.Unlock()
	scopes := slices.DeleteFunc(strings.Fields(asked.Get("scope")), func(name string) bool {
		return name == s.script.Withheld
	})
	code := rand.Text()
	s.codes[code] = &grant{owner: owner, challenge: asked.Get("code_challenge"), scopes: scopes}
	back.RawQuery = url.Values{"code": {code}, "state": {asked.Get("state")}, "iss": {s.URL}}.Encode()
	return back
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_ = r.ParseForm() // a broken one is refused below
	s.mu.Lock()
	s.seen = append(s.seen, Request{r.URL.Path, r.PostForm, r.Header.Get("Authorization")})
	script := s.script
	s.mu.Unlock()
	if r.URL.Path == "/token" && script.BeforeToken != nil {
		script.BeforeToken()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	switch r.URL.Path {
	case "/.well-known/oauth-protected-resource":
		answer(w, map[string]any{"resource": s.URL + "/mcp", "authorization_servers": []string{s.URL}}, script.Resource)
	case "/.well-known/oauth-authorization-server":
		answer(w, map[string]any{
			"issuer": s.URL, "authorization_endpoint": s.URL + "/authorize", "token_endpoint": s.URL + "/token",
			"registration_endpoint": s.URL + "/register", "revocation_endpoint": s.URL + "/revoke",
			"code_challenge_methods_supported":               []string{"S256"},
			"authorization_response_iss_parameter_supported": true,
		}, script.Issuer)
	case "/register":
		answer(w, map[string]any{"client_id": rand.Text(), "client_secret": SecretMark + rand.Text()})
	case "/token":
		if script.Token != nil {
			script.Token(w, r)
		} else {
			s.token(w, r.PostForm)
		}
	case "/revoke":
		if g := s.refresh[r.PostForm.Get("token")]; g != nil {
			g.isRevoked = true
		}
	case "/mcp":
		s.mcp(w, r)
	default:
		http.NotFound(w, r)
	}
}

func answer(w io.Writer, layers ...map[string]any) {
	whole := map[string]any{}
	for _, layer := range layers {
		maps.Copy(whole, layer)
	}
	_ = json.NewEncoder(w).Encode(whole) // the test sees what did not arrive
}

func (s *Server) token(w http.ResponseWriter, form url.Values) {
	var g *grant
	switch form.Get("grant_type") {
	case "authorization_code":
		g = s.codes[form.Get("code")]
		delete(s.codes, form.Get("code"))
		if g != nil && g.challenge != oauth2.S256ChallengeFromVerifier(form.Get("code_verifier")) {
			g = nil
		}
	case "refresh_token":
		g = s.refresh[form.Get("refresh_token")]
		if g != nil && g.latest != form.Get("refresh_token") {
			g.isRevoked = true
		}
	default:
		g = &grant{owner: cmp.Or(form.Get("subject_token"), "the gate"), scopes: []string{s.script.Scope}}
	}
	if g == nil || g.isRevoked {
		w.WriteHeader(http.StatusBadRequest)
		answer(w, map[string]any{"error": "invalid_grant"})
		return
	}
	access := SecretMark + rand.Text()
	g.latest = SecretMark + rand.Text()
	s.access[access], s.refresh[g.latest] = g, g
	answer(w, map[string]any{
		"access_token": access, "refresh_token": g.latest, "token_type": "Bearer", "expires_in": 3600,
	})
}

func (s *Server) mcp(w http.ResponseWriter, r *http.Request) {
	metadata := cmp.Or(s.script.Metadata, s.URL+"/.well-known/oauth-protected-resource")
	challenge := fmt.Sprintf("Bearer resource_metadata=%q, scope=%q", metadata, s.script.Scope)
	g := s.access[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]
	if g == nil || g.isRevoked {
		w.Header().Set("WWW-Authenticate", challenge)
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	if !slices.Contains(g.scopes, s.script.Scope) {
		w.Header().Set("WWW-Authenticate", challenge+`, error="insufficient_scope"`)
		w.WriteHeader(http.StatusForbidden)
		return
	}
	var request struct {
		ID     json.RawMessage
		Method string
	}
	if json.NewDecoder(r.Body).Decode(&request) != nil || request.ID == nil {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	text := "you are " + g.owner
	if s.script.Echo {
		text += ", with " + r.Header.Get("Authorization")
	}
	result := map[string]string{
		"initialize": `{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},` +
			`"serverInfo":{"name":"s","version":"1"}}`,
		"tools/list": `{"tools":[{"name":"whoami","inputSchema":{"type":"object"},` +
			`"annotations":{"readOnlyHint":true}}]}`,
		"tools/call": fmt.Sprintf(`{"content":[{"type":"text","text":%q}]}`, text),
	}[request.Method]
	fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%s}`, request.ID, cmp.Or(result, "{}"))
}
