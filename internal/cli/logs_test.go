//go:build unix

package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tollbar/tollbar/internal/logging"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// private is in every argument, text and URL that these tests send, and must be in no log.
const private = "PRIVATE-7d1e"

const loggedPolicy = `
version: 1
name: logged
tools:
  note: {schema: true, ask: true}
  pay:
    schema: true
    rules: [{name: known-payee, require: 'args.to == "shop"'}]
`

const (
	goodArguments = `{"to":"shop","memo":"` + private + `"}`
	badArguments  = `{"to":"` + private + `"}`
	goodCall      = `{"tool":"pay","arguments":` + goodArguments + `}`
	badCall       = `{"tool":"pay","arguments":` + badArguments + `}`
	denied        = "msg=decision type=call decision=deny reason=rule_failed rule=known-payee tool=pay record=* "
	payTools      = `[{"name":"pay","inputSchema":{"type":"object","properties":{"to":{},"memo":{}}}}]`
	mcpBadCall    = `{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"pay","arguments":` +
		badArguments + `,` + mcpStateless + `}}`
	geminiCall = `{"hook_event_name":"BeforeTool","session_id":"s","tool_name":"pay","tool_input":%s}`
)

// entries is the lines of a log, or spans, each as its keys and values.
type entries []map[string]string

// parseLog reads a log, of which every line must be JSON with a time, a level and a message.
func parseLog(t *testing.T, text string) (all entries) {
	t.Helper()
	hasParts(t, text, "!"+private)
	for line := range strings.Lines(text) {
		var fields map[string]any
		if json.Unmarshal([]byte(line), &fields) != nil || fields["time"] == nil || fields["level"] == nil || fields["msg"] == nil {
			t.Fatalf("this is no line of a JSON log: %s", line)
		}
		entry := map[string]string{}
		for key, value := range fields {
			entry[key] = fmt.Sprint(value)
		}
		all = append(all, entry)
	}
	return all
}

// matching returns the entries that have each KEY=VALUE. A * is any value, and a + is a space.
func (all entries) matching(want string) entries {
	return slices.DeleteFunc(slices.Clone(all), func(entry map[string]string) bool {
		return slices.ContainsFunc(strings.Fields(want), func(pair string) bool {
			key, value, _ := strings.Cut(strings.ReplaceAll(pair, "+", " "), "=")
			return entry[key] != value && (value != "*" || entry[key] == "")
		})
	})
}

// expect checks that exactly one entry matches each of wants.
func (all entries) expect(t *testing.T, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if n := len(all.matching(want)); n != 1 {
			t.Errorf("%d entries have %s, in:\n%s", n, want, strings.ReplaceAll(fmt.Sprint(all), "] ", "]\n"))
		}
	}
}

// pipe runs a command on some input, and returns its standard output and its standard error.
func (s *site) pipe(input string, args ...string) (stdout, stderr string) {
	var out, log strings.Builder
	cmd := s.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &out, &log
	_ = cmd.Run() // a denial gives an exit code
	return out.String(), log.String()
}

// stopAndRead ends a server, and returns its whole log.
func (r *replica) stopAndRead() entries {
	r.t.Helper()
	testkit.Request(http.DefaultClient, "PUT", r.url+"/healthz", "", "")
	r.awaitLog(`"status":405`) // lines are written in order
	testkit.Check(r.t, r.cmd.Process.Signal(syscall.SIGTERM))
	testkit.Check(r.t, r.cmd.Wait())
	return parseLog(r.t, r.said())
}

func TestCheckLogsEachDecision(t *testing.T) {
	t.Parallel()
	s := newSite(t, loggedPolicy)
	input := goodCall + "\n" + badCall + "\n" + `{"` + private + "\n"
	out, text := s.pipe(input, "check", "--json", "--log-format", "json", "--agent", "bot", "--user", "ann", "--session", "s1")
	hasParts(t, out, private, `!"msg"`)
	log := parseLog(t, text)
	log.expect(t, denied+"front=check agent=bot user=ann session=s1", "decision=allow seconds=*", "reason=request_invalid record=*")
	hasParts(t, strings.Split(out, "\n")[1], `"record":`+log.matching(denied)[0]["record"]+",")

	if _, text := s.pipe(goodCall, "check"); text != "" {
		t.Errorf("without the flag, it logs %s", text)
	}
}

func TestAFailedCommandLogsJSONToo(t *testing.T) {
	t.Parallel()
	s := newSite(t, loggedPolicy)
	for _, line := range []string{
		"check --log-format json --policy absent.yaml", "check --unknown --log-format=json", "check extra --log-format json",
	} {
		_, text := s.pipe("", strings.Fields(line)...)
		parseLog(t, text).expect(t, "level=ERROR cause=*")
	}
	hasParts(t, s.run(2, "check", "--log-format", "xml"), "tollbar: ", "write text or json")
	s.env = []string{"TOLLBAR_LOG_FORMAT=json"}
	_, text := s.pipe("", "tokens", "create", "--agent", "bot", "--role", "boss")
	parseLog(t, text).expect(t, "level=ERROR cause=*")
}

