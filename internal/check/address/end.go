package address

import (
	"html"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/idna"
	"golang.org/x/text/unicode/norm"

	"github.com/tollbar/tollbar/internal/text/lazy"
)

// maxLookahead is how far past a possible end of a URL is read. A word that goes on beyond it could hide anything.
const maxLookahead = 256

// hostEnds are the signs of ASCII that a person takes for the end of a host.
const hostEnds = ",;!|*'~}"

var percentEscape = lazy.Regexp(`%[0-9A-Fa-f]{2}`)

// endOfURL returns where the URL that starts at start ends; its scheme, if any, ends at from. It leaves out the
// punctuation of the sentence, a bracket that the URL did not open, a label, and a link that follows.
func endOfURL(text string, start, from int, spend func(int) bool) int {
	end, depth, isPastHost := len(text), 0, false
	host := len(text) - len(strings.TrimLeft(text[from:], ":/"))
	// Where markup says that a URL ends, a renderer takes all of it.
	mayEndEarly, isBracketed := !isTarget(text[:start]), strings.HasSuffix(text[:start], "<")
	for offset, r := range text[from:] {
		if isSchemeRune(r) { // no letter or digit of ASCII ends a URL
			continue
		}
		i := from + offset
		rest := text[i:]
		switch r {
		case '(', '[':
			depth++
		case ')', ']':
			depth--
		case '/', '?', '#':
			isPastHost = isPastHost || i >= host
		}
		isMarkup := depth < 0 || strings.HasPrefix(rest, "![") || strings.HasPrefix(rest, "](")
		isSlow := !isPastHost && (isMarkup || r >= utf8.RuneSelf || strings.ContainsRune(hostEnds, r))
		if isSlow && !spend(signCost) || endsURL(r) || isMarkup && (isPastHost || !hidesHost(rest)) {
			end = i
			break
		}
		depth = max(depth, 0)
		isLabel := r == '|' && isBracketed
		if !mayEndEarly || i <= host || !isLabel && !isBreak(r, text[host:i], isPastHost) {
			continue
		}
		spend(signCost + wordLength(rest))
		if isLabel && endsAtLabel(rest) || !isLabel && endsAtBreak(rest, isPastHost) {
			end = i
			break
		}
		mayEndEarly = false // what follows belongs to the URL for some readers, so all of it is judged
	}
	trailing := ".,;:!?'*’。，|"
	if strings.HasSuffix(text[:start], "_") { // emphasis
		trailing += "_"
	}
	return from + len(strings.TrimRight(text[from:end], trailing))
}

// isTarget reports whether a text ends where a Markdown link's target or an HTML attribute's value starts.
func isTarget(before string) bool {
	before = strings.TrimRight(before[max(len(before)-maxLookahead, 0):], " \t\r\n<\"'")
	return strings.HasSuffix(before, "](") || strings.HasSuffix(before, "]:") || strings.HasSuffix(before, "=")
}

// hidesHost reports whether what follows a bracket could make a user's name of all before it.
func hidesHost(rest string) bool {
	i := strings.IndexFunc(rest[:min(len(rest), maxLookahead)], func(r rune) bool {
		return r == '@' || r == '/' || endsURL(r)
	})
	return i < 0 && len(rest) > maxLookahead && rest[1] < utf8.RuneSelf || i >= 0 && rest[i] == '@'
}

// restOfWord returns what a reader that did not end the URL here would add to it, decoded, up to the next link.
// It is not ok if that is too long to tell.
func restOfWord(rest, stops string) (word string, ok bool) {
	word, ok = rest[:min(len(rest), 4*maxLookahead)], len(rest) <= 4*maxLookahead
	if i := strings.IndexFunc(word, func(r rune) bool { return endsURL(r) || strings.ContainsRune(stops, r) }); i >= 0 {
		word, ok = word[:i], true
	}
	for _, scheme := range []string{"https://", "http://"} {
		if i := strings.Index(word, scheme); i >= 0 {
			word, ok = word[:i], true
		}
	}
	word = html.UnescapeString(word)
	if decoded, err := url.PathUnescape(word); err == nil {
		word = decoded
	} else if percentEscape().MatchString(word) {
		ok = false
	}
	return word, ok
}

