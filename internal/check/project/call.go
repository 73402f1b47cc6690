package project

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/realpath"
	"github.com/tollbar/tollbar/internal/check/shell"
	"github.com/tollbar/tollbar/internal/text/lazy"
)

// maxRunPaths bounds the paths that are kept of one call. With more, it may change any file.
const maxRunPaths = 32

// Call is what a call may do to files. Too little here costs an ask, since a change that no call accounts for is the
// user's.
type Call struct {
	commands []command
	changes  []string // the paths that it is known to change
	isOpen   bool     // it runs a program that may change any file
}

// command is one command of a shell line. For Git, the name has the subcommand: "git mv".
type command struct {
	name        string
	args, paths []string
	isPartial   bool // some of its arguments are unknown
}

func (c command) is(names []string) bool { return slices.Contains(names, c.name) }

func (c command) has(args ...string) bool {
	return slices.ContainsFunc(c.args, func(arg string) bool { return slices.Contains(args, arg) })
}

func (c command) moves() bool {
	return c.is(movers) || c.has("--remove-files", "--remove-source-files")
}

func names(list string) []string { return strings.Split(strings.Join(strings.Fields(list), " "), ", ") }

var (
	// readers write to no file in a work tree, but by a redirection.
	readers = names(`[, basename, cat, cd, cut, date, df, diff, dirname, du, echo, egrep, export, false, fgrep, file,
		find, grep, head, jq, ls, nl, printf, ps, pwd, realpath, rg, sed, set, sleep, stat, tail, test, tr, true, type,
		wc, which, bash -c, sh -c, env, timeout, xargs,
		git add, git blame, git branch, git clean, git diff, git fetch, git grep, git log, git ls-files, git push,
		git rev-parse, git show, git status`)
	// writers change only the files that they name.
	writers = names(`chmod, cp, ln, mkdir, mv, rm, rmdir, sed -i, tee, touch, unlink, git mv, git restore, git rm`)
	// movers take a file's only copy to another path.
	movers = names(`mv, git mv, rename, gzip, gunzip, bzip2, bunzip2, xz, unxz`)

	inPlace = lazy.Regexp(`^(-[a-zA-Z]*i|--in-place)`)
)

// ShellCall returns the call that runs some lines, which are results of shell.Read.
func ShellCall(lines []any) (call Call) {
	for _, result := range lines {
		line := result.(map[string]any)
		call.changes = append(call.changes, texts(line["writes"])...)
		for _, item := range line["commands"].([]any) {
			call.add(newCommand(item.(map[string]any)))
		}
	}
	return call
}

func texts(list any) (all []string) {
	items, _ := list.([]any)
	for _, item := range items {
		if text, ok := item.(string); ok {
			all = append(all, text)
		}
	}
	return all
}

func newCommand(fields map[string]any) command {
	c := command{
		filepath.Base(fields["name"].(string)), texts(fields["args"]), texts(fields["paths"]), fields["unknown"] != "",
	}
	switch {
	case c.name == "sed" && slices.ContainsFunc(c.args, inPlace().MatchString):
		c.name = "sed -i"
	case (c.name == "bash" || c.name == "sh") && c.has("-c", "-lc"): // the script's commands are listed too
		c.name += " -c"
	case c.name == "git":
		for i, arg := range c.args {
			if !strings.HasPrefix(arg, "-") && (i == 0 || c.args[i-1] != "-C" && c.args[i-1] != "-c") {
				c.name, c.args = "git "+arg, c.args[i+1:]
				c.paths = slices.DeleteFunc(c.paths, func(path string) bool {
					return filepath.Base(path) == arg && !realpath.Exists(path)
				})
				break
			}
		}
	}
	return c
}

func (call *Call) add(c command) {
	call.commands = append(call.commands, c)
	isCheckoutOfFiles := c.name == "git checkout" && len(c.paths) > 0 && !slices.ContainsFunc(c.paths, isMissing)
	switch {
	case c.is(readers):
	case (c.is(writers) || isCheckoutOfFiles) && !c.isPartial && !slices.ContainsFunc(c.paths, isPattern):
		call.changes = append(call.changes, c.paths...)
	default:
		call.isOpen = true
	}
}

