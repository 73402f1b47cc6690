package screen

import (
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/tollbar/tollbar/internal/check/address"
	"github.com/tollbar/tollbar/internal/glob"
)

// Links says which hosts a text may point to. Each covers its subdomains, and may be a glob.
type Links struct{ Allow, Block []string }

func covers(hosts []string, host string) bool {
	return slices.ContainsFunc(hosts, func(pattern string) bool {
		return glob.Match(pattern, host) || glob.Match("*."+pattern, host)
	})
}

// blocks reads a host as a browser does too, which takes wide and styled letters for plain ones.
func (l Links) blocks(host string) bool {
	return l.Block != nil && (covers(l.Block, host) || covers(l.Block, strings.ToLower(norm.NFKC.String(host))))
}

func (l Links) find(text string) (found []finding) {
	images := images{text: text, hasImage: strings.Contains(text, "![")}
	for _, span := range address.FindURLs(text) {
		written := text[span.Start:span.End]
		u, err := address.ParseURL(written)
		isFile := address.Lower(written) == u.Host && !strings.HasSuffix(text[:span.Start], "//") && address.IsFileName(u.Host)
		switch {
		case err != nil && (l.Allow != nil || l.Block != nil || images.fetch(span.Start)), l.blocks(u.Host):
		case covers(l.Allow, u.Host), isFile:
			continue
		case l.Allow != nil:
		// A client fetches an image unasked, so its URL can carry data out.
		case (u.Query != "" || longestPart(u.Host+u.Path) >= 24) && images.fetch(span.Start):
		default:
			continue
		}
		found = append(found, finding{span.Start, span.End, URLs})
	}
	return found
}

func longestPart(text string) (longest int) {
	for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '/' || r == '.' }) {
		longest = max(longest, len(part))
	}
	return longest
}
