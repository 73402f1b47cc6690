package screen

import (
	"strings"

	"github.com/tollbar/tollbar/internal/check/address"
	"github.com/tollbar/tollbar/internal/text/lazy"
)

// The classes of a byte. A token is a run of bytes that have any.
const (
	letter = 1 << iota
	digit
	underscore
	at
	joiner
)

var classes = func() (table [256]uint8) {
	for class, members := range map[uint8]string{
		letter: "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ", digit: "0123456789", underscore: "_", at: "@",
		joiner: "-+/=.:~%",
	} {
		for _, b := range []byte(members) {
			table[b] = class
		}
	}
	return table
}()

func isAlphanumeric(b byte) bool { return classes[b]&(letter|digit) != 0 }

// scanner goes through a text once. It looks closer only at the tokens that
// could be part of something, so that prose costs a table lookup a byte.
type scanner struct {
	text string
	builtIns

	*budget
	found []finding

	window  [2]int // where secrets are still to be looked for
	numbers int    // how far numbers have been read

	runVariables map[string]bool // from findRunVariables, once it is needed
}

func (s *scanner) run() {
	if s.injection {
		s.findInjections()
	}
	if s.secrets {
		s.findKeys()
		s.findAssignments()
		s.findSpaced()
		s.searchCurlCommands()
	}
	if s.cards {
		s.findCards()
	}
	if s.secrets || s.pii {
		s.inspectTokens()
	}
}

func (s *scanner) add(f finding) {
	s.spend(findingCost)
	s.found = append(s.found, f)
}

func (s *scanner) inspectTokens() {
	text := s.text
	for i := nextToken(text, 0); i < len(text) && s.err == nil; i = nextToken(text, i) {
		start, seen := i, uint8(0)
		for ; i < len(text) && classes[text[i]] != 0; i++ {
			seen |= classes[text[i]]
		}
		s.inspect(start, i, seen)
	}
	s.searchWindow()
}

// nextToken returns the start of the next token that is no plain word.
// It has no branch at the end of a word, which a processor cannot predict.
//
//go:noinline
func nextToken(text string, from int) int {
	const longWord = 20
	length := 0
	for i := from; i < len(text); i++ {
		class := classes[text[i]]
		length = (length + 1) & (-int(class) >> 8) // 0 between tokens
		if class&(digit|underscore|at) != 0 || length == longWord {
			return i + 1 - length
		}
	}
	return len(text)
}

// inspect runs the detectors that could match in or around one token. seen has the classes of its bytes.
func (s *scanner) inspect(start, end int, seen uint8) {
	// Punctuation in a URL's password may part it into short tokens.
	mayEndPassword := seen&at != 0 && strings.Contains(s.text[max(start-longestName, 0):start], "://")
	if s.secrets && (mayEndPassword || mayBeInSecret(s.text[start:end], seen)) {
		s.widenWindow(start, end)
	}
	if s.pii && seen&at != 0 {
		s.findEmails(start, end)
	}
	if s.pii && seen&digit != 0 && end-start <= 64 {
		s.findPersonalNumber(start, end)
	}
}

// mayBeInSecret reports whether a rule could match in or around a token. It leaves out the identifiers of code.
func mayBeInSecret(token string, seen uint8) bool {
	if len(token) < 10 {
		return false
	}
	if seen&(digit|at) != 0 || strings.Contains(token, "k_live_") || strings.Contains(token, "k_test_") {
		return true
	}
	const longWord = 16
	length := 0
	for i := range len(token) {
		length++
		if classes[token[i]] != letter {
			length = 0
		}
		if length == longWord {
			return true
		}
	}
	return len(token) >= 20 && (strings.ContainsAny(token, "-+/") || looksRandom(token))
}

var (
	emailPattern = lazy.Regexp(`[\w.%+-]+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*\.[A-Za-z]{2,}`)
	// A US social security number, a phone number with a country or in North American form, and an IBAN.
	personalNumber = lazy.Regexp(`^(?:[A-Za-z]+[:=])?([0-8][0-9]{2}-[0-9]{2}-[0-9]{4}|\+[1-9](?:[ ` +
		`.()-]{0,2}[0-9]){8,14}|[2-9][0-9]{2}(?:\) ?|[.-])[0-9]{3}[.-][0-9]{4}|([A-Z]{2}[0-9]{2}(?: ` +
		`?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?))(?:$|[^\w-])`)
)

func (s *scanner) findEmails(start, end int) {
	_, host, _ := strings.Cut(s.text[start:end], "@")
	if !strings.Contains(host, ".") {
		return
	}
	s.spend(attemptCost + 2*(end-start))
	for s.err == nil {
		match := emailPattern().FindStringIndex(s.text[start:end])
		if match == nil {
			return
		}
		s.spend(findingCost)
		if address.IsMailbox(s.text, address.Span{Start: start + match[0], End: start + match[1]}) {
			s.add(finding{start + match[0], start + match[1], PII})
		}
		start += match[1]
	}
}

// mayBePersonalNumber reports whether a text starts as one of personalNumber's forms does.
func mayBePersonalNumber(text string) bool {
	label := 0
	for label < len(text) && classes[text[label]] == letter {
		label++
	}
	if label > 0 && label < len(text) && (text[label] == ':' || text[label] == '=') {
		text = text[label+1:]
	}
	const shortest = 10
	switch {
	case len(text) < shortest:
		return false
	case text[0] == '+':
		return isDigit(text[1]) && text[1] != '0'
	case isUpper(text[0]):
		return isUpper(text[1]) && isDigit(text[2]) && isDigit(text[3])
	case span(text, &digits, 4) != 3:
		return false
	}
	isSocial := text[3] == '-' && text[6] == '-'
	isPhone := (text[3] == '.' || text[3] == '-') && (text[7] == '.' || text[7] == '-') &&
		span(text[8:], &digits, 4) == 4
	return isSocial || isPhone || text[3] == ')'
}

func (s *scanner) findPersonalNumber(start, end int) {
	if !mayBePersonalNumber(s.text[start:]) {
		return
	}
	ahead, count := s.text[start:min(max(end, start+48)+1, len(s.text))], 0
	for i := range min(len(ahead), 28) {
		if classes[ahead[i]] == digit {
			count++
		}
	}
	if count < 9 {
		return
	}
	s.spend(phraseCost)
	match := personalNumber().FindStringSubmatchIndex(ahead)
	if match == nil || strings.HasPrefix(ahead[match[2]:], "000") {
		return
	}
	from, number := start+match[2], ahead[match[2]:match[3]]
	if match[4] >= 0 {
		number = s.leadingIBAN(number)
	} else if number[3] == ')' && strings.HasSuffix(s.text[:from], "(") {
		from, number = from-1, "("+number
	}
	if number != "" {
		s.add(finding{from, from + len(number), PII})
	}
}

// leadingIBAN returns the IBAN that starts a text, or "". It drops groups from the end until the check digits fit,
// since an amount or a currency looks like one more.
func (s *scanner) leadingIBAN(text string) string {
	const shortest = 15
	for ; text != ""; text = text[:max(strings.LastIndexFunc(text, isSeparator), 0)] {
		s.spend(attemptCost + len(text))
		if iban, ok := address.IBAN(text); ok && len(iban) >= shortest && address.ValidIBAN(iban) {
			break
		}
	}
	return text
}
