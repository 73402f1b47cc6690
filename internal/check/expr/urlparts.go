package expr

import (
	"strconv"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/tollbar/tollbar/internal/text/lazy"
)

var (
	// unreservedEscape matches the escape of a letter, a digit or one of -._~, which means that character (RFC 3986,
	// 6.2.2.2).
	unreservedEscape = lazy.Regexp(`(?i)%(?:[46][1-9a-f]|[57][0-9a]|3[0-9]|2[de]|5f|7e)`)
	// dotSegment matches . or .. between any marks that some server takes for the ends of a segment.
	dotSegment = lazy.Regexp(`(?i)(?:/|%2f|%5c)\.\.?(?:$|[/;]|%2f|%5c)`)
)

func decodeUnreserved(path string) string {
	return unreservedEscape().ReplaceAllStringFunc(path, func(escape string) string {
		code, _ := strconv.ParseUint(escape[1:], 16, 8) // the pattern allows only hexadecimal digits
		return string(rune(code))
	})
}

// unclearURL is the parts of a URL whose path has a dot segment. Clients and servers differ on where
// that leads, so reading the path is an error. The other parts can still be read.
type unclearURL struct{ object }

func (u unclearURL) find(part string) ref.Val {
	if part == "path" {
		return types.NewErr("the URL's path has a . or .. segment; write it without one")
	}
	return u.object.find(part)
}
