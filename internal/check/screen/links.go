package screen

import (
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/address"
	"github.com/tollbar/tollbar/internal/glob"
)

// Links says which hosts a text may point to. Each covers its subdomains, and may be a glob.
type Links struct{ Allow, Block []string }

// These end more names of files than of hosts.
var fileEndings = []string{".md", ".py", ".sh", ".rs", ".pl", ".so", ".cc", ".zip", ".mov", ".java"}

var beforeImage = lazy(`(?is)(?:!\[.*\]\(\s*<?|<(?:img|source|image|video|iframe)\b[^>]*)(?://)?$`)

func covers(hosts []string, host string) bool {
	return slices.ContainsFunc(hosts, func(pattern string) bool {
		return glob.Match(pattern, host) || glob.Match("*."+pattern, host)
	})
}

func (l Links) find(text string) (found []finding) {
	last, hasImage := 0, strings.Contains(text, "![")
	for _, span := range address.FindURLs(text) {
		written, before := text[span.Start:span.End], text[max(last, span.Start-500):span.Start]
		last = span.End
		u, err := address.ParseURL(written)
		isFile := written == u.Host && !strings.HasSuffix(before, "//") && slices.ContainsFunc(fileEndings, func(end string) bool { return strings.HasSuffix(u.Host, end) })
		isImage := func() bool {
			return beforeImage().MatchString(before) || hasImage && strings.HasSuffix(strings.TrimRight(before, " <"), "]:")
		}
		switch {
		case err != nil && (l.Allow != nil || l.Block != nil || isImage()), covers(l.Block, u.Host):
		case covers(l.Allow, u.Host), isFile:
			continue
		case l.Allow != nil:
		// A client fetches an image unasked, so its URL can carry data out.
		case (u.Query != "" || longestPart(u.Host+u.Path) >= 24) && isImage():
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
