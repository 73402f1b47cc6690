package address

import (
	"html"
	"iter"
	"net/netip"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/publicsuffix"

	"github.com/tollbar/tollbar/internal/text/lazy"
)

// Span is a place in a text, in bytes.
type Span struct {
	Start, End int
	IsFile     bool // it could be a bare host, but reads as a file's name
}

// IsUnspaced reports whether a letter's script puts no space between it and an address.
func IsUnspaced(r rune) bool {
	return r >= 0x0e00 && (unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul,
		unicode.Thai) || 0x3000 <= r && r <= 0x303f || 0xff01 <= r && r <= 0xff1f)
}

func endsURL(r rune) bool {
	return unicode.IsSpace(r) || r == '<' || r == '>' || r == '"' || r == '`' || r == '“' || r == '”'
}

func isHostRune(r rune) bool {
	if r < utf8.RuneSelf {
		return isSchemeRune(r) || r == '.' || r == '-' || r == '_'
	}
	return (unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.In(r, unicode.Mn, unicode.Cf)) && !IsUnspaced(r)
}

func isSchemeRune(r rune) bool { return 'a' <= r|0x20 && r|0x20 <= 'z' || '0' <= r && r <= '9' }

// FindURLs finds what has a scheme, and bare hosts that a reader could make a link of.
func FindURLs(text string) []Span {
	return slices.DeleteFunc(FindURLsAndFiles(text), func(span Span) bool { return span.IsFile })
}

// FindURLsAndFiles is FindURLs with the names of files that could be hosts too, such as setup.py.
func FindURLsAndFiles(text string) []Span {
	return slices.Collect(URLsAndFiles(text, func(int) bool { return true }))
}

// What a search costs, in steps. A step is about what a regular expression takes to read one byte.
const (
	markCost   = 2   // looking at the text around a punctuation mark
	signCost   = 16  // looking ahead from a sign that may end a URL
	decodeCost = 64  // decoding what may be a scheme
	fileCost   = 128 // reading the command before a file's name
)

