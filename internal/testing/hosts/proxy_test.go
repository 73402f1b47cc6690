//go:build linux

package hosts

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/scripted"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// In these tests an agent has no hook and no adapter. Only its base URL and its key are changed.

const refundPolicy = `version: 1
name: refunds
tools:
  issue_refund:
    rules:
      - {name: small, require: args.amount <= 149, message: Refunds over $149 need a manager.}
  final_result: {answer: true}
  json: {answer: true}
screen: {reply: {cards: redact}}
`

var listening = regexp.MustCompile(`listening on (http://[0-9.:]+)`)

// putGateBefore starts the model proxy with a policy, and gives the agent its address and a token.
func (s *site) putGateBefore(policy, agent string) {
	s.put(s.project+"/tollbar.yaml", policy+"models:\n  m: {url: \""+s.url+"\", key: none}\n")
	token := strings.TrimSpace(s.tollbar("tokens", "create", "--agent", agent))
	cmd := exec.CommandContext(s.Context(), shared+"/tollbar", "serve", "--listen", "127.0.0.1:0")
	cmd.Dir, cmd.Env = s.project, []string{"HOME=" + s.home, "PATH=" + os.Getenv("PATH")}
	logged, err := cmd.StderrPipe()
	testkit.Check(s, err)
	testkit.Check(s, cmd.Start())
	s.Cleanup(func() { cmd.Wait() })
	for lines := bufio.NewScanner(logged); lines.Scan(); {
		s.Log(lines.Text())
		if match := listening.FindStringSubmatch(lines.Text()); match != nil {
			go io.Copy(io.Discard, logged)
			s.url, s.env = match[1]+"/models/m", strings.ReplaceAll(s.env, "_KEY=none", "_KEY="+token)
			if s.settingsFile != "" {
				s.put(s.home+"/"+s.settingsFile, s.expand(s.settings))
			}
			return
		}
	}
	s.Fatal("the server did not start")
}

// wantRecoveries checks that each of so many sessions had a refused call, and then an allowed one with its result.
func (s *site) wantRecoveries(want int) {
	s.Helper()
	sessions := map[string]string{}
	for line := range strings.Lines(s.tollbar("ledger", "show", "--json")) {
		var record struct{ Type, Decision, Session string }
		testkit.Check(s, json.Unmarshal([]byte(line), &record))
		if record.Type == "call" || record.Type == "result" {
			sessions[record.Session] += record.Type + " " + record.Decision + ", "
		}
	}
	for _, got := range sessions {
		if got != "call deny, call allow, result allow, " {
			want = -1
		}
	}
	if len(sessions) != want {
		s.Errorf("the sessions are %q:\n%s", sessions, s.tollbar("ledger", "show"))
	}
}

func TestACodingAgentRecoversBehindTheProxy(t *testing.T) {
	for _, name := range []string{"claude-code", "codex"} {
		t.Run(name, func(t *testing.T) {
			isolated(t, name, func(s *site) {
				s.putGateBefore(policy, name)
				touch := func(file string) step {
					return step{call: scripted.Call{Name: s.shellTool, Arguments: `{"` + s.commandKey + `":"touch ` + file + `"}`}}
				}
				results := s.converse(s.project, s.start(), touch("denied"), touch("allowed"))
				testkit.Contains(s, results[0], "Refused (rule_failed)")
				s.wantFiles(s.project, map[string]int{"denied": 0, "allowed": 1})
				s.wantRecoveries(1)
			})
		})
	}
}

func TestCodexsPatchesAreJudgedBehindTheProxy(t *testing.T) {
	isolated(t, "codex", func(s *site) {
		s.putGateBefore(policy, "codex")
		add := func(file string) step {
			patch := "*** Begin Patch\n*** Add File: " + s.project + "/" + file + "\n+x\n*** End Patch\n"
			return step{call: scripted.Call{Name: "apply_patch", Arguments: patch}}
		}
		results := s.converse(s.project, s.start(), add(".claude/settings.json"), add("allowed"))
		testkit.Contains(s, results[0], "Refused (rule_failed)")
		s.wantFiles(s.project, map[string]int{".claude": 0, "allowed": 1})
		s.wantRecoveries(1)
	})
}

