package screen

import (
	"math"
	"regexp"
	"strings"
	"sync"

	"github.com/tollbar/tollbar/internal/text/lazy"
)

const (
	margin    = 120      // bytes around a token, where its name or its value may be
	maxWindow = 16 << 10 // longer ones are read in parts
	overlap   = 4 << 10
)

// rule finds one kind of secret. Its pattern is compiled when it is first needed.
type rule struct {
	keywords []string              // one of them is in the text, in any case unless isExact
	precheck precheck              // nil if a keyword is enough
	pattern  func() *regexp.Regexp // the first group that matches is the secret
	extent   extentFunc            // nil if every match is a secret

	isExact    bool
	isAnchored bool // the pattern is tried at each keyword, and not on all the text around it
}

// atKeyword returns a rule whose matches start with one of its keywords.
func atKeyword(keywords []string, check precheck, pattern string, extent extentFunc) *rule {
	anchored := lazy.Regexp(`^(?:` + pattern + `)`)
	return &rule{keywords: keywords, precheck: check, pattern: anchored, extent: extent, isAnchored: true}
}

// nearKeyword returns a rule whose matches may start anywhere in a window that has one of its keywords.
func nearKeyword(keywords []string, check precheck, pattern string, extent extentFunc) *rule {
	return &rule{keywords: keywords, precheck: check, pattern: lazy.Regexp(pattern), extent: extent}
}

// extentFunc checks a match against the text around it. It returns where the secret ends, and whether it is one.
type extentFunc func(s *scanner, from, to int) (end int, isSecret bool)

// syntaxRules know a secret by the syntax around it, or by a mark inside it.
var syntaxRules = []*rule{
	atKeyword(credentialStems, leadsToRandomValue, `(?i)(?:`+strings.Join(credentialStems, "|")+`)`+restOfName+
		`(`+dotted+`{10,}|`+alphanumeric+base64Text+`{11,})`+wordEnd, (*scanner).randomValue),
	atKeyword([]string{"bearer "}, atBoundary, `(?i)bearer +([\w.~+/-]{20,}=*)`, byValue(isBearerToken)),
	atKeyword([]string{"authorization"}, atBoundary, `(?i)authorization["']?[:=] ?["']?basic +([A-Za-z0-9+/]{8,}=*)`,
		nil),
	nearKeyword([]string{"curl"}, hasOneOf("-H --header"),
		`\s(?:-H|--header)[= ]*["'](?i:authorization: *(?:[\w-]+ )?|(?:x-[\w-]*|api-?)?(?:key|token): *)`+
			`([\w.~@+/=-]{8,})["']`, byValue(isHeaderToken)),
	nearKeyword([]string{"cookie"}, hasLongSetting, `\w=([\w%+~-][\w%.+/:~-]{15,}=*)(?:$|[^\w=])`,
		(*scanner).cookieValue),
	atKeyword([]string{"_gitlab_session"}, nil, `_gitlab_session=(\w{32,})`, nil),
	// The signature of a SAS or a presigned URL is all that its holder needs. So is the path of a webhook.
	atKeyword([]string{"sig=", "x-amz-signature=", "x-goog-signature="}, startsParameter,
		`(?i)[a-z-]+=([\w%+/=]{32,})`, byValue(isVaried)),
	atKeyword([]string{"hooks.slack.com"}, nil, `hooks\.slack\.com/[a-z]+/([[:alnum:]+/]{43,})`, nil),
	atKeyword([]string{".office.com/webhookb2/"}, nil,
		`\.office\.com/webhookb2/([\w@-]{73}/IncomingWebhook/\w{32}/[\w-]{36})`, nil),

	atKeyword([]string{"://"}, startsLogin, `://[^\s:/@"'?#]*:([^\s/@"']+(?:@[^\s/@"',;&|?#]*)*)@`,
		byValue(isURLPassword)),
	nearKeyword([]string{"@tcp(", "@unix("}, nil, `\w:([^\s:"']{3,})@(?:tcp|unix)\(`, byValue(isLiteralPassword)),
	atKeyword([]string{"jdbc:oracle"}, atBoundary, `(?i)jdbc:oracle:\w+:\w+/([^\s@"']{3,})@`,
		byValue(isLiteralPassword)),
	atKeyword([]string{"password '", "identified by '"}, atBoundary, `(?i)(?:password|identified by) '([^'\s]{8,})'`,
		byValue(isLiteralPassword)),
	// With no password, the user's name is a key.
	nearKeyword([]string{"curl"}, hasOneOf("-u"), `\bcurl\b(?:[^\n;&|]|&\w|;[^\n"']*["']|\\\r?\n)*?`+
		`\s(?:-u|--user)[= ]*["']?(?:[^\s:"']*:([^\s"']{3,})|([\w-]{16,}):)`, byValue(isLiteralPassword)),

	// Microsoft Entra.
	nearKeyword([]string{"q~"}, nil, `(?:^|[^\w~.])([\w~.]{3}\dQ~[\w~.-]{31,34})`+wordEnd, nil),
	nearKeyword([]string{".atlasv1."}, nil, `(\w{14}\.atlasv1\.[\w=-]{60,})`, nil),                         // Terraform
	nearKeyword([]string{"_mmk"}, nil, `(?:\b|\\[nrt])(\w{36}_mmk)\b`, nil),                                // MaxMind
	nearKeyword([]string{".acc_", ".acc-"}, nil, `\b(\w{8,}\.\w{4,6}\.acc[\w-]{11,}\.[\w+/=-]{30,})`, nil), // Authress
	nearKeyword([]string{"facebook"}, hasLongNumber, `\b(\d{15,16}[|%][\w-]{27,})`, nil),
	// Vault's token, and not a method.
	atKeyword([]string{"s."}, startsVaultToken, `(s\.[[:alnum:]]{24})`+wordEnd, byValue(looksRandom)),
}

