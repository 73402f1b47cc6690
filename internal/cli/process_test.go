//go:build unix

package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestFortyProcessesRaceForOneLimit(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	dir := testkit.Files(t, "tollbar.yaml", "version: 1\nname: race\ntools: {pay: {schema: true, limits: [{name: budget, sum: args.amount, max: 100}]}}")
	var inputs []io.WriteCloser
	answers := make(chan string)
	for range 40 { // they race to create the state, too
		cmd := command(t, dir, "tollbar", "check")
		in, err := cmd.StdinPipe()
		testkit.Check(t, err)
		inputs = append(inputs, in)
		var out strings.Builder
		cmd.Stdout, cmd.Stderr = &out, &out
		testkit.Check(t, cmd.Start())
		go func() {
			cmd.Wait()
			answers <- out.String()
		}()
	}
	for _, in := range inputs {
		fmt.Fprint(in, strings.Repeat(`{"tool":"pay","arguments":{"amount":7}}`+"\n", 3))
		in.Close()
	}
	var all string
	for range inputs {
		all += <-answers
	}
	if allowed, over := strings.Count(all, `"decision":"allow"`), strings.Count(all, `"reason":"limit_exceeded"`); allowed != 14 || over != 106 {
		t.Errorf("%d were allowed and %d were over the limit:\n%s", allowed, over, all)
	}
	// Beside the calls, the race leaves one key and one record of the policy.
	if out, err := command(t, dir, "tollbar", "ledger", "verify").CombinedOutput(); err != nil || !strings.Contains(string(out), "Verified 122 records.\nThat") {
		t.Errorf("%v: %s", err, out)
	}
	if files, _ := filepath.Glob(filepath.Join(dir, ".local/state/tollbar/race/keys/*")); len(files) != 1 {
		t.Errorf("the keys are %v", files)
	}
}

// The server asks a question of its own after the gate's, so both kinds pass in one call.
func TestAUserApprovesOverStdioAndThroughServe(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"2025-11-25", "2026-07-28"} {
		s := newSite(t, "{version: 1, name: n, servers: {n: {command: [sdk-server, notes]}}, tools: {n__add_note: {ask: true, approvers: user}}}",
			"notes", "", "outer.yaml", `{version: 1, name: outer, tools: {"*": {}}}`)
		s.env = []string{"KEY=" + s.token("--user ann")}
		for _, args := range [][]string{{"mcp"}, {"mcp", "--policy", "outer.yaml", "--url", s.serve().url + "/mcp", "--header", "Authorization: Bearer ${KEY}"}} {
			client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ClientOptions{
				ElicitationHandler: func(_ context.Context, r *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
					if r.Params.Message == "Sure?" {
						return &mcp.ElicitResult{Action: "accept"}, nil
					}
					return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"approve": strings.Contains(r.Params.Message, "good")}}, nil
				},
			})
			session, err := client.Connect(t.Context(), &mcp.CommandTransport{Command: s.command(args...)}, &mcp.ClientSessionOptions{ProtocolVersion: version})
			testkit.Check(t, err)
			for _, text := range []string{"good", "bad"} {
				result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "n__add_note", Arguments: map[string]string{"text": text}})
				if err != nil || result.IsError != (text == "bad") {
					t.Errorf("%s %v %s: %+v, %v", version, args, text, result, err)
				}
			}
			session.Close()
		}
		if notes, _ := os.ReadFile(filepath.Join(s.dir, "notes")); string(notes) != strings.Repeat("add_note good asked\n", 2) {
			t.Errorf("%s: the notes are %q", version, notes)
		}
	}
}

