package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// longestName is the most bytes that one name in a path can have.
const longestName = 255

// isProse reports whether an argument is text, such as a message or a script, that cannot lead to any file which is
// there, or out of the working folder.
func isProse(text string, s state) bool {
	isLong := len(text) > longestName
	if !strings.Contains(text, "\n") && !(isLong && strings.Contains(text, " ")) {
		return false
	}
	names := strings.Split(text, "/")
	if len(names) == 1 {
		return isLong
	}
	return names[0] != "" && names[0] != "." && !s.has(names[0]) && !slices.Contains(names, "..")
}

// isOneField reports whether a word is one argument, whatever its unknown parts come to.
func isOneField(w *syntax.Word, written string) bool {
	maySplit := func(part syntax.WordPart) bool {
		switch p := part.(type) {
		case *syntax.SglQuoted, *syntax.DblQuoted:
			return false
		case *syntax.Lit:
			return strings.ContainsAny(p.Value, "*?[{")
		}
		return true
	}
	return !slices.ContainsFunc(w.Parts, maySplit) && !strings.Contains(written, "$@") &&
		!strings.Contains(written, "{@")
}

// withText returns the arguments, with the unknown ones that can only be text marked as inexact instead.
func (c invocation) withText() []word {
	if !among(c.name, "echo printf git test [") || !hasUnknown(c.args) {
		return c.args
	}
	args := slices.Clone(c.args)
	for i, w := range args {
		if w.unknown && (w.harmless && c.takesText(i) || c.onlyTests(i)) {
			args[i] = word{text: w.text, globbed: true, harmless: true}
		}
	}
	return args
}

// maxMessagePlace is how far into Git's arguments a message is looked for.
const maxMessagePlace = 32

// takesText reports whether an argument is only printed, or is a message for Git.
func (c invocation) takesText(i int) bool {
	switch {
	case c.name == "echo":
		return true
	case c.name == "printf":
		return i > 0 && printsOnly(c.args[0])
	case c.name != "git" || i < 2 || i > maxMessagePlace || !c.args[i].single ||
		!among(c.args[0].text, "commit tag stash"):
		return false
	}
	// Another option could take -m for its own value.
	isPlain := func(w word) bool {
		return !strings.HasPrefix(w.text, "-") ||
			among(w.text, "-a -m -n -q -s --all --allow-empty --amend --no-verify --quiet")
	}
	others := slices.DeleteFunc(slices.Clone(c.args[1:i-1]), isPlain)
	return len(others) == 0 && among(c.args[i-1].text, "-m -am -qm --message")
}

// printsOnly reports whether a format of printf takes each argument as text. A shell may evaluate one for %d.
func printsOnly(format word) bool {
	if !format.isExact() || strings.HasPrefix(format.text, "-") {
		return false
	}
	verbs := strings.Split(strings.ReplaceAll(format.text, "%%", ""), "%")[1:]
	return !slices.ContainsFunc(verbs, func(verb string) bool {
		return !strings.HasPrefix(strings.TrimLeft(verb, "-0123456789."), "s")
	})
}

// onlyTests reports whether an argument is the operand of a test with one operator, which cannot evaluate it.
func (c invocation) onlyTests(i int) bool {
	args := c.args
	switch {
	case len(args) > 5: // as in `[ ! a = b ]`
		return false
	case c.name == "[" && args[len(args)-1].text == "]":
		args = args[:len(args)-1]
	case c.name != "test":
		return false
	}
	if slices.ContainsFunc(args, func(w word) bool { return w.mayBeSeveral() && !w.single }) {
		return false
	}
	if args[0].text == "!" {
		args, i = args[1:], i-1
	}
	return len(args) == 2 && i == 1 && among(args[0].text, "-n -z -e -f -d -r -s -w -x -L") ||
		len(args) == 3 && i != 1 && among(args[1].text, "= == != -eq -ne -lt -le -gt -ge")
}