var rules = sync.OnceValue(func() []*rule { return append(formatRules(), syntaxRules...) })

func (s *scanner) widenWindow(start, end int) {
	start, end = max(start-margin, 0), min(end+margin, len(s.text))
	if start > s.window[1] || s.window[1]-s.window[0] > 2048 {
		s.searchWindow()
		s.window[0] = start
	}
	s.window[1] = end
}

func (s *scanner) searchWindow() {
	// Cutting a token would make a boundary where there is none.
	start, end := s.window[0], s.window[1]
	for limit := min(start+margin, end); start > 0 && start < limit && classes[s.text[start-1]] != 0; {
		start++
	}
	for limit := max(end-margin, start); end < len(s.text) && end > limit && classes[s.text[end]] != 0; {
		end--
	}
	for s.window[0] = s.window[1]; start < end && s.err == nil; start += maxWindow - overlap {
		s.search(start, min(start+maxWindow, end))
		if start+maxWindow >= end {
			return
		}
	}
}

// searchCurlCommands finds the passwords after curl's -u, which may be plain words that draw no window.
func (s *scanner) searchCurlCommands() {
	if !strings.Contains(s.text, "-u") { // a hyphen is rarer than a c, so this is the quicker search
		return
	}
	for at := 0; s.err == nil; {
		i := strings.Index(s.text[at:], "curl ")
		if i < 0 {
			return
		}
		at += i
		line, _, _ := strings.Cut(s.text[at:min(at+maxWindow, len(s.text))], "\n")
		if strings.Contains(line, " -u") || strings.Contains(line, " --user") {
			s.search(at, at+len(line))
		}
		at += len(line)
	}
}

// search runs the rules whose keywords are in a part of the text.
func (s *scanner) search(start, end int) {
	text, index, all := s.text[start:end], keywords(), rules()
	var searched [maxRules]int32 // how far each rule has read
	for at, words := index.next(text, 0); words != nil && s.err == nil; at, words = index.next(text, at+1) {
		for _, word := range words {
			r := all[word.rule]
			if at < int(searched[word.rule]) || !r.hasKeyword(text[at:], word.text) {
				continue
			}
			if !r.isAnchored {
				searched[word.rule] = int32(len(text))
			}
			if r.precheck != nil && !r.precheck(text, at, at+len(word.text)) {
				continue
			}
			if r.isAnchored {
				searched[word.rule] = int32(s.matchAt(r, start+at, end) - start)
			} else {
				s.matchAll(r, start, end)
			}
		}
	}
}

// maxRules lets a search keep its place for each rule on the stack.
const maxRules = 128

func (r *rule) hasKeyword(text, word string) bool {
	if r.isExact {
		return strings.HasPrefix(text, word)
	}
	return hasPrefixFold(text, word)
}

// matchAt tries an anchored rule at an offset. It returns where the rule may be tried next.
func (s *scanner) matchAt(r *rule, start, end int) int {
	reader := strings.NewReader(s.text[start:end]) // which shows how far the pattern has read
	match := r.pattern().FindReaderSubmatchIndex(reader)
	s.spend(attemptCost + 2*(end-start-reader.Len()))
	if match == nil {
		return start
	}
	s.addMatch(r, start, match)
	if r.isExact {
		return start + match[1]
	}
	return start + match[2] // a name's value may hold the next name
}

func (s *scanner) matchAll(r *rule, start, end int) {
	s.spend(attemptCost + 2*(end-start))
	for _, match := range r.pattern().FindAllStringSubmatchIndex(s.text[start:end], -1) {
		s.addMatch(r, start, match)
	}
}

