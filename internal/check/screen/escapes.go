package screen

import (
	"sort"
	"strings"
)

const (
	esc = "\x1b"
	// longestEscape bounds a sequence's parameters, and a title or link inside one.
	longestEscape = 256
)

// escSpellings are the ways in which programs, logs and people write the ESC character.
var escSpellings = []string{
	esc, `\x1b`, `\033`, `\33`, `\u001b`, `\u{1b}`, `\e`, "`e", "^[", "␛", "ESC", "<ESC>", "#033", "%1b",
	"&#27;", "&#x1b;",
}

var spellingsByStart = func() (table [256][]string) {
	for _, spelling := range escSpellings {
		table[spelling[0]] = append(table[spelling[0]], spelling)
	}
	return table
}()

// escape is a terminal's escape sequence, as offsets in a text.
type escape struct {
	start, end int
	// The bytes from payload to payloadEnd are free text, such as a window's title.
	payload, payloadEnd int
}

// findEscapes returns a text's escape sequences, in order.
func findEscapes(text string, steps *budget) (found []escape) {
	if !mayHaveEscape(text) {
		return nil
	}
	for i := 0; i < len(text); i++ {
		if !startsEscape[text[i]] {
			continue
		}
		e, ok := escapeAt(text, i)
		if !ok {
			continue
		}
		steps.spend(attemptCost)
		if endsWithAny(text[:e.end], "]P^_") { // an opening whose end was sought in vain
			steps.spend(longestEscape)
		}
		if steps.err != nil {
			return nil
		}
		found = appendDoubling(found, e)
		i = e.end - 1
	}
	return found
}

var startsEscape = byteSet("\x1b\\`^E<#%&[\xc2\xe2")

// mayHaveEscape reports whether a text has a byte that every sequence needs. It is much quicker than a full search.
func mayHaveEscape(text string) bool {
	for _, b := range []byte("\x1b\x9b\\[]%") {
		if strings.IndexByte(text, b) >= 0 {
			return true
		}
	}
	return strings.Contains(text, "(B")
}

func escapeAt(text string, start int) (escape, bool) {
	rest := text[start:min(start+longestEscape, len(text))]
	if parameters, ok := strings.CutPrefix(rest, "\u009b"); ok {
		length := controlLength(parameters)
		return escape{start: start, end: start + len("\u009b") + length}, length > 0
	}
	if rest[0] == '[' { // a colour whose ESC was lost
		length := controlLength(rest[1:])
		return escape{start: start, end: start + 1 + length}, length > 1 && rest[length] == 'm' &&
			classes[rest[1]] == digit
	}
	lead := escLength(rest)
	if lead == 0 {
		return escape{}, false
	}
	body := rest[lead:]
	isRaw := rest[0] == esc[0]
	isUnmistakable := isRaw || rest[0] == '\\' && lead > len(`\\e`) || rest[0] == '^'
	length := 0
	switch {
	case strings.HasPrefix(body, "[") && controlLength(body[1:]) > 0:
		length = 1 + controlLength(body[1:])
	case hasPrefixFold(body, "%5b") && controlLength(body[3:]) > 0:
		length = 3 + controlLength(body[3:])
	case strings.HasPrefix(body, "(B") || isUnmistakable && len(body) > 1 && (body[0] == '(' || body[0] == ')'):
		length = 2
	case strings.HasPrefix(body, "]") || isUnmistakable && body != "" && strings.IndexByte("P^_", body[0]) >= 0:
		return stringEscape(start, start+lead+1, body[1:]), true
	case isUnmistakable && body != "" && strings.IndexByte("78=>cDEHM", body[0]) >= 0:
		length = 1
	}
	return escape{start: start, end: start + lead + length}, length > 0 || isUnmistakable
}