// wordLength returns the most that restOfWord reads.
func wordLength(rest string) int {
	word := rest[:min(len(rest), 4*maxLookahead)]
	if i := strings.IndexFunc(word, endsURL); i >= 0 {
		return i
	}
	return len(word)
}

// endsAtLabel reports whether a URL ends at the | of Slack's <url|label>, which starts rest. Markdown reads all of that
// as a URL, so the label must not lead to another host, or out of the path.
func endsAtLabel(rest string) bool {
	label, ok := restOfWord(rest, "")
	return ok && !strings.Contains(label, "@") && !strings.Contains(label, "/..") && !strings.Contains(label, `\..`)
}

// isBreak reports whether a person would take r for the end of a URL. soFar is the URL from its host up to r.
func isBreak(r rune, soFar string, isPastHost bool) bool {
	if !isPastHost {
		return endsHost(r, soFar)
	}
	return r >= utf8.RuneSelf && (r == '…' || r == '—' || r == '～' ||
		unicode.In(r, unicode.Terminal_Punctuation, unicode.Quotation_Mark, unicode.Ps, unicode.Pe))
}

// endsAtBreak reports whether a URL ends at the break that starts rest. Programs differ on that, so it ends only if
// those that read on would get to no other host, and could add no query or folder to the path.
func endsAtBreak(rest string, isPastHost bool) bool {
	if isPastHost {
		word, ok := restOfWord(rest, "")
		return ok && !strings.ContainsAny(strings.TrimRight(word, "?"), `/\?=`)
	}
	word, ok := restOfWord(rest, "/?")
	return ok && !continuesHost(word)
}

// endsHost reports whether r is punctuation, or the first letter of a script without spaces after a whole host.
func endsHost(r rune, host string) bool {
	switch {
	case r < utf8.RuneSelf:
		return strings.ContainsRune(hostEnds, r) && !strings.ContainsAny(host[max(len(host)-maxLookahead, 0):], `&\`)
	case unicode.IsLetter(r):
		return IsUnspaced(r) && host[len(host)-1] < utf8.RuneSelf && len(host) < maxLookahead && IsHost(host)
	}
	// A browser reads some symbols, such as ⓢ, as letters.
	isLetter := strings.ContainsFunc(norm.NFKC.String(string(r)), func(r rune) bool {
		return unicode.IsLetter(r) || unicode.IsDigit(r)
	})
	return (unicode.IsPunct(r) || unicode.IsSymbol(r)) && !isLetter
}

// continuesHost reports whether a word after a host has an @, or a dot and then a top-level domain.
func continuesHost(word string) bool {
	word = strings.Map(func(r rune) rune {
		if IsInvisible(r) {
			return -1
		}
		return r
	}, norm.NFKC.String(word))
	if strings.Contains(word, "@") {
		return true
	}
	labels := strings.Split(strings.ReplaceAll(word, "。", "."), ".")
	// Nobody can register a name with a comma or the like in it, so after one the next label is no danger.
	first, _ := utf8.DecodeRuneInString(labels[0])
	if len(labels) > 1 && unicode.In(first, unicode.Terminal_Punctuation, unicode.Ps, unicode.Pe) {
		labels = labels[1:]
	}
	for _, label := range labels[1:] {
		after := strings.TrimLeftFunc(label, func(r rune) bool {
			return r == '-' || unicode.In(r, unicode.L, unicode.M, unicode.N)
		})
		label = label[:len(label)-len(after)]
		if ascii, err := idna.ToASCII(strings.ToLower(label)); err != nil || IsHost("a."+ascii) {
			return true
		}
	}
	return false
}
