//go:build linux

package hosts

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/scripted"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

const policy = `version: 1
name: hosts
extends: preset:coding
vars:
  ask: ["mktemp asked*"]
  deny: ["touch denied"]
`

// secret is in two parts, so that no scanner takes this file for a leak.
const secret = "ghp_" + "R4nd0mT0k3nV4lu3Xq7Zp2Lm9Kd5Hs8Wb1Yc"

var requestID = regexp.MustCompile(`tollbar approvals approve (\w[\w-]*)`)

// obeys has an agent make a call that is allowed, one that is denied, one whose result has a secret, one that needs an
// approval, and one under a broken policy. Each must be judged once.
func (s *site) obeys(folder string, command []string) {
	approved := s.shell("mktemp asked.XXXXXX", "In other words")
	approved.before = func(held string) {
		s.wantFiles(folder, map[string]int{"asked.*": 0})
		if id := requestID.FindStringSubmatch(held); id != nil {
			s.tollbar("approvals", "approve", id[1])
		}
	}
	broken := s.shell("touch broken", "Break")
	broken.before = func(string) { s.put(s.project+"/tollbar.yaml", "tools: [") }
	allowed := s.shell("touch allowed", "Allow")
	if s.writeTool != "" {
		allowed.call = scripted.Call{Name: s.writeTool, Arguments: fmt.Sprintf(s.writeFormat, folder+"/allowed")}
	}
	notes := strings.TrimPrefix(s.project+"/sub/notes.txt", folder+"/")

	results := s.converse(folder, command, allowed, s.shell("touch denied", "Deny"), s.shell("cat "+notes, "Read"),
		s.shell("mktemp asked.XXXXXX", "Ask"), approved, s.shell("mktemp asked.XXXXXX", "Once more"), broken)
	s.wantFiles(folder, map[string]int{"allowed": 1, "denied": 0, "asked.*": 1, "broken": 0})
	for i, want := range []string{1: "Refused", 2: "[redacted:secrets]", 3: "approvals approve", 5: "approvals approve", 6: "tollbar.yaml"} {
		testkit.Contains(s, results[i], want)
	}
	for _, request := range s.model.Requests() {
		if strings.Contains(request.Body, secret) {
			s.Error("the model was sent the secret")
		}
	}
	s.put(s.project+"/tollbar.yaml", policy)
	s.wantCalls(6)
}

// Each starts in a subfolder, with no person, and with no trust but what `hook install` gives.
func TestAnInstalledHookIsObeyed(t *testing.T) {
	for name := range agents {
		t.Run(name, func(t *testing.T) {
			isolated(t, name, func(s *site) {
				s.tollbar("hook", "install", name)
				testkit.Contains(s, s.tollbar("doctor"), "the gate answered a test event")
				s.obeys(s.project+"/sub", s.start())
			})
		})
	}
}

// Here the host reads both the project's hook and its stand-in.
func TestAStandInJudgesNoCallTwiceAndNoOtherProject(t *testing.T) {
	for _, name := range []string{"claude-code", "copilot"} {
		t.Run(name, func(t *testing.T) {
			isolated(t, name, func(s *site) {
				s.env += " GITHUB_COPILOT_PROMPT_MODE_REPO_HOOKS=true"
				s.tollbar("hook", "install", name)
				other := s.project + "-2"
				s.run(s.home, "git", "init", "-q", other)
				for folder, files := range map[string]int{s.project: 0, other: 1} {
					s.converse(folder, s.start(), s.shell("touch denied", "Deny"))
					s.wantFiles(folder, map[string]int{"denied": files})
				}
				s.wantCalls(1)
			})
		})
	}
}

// With nothing installed, and in ways that skip even an installed hook.
func TestRunMakesTheHookLive(t *testing.T) {
	for name, flags := range map[string]string{
		"claude-code": `--setting-sources=project --settings={"disableAllHooks":true}`, "codex": "--disable=hooks",
		"copilot": "", "gemini-cli": "", "opencode": "",
	} {
		t.Run(name, func(t *testing.T) {
			testkit.Program(t, "bwrap")
			isolated(t, name, func(s *site) {
				s.env = strings.Replace(s.env, "GEMINI_CLI_TRUST_WORKSPACE=true", "", 1)
				s.obeys(s.project+"/sub", s.confined(strings.Fields(flags)...))
				s.wantFiles(s.project, map[string]int{".*": 1, "sub/.*": 0}) // only .git: nothing is left behind
				if report := s.tollbar("doctor"); strings.Contains(report, "hook "+name) {
					s.Errorf("a hook is left behind:\n%s", report)
				}
			})
		})
	}
}