// addMatch records the part of a match that a mask may cover, if it is a secret. The match counts from an offset.
func (s *scanner) addMatch(r *rule, offset int, match []int) {
	group := 2
	for match[group] < 0 {
		group += 2
	}
	from, to, isSecret := offset+match[group], offset+match[group+1], s.err == nil
	if isSecret && r.extent != nil {
		s.spend(findingCost)
		to, isSecret = r.extent(s, from, to)
	}
	if !isSecret {
		return
	}
	if length := maskableLength(s.text[from:to], delimited); length > 0 {
		s.add(finding{from, from + length, Secrets})
	}
}

// byValue returns an extentFunc that looks only at the matched value.
func byValue(isSecret func(value string) bool) extentFunc {
	return func(s *scanner, from, to int) (int, bool) { return to, isSecret(s.text[from:to]) }
}

func isVaried(value string) bool      { return entropy(value) > 3 }
func isHeaderToken(value string) bool { return !isLocation(value) && !isPlaceholder("", value) }
func isBearerToken(value string) bool { return isVaried(value) && isHeaderToken(value) }

func isLiteralPassword(value string) bool {
	return !isPlaceholder("", value) && !strings.HasPrefix(value, "{")
}

func isURLPassword(value string) bool {
	return len(value) >= 3 && !endsAuthority().MatchString(value) && isLiteralPassword(value)
}

// providersValue is the extentFunc of namedFormats.
func (s *scanner) providersValue(from, to int) (int, bool) {
	value := s.text[from:to]
	isGenerated := looksRandom(value) || hasByte(value, isDigit) && !strings.ContainsFunc(value, isSeparator)
	return to, isGenerated && followsSecretName(s.text, from)
}

// randomValue is the extentFunc for random text under any name that speaks of a credential.
func (s *scanner) randomValue(from, to int) (int, bool) {
	text, value := s.text, s.text[from:to]
	isRandom := isMixed(value) && entropy(value) > 3.5 && looksRandom(value) && !isCompoundName(value)
	if !isRandom || strings.HasPrefix(text[to:], "(") || !followsSecretName(text, from) {
		return to, false
	}
	lead := strings.TrimRight(text[max(from-longestName, 0):from], operatorBytes)
	name, _ := nameBefore(text, len(strings.TrimRight(text[:from], `="'`)))
	if !speaksOfCredential(lead) || (namedValue{name: name, value: value}).isPlainData() || s.isRun(name, value) {
		return to, false
	}
	// The pattern may stop at the first + or / of a value in base64.
	rest := text[to : to+base64Length(text[to:min(to+maxWindow, len(text))])]
	s.spend(len(rest))
	if isPath(rest) {
		return to, true
	}
	return to + len(rest), true
}

// cookieValue is the extentFunc for a random value in a Cookie header.
func (s *scanner) cookieValue(from, to int) (int, bool) {
	line := lastLine(s.text[max(from-overlap, 0):from])
	if !looksRandom(s.text[from:to]) || hasSuffixFold(line, "domain=") {
		return to, false
	}
	s.spend(2 * len(line))
	return to, cookieHeader().MatchString(line)
}

// cookieHeader fits a line up to the value of one of its cookies.
var cookieHeader = lazy.Regexp(`(?i)(?:\bcookie\\?["']? ?[:=]|--cookie) ?\\?["']?(?:[^;]+; ?)*[\w.-]+=$`)

// endsAuthority fits a port and the end of a URL's host, as in https://host:443#@other.
var endsAuthority = lazy.Regexp(`^[0-9]*[#?\\]`)

// operatorBytes may stand between a name and its value.
const operatorBytes = "`'\" \t\r\n=:>,?|"

// followsSecretName checks the name and the operator before a value. After a line's end, a shell's ||, a redirection or
// a list's comma, a bare word is a command, a file or a variable.
func followsSecretName(text string, value int) bool {
	before := text[max(value-longestName, 0):value]
	lead := strings.TrimRight(before, operatorBytes)
	operator := before[len(lead):]
	name, start := nameBefore(text, value-len(operator))
	if kindOfName(name) == dataName {
		return false
	}
	if endsWithAny(operator, "`'\"") {
		return true
	}
	isTag := operator == ">" && endsWithAny(text[:start], "<:") || operator == `">`
	isRedirection := strings.Contains(operator, ">") && !strings.Contains(operator, "=>") && !isTag
	isNextLine := strings.Contains(operator, "\n") && !strings.HasSuffix(operator, "  ") // YAML's is indented
	return !isRedirection && !isNextLine && !strings.Contains(operator, "||") && operator != ", "
}

// entropy returns the Shannon entropy of a text's bytes, in bits for each.
func entropy(text string) (bits float64) {
	var counts [256]int
	for i := range len(text) {
		counts[text[i]]++
	}
	for _, count := range counts {
		if count > 0 {
			share := float64(count) / float64(len(text))
			bits -= share * math.Log2(share)
		}
	}
	return bits
}
