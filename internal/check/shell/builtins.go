package shell

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/realpath"
)

// opaqueBuiltins holds the builtins that can change what later words mean, in ways that are not followed.
const opaqueBuiltins = `alias enable hash shopt setopt unsetopt emulate autoload popd fc bind complete compgen history
	mapfile readarray getopts export declare typeset local readonly let`

// builtin reads a command that changes the shell itself, and reports whether it was one.
func (r *reader) builtin(name string, c invocation) (outcome, bool) {
	s, args := c.state, texts(c.args)
	// Too many arguments make bash skip the rest of the line, and go on with the next.
	r.dynamicIf(len(args) > 1 && among(name, "exit break continue return shift"))
	switch name {
	case "cd", "pushd":
		return r.cd(c), true
	case "source", ".":
		r.record(name, c.args, r.paths(c.args, s))
		// A Python environment's script is taken on trust, as the programs beside it are.
		if len(args) != 1 || !c.args[0].isExact() || !strings.HasSuffix(args[0], "/bin/activate") {
			r.unknownCommand()
		}
		r.changed = true
		return either(s.child()), true
	case "command", "builtin":
		r.record(name, c.args, nil)
		given, rest := r.options(c.args, "-p -v -V")
		if given.has("-v -V") {
			rest = nil
		}
		return r.run(rest, c.stdin, s), true
	case "eval":
		r.record(name, c.args, nil)
		return r.script(joined(afterDashes(c.args)), s), true
	case "trap":
		if rest := afterDashes(c.args); len(rest) > 0 && !among(rest[0].text, "- -p -l") &&
			(len(rest) > 1 || !rest[0].isExact()) {
			r.traps = append(r.traps, trap{rest[0], len(rest) == 2 && among(rest[1].text, "EXIT 0")})
		}
	case "exit":
		if len(args) == 0 || c.args[0].isNumber() {
			s = s.unreached()
		}
	case "break", "continue", "return":
		r.changed, r.jumped = true, r.jumped.or(s)
	case "shift":
		r.changed, s = true, s.withArguments(nil)
	case "set":
		r.variables.exportsAll = r.variables.exportsAll || slices.ContainsFunc(args, func(arg string) bool {
			return strings.HasPrefix(arg, "-") && strings.Contains(arg, "a")
		})
		r.dynamicIf(slices.ContainsFunc(args, func(arg string) bool {
			return !among(arg, "pipefail errexit nounset xtrace") &&
				(strings.IndexAny(arg, "-+") != 0 || len(arg) < 2 || strings.Trim(arg[1:], "aeEuvxo") != "")
		}))
	case "read", "unset":
		for _, arg := range c.args {
			r.dynamicIf(!arg.isExact())
			if !among(arg.text, "-r -v") {
				if name == "read" {
					note(&r.variables.input, arg.text)
				}
				s = r.assign(arg.text, word{unknown: true}, s)
			}
		}
	case "printf", "wait": // -v and -p name a variable
		r.dynamicIf(len(args) > 0 && (c.args[0].globbed || strings.Contains(args[0], hashText) ||
			strings.HasPrefix(args[0], "-") && strings.ContainsAny(args[0], "vp")) ||
			name == "wait" && len(args) > 1 && strings.HasPrefix(args[0], "-") ||
			name == "printf" && len(args) > 1 && setsVariable(afterDashes(c.args)[0].text))
	case "test", "[":
		r.dynamicIf(slices.Contains(args, "-v"))
	case "jobs":
		r.dynamicIf(strings.Contains(strings.Join(args, ""), "x")) // -x runs a command
	default:
		if !among(name, opaqueBuiltins) {
			return outcome{}, false
		}
		r.dynamic = true
	}
	r.record(name, c.args, nil)
	return either(s), true
}

// setsVariable reports whether a format of printf has %n.
func setsVariable(format string) bool {
	return slices.ContainsFunc(strings.Split(format, "%")[1:], func(verb string) bool {
		return strings.HasPrefix(strings.TrimLeft(verb, "#'-+ 0123456789.*hjlLtz"), "n")
	})
}

func afterDashes(args []word) []word {
	if len(args) > 0 && args[0].text == "--" {
		return args[1:]
	}
	return args
}

func (r *reader) cd(c invocation) outcome {
	s := c.state
	_, rest := r.options(c.args, "-L -P")
	after := s
	switch home, hasHome := s.vars["HOME"]; {
	case len(rest) == 0 && hasHome && c.name == "cd":
		after.dirs = r.moved(home, s)
	case len(rest) != 1 || strings.HasPrefix(rest[0].text, "+"), rest[0].text == "-" && s.previous == nil:
		r.dynamic = true
	case rest[0].text == "-":
		after.dirs = s.previous
	default:
		after.dirs = r.moved(rest[0], s)
	}
	after.previous, r.changed = s.dirs, true
	var paths []string
	for _, dir := range after.dirs {
		paths = union(paths, r.resolve(word{text: dir}, state{dirs: []string{""}})...)
	}
	r.record(c.name, c.args, paths)
	mayFail := r.hasRun || slices.ContainsFunc(after.dirs, cannotEnter)
	if r.dynamic || mayFail && !r.hasMade(after.dirs, s) {
		return outcome{after, s}
	}
	return outcome{after, s.unreached()}
}

func cannotEnter(dir string) bool {
	_, err := os.Stat(dir + "/.") // this needs the right to enter it
	return err != nil || !filepath.IsAbs(dir)
}

// moved returns the folders that a change of folder may lead to.
func (r *reader) moved(target word, s state) (dirs []string) {
	r.dynamicIf(target.numeric)
	if target.unknown {
		return s.dirs
	}
	for _, dir := range s.dirs {
		next := target.text
		if !filepath.IsAbs(next) && dir != "" {
			next = dir + string(filepath.Separator) + next
		}
		if filepath.IsAbs(next) { // after a link, .. depends on the shell's options
			_, err := realpath.Resolve(next, "")
			r.dynamicIf(err != nil)
		}
		dirs = union(dirs, filepath.Clean(next))
	}
	r.visited = union(r.visited, dirs...)
	if len(r.visited) > maxFolders {
		r.visited = r.visited[:maxFolders+1] // enough to show that there are too many
	}
	return dirs
}
