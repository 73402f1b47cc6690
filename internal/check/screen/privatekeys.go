package screen

import (
	"strings"

	"github.com/tollbar/tollbar/internal/text/lazy"
)

const (
	// keyGap is the most text between two lines of a key, such as a line's number or a string's quotes.
	keyGap = 200
	// fullKeyLine is the length from which a run of base64 is part of a key wherever it stands in the block.
	fullKeyLine = 40
)

const keyLabel = `(?:(?:RSA|DSA|EC|OPENSSH|PGP|ENCRYPTED) )?PRIVATE KEY(?: BLOCK)?-----`

var (
	anyKeyHeader = lazy.Regexp(`^-----BEGIN[ A-Z0-9_-]{0,100}PRIVATE KEY(?: BLOCK)?-----`)
	// A mask covers only the standard markers, since another could spell anything.
	keyHeader     = lazy.Regexp(`^-----BEGIN ` + keyLabel + `$`)
	keyFooter     = lazy.Regexp(`^-----END ` + keyLabel)
	keyEncryption = lazy.Regexp(`^(?:Proc-Type: 4,ENCRYPTED|DEK-Info: [A-Z0-9-]{3,20},[0-9A-F]{16,32})`)
	// keyNextFooter fits the rest of a key's last line, and the next line up to its footer.
	keyNextFooter = lazy.Regexp(`^(?:\\[nr]|[^\w\n])*\n[^\n]*-----END `)
)

// privateKey is a PEM block, as offsets in a text.
type privateKey struct {
	start, end int
	parts      []finding // its base64, with the markers and white space that adjoin that
	isOpen     bool      // more text could add to it
}

// findKeys finds private keys, and what is left of those that are cut off.
func (s *scanner) findKeys() {
	if !strings.Contains(s.text, "-----") {
		return
	}
	for _, key := range findPrivateKeys(s.text, s.budget) {
		s.found = append(s.found, key.parts...)
	}
	s.findKeyEnds()
}

// findPrivateKeys returns each block that starts with a private key's header. One with no base64 has no parts.
func findPrivateKeys(text string, steps *budget) (keys []privateKey) {
	for at := 0; ; {
		i := strings.Index(text[at:], "-----BEGIN")
		if i < 0 || steps.err != nil {
			return keys
		}
		at += i
		steps.spend(phraseCost)
		header := anyKeyHeader().FindString(text[at:min(at+headerBytes+10, len(text))])
		if header == "" {
			at++
			continue
		}
		key := readPrivateKey(text, at, header, steps)
		keys = append(keys, key)
		at = key.end
	}
}

// readPrivateKey reads the block after a header. Its parts are the runs of base64, and not what stands between them.
func readPrivateKey(text string, start int, header string, steps *budget) privateKey {
	key := privateKey{start: start, end: start + len(header)}
	isAdjacent := true // only white space has come since the header or the last run
	i := key.end
	for i < len(text) && i-key.end <= keyGap && !strings.HasPrefix(text[i:], "-----BEGIN") {
		rest := text[i:]
		if length := keySpaceLength(rest); length > 0 {
			i += length
			continue
		}
		if strings.HasPrefix(rest, "-----END") {
			if footer := keyFooter().FindString(rest); footer != "" && isAdjacent && key.parts != nil {
				key.parts[len(key.parts)-1].end = i + len(footer)
				key.end = i + len(footer)
			}
			return key
		}
		if key.parts == nil {
			if line := keyEncryption().FindString(rest); line != "" {
				i += len(line)
				continue
			}
		}
		run := rest[:base64Length(rest)]
		steps.spend(attemptCost + len(run))
		if len(run) < fullKeyLine && run != "" {
			steps.spend(phraseCost)
		}
		if steps.err != nil {
			return key
		}
		if !isKeyMaterial(run, rest[len(run):], isAdjacent, key.parts != nil) {
			i += max(len(run), 1)
			isAdjacent = false
			continue
		}
		switch {
		case isAdjacent && key.parts != nil:
			key.parts[len(key.parts)-1].end = i + len(run)
		case isAdjacent && keyHeader().MatchString(header):
			key.parts = append(key.parts, finding{start, i + len(run), Secrets})
		default:
			key.parts = append(key.parts, finding{i, i + len(run), Secrets})
		}
		i += len(run)
		key.end, isAdjacent = i, true
	}
	key.isOpen = i >= len(text)
	return key
}

