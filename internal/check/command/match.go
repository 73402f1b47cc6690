package command

import (
	"path"
	"slices"
	"strings"
)

// match is how a row's pattern fits a call.
type match struct {
	*arguments
	words []string // those that the pattern named
	end   int      // the first operand after the pattern
}

// matches reports whether text fits a glob, in which * is any run of characters.
func matches(glob, text string) bool {
	first, rest, hasStar := strings.Cut(glob, "*")
	if !hasStar {
		return glob == text
	}
	text, ok := strings.CutPrefix(text, first)
	for ok {
		var part string
		part, rest, hasStar = strings.Cut(rest, "*")
		if !hasStar {
			return strings.HasSuffix(text, part)
		}
		_, text, ok = strings.Cut(text, part)
	}
	return false
}

func (a *arguments) match(r row) (match, bool) {
	m, ok := a.matchOperands(r.operands, false)
	if !ok {
		return m, false
	}
	for _, c := range r.conditions {
		word, found := a.find(c)
		if found == c.negated {
			return m, false
		}
		if found {
			m.words = append(m.words, word)
		}
	}
	return m, true
}

// couldMatch reports whether a row would match for some value of the call's unknown words.
func (a *arguments) couldMatch(r row) bool {
	if a.firstUnknown == "" {
		return false
	}
	if _, ok := a.matchOperands(r.operands, true); !ok {
		return false
	}
	return !slices.ContainsFunc(r.conditions, func(c condition) bool {
		_, found := a.find(c)
		if c.negated {
			return found
		}
		hasUnknownValue := slices.ContainsFunc(a.valuesOf(c.names), func(w Word) bool { return w.couldFit(c.values) })
		return !found && !a.mayHaveAnyOption && !hasUnknownValue
	})
}

// matchOperands matches a pattern from the first operand on. With guess, an unknown operand fits whatever is left.
func (a *arguments) matchOperands(pattern []choice, guess bool) (match, bool) {
	m := match{arguments: a}
	// As in a glob, only the latest ... ever needs to take one more operand.
	retry, retryEnd, retryWords := -1, 0, 0
	for i := 0; i < len(pattern); {
		c, hasMore := pattern[i], m.end < len(a.operands)
		switch {
		case c[0] == "...":
			i++
			retry, retryEnd, retryWords = i, m.end, len(m.words)
		case !hasMore && slices.Contains(c, "<end>"):
			i++
		case hasMore && (a.fits(c, a.operands[m.end].Word) || c[0] == "<revision>" && a.isRevision(m.end)):
			m.words = append(m.words, a.operands[m.end].Text)
			m.end++
			i++
		case hasMore && guess && a.operands[m.end].couldFit(c):
			return m, true
		case retry >= 0 && retryEnd < len(a.operands):
			retryEnd++
			i, m.end, m.words = retry, retryEnd, m.words[:retryWords]
		default:
			return m, false
		}
	}
	return m, true
}

// fits reports whether a word is surely one of the alternatives.
func (a *arguments) fits(c choice, w Word) bool {
	if slices.Contains(c, "<remote>") && isRemote(w) {
		return true
	}
	if w.Unknown {
		return slices.Contains(c, "*") || usesVariable(w, c)
	}
	text := w.Text
	if a.program.has("any-case") {
		text = strings.ToLower(text)
	}
	return slices.ContainsFunc(c, func(glob string) bool {
		return glob == "<file>" && a.isFile(w.Text) || !isVariable(glob) && matches(glob, text)
	})
}

// isVariable reports whether an alternative, such as $*_token, is for the names of variables.
func isVariable(glob string) bool { return strings.HasPrefix(glob, "$") }

// usesVariable reports whether an unknown word has the value of a variable that one of the alternatives names.
func usesVariable(w Word, c choice) bool {
	for _, after := range strings.Split(strings.ToLower(w.Text), "$")[1:] {
		after = strings.TrimPrefix(after, "{")
		name := after[:wordLength(after)]
		onlyTests := strings.HasPrefix(strings.TrimPrefix(after[len(name):], ":"), "+") // ${NAME:+set}
		if !onlyTests &&
			slices.ContainsFunc(c, func(glob string) bool { return isVariable(glob) && matches(glob[1:], name) }) {
			return true
		}
	}
	return false
}

// couldFit reports whether an unknown word could be one of the alternatives, by the plain text that it starts with.
func (w Word) couldFit(c choice) bool {
	if !w.Unknown {
		return false
	}
	start := strings.ToLower(strings.TrimLeft(w.Text, `"'`))
	start = start[:max(0, strings.IndexAny(start, "$`\"'\\?*[{~%@"))]
	return slices.ContainsFunc(c, func(glob string) bool {
		fixed, _, hasStar := strings.Cut(strings.ToLower(glob), "*")
		if isVariable(glob) || glob == "<revision>" || glob == "<remote>" && strings.Contains(start, "/") {
			return false
		}
		return glob == "<file>" || glob == "<remote>" || strings.HasPrefix(fixed, start) ||
			hasStar && strings.HasPrefix(start, fixed)
	})
}

// isFile reports whether a file has that name, or the name is spelt like a file's and unlike a branch's or a version's.
func (a *arguments) isFile(name string) bool {
	if a.Exists != nil && a.Exists(path.Join(a.folder(), name)) {
		return true
	}
	extension := strings.TrimPrefix(path.Ext(name), ".")
	return name == "." || name == ".." || strings.HasPrefix(name, "./") || strings.HasPrefix(name, ":") ||
		strings.HasSuffix(name, "/") || strings.Contains(name, "*") ||
		extension != "" && extension != "x" && strings.Trim(extension, "abcdefghijklmnopqrstuvwxyz") == ""
}

// isRevision reports whether an operand names a commit other than the one that is checked out.
func (a *arguments) isRevision(i int) bool {
	o := a.operands[i]
	endsAtDashes := i+1 < len(a.operands) && a.operands[i+1].afterDashes
	return !o.afterDashes && o.Text != "HEAD" && o.Text != "@" && (endsAtDashes || !a.isFile(o.Text))
}

// falseValues turn a flag off, as in --dry-run=none.
var falseValues = []string{"false", "$false", "f", "0", "no", "off", "none"}

// find returns the word that meets a condition, leaving aside that it may be negated.
func (a *arguments) find(c condition) (word string, found bool) {
	if c.names == nil {
		return "", slices.ContainsFunc(a.operands, func(o operand) bool { return a.fits(c.values, o.Word) })
	}
	for _, o := range a.options {
		value := strings.ToLower(o.value.Text)
		switch {
		case !a.program.isAmong(o.name, c.names):
			undone, isNegation := strings.CutPrefix(o.name, "--no-")
			if isNegation && a.program.isAmong("--"+undone, c.names) {
				found = false
			}
		case c.values == nil:
			word, found = a.asWritten(o.name), !o.isFlag || !slices.Contains(falseValues, value)
		case o.hasValue && slices.ContainsFunc(c.values, func(glob string) bool { return matches(glob, value) }):
			word, found = a.asWritten(o.name), true
			if slices.Contains(c.values, value) { // any other value may be private
				word += " " + o.value.Text
			}
		}
	}
	return word, found
}

// asWritten undoes spelling, for a message.
func (a *arguments) asWritten(name string) string {
	isAsGiven := slices.ContainsFunc(a.Args, func(w Word) bool { return strings.HasPrefix(w.Text, name) })
	if a.program.has("single-dash") && !isAsGiven {
		return name[1:]
	}
	return name
}
