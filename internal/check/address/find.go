package address

import (
	"net/netip"
	"path"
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
	for at, dot, colon, slash, bracket := 0, -1, -1, -1, -1; ; {
		dot, colon = next(text, '.', dot, at), next(text, ':', colon, at) // several times as fast as IndexAny
		slash, bracket = next(text, '/', slash, at), next(text, ']', bracket, at)
		i := min(dot, colon, slash, bracket)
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

// urlAround looks at the . : / or ] at i, and goes back no further than from.
func urlAround(text string, from, i int) (span Span, isURL bool) {
	before := text[from:i]
	switch text[i] {
	case '/': // a link with no scheme, whose host may be a number or in escapes
		host, isLink := strings.CutPrefix(text[i:], "//")
		if !isLink || i == 0 || strings.IndexByte("(=\"'<", text[i-1]) < 0 || host == "" || host[0] <= ' ' {
			return Span{}, false
		}
		return Span{i, endOfURL(text, i)}, true
	case ']': // a Markdown link whose scheme is in escapes
		target, isLink := strings.CutPrefix(text[i:], "](")
		head, _, _ := strings.Cut(target[:min(len(target), len("<https://"))], ")")
		if !isLink || !strings.ContainsAny(head, `\&`) {
			return Span{}, false
		}
		return Span{i + 2, endOfURL(text, i+2)}, true
	case ':':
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
		if depth < 0 && hidesHost(text[from+i:]) {
			depth = len(text)
		} else if depth < 0 || endsURL(r) {
			end = from + i
			break
		}
	}
	return from + len(strings.TrimRight(text[from:end], ".,;:!?'*’。，"))
}

// hidesHost reports whether what follows a bracket could make a user's name of all before it.
func hidesHost(rest string) bool {
	const farthest = 256
	i := strings.IndexFunc(rest[:min(len(rest), farthest)], func(r rune) bool { return r == '@' || r == '/' || endsURL(r) })
	return i < 0 && len(rest) > farthest && rest[1] < utf8.RuneSelf || i >= 0 && rest[i] == '@'
}

// IsFileName reports whether a bare name has an ending that more files have than hosts.
func IsFileName(name string) bool {
	return slices.Contains([]string{".md", ".py", ".sh", ".rs", ".pl", ".so", ".cc", ".zip", ".mov", ".java"}, path.Ext(name))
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