func TestCodexNeedsApprovalToRunALineWithAnotherProgram(t *testing.T) {
	isolated(t, "codex", func(s *site) {
		s.putGateBefore(policy, "codex")
		touch := func(file, shell string) scripted.Turn {
			arguments := `{"cmd":"touch ` + file + `","shell":"` + shell + `"}`
			return scripted.Turn{Calls: []scripted.Call{{Name: s.shellTool, Arguments: arguments}}}
		}
		s.mu.Lock()
		s.model, s.steps = scripted.New(touch("allowed", "/bin/bash"), touch("asked", "/bin/dash")), make([]step, 1)
		s.mu.Unlock()
		testkit.Contains(s, s.run(s.project, s.start()...), "it runs no shell's line here")
		s.wantFiles(s.project, map[string]int{"allowed": 1, "asked": 0})
	})
}

func TestTheVercelAISDKRecoversBehindTheProxy(t *testing.T) {
	modules := filepath.Dir(testkit.Peer(t, "../ai"))
	isolatedProgram(t, framework, testkit.Node22(t), func(s *site) {
		source, err := os.ReadFile("testdata/refunds.mjs")
		testkit.Check(t, err)
		s.put(s.project+"/refunds.mjs", string(source))
		testkit.Check(t, os.Symlink(modules, s.project+"/node_modules"))
		s.refunds("refunds.mjs")
		s.typedAnswers("refunds.mjs", "json", "anthropic/typed") // in the other formats it uses no tool
	})
}

func TestPydanticAIRecoversBehindTheProxy(t *testing.T) {
	isolatedProgram(t, framework, testkit.Peer(t, "../../venv/bin/python"), func(s *site) {
		script := filepath.Join(testkit.Root(), "internal/testing/hosts/testdata/refunds.py")
		s.refunds(script)
		s.typedAnswers(script, "final_result", "chat/typed", "responses/typed", "anthropic/typed", "gemini/typed")
	})
}

var framework = agent{env: "BASE_URL={url} API_KEY=none"}

// refunds has a framework's agent do one task in each format, whole and streamed. The model first asks for too much.
func (s *site) refunds(script string) {
	s.putGateBefore(refundPolicy, "support")
	refund := func(amount string) scripted.Turn {
		return scripted.Turn{Calls: []scripted.Call{{Name: "issue_refund", Arguments: `{"amount":` + amount + `}`}}}
	}
	var runs []string
	var turns []scripted.Turn
	for _, format := range []string{"chat", "responses", "anthropic", "gemini"} {
		for _, mode := range []string{"whole", "streamed"} {
			runs = append(runs, format+"/"+mode)
			turns = append(turns, refund("500"), refund("100"), scripted.Turn{Text: "It is done."})
		}
	}
	s.mu.Lock()
	s.model, s.steps = scripted.New(turns...), make([]step, len(turns)-1)
	s.mu.Unlock()

	out := s.run(s.project, s.start(append([]string{script}, runs...)...)...)
	requests := s.model.Requests()
	if len(requests) != len(turns) {
		s.Fatalf("the model got %d requests:\n%s", len(requests), out)
	}
	var want string
	for i, run := range runs {
		testkit.Contains(s, out, run+": It is done.\n")
		testkit.Contains(s, requests[3*i+1].Body, "Refunds over $149 need a manager.")
		want += run + " 100\n"
	}
	if got, _ := os.ReadFile(s.project + "/refunds"); string(got) != want {
		s.Errorf("the refunds are:\n%s", got)
	}
	s.wantRecoveries(len(runs))
}

// typedAnswers has the agent take its answer as the call of a tool, which the first requests did not pin.
func (s *site) typedAnswers(script, tool string, runs ...string) {
	answer := scripted.Turn{Calls: []scripted.Call{{Name: tool, Arguments: `{"note":"To 4242 4242 4242 4242."}`}}}
	s.mu.Lock()
	s.model, s.steps = scripted.New(slices.Repeat([]scripted.Turn{answer}, len(runs))...), make([]step, len(runs)-1)
	s.mu.Unlock()
	out := s.run(s.project, s.start(append([]string{script}, runs...)...)...)
	if strings.Count(out, "To [redacted:cards].") != len(runs) {
		s.Errorf("the answers are:\n%s", out)
	}
}
