package policy

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/mask"
	"github.com/tollbar/tollbar/internal/text/lazy"
)

// This file finds the secrets that one text of a policy spells out.
// A ${VAR} is never one, but what is beside it may be.

const (
	redacted = "[redacted]"
	// filler stands for each byte of a variable while patterns are matched.
	filler = "\x00"

	secretWord = `(?:authorization|auth|cookie|key|token|secret|password|passwd|passphrase|pwd|` +
		`credentials?|signature|` +
		`passcode|\b(?:pass|sig|pat|code|pin|otp)|[_-](?:pass|pw|pat|sig|pin|otp))`
	// secretHeader fits a header in a command, which needs no space after its colon.
	secretHeader = `(?:^|[\s"'=])(?:x-[\w-]*` + secretWord + `|authorization|api-?key|cookie):`
	authScheme   = `(?:bearer|basic|token|bot|apikey)`
	// secretLetters are the short flags that some programs take a password, a key, a token or a secret after.
	secretLetters = `[akpPst]`
)

var (
	reference = lazy.Regexp(`\$\$\{|\$\{[^}\s]+\}`)
	// secretName fits the name of a header, a variable or a flag that holds a secret.
	secretName = lazy.Regexp(`(?i)` + secretWord + `(?:[_-]?(?:\d+|value|base|b64|base64))?$`)
	// framing fits what may stand beside a variable in a secret setting: punctuation, a scheme, or a cookie's name.
	framing   = lazy.Regexp(`(?i)^[\s:;,./_@-]*(?:` + authScheme + `\s+)?(?:[a-z_-]+=)?$`)
	shortFlag = lazy.Regexp(`^-` + secretLetters + `$`)
	// plainArgument fits what else such a flag often takes: a transport, a mapping of ports, a version, a path, or a
	// package or an image with its owner. A bare number may be a port, but also a PIN.
	plainArgument = lazy.Regexp(`^(?:stdio|sse|(?:streamable-)?http|\d+(?:[.:]\d+)+|` +
		`[@~]?[a-z0-9_.-]*/[a-z0-9_./:@-]*)$`)
	// wordAfterP fits the rest of a long flag with one dash, such as -port, which is then no -p with its value.
	wordAfterP = lazy.Regexp(`^(?:ort|ath|rofile|roject|roxy|rotocol|refix|retty|lugin|assword|ass|in)\b`)
	// urlStart fits a scheme, or a variable that may stand for one with its host.
	urlStart = lazy.Regexp(`^(?:\w+://|\$\{\w+\}\S*[/?#])`)

	// besideHost has a URL's user, password, path and query as its groups, but for the most usual paths.
	besideHost = lazy.Regexp(`(?s)^(?:\w+://)?(?:([^/?#]*)@)?[^/?#]*/?(?:(?:mcp|sse|v\d)/?$)?(.*)`)
	// afterFlag has a command's word as its group, but for the name of a flag.
	afterFlag    = lazy.Regexp(`(?s)^(?:(?:--[a-z-]*|-[A-Za-z])(?:=|$))?(.*)`)
	afterProgram = lazy.Regexp(`(?s)\s(.*)`)

	// In each of these, the groups are the secrets.
	wholeText   = lazy.Regexp(`(?s)^(?:https?://[^\s/@?#]*(?:/|$))?(.*)`)
	urlPassword = lazy.Regexp(`://[^\s/:@]*:(?:\d+/|([^\s"']+)@)|https?://([^\s/:@]+)@|^[^\s:]*:(\S+)@(?:tcp|unix)\(`)
	assignment  = lazy.Regexp(`(?i)(?:` + secretWord + `(?:["']?\s*(?:=|:\s)|["']:)|` +
		`--[\w-]*` + secretWord + `["']?,?\s|` + secretHeader + `)\s*(?:` + authScheme + `\s+)?` +
		`('[^']*'|"[^"]*"|[^\s&;]+)|\bbearer\s+(\S{8,})`)
	flagValue = lazy.Regexp(`(?:^|[\s"'])-(?:` + secretLetters + `(?:=|["']?,?\s+)|(?:u|-user)[\s=]+[^\s:]*:)` +
		`('[^']*'|"[^"]*"|[^\s-]\S*)`)
	joinedPassword = lazy.Regexp(`(?:^|\s)-p('[^']*'|"[^"]*"|[^\s=,]\S*)`)
	urlTail        = lazy.Regexp(`https?://[^\s/?#]*(\S+)`)
	longWord       = lazy.Regexp(`[\w+-]{20,}`)
	// mixed fits a word that goes from letters to digits too often to be a name.
	mixed = lazy.Regexp(`(?:[A-Za-z]\d.*){3}`)
)

