// Package hostconfig puts Tollbar's hook into the settings of coding agents, checks it there, and takes it out.
package hostconfig

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/front/hook"
)

// ownName is our entry's or group's name, on the hosts that have names.
const ownName = "tollbar"

// Host is how one coding agent keeps and runs its hooks.
type Host struct {
	Name string
	// Remaining is what a person must still do after an installation.
	Remaining string
	// Caveat is what an installed hook cannot guard on this host, and `tollbar run` can.
	Caveat string

	project, user string // the settings files
	local         string // a file that overrides the project's
	homeVariable  string // moves the user's settings
	comments      bool   // the host reads JSON with comments
	ownFile       bool   // the file's name is ours
	isPlugin      bool   // the file is a program with the settings in it

	section  string   // the key that holds the events
	events   []string // before a tool, after it, after its failure and at a prompt; "" where there is none
	matchAll string   // "" where entries are not in groups
	version  bool     // the file needs "version": 1

	commandKey, timeoutKey string
	unit, defaultTimeout   time.Duration
	fixed                  []field // the other keys of an entry
	failClosed             field
	shell                  string

	switches map[string]bool // JSON pointers, and the value of each that turns hooks off
	// switchFiles are the other files that may hold those: in the project, or from ~/ in the host's own folder.
	switchFiles []string
	// With one of these, the host may run no hook at all.
	skippingFlags, skippingVariables []string

	// SkippingStart is the way to start the host that reads the user's settings, but not the project's. startVariable
	// tells a hook where it started. See StandIn.
	SkippingStart, startVariable string

	guard                 string // what comes before the command in each line
	isStandIn, isLaunched bool   // the entries are a stand-in's, or those of `tollbar run`
}

// The places in Host.events.
const (
	beforeTool = iota
	afterTool
	afterFailure
	atPrompt
)

var isCommand = field{"type", "command"}

var hosts = map[string]Host{
	"claude-code": {
		project: ".claude/settings.json", user: ".claude/settings.json", local: ".claude/settings.local.json",
		homeVariable: "CLAUDE_CONFIG_DIR",
		events:       []string{"PreToolUse", "PostToolUse", "PostToolUseFailure", "UserPromptSubmit"}, matchAll: "*",
		fixed: []field{isCommand}, failClosed: field{"onFailure", "block"}, defaultTimeout: 30 * time.Second,
		switches:      map[string]bool{"/disableAllHooks": true},
		skippingFlags: []string{"--bare"}, skippingVariables: []string{"CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE"},
		SkippingStart: "`claude` in a subfolder", startVariable: "CLAUDE_PROJECT_DIR",
		Remaining: "Restart Claude Code, and see that /hooks lists it.",
		Caveat: "`claude --bare`, `--safe-mode`, `--restricted` and `--setting-sources` skip the hook; " +
			"leave them out, or start it with `tollbar run -- claude`",
	},
	"codex": {
		project: ".codex/hooks.json", user: ".codex/hooks.json", homeVariable: "CODEX_HOME",
		events: []string{"PreToolUse", "PostToolUse", "", "UserPromptSubmit"}, matchAll: ".*",
		fixed: []field{isCommand}, defaultTimeout: 10 * time.Minute,
		skippingFlags: []string{"--remote", "--cloud"},
		Remaining:     "Restart Codex.",
		Caveat: "Codex shows the model a slow command's early output unscreened, " +
			"and `--ignore-user-config` skips the hook; `tollbar run -- codex` closes both",
	},
	"copilot": {
		project: ".github/hooks/tollbar.json", user: ".copilot/hooks/tollbar.json",
		homeVariable: "COPILOT_HOME", ownFile: true,
		events: []string{"preToolUse", "postToolUse", "postToolUseFailure", "userPromptSubmitted"}, version: true,
		fixed: []field{isCommand}, commandKey: "bash", timeoutKey: "timeoutSec",
		defaultTimeout: 30 * time.Second, shell: "bash",
		switches: map[string]bool{"/disableAllHooks": true},
		switchFiles: []string{
			"~/settings.json", ".claude/settings.json", ".claude/settings.local.json",
			".github/copilot/settings.json", ".github/copilot/settings.local.json",
		},
		skippingFlags: []string{"--config-dir"}, SkippingStart: "`copilot -p`", startVariable: "COPILOT_PROJECT_DIR",
		Remaining: "Restart Copilot CLI.",
	},
	"cursor": { // its events for one kind of tool would report each such call a second time
		project: ".cursor/hooks.json", user: ".cursor/hooks.json",
		events: []string{"preToolUse", "postToolUse", "postToolUseFailure", "beforeSubmitPrompt"}, version: true,
		failClosed: field{"failClosed", true},
		Remaining:  "Restart Cursor.",
	},
	"gemini-api": { // its event after a tool cannot be told from the one before
		project: ".agents/hooks.json", section: ownName,
		events: []string{"pre_tool_execution"}, matchAll: ".*",
		fixed: []field{isCommand}, defaultTimeout: 30 * time.Second,
		switches: map[string]bool{"/tollbar/enabled": false},
		Remaining: "Put the binary, the policy and this file into the sandbox at these same paths, read-only. " +
			"The state's folder must be writable there.",
	},
	"gemini-cli": {
		project: ".gemini/settings.json", user: ".gemini/settings.json",
		homeVariable: "GEMINI_CLI_HOME", comments: true,
		events: []string{"BeforeTool", "AfterTool", "", "BeforeAgent"}, matchAll: ".*",
		fixed: []field{{"name", ownName}, isCommand}, unit: time.Millisecond,
		defaultTimeout: time.Minute, shell: "bash",
		switches:          map[string]bool{"/hooksConfig/enabled": false},
		skippingVariables: []string{"GEMINI_RESTRICTED_MODE"},
		SkippingStart:     "`gemini` in a subfolder", startVariable: "GEMINI_PROJECT_DIR",
		Remaining: "Restart Gemini CLI. It runs hooks only in a folder that you trust.",
	},
	"opencode": {
		project: ".opencode/plugins/tollbar.js", user: ".config/opencode/plugins/tollbar.js",
		homeVariable: "XDG_CONFIG_HOME",
		ownFile:      true, isPlugin: true,
		events:        []string{"tool.execute.before", "tool.execute.after", "tool.error", "chat.message"},
		skippingFlags: []string{"--pure", "--attach"}, skippingVariables: []string{"OPENCODE_PURE"},
		Remaining: "Restart OpenCode.",
		Caveat:    "`opencode --pure` skips the hook; leave that out, or start it with `tollbar run -- opencode`",
	},
}