func isMissing(path string) bool { return !realpath.Exists(path) }
func isPattern(path string) bool { return strings.ContainsAny(path, "*?[") && !realpath.Exists(path) }

var (
	writingTool = lazy.Regexp(`(?i)write|edit|create|patch|replace|insert|append|save|copy|download|move|rename`)
	movingTool  = lazy.Regexp(`(?i)(^|[^e])move|rename`)
	pathKey     = lazy.Regexp(`(?i)path|file|name$|source|target|dest|^(src|dst|from|to)$`)
	patchedFile = lazy.Regexp(`(?m)^\s*\*\*\* (Add File|Update File|Move to): (.+)$`)
)

// ToolCall returns a call by its tool's name and arguments. A tool whose name says that it writes changes the files
// that its arguments name, and any other runs its `command` in a shell, if it has one.
func ToolCall(tool string, args map[string]any, dir string) (call Call) {
	if !writingTool().MatchString(tool) {
		return commandCall(args, dir)
	}
	resolve := func(name string) []string {
		path, err := realpath.Resolve(name, dir)
		if err != nil || name == "" || strings.Contains(name, "\n") {
			return nil
		}
		return []string{path}
	}
	for _, key := range slices.Sorted(maps.Keys(args)) {
		for _, text := range append(texts(args[key]), texts([]any{args[key]})...) {
			if pathKey().MatchString(key) {
				call.changes = append(call.changes, resolve(text)...)
			}
			if strings.Contains(strings.ToLower(tool), "patch") {
				call.addPatch(text, resolve)
			}
		}
	}
	if movingTool().MatchString(tool) {
		call.commands = append(call.commands, command{name: "mv", paths: call.changes})
	}
	return call
}

func commandCall(args map[string]any, dir string) Call {
	text := func(key string) string {
		value, _ := args[key].(string)
		return value
	}
	command := cmp.Or(text("command"), text("cmd"))
	if command == "" {
		return Call{}
	}
	if folder := cmp.Or(text("workdir"), text("working_directory"), text("dir_path"), text("cwd")); folder != "" {
		dir, _ = realpath.Resolve(folder, dir) // with no folder, the line's paths match no file
	}
	line, err := shell.Read(command, dir)
	if err != nil {
		return Call{isOpen: true}
	}
	return ShellCall([]any{line})
}

// addPatch adds the files of a patch in the format of apply_patch, where `Move to` follows the file that it moves.
func (call *Call) addPatch(patch string, resolve func(string) []string) {
	var previous []string
	for _, header := range patchedFile().FindAllStringSubmatch(patch, maxWork) {
		paths := resolve(strings.TrimSpace(header[2]))
		if header[1] == "Move to" {
			call.commands = append(call.commands, command{name: "mv", paths: slices.Concat(previous, paths)})
		}
		call.changes, previous = append(call.changes, paths...), paths
	}
}

// IsEmpty reports whether the call changes no file.
func (call Call) IsEmpty() bool { return !call.isOpen && len(call.changes) == 0 }

// runs reports whether the call has a command of one of these names.
func (call Call) runs(names ...string) bool {
	return slices.ContainsFunc(call.commands, func(c command) bool { return c.is(names) })
}

// appliesStash reports whether the call puts a stash's changes into the work tree, other than one that it has just
// made.
func (call Call) appliesStash() bool {
	made := 0
	for _, c := range call.commands {
		switch {
		case c.name != "git stash", c.has("list", "show", "drop", "clear"):
		case c.has("pop", "apply", "branch") &&
			(made == 0 || strings.ContainsAny(strings.Join(c.args, ""), "123456789")):
			return true
		case c.has("pop", "apply", "branch"):
			made--
		default:
			made++
		}
	}
	return false
}

// named returns every path that the call names, but those of commands that only read.
func (call Call) named() []string {
	all := slices.Clone(call.changes)
	for _, c := range call.commands {
		if !c.is(readers) {
			all = append(all, c.paths...)
		}
	}
	return all
}
