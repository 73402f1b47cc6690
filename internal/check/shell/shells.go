package shell

import (
	"slices"
	"strings"
)

const shells = "sh bash rbash dash ash zsh ksh mksh"

// bashOnly holds what a plain sh splits into other commands than bash does.
var bashOnly = []string{"$'", "&>", "[[", "$[", "(("}

// shell reads the start of another shell.
func (r *reader) shell(c invocation) {
	flags, rest := r.shellOptions(c.args)
	s, script := c.state.child(), c.stdin
	switch {
	case len(c.args) == 1 && among(c.args[0].text, "--version --help"):
		r.record(c.name, c.args, nil)
		return
	case strings.Contains(flags, "c") && len(rest) > 0:
		script, s = rest[0], s.withArguments(rest[min(2, len(rest)):])
	case len(rest) > 0 && !strings.Contains(flags, "s"):
		// A script in a file is a program like any other, unless the file is a pipe.
		r.record(c.name, c.args, r.paths(rest, s))
		if !rest[0].isExact() || strings.HasPrefix(rest[0].text, pipeText) ||
			slices.ContainsFunc(r.resolve(rest[0], s), isDevice) {
			r.unknownCommand()
		}
		return
	}
	r.record(c.name, c.args, nil)
	if among(c.program(), "sh dash ash") {
		plain := strings.ReplaceAll(script.text, "$((", "")
		r.dynamicIf(slices.ContainsFunc(bashOnly, func(mark string) bool { return strings.Contains(plain, mark) }))
	}
	listed := len(r.commands)
	r.script(script, s)
	// A command that takes a part of the script from standard input changes how the rest is read.
	r.dynamicIf(!strings.Contains(flags, "c") && slices.ContainsFunc(r.commands[listed:], func(command entry) bool {
		return among(command.name, "read dd head")
	}))
}

func isDevice(path string) bool {
	return strings.HasPrefix(path, "/dev/") || strings.HasPrefix(path, "/proc/")
}

// shellOptions returns the letters of the options, and the operands.
func (r *reader) shellOptions(args []word) (flags string, rest []word) {
	for len(args) > 0 && strings.IndexAny(args[0].text, "-+") == 0 {
		arg := args[0]
		args = args[1:]
		switch {
		case arg.text == "--" || arg.text == "-":
			return flags, args
		case among(arg.text, "--login --noprofile --norc --version --help"):
			continue
		case !arg.isExact() || strings.Trim(arg.text[1:], "celnsuvxo") != "":
			r.unknownCommand()
		}
		if !strings.HasPrefix(arg.text, "--") {
			flags += arg.text[1:]
			for range min(strings.Count(arg.text, "o"), len(args)) {
				r.dynamicIf(!among(args[0].text, "pipefail errexit nounset xtrace"))
				args = args[1:]
			}
		}
	}
	return flags, args
}