// escLength returns the length of the ESC that starts a text, or 0. Its backslash may be escaped again.
func escLength(text string) int {
	extra := 0
	for extra < 3 && strings.HasPrefix(text[extra:], `\\`) {
		extra++
	}
	for _, spelling := range spellingsByStart[text[extra]] {
		mayFit := len(spelling) == 1 || extra+1 < len(text) && text[extra+1]|0x20 == spelling[1]|0x20
		if mayFit && hasPrefixFold(text[extra:], spelling) {
			return extra + len(spelling)
		}
	}
	return 0
}

var inParameters = byteSet("0123456789;:?<=>")

// controlLength measures a control sequence's parameters and its final letter, or returns 0.
func controlLength(text string) int {
	length := span(text, &inParameters, len(text))
	if strings.HasPrefix(text[length:], " q") { // the cursor's shape
		return length + 2
	}
	if length == len(text) || classes[text[length]] != letter && text[length] != '~' && text[length] != '@' {
		return 0
	}
	return length + 1
}

// stringEscape reads a sequence that holds free text up to BEL or ST. Without either, it is only its opening.
func stringEscape(start, payload int, rest string) escape {
	for i := range len(rest) {
		if !startsEscape[rest[i]] && rest[i] != '\a' {
			continue
		}
		length := 0
		for _, bell := range []string{"\a", `\a`, `\007`, `\x07`, `\u0007`, "^G"} {
			if strings.HasPrefix(rest[i:], bell) {
				length = len(bell)
			}
		}
		if lead := escLength(rest[i:]); lead > 0 {
			after := rest[i+lead:]
			length = lead + min(len(after)-len(strings.TrimLeft(after, `\`)), 2)
		}
		if length > 0 {
			return escape{start, payload + i + length, payload, payload + i}
		}
	}
	return escape{start: start, end: payload}
}

// isInert reports whether a shell that was given the sequence as it is written would start no command in it.
func (e escape) isInert(text string) bool {
	written := text[e.start:e.end]
	for i := range len(written) {
		isNumber := written[i] == ';' && i+1 < len(written) && classes[written[i+1]] == digit
		if !isNumber && strings.IndexByte(";&<>` ", written[i]) >= 0 {
			return false
		}
	}
	return e.payload == e.payloadEnd
}

// findAmongEscapes runs a search on two readings of a text, and returns the places in the text itself.
// In one, each sequence parts words, as it does before a secret. In the other it is gone, as it is inside one.
func findAmongEscapes(text string, escapes []escape, search func(string) []finding) (found []finding) {
	blanked := []byte(text)
	var dropped strings.Builder
	dropped.Grow(len(text))
	places := make([]int, len(escapes)) // of each sequence, in the text without them
	done := 0
	for i, e := range escapes {
		for j := e.start; j < e.end; j++ {
			if j < e.payload || j >= e.payloadEnd {
				blanked[j] = ' '
			}
		}
		dropped.WriteString(text[done:e.start])
		places[i], done = dropped.Len(), e.end
	}
	dropped.WriteString(text[done:])
	original := func(at int) int {
		if i := sort.SearchInts(places, at+1); i > 0 {
			return escapes[i-1].end + at - places[i-1]
		}
		return at
	}
	all := search(string(blanked))
	for _, f := range search(dropped.String()) {
		all = append(all, finding{original(f.start), original(f.end-1) + 1, f.detector})
	}
	for _, f := range all {
		found = append(found, splitAtEscapes(f, text, escapes)...)
	}
	return found
}

// splitAtEscapes leaves out of a finding the sequences that could carry a command.
func splitAtEscapes(f finding, text string, escapes []escape) (parts []finding) {
	first := sort.Search(len(escapes), func(i int) bool { return escapes[i].start > f.start })
	for _, e := range escapes[first:] {
		if e.end >= f.end {
			break
		}
		if !e.isInert(text) {
			if f.start < e.start {
				parts = append(parts, finding{f.start, e.start, f.detector})
			}
			f.start = e.end
		}
	}
	return append(parts, f)
}