func TestTheOfficialSDKWorksThroughTheGateInBothEras(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"2025-11-25", "2026-07-28"} {
		t.Run(version, func(t *testing.T) {
			dir := testkit.Files(t, "notes", "", "tollbar.yaml", `{version: 1, name: n, tools: {add_note: {rules: [{require: args.text != "bad"}], limits: [{name: once, max: 1}]}}}`)
			client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ClientOptions{
				ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
					return &mcp.ElicitResult{Action: "accept"}, nil
				},
			})
			transport := &mcp.CommandTransport{Command: command(t, dir, "tollbar", "mcp", "--", "sdk-server", "notes")}
			session, err := client.Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: version})
			testkit.Check(t, err)
			if got := session.InitializeResult().ProtocolVersion; got != version {
				t.Errorf("they speak %s", got)
			}
			for i, c := range [][2]string{{"add_note", "good"}, {"add_note", "bad"}, {"erase_notes", "all"}, {"add_note", "again"}} {
				result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: c[0], Arguments: map[string]string{"text": c[1]}})
				if err != nil || result.IsError != (i > 0) {
					t.Errorf("%v: %+v, %v", c, result, err)
				}
			}
			listed, err := session.ListTools(t.Context(), nil)
			if err != nil || len(listed.Tools) != 1 {
				t.Errorf("listed %+v, %v", listed, err)
			}
			testkit.Check(t, session.Close())
			if notes, _ := os.ReadFile(filepath.Join(dir, "notes")); string(notes) != "add_note good asked\n" {
				t.Errorf("the server did this:\n%s", notes)
			}
		})
	}
}

