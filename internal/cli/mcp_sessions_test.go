//go:build unix

package cli

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// counterTools are the rules for testdata/sessions/server.cjs. A @ stands for the prefix of the tools' names.
const counterTools = `
tools:
  "@count": {limits: [{name: three, max: 3, per: session.id}]}
  "@pay": {rules: [{name: sure, require: "false", else: ask, approvers: [user]}]}
  "@forbidden": {rules: [{name: never, require: "false", message: Not on weekdays.}]}
  "@guarded": {rules: [{name: boss, require: "false", else: ask, approvers: [boss]}]}
  "@ask": {}
  "@hang": {}
  "@news": {}
  "@fickle": {}
  "@turn": {}
  "@report": {}
  "@endless": {}
`

func sessionsScript(t *testing.T, name string, args ...string) *exec.Cmd {
	testkit.Peer(t, "mcp-server-everything") // it is installed with the SDK
	script := filepath.Join(testkit.Root(), "internal", "cli", "testdata", "sessions", name)
	cmd := command(t, t.TempDir(), testkit.Program(t, "node"), append([]string{script}, args...)...)
	cmd.Env = append(cmd.Env, "NODE_PATH="+filepath.Join(testkit.Root(), ".tools", "node_modules"))
	return cmd
}

// startCounter starts the stateful server. What it prints is its log.
func startCounter(t *testing.T) *replica {
	r := &replica{t: t, cmd: sessionsScript(t, "server.cjs")}
	out, err := r.cmd.StdoutPipe()
	testkit.Check(t, err)
	testkit.Check(t, r.cmd.Start())
	t.Cleanup(func() { r.cmd.Wait() })
	go func() {
		for lines := bufio.NewScanner(out); lines.Scan(); {
			r.mu.Lock()
			fmt.Fprintln(&r.log, lines.Text())
			r.mu.Unlock()
		}
	}()
	r.url = r.awaitLog(`listening on (\S+)`)[1]
	return r
}

func counterSite(t *testing.T, counter *replica) *site {
	return newSite(t, "version: 1\nname: n\nservers: {a: {url: "+counter.url+"}}"+strings.ReplaceAll(counterTools, "@", "a__"))
}

// httpSession is a client that sends each message to the replica that the test names.
type httpSession struct {
	t         *testing.T
	token, id string
	requests  atomic.Int64
}

func startHTTPSession(r *replica, token string) *httpSession {
	const hello = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":` +
		`{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}`
	c := &httpSession{t: r.t, token: token}
	response := c.open(r, "POST", hello)
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	testkit.Contains(r.t, string(body), "serverInfo")
	c.id = response.Header.Get("Mcp-Session-Id")
	testkit.Contains(r.t, c.send(r, "POST", `{"jsonrpc":"2.0","method":"notifications/initialized"}`), "202")
	return c
}

func (c *httpSession) open(r *replica, method, body string) *http.Response {
	request, _ := http.NewRequestWithContext(c.t.Context(), method, r.url+"/mcp", strings.NewReader(body))
	request.Header = http.Header{"Authorization": {"Bearer " + c.token}, "Content-Type": {"application/json"}}
	if c.id != "" {
		request.Header.Set("Mcp-Session-Id", c.id)
	}
	response, err := http.DefaultClient.Do(request)
	testkit.Check(c.t, err)
	return response
}

func (c *httpSession) send(r *replica, method, body string) string {
	return testkit.Request(http.DefaultClient, method, r.url+"/mcp", c.token, body, "Mcp-Session-Id", c.id)
}

