package screen

import (
	"regexp"
	"strings"

	"github.com/tollbar/tollbar/internal/text/lazy"
)

// otherArguments fits the words between a program's name and one of its options.
const otherArguments = `(?: [^\s;&|]+)*? +`

// spacedForm is a command or a file in which only its place says that a word is a secret.
type spacedForm struct {
	// marker is in every match. It starts with a byte that is rare in prose, which makes the search quick.
	marker string
	// One of keywords is in every match too. They spare most markers the pattern.
	keywords string
	// lead ends where the value starts. Its group is the value's name; without one, the value is a password.
	lead func() *regexp.Regexp
}

var spacedForms = [...]spacedForm{
	{"-p", "mysql mariadb", lazy.Regexp(`\b(?:mysql|mariadb)[\w-]*` + otherArguments + `-p`)},
	{"-p ", "sshpass mongo login", lazy.Regexp(`\b(?:sshpass|mongo\w*|(?:docker|podman|registry|az|oc|cf) login)` +
		otherArguments + `-p +`)},
	{"-P", "sqlcmd bcp mosquitto", lazy.Regexp(`\b(?:sqlcmd|bcp|mosquitto_[ps]ub)` + otherArguments + `-P *`)},
	{"-a ", "-cli", lazy.Regexp(`\b(?:redis|valkey)-cli` + otherArguments + `-a +`)},
	{"word ", "login", lazy.Regexp(`\b(?:machine \S+|default)\s+login \S+\s+password +`)}, // .netrc
	{"quirepass ", "requirepass", lazy.Regexp(`(?m)(?:^|--)requirepass +`)},               // redis.conf
	{"ENV ", "ENV", lazy.Regexp(`\bENV +(\w+) +`)},                                        // Dockerfile
	{"x ", "setx", lazy.Regexp(`\bsetx +(\w+) +`)},
	{"_se", "configure", lazy.Regexp(`\baws configure set +([\w.]+) +`)}, // aws_secret_access_key and aws_session_token
}

// otherOption fits what follows another program's -p on a line that names a database: Docker's ports, and the rest of
// find's -print, -perm, -path and -prune.
var otherOption = lazy.Regexp(`^(?:(?:[\d.]+:)?\d+:\d+(?:/tcp|/udp)?|rint[0f]?|erm|ath|rune)$`)

// findSpaced finds the values in spacedForms.
func (s *scanner) findSpaced() {
	if strings.IndexByte(s.text, ' ') < 0 { // every form has one
		return
	}
	var searched [len(spacedForms)]int // how far each form has been looked for
	for _, first := range []byte(markerStarts) {
		for at := 0; s.err == nil; at++ {
			i := strings.IndexByte(s.text[at:], first)
			if i < 0 {
				break
			}
			at += i
			if at+1 < len(s.text) && markerPairs[first&31][s.text[at+1]&31] {
				s.findSpacedAt(at, &searched)
			}
		}
	}
}

// markerStarts has the first bytes of the markers, and markerPairs their first two, by their low five bits.
var markerStarts, markerPairs = func() (starts string, pairs [32][32]bool) {
	for _, form := range spacedForms {
		if !strings.Contains(starts, form.marker[:1]) {
			starts += form.marker[:1]
		}
		pairs[form.marker[0]&31][form.marker[1]&31] = true
	}
	return starts, pairs
}()

// findSpacedAt searches around the markers that stand at an offset.
func (s *scanner) findSpacedAt(at int, searched *[len(spacedForms)]int) {
	for i := range spacedForms {
		form := &spacedForms[i]
		if form.marker[0] != s.text[at] || at < searched[i] || !strings.HasPrefix(s.text[at:], form.marker) {
			continue
		}
		start, end := max(at-nameReach, 0), min(at+2*nameReach, len(s.text))
		if containsOneOf(s.text[start:end], form.keywords) {
			s.findLeads(form.lead(), start, end)
		}
		searched[i] = at + nameReach
	}
}

func containsOneOf(text, words string) bool {
	for word := range strings.SplitSeq(words, " ") {
		if strings.Contains(text, word) {
			return true
		}
	}
	return false
}

// findLeads finds the values after a pattern's matches in a part of the text.
func (s *scanner) findLeads(lead *regexp.Regexp, start, end int) {
	s.spend(attemptCost + 2*(end-start))
	for _, match := range lead.FindAllStringSubmatchIndex(s.text[start:end], -1) {
		a := assignment{name: securedName, start: start + match[0], separator: ' ', value: start + match[1]}
		if len(match) > 2 {
			a.name = s.text[start+match[2] : start+match[3]]
		}
		f, ok := s.secretAfter(a, literal)
		if ok && !otherOption().MatchString(s.text[f.start:f.end]) {
			s.add(f)
		}
	}
}
