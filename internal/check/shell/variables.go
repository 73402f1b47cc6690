package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// specialVariables holds the variables that change what a name runs or how a line is read, or that the shell sets
// itself.
const specialVariables = `PATH ENV SHELL SHELLOPTS IFS CDPATH GLOBIGNORE GLOBSORT EXECIGNORE PS0 PS1 PS2 PS4
	PROMPT_COMMAND POSIXLY_CORRECT ZDOTDIR GCONV_PATH GIT_EXEC_PATH PWD OLDPWD DIRSTACK RANDOM SRANDOM SECONDS LINENO
	OPTIND OPTARG HISTCMD REPLY PIPESTATUS FUNCNAME EPOCHSECONDS EPOCHREALTIME UID EUID PPID GROUPS _`

var specialPrefixes = []string{"BASH", "LD_", "DYLD_", "GIT_CONFIG"}

// commandVariables holds those whose value other programs run as a command line.
const commandVariables = "EDITOR VISUAL PAGER MANPAGER GIT_EDITOR GIT_SEQUENCE_EDITOR GIT_PAGER GIT_SSH " +
	"GIT_SSH_COMMAND GIT_ASKPASS GIT_EXTERNAL_DIFF"

func (r *reader) assign(name string, value word, s state) state {
	r.changed = true
	r.setsGitVariable = r.setsGitVariable || strings.HasPrefix(name, "GIT_")
	r.movesGit = r.movesGit || among(name, "GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE")
	r.setsProxy = r.setsProxy ||
		among(strings.ToLower(name), "http_proxy https_proxy all_proxy") && (value.unknown || value.text != "")
	r.dynamicIf(!syntax.ValidName(name) || among(name, specialVariables) ||
		slices.ContainsFunc(specialPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }))
	if among(name, commandVariables) {
		r.script(value, s.child())
		r.dynamicIf(!among(value.text, "true : cat") && value.text != "") // the program adds arguments
	}
	return s.with(name, value)
}

// assigned returns the value that a=value, a+=value or a=(values) gives.
func (r *reader) assigned(a *syntax.Assign, s state) word {
	if a.Index != nil || a.Array != nil {
		r.dynamic = true
		r.substitutions(a, s)
		return word{unknown: true}
	}
	if a.Append {
		return word{text: r.value(a.Value, s).text, unknown: true}
	}
	return r.partialValue(a.Value, s)
}

// declare reads export, declare, local and the like.
func (r *reader) declare(c *syntax.DeclClause, s state) state {
	// The others can make a variable local, constant, a number or another's alias.
	r.dynamicIf(c.Variant.Value != "export" || r.isFunction("export"))
	var args []word
	after := s
	for _, a := range c.Args {
		switch {
		case a.Name == nil: // an option, or a name that comes from an expansion
			r.dynamic = true
			args = append(args, r.value(a.Value, s))
		case a.Naked:
			r.dynamicIf(a.Index != nil)
			r.substitutions(a, s)
			note(&r.variables.exported, a.Name.Value)
			args = append(args, word{text: a.Name.Value})
		default:
			var value word
			value, after = r.setVariable(a, true, s, after)
			args = append(args, word{text: a.Name.Value + "=" + value.text})
		}
	}
	r.record(c.Variant.Value, args, nil)
	r.addEffects(len(r.commands)-1, invocation{name: c.Variant.Value, args: args, state: s})
	return after
}
