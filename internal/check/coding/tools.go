package coding

import (
	"strings"

	"github.com/tollbar/tollbar/internal/text/wordlist"
)

// toolKind says what one of a host's own tools does.
type toolKind int

const (
	notAHostTool toolKind = iota
	runsShell
	editsFiles
	appliesPatch
	readsFiles
	searchesFiles // by their contents
	findsFiles    // by their names
	listsFolder   // which may be left out
	deletesFiles
	fetches
	harmless // it plans, asks, waits, searches the web, or starts an agent whose own calls are judged
)

// host is a coding agent.
type host struct {
	name  string
	tools map[toolKind]string // their names, parted by spaces
	// Its own working folders, which its model is sent to: long output, plans, memory and skills.
	readable, writable []string
}

// hosts has every host. Hosts borrow each other's names, so a name means the same whichever host sends it.
var hosts = []host{
	{
		name: "claude-code",
		tools: map[toolKind]string{
			runsShell: "Bash Monitor", editsFiles: "Write Edit MultiEdit NotebookEdit", readsFiles: "Read LSP",
			searchesFiles: "Grep", findsFiles: "Glob", fetches: "WebFetch",
			harmless: `Agent Task TaskCreate TaskGet TaskList TaskUpdate TaskOutput TaskStop TodoWrite AskUserQuestion
				EnterPlanMode ExitPlanMode Skill ToolSearch WebSearch ListAgents ReportFindings SendMessage Workflow
				ScheduleWakeup CronCreate CronDelete CronList EnterWorktree ExitWorktree BashOutput KillShell
				StructuredOutput ListMcpResourcesTool ReadMcpResourceTool`,
		},
		readable: []string{
			"~/.claude/projects", "~/.claude/skills", "~/.claude/commands", "~/.claude/agents", "~/.claude/rules",
			"~/.claude/plugins", "~/.claude/CLAUDE.md", "~/.agents/skills",
		},
		writable: []string{"~/.claude/projects/*/memory", "~/.claude/plans", "~/.claude/todos", "~/.claude/tasks"},
	},
	{
		name: "codex",
		tools: map[toolKind]string{
			runsShell: "Bash exec_command", appliesPatch: "apply_patch", readsFiles: "view_image",
			harmless: `update_plan request_user_input tool_search web_search list_agent_models get_goal create_goal
				update_goal spawn_agent send_input wait_agent resume_agent close_agent list_mcp_resources
				list_mcp_resource_templates read_mcp_resource collaborationspawn_agent collaborationsend_message
				collaborationfollowup_task collaborationwait_agent collaborationinterrupt_agent collaborationlist_agents
				clocksleep clockcurr_time`,
		},
		readable: []string{"~/.codex/skills", "~/.codex/memories", "~/.codex/AGENTS.md"},
	},
	{
		name: "copilot",
		tools: map[toolKind]string{
			runsShell: "bash", editsFiles: "create edit", appliesPatch: "apply_patch", readsFiles: "view",
			searchesFiles: "grep rg", findsFiles: "glob", fetches: "web_fetch",
			harmless: `task ask_user web_search read_bash list_bash stop_bash sql session_store_sql skill list_agents
				read_agent write_agent fetch_copilot_cli_documentation report_intent update_todo task_complete
				exit_plan_mode`,
		},
		readable: []string{"~/.copilot/session-state", "~/.copilot/skills"},
		writable: []string{"~/.copilot/session-state/*/plan.md", "~/.copilot/session-state/*/files"},
	},
	{
		name: "cursor",
		tools: map[toolKind]string{
			runsShell: "Shell", editsFiles: "Write", deletesFiles: "Delete", readsFiles: "Read", searchesFiles: "Grep",
			harmless: "Task",
		},
		readable: []string{"~/.cursor/projects", "~/.cursor/skills"},
		writable: []string{"~/.cursor/plans"},
	},
	{
		name: "gemini-cli",
		tools: map[toolKind]string{
			runsShell: "run_shell_command", editsFiles: "write_file replace", searchesFiles: "grep_search",
			findsFiles: "glob",
			readsFiles: "read_file read_many_files list_directory", fetches: "web_fetch",
			harmless: `write_todos update_topic complete_task ask_user enter_plan_mode exit_plan_mode activate_skill
				google_web_search get_internal_docs`,
		},
		readable: []string{"~/.gemini/tmp", "~/.gemini/skills", "~/.gemini/GEMINI.md"},
		writable: []string{"~/.gemini/tmp/**/plans"},
	},
	{
		name: "gemini-api",
		tools: map[toolKind]string{
			runsShell: "code_execution", editsFiles: "write_to_file replace_file_content", deletesFiles: "delete_file",
			readsFiles: "view_file list_dir",
		},
	},
	{
		name: "opencode",
		tools: map[toolKind]string{
			runsShell: "bash", editsFiles: "write edit multiedit", appliesPatch: "apply_patch patch",
			readsFiles:  "read lsp",
			listsFolder: "list", searchesFiles: "grep", findsFiles: "glob", fetches: "webfetch",
			harmless: "task todowrite todoread question skill websearch codesearch plan_enter plan_exit invalid",
		},
		readable: []string{
			"~/.local/share/opencode/tool-output", "~/.config/opencode/skills", "~/.config/opencode/AGENTS.md",
		},
		writable: []string{"~/.local/share/opencode/plans"},
	},
}

// These are the arguments in which the hosts' tools name files, and those that hold a patch.
var (
	fileArguments  = strings.Fields("file_path filePath notebook_path path paths dir_path include include_pattern glob")
	patchArguments = strings.Fields("command input patch patchText")
)

func kindOf(tool string) toolKind {
	for _, h := range hosts {
		for kind, names := range h.tools {
			if among(tool, names) {
				return kind
			}
		}
	}
	return notAHostTool
}

// IsHostTool reports whether a tool is one of a host's own.
func IsHostTool(tool string) bool { return kindOf(tool) != notAHostTool }

// workingFolders returns those of every host.
func workingFolders() (readable, writable []string) {
	for _, h := range hosts {
		readable, writable = append(readable, h.readable...), append(writable, h.writable...)
	}
	return readable, writable
}

// among reports whether a name is in a list that spaces separate.
func among(name, names string) bool { return wordlist.Among(name, names) }
