package address

import (
	"net/netip"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/publicsuffix"
)

// Span is a place in a text, in bytes.
type Span struct{ Start, End int }

// IsUnspaced reports whether a letter's script puts no space between it and an address.
func IsUnspaced(r rune) bool {
	return r >= 0x0e00 && (unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai) || 0x3000 <= r && r <= 0x303f || 0xff01 <= r && r <= 0xff1f)
}

func endsURL(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune("<>\"`“”", r) }

func isHostRune(r rune) bool {
	return (unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.In(r, unicode.Mn, unicode.Cf)) && !IsUnspaced(r) || r == '.' || r == '-' || r == '_'
}

func isSchemeRune(r rune) bool {
	return r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r))
}

// FindURLs finds what has a scheme, and bare hosts that a reader could make a link of.
func FindURLs(text string) (found []Span) {
	for at, dot, colon := 0, -1, -1; ; {
		dot, colon = next(text, '.', dot, at), next(text, ':', colon, at) // several times as fast as IndexAny
		i := min(dot, colon)
		if i+1 >= len(text) {
			return found
		}
		if text[i+1] <= ' ' {
			at = i + 1
			continue
		}
		span, isURL := urlAround(text, at, i)
		if at = max(span.End, i+1); isURL {
			found = append(found, span)
		}
	}
}

// next returns where a byte first stands from an offset on, or the text's length. last is its previous answer.
func next(text string, b byte, last, from int) int {
	if last >= from {
		return last
	}
	if i := strings.IndexByte(text[from:], b); i >= 0 {
		return from + i
	}
	return len(text)
}

// urlAround looks at the . or : at i, and goes back no further than from.
func urlAround(text string, from, i int) (span Span, isURL bool) {
	before := text[from:i]
	if text[i] == ':' {
		start := from + len(strings.TrimRightFunc(before, isSchemeRune))
		isWeb := slices.Contains([]string{"http", "https"}, Lower(text[start:i])) // a browser mends http:host and http:\\host
		if start == i || !isWeb && !strings.HasPrefix(text[i:], "://") {
			return Span{}, false
		}
		return Span{start, endOfURL(text, i)}, true
	}
	start := from + len(strings.TrimRightFunc(before, isHostRune))
	end := len(text) - len(strings.TrimLeftFunc(text[i:], isHostRune))
	if strings.HasPrefix(text[end:], "://") && !IsHost(text[start:end]) { // a scheme right after a full stop
		return Span{start, start + strings.LastIndexByte(text[start:end], '.') + 1}, false
	}
	host := strings.TrimLeft(strings.TrimRight(text[start:end], "._-"), "._-")
	isEmail := start > 0 && text[start-1] == '@' && !strings.HasPrefix(text[end:], "/") || strings.HasPrefix(text[end:], "@")
	if isEmail || !IsHost(host) {
		return Span{start, end}, false
	}
	start += strings.Index(text[start:end], host)
	if end = start + len(host); end+1 < len(text) && strings.IndexByte("/?#", text[end]) >= 0 || strings.HasPrefix(text[end:], ":") && withPort.MatchString(text[start:min(end+7, len(text))]) {
		end = endOfURL(text, end)
	}
	return Span{start, end}, true
}

// endOfURL leaves out the punctuation of the sentence, and a bracket that the URL did not open.
func endOfURL(text string, from int) int {
	end, depth := len(text), 0
	for i, r := range text[from:] {
		switch r {
		case '(', '[':
			depth++
		case ')', ']':
			depth--
		}
		if depth < 0 || endsURL(r) {
			end = from + i
			break
		}
	}
	return from + len(strings.TrimRight(text[from:end], ".,;:!?'*’。，"))
}

// IsHost reports whether a name with a dot could be one on a network.
func IsHost(name string) bool {
	name = Lower(name)
	last := name[strings.LastIndexByte(name, '.')+1:]
	if address, err := netip.ParseAddr(name); err == nil || last == name || last == "" || len(name) > 253 {
		return address.Is4()
	}
	_, isPublic := publicsuffix.PublicSuffix("a." + last)
	return isPublic || strings.HasPrefix(name, "www.") || slices.Contains([]string{"example", "test", "local", "internal", "localhost"}, last)
}
