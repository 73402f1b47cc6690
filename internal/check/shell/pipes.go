package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// pipedInput is the text that a pipe gives to a statement.
type pipedInput struct {
	to   *syntax.Stmt
	text string
}

// pipeFrom returns what the left side of a pipe prints, if it is echo or printf of known words, or cat of a
// here-document. That side has just been read, and first is how many commands were listed before it.
func (r *reader) pipeFrom(pipe *syntax.BinaryCmd, first int) pipedInput {
	_, isCall := pipe.X.Cmd.(*syntax.CallExpr)
	if !isCall || len(r.commands) != first+1 {
		return pipedInput{}
	}
	c := r.commands[first]
	text := strings.Join(c.args, " ")
	switch {
	case c.unknown != nothing || slices.ContainsFunc(c.words, func(w word) bool { return w.harmless }) ||
		r.isFunction(c.name):
		return pipedInput{}
	case c.name == "cat" && len(c.args) == 0 && !r.lastInput.unknown:
		return pipedInput{pipe.Y, r.lastInput.text}
	case c.name == "echo" && len(c.args) > 0 && among(c.args[0], "-e -n -ne -en -E"):
		text = strings.Join(c.args[1:], " ")
	case c.name == "printf" && len(c.args) > 0 && among(c.args[0], `%s\n %s;\n`):
		text = strings.Join(c.args[1:], c.args[0][len("%s"):])
	case c.name != "echo" && (c.name != "printf" || strings.Contains(text, "%")):
		return pipedInput{}
	}
	text = strings.NewReplacer(`\n`, "\n", `\t`, "\t").Replace(text)
	// These give a character by its code.
	if strings.Contains(text, `\0`) || strings.Contains(text, `\x`) || strings.Contains(text, `\1`) {
		return pipedInput{}
	}
	return pipedInput{pipe.Y, text}
}

// input returns a statement's standard input, given what its own redirections say. Text from a pipe, or from the
// command that runs this line, is for the tables only: it stays unknown to a shell that would run it.
func (r *reader) input(stmt *syntax.Stmt, redirected word, piped pipedInput) word {
	inherited := r.inherited
	r.inherited = word{unknown: true}
	for _, redirect := range stmt.Redirs {
		if strings.HasPrefix(redirect.Op.String(), "<") {
			return redirected
		}
	}
	switch {
	case piped.to == stmt:
		return word{text: piped.text, unknown: true, piped: true}
	case inherited.text != "" && !inherited.unknown:
		return word{text: inherited.text, unknown: true, piped: true}
	}
	return redirected
}
