package screen

import (
	"strings"

	"github.com/tollbar/tollbar/internal/check/address"
	"github.com/tollbar/tollbar/internal/text/lazy"
)

// A mask hides text from approvers, judges and auditors, and whoever wrote the call chose what looks like a secret.
// So a mask ends where a shell, a database or a URL's reader could find something to act on. This file says where.

// enclosure is what marks a value's end.
type enclosure int

const (
	bare      enclosure = iota // nothing: it stands in running text
	delimited                  // a pattern, or the end of a JSON string
	// quoted is a closing quote or brace. Even if that really opens a string, it is joined to the value's
	// last word, which therefore names no command.
	quoted
)

const (
	operators = ";&|<>"
	brackets  = "()[]{},"
)

// maskableLength returns how many bytes at the start of a value a mask may cover.
func maskableLength(value string, in enclosure) int {
	for i := 0; i < len(value); i++ {
		b := value[i]
		switch {
		case isAlphanumeric(b):
		case endsValue(value[i:], in), startsComment(value[:i], value[i:], in):
			return i
		case strings.IndexByte(operators, b) >= 0, in == bare && strings.IndexByte(brackets, b) >= 0:
			rest := strings.TrimLeft(value[i:], operators+brackets)
			if !continuesSecret(value[i:len(value)-len(rest)], rest, in) {
				return i
			}
			i = len(value) - len(rest) - 1
		}
	}
	return len(value)
}

// endsValue reports whether a text starts with what no mask covers: a space, a quote, a substitution,
// a step out of a folder, a block comment, or the host that a password is for.
func endsValue(text string, in enclosure) bool {
	switch b := text[0]; b {
	case '"', '\'', '`':
		return true
	case '$':
		return isSubstitution(text)
	case '/', '.':
		return strings.HasPrefix(text, "/..") || strings.HasPrefix(text, "../") || strings.HasPrefix(text, "/*")
	case '\\':
		isBreak := len(text) > 1 && strings.IndexByte(`nrt.`, text[1]) >= 0
		return isBreak || in == bare && !strings.HasPrefix(text, `\/`)
	case '@':
		return in == bare && startsWithHost(text[1:])
	default:
		return b <= ' ' || b == 0x7f || b >= 0x80 && in == bare
	}
}

// startsComment reports whether SQL could read head as a number or a column, and then ignore the rest of the line.
func startsComment(head, rest string, in enclosure) bool {
	isDashes := strings.HasPrefix(rest, "--")
	if in == quoted || head == "" || len(head) > longestName || !isDashes && rest[0] != '#' {
		return false
	}
	if strings.Trim(head, "0123456789") == "" {
		return isDashes || in == bare
	}
	return isDashes && in == bare && !looksRandom(head)
}

// isSubstitution reports whether a $ starts $(command) or $VARIABLE, and is not just part of a password.
func isSubstitution(text string) bool {
	end := 1
	for end < len(text) && classes[text[end]]&(letter|digit|underscore) != 0 {
		end++
	}
	name := text[1:end]
	if name == "" {
		return end < len(text) && strings.IndexByte("({[", text[end]) >= 0
	}
	isSnakeCase := strings.Contains(name, "_") && !hasByte(name, isDigit) && !hasByte(name, isUpper)
	isConstant := len(name) >= 3 && isUpperCase(name) && (strings.Contains(name, "_") || !hasByte(name, isDigit))
	return isConstant || isSnakeCase && len(name) >= 6
}

func startsWithHost(text string) bool {
	end := 0
	for end < len(text) && inName[text[end]] {
		end++
	}
	hasPlace := end > 0 && end < len(text) && (text[end] == '/' || text[end] == ':')
	return hasPlace || address.IsHost(strings.TrimRight(text[:end], "."))
}

// continuesSecret reports whether the text after some punctuation is more of a password, and not a command,
// a file or the next parameter.
func continuesSecret(punctuation, rest string, in enclosure) bool {
	stops := operators + "()$\\\"'` \t\r\n"
	if in == bare {
		stops += brackets
	}
	word := rest
	if end := strings.IndexAny(rest, stops); end >= 0 {
		word = rest[:end]
	}
	isLast := len(word) == len(rest)
	switch {
	case in == bare && (strings.ContainsAny(punctuation, ";|<>") || strings.Contains(punctuation, "&&")):
		return false
	case rest == "":
		return in != bare
	case strings.Contains(word, "/"), in == bare && programName().MatchString(word):
		return false
	case in == quoted && isLast:
		return true
	}
	return !strings.Contains(word, "=") && !couldBeCommand(word)
}

// programName fits names such as s3cmd and k9s. They are taken for programs only where no quote protects them.
var programName = lazy.Regexp(`^[a-z]+(?:\d+[a-z]*)?$`)

// couldBeCommand reports whether a word is spelt as programs, files and keywords are.
func couldBeCommand(word string) bool {
	if !hasByte(word, isAlphanumeric) {
		return word == "" || strings.Trim(word, "!@%^+") != ""
	}
	if strings.Contains(word, ".") || strings.IndexByte("-#~", word[0]) >= 0 {
		return true
	}
	if len(word) >= 12 && looksRandom(word) {
		return false
	}
	hasInnerDigit := hasByte(strings.TrimRight(word, "0123456789"), isDigit)
	isMixed := hasByte(word, isDigit) && (hasByte(word, isUpper) || !hasByte(word, isLower))
	return len(word) > 1 && !hasInnerDigit && !isMixed && !strings.ContainsAny(word, "!@#%^")
}

// passphrase fits a few plain words, with no option, path or operator among them.
var passphrase = lazy.Regexp(`^[\w!@#%^+.,?-]+(?: \w[\w!@#%^+,?-]*){1,11}\.?$`)

// opensString reports whether a quote that follows a line would start a string, and not end one.
func opensString(line, quote string) bool {
	var open byte
	for i := 0; i < len(line); i++ {
		switch b := line[i]; {
		case b == '\\' && open != '\'':
			i++
		case b == open:
			open = 0
		case open == 0 && (b == '"' || b == '\''):
			open = b
		}
	}
	if len(quote) > 1 { // an escaped one is a quote only inside a string
		return open != 0 && strings.Count(line, quote)%2 == 0
	}
	return open == 0 || open != quote[0] && strings.Count(line[strings.LastIndexByte(line, open):], quote)%2 == 0
}