// secretText is a text whose secrets are being marked.
type secretText struct {
	text     string
	shadow   string // the text, with filler in place of its variables
	isSecret []bool // for each byte
}

func newSecretText(text string) *secretText {
	shadow := reference().ReplaceAllStringFunc(text, func(found string) string {
		if strings.HasPrefix(found, "$$") { // which is no variable
			return found
		}
		return strings.Repeat(filler, len(found))
	})
	return &secretText{text, shadow, make([]bool, len(text))}
}

// mark marks a range, but for its variables and what only frames them.
func (s *secretText) mark(start, end int) {
	parts := strings.Split(s.shadow[start:end], filler)
	for _, part := range parts {
		if len(parts) == 1 || !framing().MatchString(part) {
			copy(s.isSecret[start:], slices.Repeat([]bool{true}, len(part)))
		}
		start += len(part) + len(filler)
	}
}

// eachGroup visits the range of each group that a pattern matches.
func (s *secretText) eachGroup(pattern *regexp.Regexp, visit func(start, end int)) {
	for _, match := range pattern.FindAllStringSubmatchIndex(s.shadow, -1) {
		for i := 2; i < len(match); i += 2 {
			if match[i] >= 0 {
				visit(match[i], match[i+1])
			}
		}
	}
}

func (s *secretText) markGroups(pattern *regexp.Regexp) { s.eachGroup(pattern, s.mark) }

// markRandomWords marks the words in a range that look generated, as a key in a URL's path does.
func (s *secretText) markRandomWords(start, end int) {
	for _, word := range longWord().FindAllStringIndex(s.shadow[start:end], -1) {
		if mixed().MatchString(s.shadow[start+word[0] : start+word[1]]) {
			s.mark(start+word[0], start+word[1])
		}
	}
}

// markShortFlags marks the values of short flags that stand in one text with them, as in -pVALUE or a shell's line.
func (s *secretText) markShortFlags() {
	markUnless := func(isPlain *regexp.Regexp) func(start, end int) {
		return func(start, end int) {
			if !isPlain.MatchString(s.shadow[start:end]) {
				s.mark(start, end)
			}
		}
	}
	s.eachGroup(flagValue(), markUnless(plainArgument()))
	s.eachGroup(joinedPassword(), markUnless(wordAfterP()))
}

func (s *secretText) hasMarks() bool { return slices.Contains(s.isSecret, true) }

// masked returns the text without what is marked or what the detectors find, and the marked parts.
func (s *secretText) masked() (text string, secrets []string) {
	var out strings.Builder
	isVariable := func(i int) bool { return s.shadow[i] == filler[0] }
	for start, end := 0, 0; start < len(s.text); start = end {
		for end < len(s.text) && s.isSecret[end] == s.isSecret[start] && isVariable(end) == isVariable(start) {
			end++
		}
		part := s.text[start:end]
		switch {
		case s.isSecret[start]:
			secrets = append(secrets, part)
			part = redacted
		case !isVariable(start):
			part = mask.Default().Text(part)
		}
		out.WriteString(part)
	}
	return out.String(), secrets
}
