package provenance

import (
	"encoding/base64"
	"encoding/hex"
	"html"
	"index/suffixarray"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/tollbar/tollbar/internal/check/address"
	"github.com/tollbar/tollbar/internal/text/lazy"
)

// Echo tells whether a value could have been made from some arguments.
type Echo struct {
	letters strings.Builder
	scans   int
	index   *suffixarray.Index // of letters
	words   map[string]bool
	links   map[string][]string // those in the arguments, by host
}

// NewEcho indexes a call's arguments. Their names count too, unless they are plain ones such as a schema has.
func NewEcho(arguments map[string]any) *Echo {
	e := &Echo{words: map[string]bool{}, links: map[string][]string{}}
	for name, argument := range arguments {
		if strings.ContainsFunc(name, isNotName) {
			e.add(name)
		}
		Leaves(argument, "", func(_, text string) {
			e.add(text)
			for _, decoded := range Decodings(text) {
				e.add(decoded)
			}
		})
	}
	return e
}

var (
	// Each escape is decoded alone, or one stray % would hide the rest.
	escaped = lazy.Regexp(`(?:%|\\x|\\u00)[0-9A-Fa-f]{2}`)
	encoded = lazy.Regexp(`[A-Za-z0-9+/_-]{8,}`)
	urlSafe = strings.NewReplacer("-", "+", "_", "/")
)

// Unescape undoes the escapes of URLs and programming languages in a text, and its HTML entities.
func Unescape(text string) string {
	if strings.Contains(text, "%") || strings.Contains(text, `\x`) || strings.Contains(text, `\u00`) {
		text = escaped().ReplaceAllStringFunc(text, unescape)
	}
	return html.UnescapeString(text)
}

// Decodings returns what a tool could make of a text by undoing its escapes, entities, hex or base64.
func Decodings(text string) (all []string) {
	if plain := Unescape(text); plain != text {
		all, text = append(all, plain), plain
	}
	for _, run := range encoded().FindAllString(text, -1) {
		// Each decoder returns what it read before an error, and that is what a lenient tool would use.
		fromHex, _ := hex.DecodeString(strings.TrimPrefix(run, "0x"))
		fromBase64, _ := base64.RawStdEncoding.DecodeString(urlSafe.Replace(run))
		for _, decoded := range [][]byte{fromHex, fromBase64} {
			if len(decoded) >= 4 && utf8.Valid(decoded) {
				all = append(all, string(decoded))
			}
		}
	}
	return all
}

func unescape(escape string) string {
	decoded, _ := hex.DecodeString(escape[len(escape)-2:]) // the pattern has checked it
	return string(decoded)
}

func (e *Echo) add(argument string) {
	e.letters.WriteString(lettersOf(argument) + " ")
	e.words[lettersOf(withoutScheme(Normal(argument)))] = true
	for word := range Words(argument) {
		e.words[lettersOf(word)] = true
		e.words[lettersOf(withoutScheme(word))] = true
	}
	// A short id may be one part of a path or a query. Hyphens, dots and colons part dates, amounts and times.
	for part := range strings.FieldsFuncSeq(argument,
		func(r rune) bool { return strings.ContainsRune(`/\?&=#_+[]{}'`, r) }) {
		e.words[lettersOf(part)] = true
	}
	for _, span := range address.FindURLsAndFiles(argument) {
		link := argument[span.Start:span.End]
		if u, err := address.ParseURL(link); err == nil {
			host := strings.TrimPrefix(u.Host, "www.")
			e.links[host] = append(e.links[host], link)
		}
	}
}

func withoutScheme(normal string) string {
	if strings.HasPrefix(normal, plainHTTP+"//") {
		return normal[len(plainHTTP):]
	}
	return normal
}

// Has reports whether a value could have been made from the arguments. It errs toward yes, since a tool may change a
// value's case or punctuation, take it out of a longer text, or join a name and a domain.
func (e *Echo) Has(value string) bool { return e.HasNormal(Normal(value)) }

// HasNormal is Has for a value in its normal form.
func (e *Echo) HasNormal(normal string) bool {
	if e.letters.Len() == 0 {
		return false
	}
	normal = withoutScheme(normal)
	name, domain, isAddress := strings.Cut(normal, "@")
	return e.has(normal) || isAddress && e.has(name) && e.has(domain)
}

// HasHost reports whether a value is a URL on or under a host that the arguments name, in no link that is trusted.
func (e *Echo) HasHost(value string, isTrusted func(link string) bool) bool {
	if len(e.links) == 0 {
		return false
	}
	u, err := address.ParseURL(value)
	if err != nil {
		return false
	}
	for host := u.Host; host != ""; _, host, _ = strings.Cut(host, ".") {
		if links := e.links[host]; links != nil {
			const mostAsked = 8
			return !slices.ContainsFunc(links[:min(len(links), mostAsked)], isTrusted)
		}
	}
	return false
}

func (e *Echo) has(text string) bool {
	letters := lettersOf(text)
	return e.words[letters] || len(letters) >= 5 && e.contains(letters)
}

// maxScans is how often the letters are searched before they are indexed, so that many values take linear time.
const maxScans = 64

func (e *Echo) contains(letters string) bool {
	e.scans++
	if e.scans <= maxScans {
		return strings.Contains(e.letters.String(), letters)
	}
	if e.index == nil {
		e.index = suffixarray.New([]byte(e.letters.String()))
	}
	return len(e.index.Lookup([]byte(letters), 1)) > 0
}

func lettersOf(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, norm.NFKD.String(text))
}