// Find returns the host of that name.
func Find(name string) (*Host, error) {
	h, found := hosts[name]
	if !found {
		return nil, cmp.Or(hook.CheckHost(name), fmt.Errorf("the settings of %s are not known", name))
	}
	h.Name, h.section, h.shell = name, cmp.Or(h.section, "hooks"), cmp.Or(h.shell, "sh")
	h.commandKey, h.timeoutKey, h.unit = cmp.Or(h.commandKey, "command"), cmp.Or(h.timeoutKey,
		"timeout"), cmp.Or(h.unit, time.Second)
	return &h, nil
}

// Path returns the user's settings file, or that of the project in the working folder.
func (h *Host) Path(global bool) (string, error) {
	if !global {
		return filepath.Abs(h.project)
	} else if h.user == "" {
		return "", fmt.Errorf("%s has only a project's settings; leave out --global", h.Name)
	}
	if moved := os.Getenv(h.homeVariable); moved != "" {
		_, inside, _ := strings.Cut(h.user, "/")
		if h.Name == "gemini-cli" { // its variable stands for the home folder
			inside = h.user
		}
		return filepath.Abs(filepath.Join(moved, inside))
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", err
	}
	return filepath.Abs(filepath.Join(home, h.user))
}

// sample returns an event with no arguments, which a gate refuses before it judges or charges anything.
func (h *Host) sample(moment int) []byte {
	const session = "tollbar-test"
	tool := "tollbar_test"
	if moment == afterTool {
		tool = "mcp__tollbar__test" // only an MCP result can be replaced without knowing its shape
	}
	event := object{{"hook_event_name", h.events[moment]}, {"session_id", session}, {"tool_name", tool}}
	switch h.Name {
	case "gemini-api":
		event = object{{"environment_id", session}, {"tool_call", object{{"name", tool}}}}
	case "opencode":
		event[2].value = "tollbar-test" // a name with _ is an MCP tool's, which needs no arguments
	case "cursor":
		event[2].value = strings.Replace(tool, "mcp__", "MCP:", 1)
	case "copilot":
		event = object{{"sessionId", session}}
		event = append(event, [][]field{
			beforeTool:   {{"toolName", tool}},
			afterTool:    {{"toolName", tool}, {"toolResult", object{{"resultType", "success"}}}},
			afterFailure: {{"toolName", tool}, {"error", ""}},
			atPrompt:     {{"prompt", ""}},
		}[moment]...)
	}
	return encode(event)
}