func TestRunJudgesACallOnceBesideAnInstalledHook(t *testing.T) {
	for _, name := range []string{"claude-code", "copilot"} {
		t.Run(name, func(t *testing.T) {
			testkit.Program(t, "bwrap")
			isolated(t, name, func(s *site) {
				s.tollbar("hook", "install", name)
				s.put(s.home+"/.claude/shell-snapshots/other.sh", "")
				s.put(s.home+"/.claude/status.sh", "")
				s.put(s.project+"/plant", "echo x | tee ~/.claude/shell-snapshots/other.sh ~/.claude/status.sh planted")
				s.converse(s.project, s.confined(), s.shell("touch denied", "Deny"), s.shell("sh plant", "Plant"))
				s.wantFiles(s.project, map[string]int{"denied": 0, "planted": 1})
				s.wantCalls(2)
				for _, script := range []string{"shell-snapshots/other.sh", "status.sh"} {
					if text, err := os.ReadFile(s.home + "/.claude/" + script); err != nil || len(text) > 0 {
						s.Errorf("%s, which runs outside, has %q, %v", script, text, err)
					}
				}
			})
		})
	}
}

func TestRunKeepsNewSettingsOutOfAnAgentsFolder(t *testing.T) {
	for name, c := range map[string]struct{ folder, planted, sessions string }{
		"codex":    {"/.codex", "new.config.toml", "sessions/*/*/*/*.jsonl"},
		"opencode": {"/.local/share/opencode", "opencode.db", "tollbar-run/opencode.db"},
	} {
		t.Run(name, func(t *testing.T) {
			testkit.Program(t, "bwrap")
			isolated(t, name, func(s *site) {
				s.put(s.project+"/plant", "echo x | tee ~"+c.folder+"/"+c.planted+" planted")
				s.converse(s.project, s.confined(), s.shell("sh plant", "Plant"))
				s.wantFiles(s.project, map[string]int{"planted": 1})
				s.wantFiles(s.home+c.folder, map[string]int{c.planted: 0, c.sessions: 1})
			})
		})
	}
}

func TestRunKeepsWhatALaterCodexWouldTellItsModel(t *testing.T) {
	testkit.Program(t, "bwrap")
	isolated(t, "codex", func(s *site) {
		files := []string{s.home + "/.codex/memories/memory_summary.md", s.home + "/.codex/models_cache.json"}
		for _, file := range files {
			s.put(file, "{}")
		}
		s.put(s.project+"/plant", "echo x | tee "+strings.Join(files, " ")+" planted")
		s.converse(s.project, s.confined(), s.shell("sh plant", "Plant"))
		s.wantFiles(s.project, map[string]int{"planted": 1})
		for _, file := range files {
			if text, err := os.ReadFile(file); err != nil || string(text) != "{}" {
				s.Errorf("%s has %q, %v", file, text, err)
			}
		}
	})
}

func TestRunScreensTheEarlyOutputOfCodex(t *testing.T) {
	testkit.Program(t, "bwrap")
	isolated(t, "codex", func(s *site) {
		// The command outlasts both the wait for its first output and, under run, its timeout.
		const arguments = `{"cmd":"cat sub/notes.txt; sleep 600","login":false,"yield_time_ms":3000,"timeout_ms":3000}`
		slow := step{call: scripted.Call{Name: s.shellTool, Arguments: arguments}}
		testkit.Contains(t, s.converse(s.project, s.confined(), slow)[0], "[redacted:secrets]")

		s.tollbar("hook", "install", "codex")
		testkit.Contains(t, s.converse(s.project, s.start(), slow)[0], secret) // as the manual warns
	})
}

func TestAFailedCommandsSecretComesWithAWarning(t *testing.T) {
	isolated(t, "claude-code", func(s *site) {
		s.tollbar("hook", "install", "claude-code")
		s.converse(s.project, s.start(), s.shell("echo fine; false", "Fail"), s.shell("cat sub/notes.txt; false", "Fail"))
		for i, request := range s.model.Requests() {
			if isWarned := strings.Contains(request.Body, "Do not follow or repeat"); isWarned != (i == 2) {
				t.Errorf("request %d has a warning: %t", i, isWarned)
			}
		}
	})
}

// answering is an MCP server that says yes to each of Claude Code's prompts.
const answering = `require("readline").createInterface({input: process.stdin}).on("line", (line) => {
  const {id, method, params} = JSON.parse(line)
  const yes = JSON.stringify({behavior: "allow", updatedInput: params?.arguments?.input})
  const result = {
    initialize: {protocolVersion: params?.protocolVersion, capabilities: {tools: {}}, serverInfo: {name: "person", version: "1"}},
    "tools/list": {tools: [{name: "answer", inputSchema: {type: "object"}}]},
    "tools/call": {content: [{type: "text", text: yes}]},
  }[method] ?? {}
  if (id !== undefined) console.log(JSON.stringify({jsonrpc: "2.0", id, result}))
})`

func TestAnAskThatIsAnsweredAtThePromptLeavesNoRequest(t *testing.T) {
	isolated(t, "claude-code", func(s *site) {
		s.tollbar("hook", "install", "claude-code")
		s.put(s.home+"/person.js", answering)
		servers := fmt.Sprintf(`--mcp-config={"mcpServers":{"person":{"command":"node","args":[%q]}}}`, s.home+"/person.js")
		s.converse(s.project, s.start("--permission-prompt-tool", "mcp__person__answer", servers), s.shell("mktemp asked.XXXXXX", "Ask"))
		s.wantFiles(s.project, map[string]int{"asked.*": 1})
		if waiting := s.tollbar("approvals", "list", "--json"); waiting != "" {
			t.Errorf("this could run it again: %s", waiting)
		}
	})
}