func TestTheInspectorAndTheFilesystemServer(t *testing.T) {
	t.Parallel()
	inspector, server := testkit.Peer(t, "mcp-inspector"), testkit.Peer(t, "mcp-server-filesystem")
	files := testkit.Files(t, "kept.txt", "kept")
	dir := t.TempDir()
	run := func(name string, args ...string) string {
		cmd := command(t, dir, name, args...)
		cmd.Env = append(cmd.Env, "MCP_INSPECTOR_SECRET_STORE=memory") // or it looks for this machine's keychain
		out, _ := cmd.CombinedOutput()
		return string(out)
	}
	inspect := func(args ...string) string {
		return run(inspector, append([]string{"--cli", "--config", "client.json", "--server", "guarded", "--method"}, args...)...)
	}
	write := func(name string) (output string, exists bool) {
		path := filepath.Join(files, name)
		output = inspect("tools/call", "--tool-name", "write_file", "--tool-arg", "path="+path, "--tool-arg", "content=hello")
		text, _ := os.ReadFile(path)
		return output, string(text) == "hello"
	}

	// The policy and the client's settings, just as init writes them.
	printed := run("tollbar", "init", "--", server, files)
	testkit.Check(t, os.WriteFile(filepath.Join(dir, "client.json"), []byte(printed[strings.Index(printed, "{"):strings.LastIndex(printed, "}")+1]), 0o600))
	if out := run("tollbar", "test"); !strings.Contains(out, "3 passed, 0 failed") {
		t.Error(out)
	}
	if out, exists := write("unasked.txt"); !exists {
		t.Fatalf("a write to a path that nothing but the user can have named: %s", out)
	}
	policyFile := filepath.Join(dir, "tollbar.yaml")
	written, err := os.ReadFile(policyFile)
	testkit.Check(t, err)
	asking := strings.Replace(string(written), "write_file: {", "write_file: {ask: true, ", 1)
	testkit.Check(t, os.WriteFile(policyFile, []byte(asking), 0o600))
	out, exists := write("asked.txt")
	if exists || !strings.Contains(out, "must approve") {
		t.Fatalf("a write that asks: %s", out)
	}
	run("tollbar", "approvals", "approve", strings.Fields(run("tollbar", "approvals", "list"))[0])
	if out, exists := write("asked.txt"); !exists {
		t.Errorf("an approved write: %s", out)
	}

	testkit.Check(t, os.WriteFile(filepath.Join(dir, "tollbar.yaml"), []byte(`version: 1
definitions: tools.json
tools:
  write_file: {rules: [{name: text-only, require: args.path.endsWith(".txt"), message: Only text files.}]}`), 0o600))
	if out, exists := write("allowed.txt"); !exists {
		t.Errorf("an allowed write: %s", out)
	}
	if out, exists := write("denied.sh"); exists || !strings.Contains(out, "Only text files.") {
		t.Errorf("a denied write: %s", out)
	}
	if out := inspect("tools/list"); !strings.Contains(out, `"write_file"`) || strings.Contains(out, `"move_file"`) {
		t.Errorf("the list: %s", out)
	}

	// The Inspector may stop at a tool that is not listed, so it is also called by hand.
	from, to := filepath.Join(files, "kept.txt"), filepath.Join(files, "moved.txt")
	move := []string{"tools/call", "--tool-name", "move_file", "--tool-arg", "source=" + from, "--tool-arg", "destination=" + to}
	inspect(move...)
	byHand := command(t, dir, "tollbar", "mcp", "--state", "memory", "--", server, files)
	byHand.Stdin = strings.NewReader(fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"move_file","arguments":{"source":%q,"destination":%q}}}`, from, to))
	answer, _ := byHand.Output()
	if _, err := os.Stat(to); err == nil || !strings.Contains(string(answer), "tool_not_allowlisted") {
		t.Errorf("a hidden tool: %s", answer)
	}
	out = run(inspector, append([]string{"--cli", server, files, "--method"}, move...)...)
	if _, err := os.Stat(to); err != nil {
		t.Errorf("without the gate the file should move: %s", out)
	}
}

func TestTheRecordedSessionOfTheFilesExample(t *testing.T) {
	t.Parallel()
	example := filepath.Join(testkit.Root(), "examples", "files")
	files := t.TempDir()
	testkit.Check(t, os.CopyFS(files, os.DirFS(filepath.Join(example, "inbox"))))
	cmd := command(t, files, "tollbar", "mcp", "--policy", filepath.Join(example, "tollbar.yaml"), "--state", "memory", "--", testkit.Peer(t, "mcp-server-filesystem"), ".")
	session, err := os.Open(filepath.Join(example, "session.jsonl"))
	testkit.Check(t, err)
	defer session.Close()
	cmd.Stdin = session
	out, err := cmd.Output()
	left, _ := os.ReadDir(files)
	if err != nil || len(left) != 1 || left[0].Name() != "note.txt" || !strings.Contains(string(out), "Lunch is at noon") || strings.Count(string(out), `"isError":true`) != 2 {
		t.Errorf("%v, with %v left:\n%s", err, left, out)
	}
}

func TestNoProcessOutlivesTheGate(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	// It ignores the end of its input and TERM, and so does its child.
	const stubborn = `trap "" TERM; sleep 600 & echo "{\"method\":\"pids $$ $! \"}"; `
	for name, c := range map[string]struct {
		script string
		end    func(gate *os.Process, in io.WriteCloser, out io.Closer)
	}{
		"its input ends": {stubborn + "wait", func(_ *os.Process, in io.WriteCloser, _ io.Closer) { in.Close() }},
		"it gets TERM":   {stubborn + "wait", func(gate *os.Process, _ io.WriteCloser, _ io.Closer) { gate.Signal(syscall.SIGTERM) }},
		"during the handshake": {stubborn + "wait", func(gate *os.Process, in io.WriteCloser, _ io.Closer) {
			fmt.Fprintln(in, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{}}`)
			gate.Signal(syscall.SIGINT)
		}},
		"the client is gone": {stubborn + "wait", func(_ *os.Process, in io.WriteCloser, out io.Closer) {
			out.Close()
			fmt.Fprintln(in, "junk, which gets an answer")
			in.Close()
		}},
		"the server exits": {stubborn + "exit 3", func(*os.Process, io.WriteCloser, io.Closer) {}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cmd := command(t, testkit.Files(t, "tollbar.yaml", "version: 1\nname: n"), "tollbar", "mcp", "--", "sh", "-c", c.script)
			in, _ := cmd.StdinPipe()
			out, _ := cmd.StdoutPipe()
			testkit.Check(t, cmd.Start())
			line, err := bufio.NewReader(out).ReadString('\n')
			testkit.Check(t, err)
			c.end(cmd.Process, in, out)
			if err := cmd.Wait(); (err != nil) != (name == "the server exits") {
				t.Errorf("the gate ended with %v", err)
			}
			for _, field := range strings.Fields(line)[1:3] {
				pid, err := strconv.Atoi(field)
				testkit.Check(t, err)
				// A zombie has ended, and only waits for init.
				if status, _ := os.ReadFile("/proc/" + field + "/stat"); syscall.Kill(pid, 0) == nil && !strings.Contains(string(status), ") Z ") {
					syscall.Kill(pid, syscall.SIGKILL)
					t.Errorf("process %d is still there", pid)
				}
			}
		})
	}
}