func (c *httpSession) ask(r *replica, method, params string) string {
	return c.send(r, "POST", fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`, c.requests.Add(1), method, params))
}

func (c *httpSession) call(r *replica, tool string) string {
	return c.ask(r, "tools/call", `{"name":"`+tool+`"}`)
}

func TestTheOfficialClientNeedsNoStickyReplica(t *testing.T) {
	t.Parallel()
	for _, prefix := range []string{"", "a__"} {
		t.Run("prefix "+prefix, func(t *testing.T) {
			counter := startCounter(t)
			s, flags := counterSite(t, counter), []string(nil)
			if prefix == "" {
				s, flags = newSite(t, "version: 1\nname: n"+strings.ReplaceAll(counterTools, "@", "")), []string{"--url", counter.url}
			}
			s.env = []string{"TOLLBAR_STATE=" + testkit.Database(t)}
			token := s.token("--agent a --user u")
			a, b := s.serve(flags...), s.serve(flags...)
			out, _ := sessionsScript(t, "client.cjs", token, prefix, a.url, b.url).CombinedOutput()
			_, id, passed := strings.Cut(strings.TrimSpace(string(out)), "passed in ")
			if !passed {
				t.Fatalf("%s", out)
			}
			counter.awaitLog("aborted")
			if said := counter.said(); strings.Count(said, "started") != 1 || strings.Count(said, "initialized") != 1 {
				t.Errorf("the server should have had one handshake:\n%s", said)
			}

			c, stranger := &httpSession{t: t, token: token, id: id}, &httpSession{t: t, token: s.token("--agent a --user u"), id: id}
			c.requests.Store(1000)
			testkit.Contains(t, stranger.ask(b, "ping", "{}"), "404 ")
			testkit.Contains(t, c.ask(b, "ping", "{}"), "200 ")
			testkit.Contains(t, c.send(a, "DELETE", ""), "204")
			testkit.Contains(t, c.ask(b, "ping", "{}"), "404 ")
			counter.awaitLog("deleted")
		})
	}
}

func TestASessionSurvivesARestart(t *testing.T) {
	t.Parallel()
	counter := startCounter(t)
	s := counterSite(t, counter)
	s.env = []string{"TOLLBAR_STATE=" + filepath.Join(s.dir, "state")}
	r := s.serve()
	c := startHTTPSession(r, s.token("--agent a --user u"))
	task := regexp.MustCompile(`"taskId":"\w+"`).FindString(c.ask(r, "tools/call", `{"name":"a__report","task":{}}`))
	for i, signal := range []os.Signal{syscall.SIGTERM, syscall.SIGKILL, syscall.SIGTERM} {
		testkit.Contains(t, c.call(r, "a__count"), fmt.Sprint("count ", i+1))
		testkit.Check(t, r.cmd.Process.Signal(signal))
		r.cmd.Wait()
		r = s.serve()
	}
	testkit.Contains(t, c.call(r, "a__count"), "limit_exceeded")
	testkit.Contains(t, c.ask(r, "tasks/result", "{"+task+"}"), "the report")

	files, _ := filepath.Glob(filepath.Join(s.dir, "state", "state.db*"))
	for _, file := range files {
		data, _ := os.ReadFile(file)
		for _, secret := range []string{c.id, counter.awaitLog(`started (\S+)`)[1]} {
			if strings.Contains(string(data), secret) {
				t.Errorf("%s shows the id of a session", file)
			}
		}
	}
	s.run(0, "ledger", "erase", "--user", "u")
	testkit.Eventually(t, "the session to end", func() bool { return strings.HasPrefix(c.ask(r, "ping", "{}"), "404 ") })
}

func TestEveryReplicaHearsThatAToolHasChanged(t *testing.T) {
	t.Parallel()
	s := counterSite(t, startCounter(t))
	a, b := s.serve(), s.serve()
	c := startHTTPSession(a, s.token("--agent a --user u"))
	testkit.Contains(t, c.call(a, "a__fickle"), "it ran") // so this one has the server's only stream
	testkit.Contains(t, c.call(b, "a__fickle"), "it ran")
	testkit.Contains(t, c.call(a, "a__turn"), "turned")
	for _, r := range []*replica{a, b} {
		testkit.Eventually(t, "a refusal", func() bool { return strings.Contains(c.call(r, "a__fickle"), "tool_changed") })
	}
}

func TestASessionExpiresOnlyOnceItIsIdleOnEveryReplica(t *testing.T) {
	t.Parallel()
	counter := startCounter(t)
	s := counterSite(t, counter)
	a, b := s.serve("--idle", "3s"), s.serve("--idle", "3s")
	c := startHTTPSession(a, s.token("--agent a --user u"))
	stream := c.open(b, "GET", "")
	testkit.Contains(t, c.call(a, "a__count"), "count 1")
	time.Sleep(4 * time.Second)
	testkit.Contains(t, c.call(a, "a__count"), "count 2")
	stream.Body.Close()
	counter.awaitLog("deleted")
	for _, r := range []*replica{a, b} {
		testkit.Eventually(t, "the session to end", func() bool { return strings.HasPrefix(c.ask(r, "ping", "{}"), "404 ") })
	}
}

// handshakeServer is a server over stdio with one tool. It writes its process id to a file.
const handshakeServer = `echo $$ >pid
result='{"protocolVersion":"2025-11-25","serverInfo":{},"capabilities":{"tools":{}},"tools":[{"name":"look","inputSchema":{}}],"content":[]}'
while read -r line; do
  id=$(printf %s "$line" | sed -nE 's/.*"id":("[^"]*"|[0-9]+).*/\1/p')
  [ -z "$id" ] || echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$result}"
done`

func TestASessionWithAProcessStaysOnItsReplicaAndEndsWithItsToken(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	s := newSite(t, "{version: 1, name: n, servers: {a: {command: [sh, server.sh]}}, tools: {a__look: {}}}", "server.sh", handshakeServer)
	token, other := s.token("--agent a --user u"), s.token("--agent a --user u")
	a, b := s.serve(), s.serve()
	start := func(token string) (c *httpSession, isRunning func() bool) {
		c = startHTTPSession(a, token)
		testkit.Contains(t, c.call(a, "a__look"), `"content":[]`)
		text, _ := os.ReadFile(filepath.Join(s.dir, "pid"))
		pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
		testkit.Check(t, err)
		return c, func() bool { return syscall.Kill(pid, 0) == nil }
	}
	kept, keptRuns := start(other)
	c, isRunning := start(token)
	refusedWith(t, c.call(b, "a__look"), "404 ", "another replica")
	testkit.Contains(t, c.call(a, "a__look"), `"content":[]`)
	s.run(0, "tokens", "revoke", token)
	testkit.Eventually(t, "the process to end", func() bool { return !isRunning() })
	if !keptRuns() {
		t.Error("another token's process has ended")
	}
	testkit.Contains(t, kept.call(a, "a__look"), `"content":[]`)
}

func TestAnExpiredJWTEndsItsCallsAndANewOneKeepsTheSession(t *testing.T) {
	t.Parallel()
	counter, issuer := startCounter(t), newOIDCIssuer(t)
	s := newSite(t, "{version: 1, name: n, servers: {a: {url: '"+counter.url+"'}}, tools: {a__hang: {}, a__count: {grants: [counting]}}}")
	r := issuer.serve(s)
	jwt := func(scope string, life time.Duration) string {
		return issuer.sign(jwtClaims{"sub": "ann", "azp": "bot", "scope": scope, "exp": time.Now().Add(life).Unix()})
	}
	c := startHTTPSession(r, jwt("tollbar-agent counting", time.Hour))
	testkit.Contains(t, c.call(r, "a__count"), "count 1")
	testkit.Check(t, r.cmd.Process.Signal(syscall.SIGTERM)) // so that only the next JWT keeps the session alive
	r.cmd.Wait()
	r = issuer.serve(s)

	c.token = jwt("tollbar-agent", 9*time.Second)
	testkit.Contains(t, c.call(r, "a__count"), "grant_missing")
	stream := c.open(r, "GET", "")
	defer stream.Body.Close()
	c.call(r, "a__hang")
	counter.awaitLog("aborted")
	io.Copy(io.Discard, stream.Body)
	testkit.Contains(t, c.call(r, "a__count"), "401 ")

	c.token = jwt("tollbar-agent counting", time.Hour)
	testkit.Contains(t, c.call(r, "a__count"), "count 2")
}

// newEraServer has a tool that asks for input once, and then becomes a task.
func newEraServer(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	request := strictjson.Members(body)
	result := `"resultType":"complete","supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},` +
		`"tools":[{"name":"pay","inputSchema":{}}]`
	switch method := request.Text("method"); {
	case method == "tools/call" && strings.Contains(string(body), "the server's state"):
		result = `"resultType":"task","taskId":"t1","status":"working"`
	case method == "tools/call":
		result = `"resultType":"input_required","requestState":"the server's state"`
	case method == "tasks/get":
		result = `"resultType":"complete","taskId":"t1","status":"completed","result":{"content":[{"type":"text","text":"paid"}]}`
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{%s}}`, request.ID(), result)
}

func TestACallOfTheNewerProtocolGoesOnAtAnotherReplica(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(newEraServer))
	defer server.Close()
	s := newSite(t, "{version: 1, name: n, servers: {a: {url: '"+server.URL+"'}}, tools: {a__pay: {limits: [{name: once, max: 1}]}}}")
	s.env = []string{"TOLLBAR_STATE=" + testkit.Database(t)}
	token, stranger := s.token("--agent a --user u"), s.token("--agent a --user u")
	a, b := s.serve(), s.serve()
	ask := func(r *replica, token, method, name, params string) string {
		const meta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}`
		return r.post(token, "/mcp", fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":{%s%s}}`, method, params, meta),
			"MCP-Protocol-Version", "2026-07-28", "Mcp-Method", method, "Mcp-Name", name)
	}
	testkit.Contains(t, ask(a, token, "server/discover", "", ""), "io.modelcontextprotocol/tasks")
	state := regexp.MustCompile(`"requestState":"\w+"`).FindString(ask(a, token, "tools/call", "a__pay", `"name":"a__pay",`))
	again := `"name":"a__pay",` + state + ","
	testkit.Contains(t, ask(b, stranger, "tools/call", "a__pay", again), "unknown, used or expired")
	testkit.Contains(t, ask(b, token, "tools/call", "a__pay", again), `"taskId":"t1"`)
	testkit.Contains(t, ask(a, token, "tools/call", "a__pay", again), "unknown, used or expired")
	testkit.Contains(t, ask(a, stranger, "tasks/get", "t1", `"taskId":"t1",`), "no task")
	for _, r := range []*replica{a, b} {
		testkit.Contains(t, ask(r, token, "tasks/get", "t1", `"taskId":"t1",`), "paid")
	}
}

func TestTheLimitsOfWhatASessionStores(t *testing.T) {
	t.Parallel()
	s := counterSite(t, startCounter(t))
	r, token := s.serve(), s.token("--agent a --user u")
	padded := func(format string, size int) string {
		return fmt.Sprintf(format, strings.Repeat("x", size-len(format)+2))
	}
	for size, isRefused := range map[int]bool{64 << 10: false, 64<<10 + 1: true} {
		answer := r.post(token, "/mcp", `{"jsonrpc":"2.0","id":0,"method":"initialize","params":`+padded(`{"x":"%s"}`, size)+"}")
		if strings.HasPrefix(answer, "413 ") != isRefused {
			t.Errorf("a handshake of %d bytes: %.200s", size, answer)
		}
	}
	c := startHTTPSession(r, token)
	for size, status := range map[int]string{1 << 20: "202 ", 1<<20 + 1: "413 "} {
		testkit.Contains(t, c.send(r, "POST", padded(`{"jsonrpc":"2.0","id":7,"result":{"x":"%s"}}`, size)), status)
	}
}
