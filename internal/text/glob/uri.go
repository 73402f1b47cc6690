package glob

import (
	"encoding/hex"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/tollbar/tollbar/internal/text/lazy"
)

const (
	// reserved has the characters whose escaped and plain forms mean different things in a URI.
	reserved = `:/?#[]@!$&'()*+,;=%\`
	// maxDecodings is how many layers of percent-encoding a URI may have.
	maxDecodings = 4
)

var (
	percentEscape = lazy.Regexp(`%[0-9A-Fa-f]{2}`)
	// traversal finds a segment of two or more dots, a doubled slash that follows no scheme, and Microsoft's %uXXXX.
	traversal = lazy.Regexp(`(^|[/:?#;=&])[ +]*\.[ +]*\.[. +]*($|[/?#;&])|[^:/]//|%[uU][0-9A-Fa-f]{4}`)
)

// MatchURI reports whether a URI fits the pattern however a server reads it. Servers differ in what they
// decode and resolve, so a URI that any of them could take out of the pattern does not match.
func MatchURI(pattern, uri string) bool {
	if pattern == "*" || pattern == uri {
		return true
	}
	pattern, uri = NormalURI(pattern), NormalURI(uri)
	return Match(pattern, uri) && matchesHost(pattern, uri) && matchesWithout("?#", pattern, uri) &&
		matchesWithout("#", pattern, uri) && !mayTraverse(uri)
}

// NormalURI decodes the percent-escapes that do not change what a URI means, such as %20 and %41.
func NormalURI(uri string) string { return unescape(uri, reserved) }

// unescape decodes one layer of percent-escapes, except those of the kept characters. A stray % stays.
func unescape(text, kept string) string {
	return percentEscape().ReplaceAllStringFunc(text, func(escape string) string {
		decoded, _ := hex.DecodeString(escape[1:]) // the expression admits only hex digits
		if strings.IndexByte(kept, decoded[0]) >= 0 {
			return strings.ToUpper(escape)
		}
		return string(decoded)
	})
}

// matchesHost matches the hosts by themselves, so that a * in the pattern's host cannot run on into the path.
func matchesHost(pattern, uri string) bool {
	_, afterScheme, _ := strings.Cut(pattern, "://")
	host, _, hasPath := strings.Cut(afterScheme, "/")
	_, given, _ := strings.Cut(uri, "://")
	return !hasPath || Match(host, before(given, `/\?#`))
}

// matchesWithout matches a URI as a server that ignores its query or fragment sees it.
// The pattern may be cut at a query or fragment of its own.
func matchesWithout(marks, pattern, uri string) bool {
	base := before(uri, marks)
	for i, r := range pattern {
		if strings.ContainsRune(marks, r) && Match(pattern[:i], base) {
			return true
		}
	}
	return Match(pattern, base)
}

// before returns the text up to the first of the marks, or all of it.
func before(text, marks string) string {
	if i := strings.IndexAny(text, marks); i >= 0 {
		return text[:i]
	}
	return text
}

// mayTraverse reports whether a URI, decoded any number of times, could name a parent folder or an absolute path.
// A control character counts too, since parsers drop those or stop at them.
func mayTraverse(uri string) bool {
	for range maxDecodings {
		plain := strings.ReplaceAll(norm.NFKC.String(uri), `\`, "/")
		if !utf8.ValidString(uri) || strings.ContainsFunc(plain, unicode.IsControl) || traversal().MatchString(plain) {
			return true
		}
		decoded := unescape(plain, "")
		if decoded == uri {
			return false
		}
		uri = decoded
	}
	return true
}
