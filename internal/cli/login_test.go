//go:build unix

package cli

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/internal/testing/testkit/oauthserver"
)

func siteWithOAuth(t *testing.T) (*site, *oauthserver.Server) {
	server := oauthserver.New(t)
	return newSite(t, `{version: 1, name: n, servers: {crm: {url: "`+server.URL+`/mcp", auth: oauth}}, tools: {"*": {}}}`), server
}

// login runs `tollbar login`, and returns what it prints after its link. The owner's browser comes back to it, unless
// they paste the address.
func (s *site) login(server *oauthserver.Server, owner string, pastes bool, args ...string) string {
	s.t.Helper()
	cmd := s.command(append([]string{"login"}, args...)...)
	in, _ := cmd.StdinPipe()
	pipe, _ := cmd.StdoutPipe()
	cmd.Stderr = os.Stderr
	testkit.Check(s.t, cmd.Start())
	out, link := bufio.NewReader(pipe), ""
	for !strings.HasPrefix(link, "http") {
		_, err := fmt.Fscan(out, &link)
		testkit.Check(s.t, err)
	}
	if back := server.Approve(s.t, link, owner).String(); pastes {
		fmt.Fprintln(in, back)
	} else {
		hasParts(s.t, testkit.Request(http.DefaultClient, "GET", back, "", ""), "You are signed in")
	}
	rest, _ := io.ReadAll(out)
	testkit.Check(s.t, cmd.Wait())
	return string(rest)
}

// whoami calls that tool through a new `tollbar mcp`, and checks the answer's parts.
func (s *site) whoami(flags, tool string, parts ...string) {
	s.t.Helper()
	cmd := s.command(strings.Fields("mcp " + flags)...)
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	testkit.Check(s.t, cmd.Start())
	defer cmd.Wait()
	defer in.Close()
	client := newMCPPeer(s.t, out, in)
	client.asks("1", "initialize", `{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"c","version":"1"}}`)
	client.hears(`"result"`)
	client.notifies("notifications/initialized", "{}")
	client.asks("2", "tools/call", `{"name":"`+tool+`","arguments":{}}`)
	answer := client.hears()
	for answer.ID() == nil {
		answer = client.hears()
	}
	hasParts(s.t, string(answer.JSON()), append(parts, "!"+oauthserver.SecretMark)...)
}

func TestALoginLastsUntilLogoutOrErasure(t *testing.T) {
	t.Parallel()
	s, server := siteWithOAuth(t)
	hasParts(t, s.run(0, "doctor"), "tollbar login crm")
	hasParts(t, s.run(2, "pin", "--yes"), "tollbar login crm")
	hasParts(t, s.login(server, "me", false, "crm"), "Signed in to crm.")
	hasParts(t, s.login(server, "ann", true, "crm", "--user", "ann"), `Signed in to crm as "ann".`)
	hasParts(t, s.run(0, "doctor"), "it lists 1 tool")
	hasParts(t, s.run(0, "pin", "--yes", "--user", "ann"), "crm__whoami")
	server.Expire()
	s.whoami("", "crm__whoami", "you are me")
	s.whoami("--user ann", "crm__whoami", "you are ann")
	s.whoami("--user bob", "crm__whoami", "!you are")

	hasParts(t, s.run(0, "logout", "crm"), "Signed out of crm.", "!warning")
	hasParts(t, s.run(0, "logout", "crm"), "There was no sign-in")
	hasParts(t, s.run(2, "logout", "crn"), "no server", "crm")
	s.whoami("", "crm__whoami", "!you are")
	hasParts(t, s.run(0, "ledger", "show", "--json"), "signed-in", "signed-out", "!"+oauthserver.SecretMark)
	hasParts(t, s.run(0, "ledger", "show", "--type", "signed-in"), "crm")
	revoked := len(server.Seen("/revoke"))
	hasParts(t, s.run(0, "ledger", "erase", "--user", "ann", "--yes"), "!warning")
	if len(server.Seen("/revoke")) == revoked {
		t.Error("the erasure left the tokens good at their issuer")
	}
	s.whoami("--user ann", "crm__whoami", "!you are")
}

func TestALoginSurvivesANewKeyABackupAndAMove(t *testing.T) {
	t.Parallel()
	s, server := siteWithOAuth(t)
	s.login(server, "me", false, "crm", "--state", "first")
	old, err := os.ReadDir(s.path("first/keys"))
	testkit.Check(t, err)
	s.run(0, "keys", "rotate", "--ledger", "--state", "first")
	testkit.Check(t, os.Remove(s.path("first/keys/"+old[0].Name())))
	s.run(0, "state", "backup", "second", "--state", "first")
	hasParts(t, s.read("second/state.db"), "!"+oauthserver.SecretMark)
	s.whoami("--state second", "crm__whoami", "you are me")
	database := testkit.Database(t)
	s.run(0, "state", "move", database, "--state", "second")
	server.Expire()
	s.whoami("--state "+database, "crm__whoami", "you are me")
}

func TestAServerOfTheCommandLineOffersALinkInTheNewerProtocol(t *testing.T) {
	t.Parallel()
	s, server := siteWithOAuth(t)
	cmd := s.command("mcp", "--url", server.URL+"/mcp")
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	testkit.Check(t, cmd.Start())
	defer cmd.Wait()
	defer in.Close()
	const meta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28",` +
		`"io.modelcontextprotocol/clientCapabilities":{}}`
	client := newMCPPeer(t, out, in)
	client.asks("1", "tools/list", "{"+meta+"}")
	client.hears(`"sign_in"`)
	client.asks("2", "tools/call", `{"name":"sign_in","arguments":{},`+meta+"}")
	client.hears("must sign in", "/start/")
	s.login(server, "me", false, "--url", server.URL+"/mcp")
	client.hears("tools/list_changed")
	client.asks("3", "tools/call", `{"name":"whoami","arguments":{},`+meta+"}")
	client.hears("you are me")
}

func TestAServerOfTheCommandLineCanWantALogin(t *testing.T) {
	t.Parallel()
	server := oauthserver.New(t)
	s, flags := &site{t: t, dir: t.TempDir()}, []string{"--url", server.URL + "/mcp", "--state", "state"}
	hasParts(t, s.run(2, append([]string{"init"}, flags...)...), "tollbar login --url "+server.URL+"/mcp --state ")
	s.login(server, "me", false, flags...)
	s.run(0, append([]string{"init"}, flags...)...)
	s.whoami(strings.Join(flags, " "), "whoami", "you are me")
	hasParts(t, s.run(0, append([]string{"logout"}, flags...)...), "Signed out of "+server.URL+".")
}