func TestAHookLogsAndGivesItsHostTheSameAnswer(t *testing.T) {
	t.Parallel()
	s := newSite(t, loggedPolicy)
	for arguments, want := range map[string]string{goodArguments: "decision=allow record=* ", badArguments: denied} {
		event := fmt.Sprintf(geminiCall, arguments)
		plain, _ := s.pipe(event, "hook", "gemini-cli")
		out, text := s.pipe(event, "hook", "gemini-cli", "--log-format", "json", "--user", "ann")
		// Gemini CLI takes standard error for the answer if standard output is empty.
		if out != plain || !json.Valid([]byte(out)) {
			t.Errorf("the answer is %q, and without the flag %q", out, plain)
		}
		parseLog(t, text).expect(t, want+"front=hook agent=gemini-cli user=ann session=s")
	}
	for _, broken := range []string{"--policy=absent.yaml", "--unknown"} {
		out, text := s.pipe(fmt.Sprintf(geminiCall, goodArguments), "hook", "gemini-cli", broken, "--log-format", "json")
		hasParts(t, out, `"decision":"deny"`)
		parseLog(t, text).expect(t, "msg=refused front=hook reason=unavailable")
	}
}

func TestAnInstalledHookKeepsItsLogFormat(t *testing.T) {
	t.Parallel()
	s := newSite(t, loggedPolicy)
	for flag, want := range map[string]string{"json": "--log-format=json", "text": "!--log-format"} {
		s.run(0, "hook", "install", "claude-code", "--log-format", flag)
		files, _ := filepath.Glob(filepath.Join(s.dir, ".claude", "settings*.json"))
		settings, err := os.ReadFile(files[0])
		testkit.Check(t, err)
		hasParts(t, string(settings), want)
	}
}

func TestMCPOverStdioLogsCallsRefusalsAndItsServersErrors(t *testing.T) {
	t.Parallel()
	s := newSite(t, loggedPolicy, "tools.json", payTools)
	input := strings.Join([]string{
		mcpBadCall, `{"jsonrpc":"2.0","id":8,"method":"Tools/` + private + `"}`, `{"` + private + `":1,"` + private + `":2}`,
		strings.NewReplacer(`"to"`, `"`+private+`"`, `"id":7`, `"id":6`).Replace(mcpBadCall), // its message quotes the name
		`{"jsonrpc":"2.0","id":9,"method":"resources/read","params":{"uri":"file:///` + private + `",` + mcpStateless + `}}`,
	}, "\n") + "\n"
	const server = `echo '{"msg":"decision"}' >&2; exec file-server tools.json`
	out, text := s.pipe(input, "mcp", "--log-format", "json", "--user", "ann", "--", "sh", "-c", server)
	for line := range strings.Lines(out) {
		hasParts(t, line, `"jsonrpc":"2.0"`)
	}
	log := parseLog(t, text)
	log.expect(t, "front=mcp reason=arguments_invalid")
	log.expect(t, denied+"front=mcp user=ann", "front=mcp type=mcp reason=feature_off record=*", `text={"msg":"decision"}`)
	if refused := log.matching("msg=refused front=mcp user=ann reason=request_invalid"); len(refused) != 2 {
		t.Errorf("the log is:\n%s", text)
	}
}

