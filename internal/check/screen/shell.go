package screen

import (
	"encoding/base64"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/text/lazy"
)

// A caller can put a secret's name before a program or a file, to have it masked. This file finds the commands that
// show such a value to be no secret.

const pipeToShell = `\| *(?:sudo +)?(?:[\w/]*/)?(?:ba|da|k|z)?sh\b`

var (
	// rereadsArguments fits a line up to a value whose quotes are taken off before a shell reads it.
	rereadsArguments = lazy.Regexp(`\b(?:eval|ssh|watch)\s|\s-[a-z]*c +[^\s"']*$`)
	pipesToShell     = lazy.Regexp(pipeToShell)
	// takesFiles fits a line up to an argument of a command that changes or sends files.
	takesFiles = lazy.Regexp(`(?:^|[;&|(]|\bsudo) *(?:[\w/]*/)?(?:rm|rmdir|mv|cp|ln|scp|rsync|chmod|chown|shred|` +
		`truncate|tar|tee) [^;&|<#]*$`)
	// sendsField fits a line up to a field that curl sends, where a value such as @notes names a file.
	sendsField = lazy.Regexp(`(?:^|\s)(?:-[A-Za-z]*[Fd]|--form|--data[\w-]*|--field)[ =]*["']?$`)
	// download fits a command whose arguments do not reach the pipe after it.
	download = lazy.Regexp("\\b(?:curl|wget) [^|;&(`]*")
	// capitalisedWord fits a value such as Summer2024!, which is not how a program or a script is named.
	capitalisedWord = lazy.Regexp(`^[A-Z][\w!@#%^+-]*$`)
	// runsVariable fits a variable that is used as a command, or is piped to a shell.
	runsVariable = lazy.Regexp(
		`(?m)(?:^|[;&|]|\b(?:eval|exec|sudo)|sh -c)[ \t]*"?\$\{?(\w+)\}?"?(?:$|[;&|]| +[^\s=])|` +
			`\$\{?(\w+)[^\n;$]*` + pipeToShell)
)

// isReread reports whether a shell reads a value again without its quotes. It takes the text on each side of it.
func isReread(line, after string) bool {
	after, _, _ = strings.Cut(after[:min(len(after), nameReach)], "\n")
	return containsOneOf(line, "eval ssh watch -") && rereadsArguments().MatchString(line) ||
		strings.Contains(after, "|") && pipesToShell().MatchString(after)
}

// isOperand reports whether a command uses a value as a file or as a program. It takes the line up to the name.
func (s *scanner) isOperand(a assignment, line, value string) bool {
	if !a.isTight || a.separator != '=' {
		return !looksRandom(value) && takesFiles().MatchString(line)
	}
	isSentFile := strings.HasPrefix(value, "@") && sendsField().MatchString(line)
	return isSentFile || s.isRun(a.name, value)
}

// isRun reports whether the text runs a variable, whose value could be a command or a script.
func (s *scanner) isRun(name, value string) bool {
	if (looksRandom(value) || capitalisedWord().MatchString(value)) && decodedText(value) == "" {
		return false
	}
	if s.runVariables == nil {
		s.runVariables = s.findRunVariables()
	}
	return s.runVariables[name]
}

func (s *scanner) findRunVariables() map[string]bool {
	names := map[string]bool{}
	for line := range strings.Lines(s.text) {
		if !mayRunVariable(line) {
			continue
		}
		s.spend(attemptCost + 4*len(line))
		if s.err != nil {
			break
		}
		line = download().ReplaceAllString(line, "curl ")
		for _, match := range runsVariable().FindAllStringSubmatch(line, -1) {
			names[match[1]+match[2]] = true
		}
	}
	return names
}

// mayRunVariable reports whether a line has a $ where a command may start, or one that may be piped to a shell.
func mayRunVariable(line string) bool {
	if strings.Contains(line, "|") && strings.Contains(line, "sh") {
		return strings.Contains(line, "$")
	}
	for before := range strings.SplitAfterSeq(line, "$") {
		before, isVariable := strings.CutSuffix(before, "$")
		before = strings.TrimRight(before, " \t\"")
		endsLead := func(lead string) bool { return strings.HasSuffix(before, lead) }
		if isVariable && (before == "" || slices.ContainsFunc(commandLeads, endsLead)) {
			return true
		}
	}
	return false
}

var commandLeads = []string{";", "&", "|", "eval", "exec", "sudo", "sh -c"}

// isEncodedText reports whether a value is the base64 of several words, as a script is and a key is not.
func isEncodedText(value string) bool { return strings.Contains(decodedText(value), " ") }

// decodedText returns the text that a value is the base64 of, or "".
func decodedText(value string) string {
	decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(value, "="))
	isBinary := func(b byte) bool { return b > '~' || b < ' ' && b != '\n' && b != '\t' }
	if err != nil || hasByte(string(decoded), isBinary) {
		return ""
	}
	return string(decoded)
}
