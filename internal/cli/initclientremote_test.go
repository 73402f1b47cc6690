//go:build unix

package cli

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/internal/testing/testkit/oauthserver"
)

func TestInitClientGuardsAServerOverSSE(t *testing.T) {
	t.Parallel()
	notes := mcp.NewServer(&mcp.Implementation{Name: "old", Version: "1"}, nil)
	notes.AddTool(&mcp.Tool{Name: "get_note", InputSchema: map[string]any{"type": "object"}}, nil)
	old := httptest.NewServer(mcp.NewSSEHandler(func(*http.Request) *mcp.Server { return notes }, nil))
	t.Cleanup(old.Close)
	s := newClientSite(t, `"old": {"type": "sse", "url": "`+old.URL+`/sse"}`)
	hasParts(t, s.run(0, "init", "--client", "mcp.json", "--yes"), "Guarded old: 1 tool", "!login")
	hasParts(t, s.read("tollbar.yaml"), old.URL+"/sse", "!auth:")
	hasParts(t, toolNames(t, s.connectAsClient()), "old__get_note")
}

func TestInitClientGuardsAServerThatNeedsASignIn(t *testing.T) {
	t.Parallel()
	server := oauthserver.New(t)
	s := newClientSite(t, `"crm": {"type": "http", "url": "`+server.URL+`/mcp?tenant=s3cret"}`)
	out := s.run(0, "init", "--client", "mcp.json", "--yes")
	hasParts(t, s.read("tollbar.yaml"), "auth: oauth\n", "!s3cret")
	hasParts(t, s.read("mcp.json"), "--only=crm", `!"type": "http"`)
	s.run(0, "test")

	s.login(server, "ann", false, printedArgs(t, out, "login")...)
	s.run(0, append([]string{"init"}, printedArgs(t, out, "init")...)...)
	result, err := s.connectAsClient().CallTool(t.Context(), &mcp.CallToolParams{Name: "crm__whoami"})
	testkit.Check(t, err)
	text, _ := json.Marshal(result)
	hasParts(t, string(text), "you are ann")
}

func TestInitClientKeepsAnOAuthClientsSettings(t *testing.T) {
	t.Parallel()
	server := oauthserver.New(t)
	keyed := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusUnauthorized)
	}))
	t.Cleanup(keyed.Close)
	url := `"url": "` + server.URL + `/mcp"`
	s := newClientSite(t, `"a": {`+url+`, "oauth": {"clientId": "one", "callbackPort": 8123, "scopes": "read write"}},
"b": {`+url+`, "auth": {"CLIENT_ID": "two", "scopes": ["read"]}},
"stale": {`+url+`, "headers": {"Authorization": "Bearer stale"}},
"keyed": {"url": "`+keyed.URL+`"}`)
	hasParts(t, s.run(1, "init", "--client", "mcp.json", "--yes"),
		"tollbar login a ", "tollbar login b ", "must allow a redirect", "NOT GUARDED: stale", "NOT GUARDED: keyed")
	hasParts(t, s.read("tollbar.yaml"), "auth: {oauth: {client_id: one, scopes: [read, write], redirect_port: 8123}}",
		"auth: {oauth: {client_id: two, scopes: [read]}}")
	hasParts(t, s.run(0, "lint"), "is sound")
}

func TestInitClientKeepsAClientSecretOutOfThePolicy(t *testing.T) {
	t.Parallel()
	server := oauthserver.New(t)
	s := newClientSite(t,
		`"crm": {"url": "`+server.URL+`/mcp", "auth": {"CLIENT_ID": "one", "CLIENT_SECRET": "hush-hush"}}`)
	before := s.read("mcp.json")
	out := s.run(0, "init", "--client", "mcp.json", "--yes")
	hasParts(t, out, `client secret of crm to "`+server.URL, "!hush-hush")
	hasParts(t, s.read("tollbar.yaml"), "issuer: ", server.URL, "client_secret: ", "!hush-hush")
	if seen := fmt.Sprint(server.Seen("")); strings.Contains(seen, "hush-hush") || len(server.Seen("/token")) > 0 {
		t.Errorf("before the sign-in, the server saw %s", seen)
	}

	s.login(server, "ann", false, printedArgs(t, out, "login")...)
	basic := base64.StdEncoding.EncodeToString([]byte("one:hush-hush"))
	if seen := fmt.Sprint(server.Seen("/token")); !strings.Contains(seen, basic) && !strings.Contains(seen, "hush-hush") {
		t.Errorf("the issuer did not get the secret: %s", seen)
	}
	s.run(0, append([]string{"init"}, printedArgs(t, out, "init")...)...)
	hasParts(t, toolNames(t, s.connectAsClient()), "crm__whoami")

	s.run(0, "init", "--client", "mcp.json", "--undo", "--yes")
	if after := s.read("mcp.json"); after != before {
		t.Errorf("undoing left %s", after)
	}
}

// printedArgs returns the arguments of a command that init tells the user to run.
func printedArgs(t *testing.T, out, command string) []string {
	line := regexp.MustCompile(`(?m)^  tollbar ` + command + ` (.*)$`).FindStringSubmatch(out)
	if line == nil {
		t.Fatalf("no step runs %s:\n%s", command, out)
	}
	return strings.Fields(strings.ReplaceAll(line[1], `"`, ""))
}