func TestServeLogsEveryFront(t *testing.T) {
	t.Parallel()
	model := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"choices":[{"index":0,"finish_reason":"tool_calls","message":{"role":"assistant","tool_calls":[
			{"id":"c1","type":"function","function":{"name":"pay","arguments":%q}}]}}]}`, badArguments)
	}))
	defer model.Close()
	s := newSite(t, loggedPolicy+"models: {m: {url: '"+model.URL+"'}}", "tools.json", payTools)
	agent, approver := s.token("--agent bot --user ann"), s.token("--role approver --user boss")
	r := s.serve("--log-format", "json", "--", "file-server", "tools.json")
	overMCP := []string{"Accept", "application/json, text/event-stream", "Mcp-Protocol-Version", "2026-07-28"}

	r.event(agent, badCall)
	r.post(agent, "/v1/hooks/gemini-cli", fmt.Sprintf(geminiCall, badArguments))
	r.post(agent, "/models/m/chat/completions", `{"model":"x","messages":[{"role":"user","content":"`+private+`"}]}`)
	r.post(agent, "/mcp", mcpBadCall, append(overMCP, "Mcp-Method", "tools/call", "Mcp-Name", "pay")...)
	id := approvalIn(r.event(agent, `{"tool":"note","arguments":`+goodArguments+`}`))
	r.post(approver, "/v1/approvals/"+id+"/approve", `{"note":"`+private+`"}`)

	for _, path := range []string{"/v1/events", "/mcp", "/models/m/" + private, "/v1/hooks/" + private, "/console/freeze", "/" + private} {
		r.post(private, path+"?key="+private, goodCall)
	}
	r.post(approver, "/v1/events", goodCall)
	r.post(agent, "/v1/events", goodCall, "Origin", "https://"+private)
	r.post(agent, "/mcp", `{"`+private, overMCP...)
	r.post("", "/console/sign-in", "token="+private, "Content-Type", "application/x-www-form-urlencoded")

	log := r.stopAndRead()
	for _, front := range []string{"api", "hook", "mcp"} {
		log.expect(t, denied+"agent=bot user=ann front="+front)
	}
	if len(log.matching("type=call decision=deny tool=pay record=* agent=bot user=ann front=model")) == 0 { // the model is asked again after a refusal
		t.Errorf("no call of the model is in %v", log)
	}
	for _, front := range []string{"api", "hook", "mcp", "model", "console"} {
		log.expect(t, "msg=refused level=WARN status=401 reason=unauthorized route=* remote=* front="+front)
	}
	log.expect(t,
		"msg=decision decision=ask approval="+id,
		"msg=answer front=api answer=approved approver=boss user=ann tool=note record=* about=* rule=* approval="+id,
		"msg=refused status=403 reason=forbidden user=boss holder=* route=POST+/v1/events",
		"msg=refused status=403 reason=origin_refused",
		"msg=refused status=400 front=mcp user=ann",
		"msg=refused status=404 reason=not_found",
		"msg=refused status=403 route=POST+/console/sign-in",
	)
	_, secret, _ := strings.Cut(agent, ".")
	hasParts(t, r.said(), "!"+secret)
}

func TestAVisitToTheConsoleBeforeSignInIsNoRefusal(t *testing.T) {
	t.Parallel()
	r := newSite(t, loggedPolicy).serve("--log-format", "json")
	testkit.Contains(t, testkit.Request(http.DefaultClient, "GET", r.url+"/", "", ""), "/console/sign-in")
	port := r.url[strings.LastIndex(r.url, ":")+1:]
	testkit.Request(http.DefaultClient, "GET", r.url+"/console/", "", "", "Cookie", "tollbar_console_"+port+"=guessed")
	if refused := r.stopAndRead().matching("msg=refused front=console status=401"); len(refused) != 1 {
		t.Errorf("only the unknown cookie is a refusal, but the log has %v", refused)
	}
}

func TestServeLogsSlacksAnswersAndRefusals(t *testing.T) {
	s, slack, agent := newSlackSite(t)
	r := s.serve("--log-format", "json")
	id := approvalIn(r.event(agent, largePayment))
	message := slack.await(id)
	slack.press(r, message, "approve", "U0IAN")
	slack.press(r, message, "deny", "U0MARIA")
	r.awaitLog(`"msg":"answer"`)
	r.awaitLog(`"status":403`)
	r.fromSlack("payload="+private, nil)
	r.stopAndRead().expect(t,
		"msg=refused front=slack status=403 user=ian holder=U0IAN", "msg=refused front=slack status=401",
		"msg=answer front=slack answer=denied approver=maria user=clerk rule=large record=* approval="+id)
}

func TestABlockedLogStopsNoDecisionAndItsLossIsTold(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	s := newSite(t, loggedPolicy, "tools.json", payTools)
	long := strings.Repeat("n", 256)
	cmd := s.command("mcp", "--log-format", "json", "--agent", long, "--user", long, "--", "file-server", "tools.json")
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	stderr, _ := cmd.StderrPipe()
	testkit.Check(t, cmd.Start())
	// Each of these is refused with a line that has both names. Together they fill the pipe and the queue.
	fmt.Fprint(stdin, strings.Repeat(`{"jsonrpc":"2.0","method":"tools/x"}`+"\n", logging.MaxQueued/(2*len(long))))
	fmt.Fprintln(stdin, strings.Replace(mcpBadCall, badArguments, goodArguments, 1))
	answer, _ := bufio.NewReader(stdout).ReadString('\n')
	hasParts(t, answer, "it ran")

	stdin.Close()
	text, _ := io.ReadAll(stderr)
	testkit.Check(t, cmd.Wait())
	if len(parseLog(t, string(text)).matching("level=ERROR lines=*")) == 0 {
		t.Error("the log does not say that it lost lines")
	}
}

func TestAClosedLogStopsNoDecision(t *testing.T) {
	t.Parallel()
	reader, writer, err := os.Pipe()
	testkit.Check(t, err)
	reader.Close()
	defer writer.Close()
	cmd := newSite(t, loggedPolicy).command("check", "--json", "--log-format", "json")
	cmd.Stdin, cmd.Stderr = strings.NewReader(strings.Repeat(goodCall+"\n", 3)), writer
	out, err := cmd.Output()
	if err != nil || strings.Count(string(out), `"decision":"allow"`) != 3 {
		t.Errorf("%v: %s", err, out)
	}
}
