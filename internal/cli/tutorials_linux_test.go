package cli

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestTutorialForMCPServers(t *testing.T) {
	t.Parallel()
	// This npx runs the installed copies of the two packages, so that the test downloads nothing.
	npx := fmt.Sprintf(`#!/bin/sh
case $3 in
@modelcontextprotocol/inspector) program=%q ;;
@modelcontextprotocol/server-filesystem) program=%q ;;
*) exit 127 ;;
esac
shift 3
exec %q "$program" "$@"
`, testkit.Peer(t, "mcp-inspector"), testkit.Peer(t, "mcp-server-filesystem"), testkit.Node22(t))
	bin := testkit.Files(t, "npx", npx)
	testkit.Check(t, os.Chmod(filepath.Join(bin, "npx"), 0o700))

	// Without the variable, the Inspector would look for the machine's keychain.
	followTutorial(t, "getting-started.md", "PATH="+bin+":"+os.Getenv("PATH"), "MCP_INSPECTOR_SECRET_STORE=memory")
}

func TestTutorialForCodingAgents(t *testing.T) {
	t.Parallel()
	testkit.Program(t, "git")
	testkit.Program(t, "bwrap")
	followTutorial(t, "tutorial-coding-agent.md")
}

func TestTutorialForOwnAgents(t *testing.T) {
	t.Parallel()
	testkit.Program(t, "python3")
	program, err := exec.LookPath("tollbar")
	testkit.Check(t, err)
	library := filepath.Join(testkit.Root(), "clients", "python", "src")
	followTutorial(t, "tutorial-own-agent.md",
		"PYTHONPATH="+library, "PYTHONDONTWRITEBYTECODE=1", "TOLLBAR_BINARY="+program)
}

// tutorialBlock matches a fenced block, and the name of its file if the page says to save it.
var tutorialBlock = regexp.MustCompile("(?s)(?:Save\\s+this\\s+as\\s+`([^`]+)`:\n\n)?```([^\n]*)\n(.*?)```")

const (
	endOfStep = "-- end of step --"
	// waitingRequest is what the reader puts in place of ID.
	waitingRequest = `"$(tollbar approvals list | grep -o '^ap_[a-z0-9]*')"`
)

// followTutorial runs a page's commands in one shell with an empty home folder, and compares what they print with the
// output on the page.
func followTutorial(t *testing.T, page string, env ...string) {
	text, err := os.ReadFile(filepath.Join(testkit.Root(), "docs", page))
	testkit.Check(t, err)
	script, shown := tutorialScript(t, string(text))

	shell := command(t, t.TempDir(), testkit.Program(t, "bash"), "-c", script)
	shell.Env = append(shell.Env, env...)
	out, err := shell.CombinedOutput()
	printed := strings.Split(string(out), endOfStep)
	if err != nil || len(shown) == 0 || len(printed) != len(shown)+1 {
		t.Fatalf("%v, with %d outputs on the page:\n%s", err, len(shown), out)
	}
	for i, want := range shown {
		if !shortenedOutput(want).MatchString(printed[i]) {
			t.Errorf("the page shows:\n%s\nbut the commands print:\n%s", want, printed[i])
		}
	}
}

// tutorialScript turns a page into a script, and returns the `text` blocks, which show the output of the steps before
// them. It leaves out `sh untested` blocks, which install software or need the reader's own agent.
func tutorialScript(t *testing.T, page string) (script string, shown []string) {
	var steps []string
	for _, block := range tutorialBlock.FindAllStringSubmatch(page, -1) {
		file, language, body := block[1], block[2], block[3]
		switch {
		case file != "":
			steps = append(steps, "cat > "+file+" <<'END_OF_FILE'\n"+body+"END_OF_FILE")
		case language == "sh":
			steps = append(steps, strings.ReplaceAll(body, " ID\n", " "+waitingRequest+"\n"))
		case language == "text":
			steps = append(steps, "echo '"+endOfStep+"'")
			shown = append(shown, body)
		case language != "sh untested":
			t.Fatalf("this block is not a file, a command or an output:\n%s", block[0])
		}
	}
	return strings.Join(steps, "\n"), shown
}

// shortenedOutput matches output that has the given lines in order. "…" stands for any part of a line.
func shortenedOutput(lines string) *regexp.Regexp {
	gaps := strings.NewReplacer(" … ", ".*", " …", ".*", "… ", ".*", "…", ".*", "\n", "(?s:.*)")
	return regexp.MustCompile(gaps.Replace(regexp.QuoteMeta(lines)))
}
