package shell

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/tollbar/tollbar/internal/check/realpath"
	"github.com/tollbar/tollbar/internal/text/lazy"
)

// hashText stands for a commit's hash. It is empty if git fails, and is no number to arithmetic.
const hashText = "$HASH"

// plainCommand returns the words of a statement that has just been read, if it is one
// known program and nothing more. First is how many commands were listed before it.
func (r *reader) plainCommand(stmt *syntax.Stmt, first int) []string {
	call, ok := stmt.Cmd.(*syntax.CallExpr)
	if !ok || len(call.Assigns) > 0 || !onlyHidesErrors(stmt.Redirs) || len(r.commands) != first+1 {
		return nil
	}
	c := r.commands[first]
	if c.unknown != nothing || c.name != call.Args[0].Lit() || r.isFunction(c.name) {
		return nil
	}
	return append([]string{c.name}, c.args...)
}

func onlyHidesErrors(all []*syntax.Redirect) bool {
	return !slices.ContainsFunc(all, func(r *syntax.Redirect) bool {
		return r.N == nil || r.N.Value != "2" || r.Op != syntax.RdrOut || r.Word.Lit() != "/dev/null"
	})
}

// printed returns what is known of a command's output. The line is untouched if it has changed nothing so far.
func printed(command []string, s state, isUntouched bool) word {
	dir, hasDir := s.folder()
	is := func(words ...string) bool { return slices.Equal(command, words) }
	switch {
	case is("pwd") && hasDir:
		return dir
	case is("nproc"), is("id", "-u"), is("id", "-g"):
		return someNumber
	case is("git", "rev-parse", "HEAD"), is("git", "rev-parse", "--short", "HEAD"),
		startsWith(command, "git", "merge-base") && hasOnlyOptions(command, "--fork-point"):
		return word{text: hashText, numeric: true}
	case is("git", "rev-parse", "--show-toplevel") && hasDir && isUntouched:
		return workTree(dir.text)
	}
	return word{unknown: true, listed: isListing(command), harmless: printsFact(command)}
}

// printsFact reports whether a command prints only a short fact of the machine or the repository.
func printsFact(command []string) bool {
	return len(command) > 0 && among(command[0], "date whoami hostname uname id pwd wc") ||
		len(command) > 1 && command[0] == "git" && among(command[1], "branch describe rev-parse")
}

// tempName stands for what mktemp makes.
const tempName = "/tmp/tmp.XXXXXXXXXX"

// computedOutput returns the output of the command that was listed last, if that follows from its arguments.
func (r *reader) computedOutput(command []string, s state) (output word, ok bool) {
	if command == nil || r.mayFailAnything() {
		return word{}, false
	}
	name, args, words := command[0], command[1:], r.commands[len(r.commands)-1].words
	if slices.ContainsFunc(words, func(w word) bool { return w.numeric || strings.ContainsAny(w.text, "$`\\\n") }) {
		return word{}, false
	}
	output.globbed = slices.ContainsFunc(words, word.mayBeSeveral)
	hasOnlyOperands := hasOnlyOptions(command, "") && !slices.Contains(args, "")
	_, setsTempFolder := s.vars["TMPDIR"]
	switch {
	case name == "date" && !output.globbed:
		return dateOutput(args)
	case name == "mktemp" && (len(args) == 0 || slices.Equal(args, []string{"-d"})):
		return word{text: tempName}, !setsTempFolder && !r.variables.exported["TMPDIR"]
	case name == "dirname" && len(args) == 1 && hasOnlyOperands && args[0] == filepath.Clean(args[0]):
		output.text = filepath.Dir(args[0])
	case name == "basename" && (len(args) == 1 || len(args) == 2) && hasOnlyOperands:
		output.text = filepath.Base(args[0])
		if len(args) == 2 && args[1] != output.text {
			output.text = strings.TrimSuffix(output.text, args[1])
		}
	default:
		return word{}, false
	}
	return output, true
}

// mayFailAnything reports whether the line has set a limit, under which any program may print nothing.
func (r *reader) mayFailAnything() bool {
	return slices.ContainsFunc(r.commands, func(c entry) bool { return c.name == "ulimit" })
}

// endsInCount reports whether a statement that has just been read is a pipe into `wc -l` or the like.
func (r *reader) endsInCount(stmt *syntax.Stmt) bool {
	pipe, ok := stmt.Cmd.(*syntax.BinaryCmd)
	if !ok || pipe.Op != syntax.Pipe || len(stmt.Redirs) > 0 || len(r.commands) == 0 {
		return false
	}
	last := r.plainCommand(pipe.Y, len(r.commands)-1)
	return len(last) == 2 && last[0] == "wc" && among(last[1], "-l -c -w")
}

// isListing reports whether a command prints only the names of files, found in the folders that it names.
func isListing(command []string) bool {
	switch {
	case startsWith(command, "find"):
		return !slices.ContainsFunc(command, func(arg string) bool {
			return among(arg, "-printf -fprintf -ls -fls -files0-from -D -help --help -version --version")
		})
	case startsWith(command, "git", "ls-files"):
		return hasOnlyOptions(command, "-- -c -m -o -z --cached --modified --others --exclude-standard")
	case startsWith(command, "git", "diff", "--name-only"):
		return hasOnlyOptions(command, "-- -z --name-only --cached --staged")
	}
	return false
}

func startsWith(command []string, words ...string) bool {
	return len(command) >= len(words) && slices.Equal(command[:len(words)], words)
}

func hasOnlyOptions(command []string, names string) bool {
	return !slices.ContainsFunc(command, func(arg string) bool {
		return strings.HasPrefix(arg, "-") && !among(arg, names)
	})
}

var revision = lazy.Regexp(`^\$HASH(\.\.\.?(\$HASH|\w[\w/-]*))?$`)

// isRevision reports whether an argument is a commit or a range, for a git command that only reads.
// Elsewhere a hash could complete a file's name or, being empty, move the arguments after it.
func (c invocation) isRevision(w word) bool {
	return c.name == "git" && among(c.args[0].text, "diff log show shortlog rev-list") && revision().MatchString(w.text)
}

// movesWorkTree matches the settings that can put a repository's files in another folder.
var movesWorkTree = lazy.Regexp(`(?i)worktree|\[include|\bbare\s*($|[^\s=]|=\s*[^\sf])`)

// workTree returns the top folder of the repository around dir, if that is an ordinary one.
func workTree(dir string) word {
	unknown := word{unknown: true}
	dir, err := realpath.Resolve(dir, "")
	if err != nil {
		return unknown
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		here := state{dirs: []string{dir}}
		if here.has("HEAD") { // git may take this folder for a bare repository
			return unknown
		}
		if !here.has(".git") {
			continue
		}
		config, ok := smallFile(filepath.Join(dir, ".git", "config"))
		head, _ := smallFile(filepath.Join(dir, ".git", "HEAD"))
		if !ok || movesWorkTree().MatchString(config) || !strings.HasPrefix(head, "ref: refs/") ||
			!here.has(".git/objects") || !here.has(".git/refs") || here.has(".git/commondir") {
			return unknown
		}
		return word{text: dir}
	}
	return unknown
}

func smallFile(name string) (text string, ok bool) {
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() || info.Size() > maxLength {
		return "", false
	}
	data, err := os.ReadFile(name)
	return string(data), err == nil
}