// URLsAndFiles yields what FindURLsAndFiles returns.
// It tells spend of its work, and ends early once that returns false.
func URLsAndFiles(text string, spend func(steps int) bool) iter.Seq[Span] {
	return func(yield func(Span) bool) {
		for at, dot, colon, slash, bracket, equals := 0, -1, -1, -1, -1, -1; ; {
			dot, colon = next(text, '.', dot, at), next(text, ':', colon, at) // several times as fast as IndexAny
			slash, bracket = next(text, '/', slash, at), next(text, ']', bracket, at)
			equals = next(text, '=', equals, at)
			i := min(dot, colon, slash, bracket, equals)
			if i+1 >= len(text) {
				return
			}
			if text[i+1] <= ' ' && text[i] != '=' {
				at = i + 1
				continue
			}
			span, isURL := urlAround(text, at, i, spend)
			at = max(span.End, i+1)
			if !spend(markCost) || isURL && !yield(span) {
				return
			}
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

var (
	// schemeless fits a host that is a number or in escapes too, but not a path such as //src/app.
	schemeless = lazy.Regexp(`^//(?:[0-9\[%&]|[^/?#\s"'][^/?#\s]*(?:[.%&\\]|[^\x00-\x7f]|@[0-9]))`)
	webStart   = lazy.Regexp(`^(?i:https?:|//)`)
)

// hasEscapedScheme reports whether a Markdown link's target becomes a URL only once it is decoded.
func hasEscapedScheme(target string, spend func(int) bool) bool {
	head := target[:min(len(target), 128)]
	return spend(decodeCost) && !webStart().MatchString(head) && decodesToURL(strings.ReplaceAll(head, `\`, ""))
}

// hasEncodedScheme is hasEscapedScheme for the value of an HTML attribute.
func hasEncodedScheme(value string, spend func(int) bool) bool {
	head := value[:min(len(value), 128)]
	if !strings.Contains(head[:min(len(head), len("https:"))], "&") {
		return false
	}
	mayDecode := head[0] <= ' ' || strings.IndexByte("hH/&", head[0]) >= 0 || strings.Contains(head, "&#")
	return mayDecode && spend(decodeCost) && decodesToURL(head)
}

var paddedEntity = lazy.Regexp(`^.{0,6}&#[xX]?0{12}`)

// decodesToURL reports whether a browser would read a text as a URL. It decodes entities, and drops controls and
// spaces.
func decodesToURL(head string) bool {
	decoded := strings.Map(func(r rune) rune {
		if r <= ' ' {
			return -1
		}
		return r
	}, html.UnescapeString(head))
	return webStart().MatchString(decoded) || paddedEntity().MatchString(head)
}

// urlAround returns the URL that has the . : / ] or = at i, if there is one. It goes back no further than from.
func urlAround(text string, from, i int, spend func(int) bool) (span Span, isURL bool) {
	before := text[from:i]
	switch text[i] {
	case '/':
		if text[i+1] != '/' {
			return Span{}, false
		}
		lead := strings.TrimRight(before, " \t\r\n")
		isTarget := strings.HasSuffix(text[:from+len(lead)], "](") ||
			i > 0 && strings.IndexByte("(=\"'<", text[i-1]) >= 0
		return urlIf(isTarget && schemeless().MatchString(text[i:]), text, text[i:], spend)
	case ']':
		target, isLink := strings.CutPrefix(text[i:], "](")
		target = strings.TrimLeftFunc(target, endsURL)
		return urlIf(isLink && hasEscapedScheme(target, spend), text, target, spend)
	case '=':
		value := strings.TrimLeftFunc(text[i+1:], func(r rune) bool { return endsURL(r) || r == '\'' })
		return urlIf(hasEncodedScheme(value, spend), text, value, spend)
	case ':':
		if text[i+1] != '/' && (before == "" || strings.IndexByte("pPsS", text[i-1]) < 0) {
			return Span{}, false
		}
		start := from + len(strings.TrimRightFunc(before, isSchemeRune))
		// A browser mends http:host and http:\\host.
		isWeb := slices.Contains([]string{"http", "https"}, Lower(text[start:i]))
		if start == i || !isWeb && !strings.HasPrefix(text[i:], "://") {
			return Span{}, false
		}
		return Span{Start: start, End: endOfURL(text, start, i, spend)}, true
	}
	start := from + len(strings.TrimRightFunc(before, isHostRune))
	end := len(text) - len(strings.TrimLeftFunc(text[i:], isHostRune))
	if strings.HasPrefix(text[end:], "://") && !IsHost(text[start:end]) { // a scheme right after a full stop
		return Span{Start: start, End: start + strings.LastIndexByte(text[start:end], '.') + 1}, false
	}
	host := strings.TrimLeft(strings.TrimRight(text[start:end], "._-"), "._-")
	isEmail := start > 0 && text[start-1] == '@' && !strings.HasPrefix(text[end:], "/") ||
		strings.HasPrefix(text[end:], "@")
	if isEmail || !IsHost(host) {
		return Span{Start: start, End: end}, false
	}
	start += strings.Index(text[start:end], host)
	end = start + len(host)
	if end+1 < len(text) && strings.IndexByte("/?#", text[end]) >= 0 ||
		strings.HasPrefix(text[end:], ":") && withPort().MatchString(text[start:min(end+7, len(text))]) {
		end = endOfURL(text, start, start, spend)
	}
	if slices.Contains(fileEndings, Lower(path.Ext(host))) {
		spend(fileCost)
	}
	return Span{start, end, isFile(text[:start], host, text[start+len(host):end], text[end:])}, true
}

// urlIf returns the place of the URL that starts the rest of a text, if one does.
func urlIf(startsURL bool, text, rest string, spend func(int) bool) (span Span, isURL bool) {
	if !startsURL {
		return Span{}, false
	}
	start := len(text) - len(rest)
	return Span{Start: start, End: endOfURL(text, start, start, spend)}, true
}

// IsHost reports whether a name with a dot could be one on a network.
func IsHost(name string) bool {
	name = Lower(name)
	last := name[strings.LastIndexByte(name, '.')+1:]
	if last == name || last == "" || len(name) > 253 {
		return false
	}
	if '0' <= last[0] && last[0] <= '9' || strings.Contains(name, ":") { // no top-level domain starts with a digit
		if strings.Count(name, ".") < 3 && !strings.Contains(name, ":") {
			return strings.HasPrefix(name, "www.")
		}
		if address, err := netip.ParseAddr(name); err == nil {
			return address.Is4()
		}
	}
	_, isPublic := publicsuffix.PublicSuffix("a." + last)
	return isPublic || strings.HasPrefix(name, "www.") ||
		slices.Contains([]string{"example", "test", "local", "internal", "localhost"}, last)
}
