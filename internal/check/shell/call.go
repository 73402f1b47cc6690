package shell

import (
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/tollbar/tollbar/internal/check/realpath"
)

const systemFolders = "/bin /sbin /usr/bin /usr/sbin /usr/local/bin /usr/local/sbin /opt/homebrew/bin"

// invocation is a command whose name is known.
type invocation struct {
	name  string
	args  []word
	stdin word
	state state
}

// program returns the name without its folder. So any `env` is read as a wrapper, which at worst lists too much.
func (c invocation) program() string { return filepath.Base(c.name) }

func (r *reader) call(c *syntax.CallExpr, stdin word, s state) outcome {
	words := r.arguments(c.Args, s)
	for _, a := range c.Assigns {
		if !splitsForRead(a, c) || r.isFunction("read") {
			_, s = r.setVariable(a, len(words) > 0, s, s)
		}
	}
	if len(words) == 0 {
		return either(s)
	}
	out := r.run(words, stdin, s)
	if after := r.callFunctions(words[0].text, words[1:], s); after.dirs != nil {
		out = out.or(either(after))
	}
	for _, a := range c.Assigns { // whether they outlast the command depends on the shell
		out = outcome{out.ok.without(a.Name.Value), out.failed.without(a.Name.Value)}
	}
	return out
}

// splitsForRead reports whether an assignment is that of `IFS= read`, which holds for that command alone.
func splitsForRead(a *syntax.Assign, c *syntax.CallExpr) bool {
	isEmpty := a.Value == nil && a.Index == nil && a.Array == nil
	return a.Name.Value == "IFS" && isEmpty && len(c.Args) > 0 && c.Args[0].Lit() == "read"
}

// run reads a command, and whatever that would start. The outcome is that of running it in the shell itself.
func (r *reader) run(words []word, stdin word, s state) outcome {
	defer r.leave()
	if !r.enter() || len(words) == 0 {
		return either(s)
	}
	r.words += len(words) / 16
	if !words[0].isExact() { // each wrapper lists the words again
		r.dynamic = true
		r.record(unknownName, words[1:], r.paths(words[1:], s))
		return either(s)
	}
	c := invocation{commandName(words[0].text, s), words[1:], stdin, s}
	c.args = c.withText()
	r.dynamicIf(!among(c.name, "echo printf") &&
		slices.ContainsFunc(c.args, func(w word) bool { return isPartlyNumber(w) && !c.isRevision(w) }))
	defer r.addEffects(len(r.commands), c)
	// An unknown argument could steer the shell, or hide a command.
	if out, ok := r.builtin(words[0].text, c); ok {
		r.dynamicIf(hasUnknown(c.args) && !(c.name == "printf" && printsOnly(c.args[0])))
		return out
	}
	w, isWrapper := wrappers[c.program()]
	r.dynamicIf(hasUnknown(c.args) && (isWrapper || among(c.program(), shells) || c.program() == "find"))
	switch {
	case isWrapper:
		r.unwrap(w, c)
	case among(c.program(), shells):
		r.shell(c)
	case c.program() == "find":
		r.find(c)
	default:
		r.record(c.name, c.args, r.paths(fileArguments(c), s))
		if among(c.program(), opaque) {
			r.unknownCommand()
		}
		r.run(launched(c), stdin, s)
	}
	r.hasRun = true
	return either(r.noteMkdir(c))
}

// isPartlyNumber reports whether an unknown number could complete a name, as in key.p1$?.
func isPartlyNumber(w word) bool {
	return w.numeric && !w.isDated() &&
		!among(strings.Replace(w.text, turnText, numberText, 1), "$N -j$N --jobs=$N --parallel=$N")
}

func commandName(written string, s state) string {
	dir, name := filepath.Split(written)
	if dir == "" || name == "" {
		return written
	}
	if among(strings.TrimSuffix(dir, "/"), systemFolders) {
		return name
	}
	for _, base := range s.dirs {
		if found, err := realpath.Resolve(literal(dir), base); err != nil || !among(found, systemFolders) {
			return written
		}
	}
	return name
}
