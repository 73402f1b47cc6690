//go:build unix

package cli

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestAProgramGetsOnlyTheEnvironmentThatIsMeantForIt(t *testing.T) {
	t.Parallel()
	const dump = `env >seen.tmp; mv seen.tmp seen`
	const list = `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`
	const policy = `version: 1
name: n
# A comment names nothing: ${PGPASSWORD}
servers: {s: {command: [sh, -c, "` + dump + `"], env: {OWN: "${NAMED}"}}}
tools: {s__a: {}, pay: {schema: true, rules: [{hook: [sh, -c, "` + dump + `"], env: {OWN: "${NAMED}"}}]}}`
	feed := func(input string, args ...string) func(*site) {
		return func(s *site) {
			cmd := s.command(args...)
			cmd.Stdin = strings.NewReader(input)
			cmd.Run() // the program is no MCP server, so this fails
		}
	}
	serve := func(args ...string) func(*site) {
		return func(s *site) {
			token := s.token("")
			testkit.Request(http.DefaultClient, "POST", s.serve(args...).url+"/mcp", token, list)
		}
	}
	for name, c := range map[string]struct {
		start func(*site)
		want  []string
	}{
		"servers":      {feed(list, "mcp"), []string{"OWN=named", "!PGPASSWORD"}},
		"servers, pin": {feed("", "pin", "--check"), []string{"OWN=named", "!PGPASSWORD"}},
		"serve":        {serve(), []string{"OWN=named", "!PGPASSWORD"}},
		"serve --":     {serve("--", "sh", "-c", dump), []string{"!PGPASSWORD"}},
		"a hook rule":  {feed(`{"tool":"pay"}`, "check"), []string{"OWN=named", "PGPASSWORD=other"}},
		"mcp --":       {feed(list, "mcp", "--", "sh", "-c", dump), []string{"PGPASSWORD=other"}},
		"pin --":       {feed("", "pin", "--check", "--", "sh", "-c", dump), []string{"PGPASSWORD=other"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, policy)
			s.env = []string{"NAMED=named", "PGPASSWORD=other", "TOLLBAR_KEY_DIR=" + t.TempDir(), "LANG=C.UTF-8"}
			c.start(s)
			seen, err := os.ReadFile(filepath.Join(s.dir, "seen"))
			testkit.Check(t, err)
			hasParts(t, string(seen), append(c.want, "PATH=", "HOME=", "LANG=", "!NAMED=", "!TOLLBAR_")...)
		})
	}
}

func TestWhatAProgramWritesToTheGatesLogIsMasked(t *testing.T) {
	t.Parallel()
	const says = `[sh, -c, "printf 'paid with 4242 4242' >&2; printf ' 4242 4242 at noon\\nlast words' >&2"]`
	s := newSite(t, "version: 1\nname: n\nservers: {s: {command: "+says+"}}\ntools: {s__a: {}, pay: {schema: true, rules: [{hook: "+says+"}]}}")
	for args, input := range map[string]string{
		"mcp": `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`, "check": `{"tool":"pay"}`, "pin --check": "",
	} {
		var log strings.Builder
		cmd := s.command(strings.Fields(args)...)
		cmd.Stdin, cmd.Stderr = strings.NewReader(input), &log
		cmd.Run() // the program gives no answer, so this may fail
		hasParts(t, log.String(), "paid with [redacted:cards] at noon\n", "last words")
	}
}

func TestAPrivateKeyThatIsLoggedLineByLineIsMasked(t *testing.T) {
	t.Parallel()
	const line = "dRaB3bDhvFjthKJrc85+id2lTVxI9ahw3Qs+iZzlxy8EqBjxL3MHxmMC796mnw2G"
	const script = `for line in before '-----BEGIN PRIVATE KEY-----' $0 $0 '-----END PRIVATE KEY-----' after; do
		echo "$line" >&2; sleep 0.02; done`
	log, _ := newSite(t, "{version: 1, name: n}").command("pin", "--check", "--", "sh", "-c", script, line).CombinedOutput()
	hasParts(t, string(log), "before\n[redacted:secrets]\nafter\n")
}

func TestAllThatAProgramLogsArrives(t *testing.T) {
	t.Parallel()
	const script = `seq -f 'line %g paid with 4242424242424242' 20000 >&2; echo last words >&2`
	log, _ := newSite(t, "{version: 1, name: n}").command("mcp", "--", "sh", "-c", script).CombinedOutput()
	if got := strings.Count(string(log), "paid with [redacted:cards]\n"); got != 20000 || !strings.Contains(string(log), "last words") {
		t.Errorf("%d lines arrived, and the log ends with %q", got, log[max(len(log)-200, 0):])
	}
}

func TestAProgramsUnfinishedLineIsShownWhileItRuns(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	for _, said := range []string{"Enter the code ABCD: ", "expected -----BEGIN PRIVATE KEY-----\n"} {
		s := newSite(t, "{version: 1, name: n}")
		log, err := os.Create(filepath.Join(s.dir, "log"))
		testkit.Check(t, err)
		defer log.Close()
		cmd := s.command("mcp", "--", "sh", "-c", `printf %s "$0" >&2; cat`, said)
		cmd.Stderr = log
		in, err := cmd.StdinPipe()
		testkit.Check(t, err)
		testkit.Check(t, cmd.Start())
		testkit.Eventually(t, said, func() bool {
			shown, _ := os.ReadFile(log.Name())
			return string(shown) == said
		})
		in.Close()
		cmd.Wait()
	}
}
