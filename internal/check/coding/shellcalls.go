package coding

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/tollbar/tollbar/internal/check/project"
	"github.com/tollbar/tollbar/internal/check/shell"
)

// command is one of the commands that shell() gives.
type command struct {
	name, unknown string
	args, paths   []string
	causes        []cause

	program         string // its name, however that is spelt
	isInDynamicLine bool   // so what it lists may be handed to another
	isAllowed       bool   // by an entry of `allow`
	isRedirected    bool   // an entry matches, but a variable may send it elsewhere
	mayGoOutside    bool   // that entry names where
}

// cause is one of a command's effects.
type cause struct {
	effect, word string
	paths, hosts []string
	part         project.Part // of the files at its paths
}

func (c *command) words() []string { return append([]string{c.name}, c.args...) }

// line is what shell() gives.
type line struct {
	commands      []*command
	reads, writes []string
	overwrites    []string
}

// lineOf converts the results of shell.Read.
func lineOf(value any, err error) (l line, _ error) {
	if err != nil {
		return l, err
	}
	fields := value.(map[string]any)
	l.reads, l.writes = textsOf(fields["reads"]), textsOf(fields["writes"])
	l.overwrites = textsOf(fields["overwrites"])
	for _, item := range fields["commands"].([]any) {
		f := item.(map[string]any)
		c := &command{
			name: f["name"].(string), unknown: f["unknown"].(string), args: textsOf(f["args"]),
			paths: textsOf(f["paths"]),
		}
		c.program, c.isInDynamicLine = programName(c.name), fields["dynamic"] == true
		for _, item := range f["causes"].([]any) {
			f := item.(map[string]any)
			c.causes = append(c.causes, cause{
				effect: f["effect"].(string), word: f["word"].(string), part: project.Part(f["part"].(string)),
				paths: textsOf(f["paths"]), hosts: textsOf(f["hosts"]),
			})
		}
		l.commands = append(l.commands, c)
	}
	return l, nil
}

func textsOf(list any) (texts []string) {
	items, _ := list.([]any)
	for _, item := range items {
		texts = append(texts, item.(string))
	}
	return texts
}

// isShellCall reports whether the call of a tool that may run a shell's line does.
func isShellCall(c Call) bool {
	if shell, isNamed := c.Args["shell"].(string); isNamed && c.Tool == "exec_command" { // it may name any program
		return among(shell, "bash sh /bin/bash /bin/sh /usr/bin/bash /usr/bin/sh")
	}
	language, _ := c.Args["language"].(string)
	return !(c.Tool == "code_execution" && !among(language, "bash sh shell")) &&
		!(c.Tool == "Monitor" && c.Args["ws"] != nil)
}

// folderArgument returns the argument in which a shell tool takes its working folder, or "". OpenCode's `bash` has one,
// and Copilot's has none.
func (r *review) folderArgument() string {
	switch {
	case r.Tool == "run_shell_command":
		return "dir_path"
	case r.Tool == "Shell":
		return "working_directory"
	case r.Tool == "exec_command", r.Tool == "bash" && (r.Hook == "opencode" || r.Hook == ""):
		return "workdir"
	}
	return ""
}

// readShellCall checks each command of a line, and notes the files that it uses.
func (r *review) readShellCall() {
	text, isText := r.Args["command"].(string)
	switch r.Tool {
	case "code_execution":
		text, isText = r.Args["code"].(string)
	case "exec_command": // Codex's own name for it, which the model proxy sees
		text, isText = r.Args["cmd"].(string)
	}
	if !isText {
		r.err = errors.New("the call has no command line as text")
		return
	}
	dir := r.workingFolder()
	l, err := lineOf(r.Shell(text, dir))
	if err != nil {
		r.err = err
		return
	}
	r.markAllowed(l.commands, text, dir)
	r.noteFolders(l.commands, dir)
	for _, path := range l.reads {
		r.uses = append(r.uses, use{path: path, how: reads})
	}
	for _, path := range l.writes {
		r.uses = append(r.uses, use{path: path, how: changes})
	}
	for _, c := range l.commands {
		r.checkLists(c)
		r.checkSelfApproval(c)
		r.checkEffects(c)
		r.checkGitSettings(c)
		r.noteUses(c)
	}
	r.checkSearches(l.commands, text, dir)
	r.checkOverwrites(l)
	r.checkKnown(l.commands, text)
}