// findKeyEnds finds the last lines of keys whose start is cut off, by their footers.
func (s *scanner) findKeyEnds() {
	for at := 0; s.err == nil; at++ {
		i := strings.Index(s.text[at:], "-----END ")
		if i < 0 {
			return
		}
		at += i
		s.spend(attemptCost)
		footer := keyFooter().FindString(s.text[at:min(at+headerBytes, len(s.text))])
		if footer == "" {
			continue
		}
		if start := keyLinesBefore(s.text, at); start < at {
			s.add(finding{start, at + len(footer), Secrets})
		}
	}
}

// keyLinesBefore returns the start of the full lines of base64, and the shorter one after them, that end at
// an offset. It returns the offset if there are none.
func keyLinesBefore(text string, end int) (start int) {
	start = end
	for i, isLast := end, true; ; isLast = false {
		lineEnd := i
		for {
			rest := strings.TrimSuffix(strings.TrimSuffix(strings.TrimRight(text[:lineEnd], " \t\r\n"), `\n`), `\r`)
			if len(rest) == lineEnd {
				break
			}
			lineEnd = len(rest)
		}
		i = lineEnd
		for i > 0 && (isAlphanumeric(text[i-1]) || strings.IndexByte("+/=", text[i-1]) >= 0) {
			i--
		}
		if 0 < i && i < lineEnd && text[i-1] == '\\' {
			i++ // the n of an escaped line break
		}
		line := text[i:lineEnd]
		isFull := len(line) >= fullKeyLine
		if !isFull && !isLast || !isKeyMaterial(line, "-----END ", true, true) {
			return start
		}
		if isFull {
			start = i
		}
	}
}

// keySpaceLength measures the white space at the start of a text: one character, raw or escaped.
func keySpaceLength(text string) int {
	if strings.IndexByte(" \t\r\n", text[0]) >= 0 {
		return 1
	}
	for _, space := range []string{`\n`, `\r`, `\t`, `\\n`, `\\r`, "%0A", "%0D", "%20"} {
		if strings.HasPrefix(text, space) {
			return len(space)
		}
	}
	return 0
}

// base64Length measures the base64 at the start of a text, with the escapes that JSON and URLs give its signs.
func base64Length(text string) int {
	length := 0
	for length < len(text) {
		b, step := text[length], 0
		if isAlphanumeric(b) || b == '+' || b == '/' || b == '=' {
			length++
			continue
		}
		for _, sign := range []string{`\/`, `\u002b`, `\u003d`, "%2b", "%2f", "%3d"} {
			if hasPrefixFold(text[length:], sign) {
				step = len(sign)
			}
		}
		if step == 0 {
			break
		}
		length += step
	}
	return length
}

// isKeyMaterial reports whether a run is a key's base64, and not a command, keyword or path in the same characters.
func isKeyMaterial(run, after string, isAdjacent, hasBegun bool) bool {
	if len(run) >= fullKeyLine {
		return !isPath(run) && !isEncodedText(run)
	}
	if len(run)%4 == 1 {
		run = strings.TrimPrefix(run, "+") // a diff's
	}
	if !hasByte(run, isAlphanumeric) || isPath(run) {
		return false
	}
	isPadded := len(run)%4 == 0 && strings.HasSuffix(run, "=")
	isLastLine := hasBegun && len(run)%4 == 0 && precedesFooter(after)
	switch {
	case isPadded:
		return hasBegun || isAdjacent
	case isLastLine && len(run) == 4:
		return hasByte(run, isUpper)
	}
	startsKey := !hasBegun && strings.HasPrefix(run, "MII") // as DER's long sequences do
	isRandom := len(run) >= 12 && !strings.Contains(run, "=") && looksRandom(run)
	return (isAdjacent || isLastLine) && (startsKey || isRandom || !plainWords().MatchString(run))
}

func precedesFooter(after string) bool {
	after = after[:min(len(after), keyGap)]
	for after != "" && keySpaceLength(after) > 0 && !strings.HasPrefix(after, "\n") {
		after = after[keySpaceLength(after):]
	}
	return strings.HasPrefix(after, "-----END ") || keyNextFooter().MatchString(after)
}

// plainWords fits a word in one case, a number, words in camel case, and an assignment to one of these.
var plainWords = lazy.Regexp(`^(?:[a-z0-9+]+|[A-Z]{1,12}|(?:[A-Z]?[a-z]{2,})+[0-9]*)(?:=.*)?$`)

// isPath reports whether slashes and plain words make up half of a run.
func isPath(run string) bool {
	if !strings.Contains(run, "/") {
		return false
	}
	plain := strings.Count(run, "/")
	for part := range strings.SplitSeq(run, "/") {
		if len(part) < fullKeyLine && plainWords().MatchString(part) {
			plain += len(part)
		}
	}
	return 2*plain >= len(run)
}