func (r *review) workingFolder() string {
	named := r.folderArgument()
	dir := r.resolve(cmp.Or(strings.Join(r.texts(named), ""), "."), cmp.Or(r.Cwd, r.root))
	for _, key := range []string{"cwd", "workdir"} {
		for _, other := range r.texts(key) {
			if key != named && r.resolve(other, cmp.Or(r.Cwd, r.root)) != dir {
				r.add(unknownPart, Remedy{}, "the host may or may not run the line in %s", quoted(other))
			}
		}
	}
	return dir
}

// markAllowed marks the commands that an entry of `allow` matches, and those that their words start, as sudo's do.
func (r *review) markAllowed(commands []*command, text, dir string) {
	for _, written := range r.Allow {
		entry, _ := entryWords(written) // it was checked when it was read
		isExact := !strings.ContainsAny(written, "*?")
		namesOutside := isExact || slices.ContainsFunc(entry[1:], func(word string) bool {
			return strings.HasPrefix(word, "/") || strings.HasPrefix(word, "~") || strings.HasPrefix(word, "..")
		})
		for i, c := range commands {
			var covered []*command
			switch {
			case !allows(entry, c.words()):
			case r.setsTarget(text, commands, c):
				c.isRedirected = true
			case c.unknown == "":
				r.Spend(len(c.args) + 1)
				covered = startedBy(commands[i:], dir)
			case i == 0 && isExact && isPlainCommand(text):
				// Such a line is `source env.sh`, whose unknown part is what the user allowed.
				covered = commands
			}
			for _, c := range covered {
				c.isAllowed, c.mayGoOutside = true, c.mayGoOutside || namesOutside
			}
		}
	}
}

func isPlainCommand(text string) bool {
	_, err := entryWords(text)
	return err == nil
}

// startedBy returns the first command, and the next ones that are listed because of its words alone.
func startedBy(commands []*command, dir string) []*command {
	alone, _ := lineOf(shell.Read(joinWords(commands[0].words()), dir)) // after an error, it starts none
	n := 1
	for n < min(len(commands), len(alone.commands)) && slices.Equal(commands[n].words(), alone.commands[n].words()) {
		n++
	}
	return commands[:n]
}

// joinWords writes words as a line that gives them back.
func joinWords(words []string) string {
	written := make([]string, len(words))
	for i, word := range words {
		written[i], _ = syntax.Quote(word, syntax.LangBash) // only a NUL fails, which no line has
	}
	return strings.Join(written, " ")
}

// toAllow returns the edit that would allow a command.
func toAllow(c *command) Remedy {
	entry := joinWords(c.words())
	if c.unknown != "" || c.isRedirected {
		return Remedy{}
	}
	if len(entry) > 120 || checkAllowed(entry) != nil {
		return Remedy{"allow", "add the command to vars.allow"}
	}
	return addTo("allow", entry)
}

func (r *review) checkLists(c *command) {
	check := func(kind, list string, entries []string) {
		for _, written := range entries {
			entry, _ := entryWords(written) // it was checked when it was read
			if catches(entry, c.words()) {
				r.add(kind, takeFrom(list, written), "%s is listed under `%s`", quoted(written), list)
			}
		}
	}
	check(deniedCommand, "deny", r.Deny)
	check(askedCommand, "ask", r.Ask)
}

// The subcommands of tollbar that an agent may run, and those that are looked for after another program's name.
const (
	harmlessSubcommands = "lint test schema help version --version --help"
	userSubcommands     = "approvals hook unfreeze limits marks tokens keys pin init check"
)

func (r *review) checkSelfApproval(c *command) {
	if c.program == "tollbar" && len(c.args) > 0 && !among(c.args[0], harmlessSubcommands) {
		r.add(selfApproval, Remedy{}, "%s can change what the gate decides", quoted("tollbar "+c.args[0]))
	}
	i := slices.IndexFunc(c.args, func(arg string) bool { return programName(arg) == "tollbar" })
	if i < 0 || c.program == "tollbar" || accessOf(c) <= stages {
		return
	}
	for _, arg := range c.args[i:] {
		if among(arg, userSubcommands) {
			r.add(selfApproval, Remedy{}, "%s can change what the gate decides", quoted("tollbar "+arg))
		}
	}
}
