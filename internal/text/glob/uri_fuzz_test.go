package glob

import (
	"net/url"
	"path"
	"strings"
	"testing"
)

// A URI that matches a folder's pattern is inside that folder for a server that decodes it and resolves its dots.
func FuzzMatchURI(f *testing.F) {
	for _, rest := range []string{"a/b%20c.txt", "../x", "%2e%2e/x", "a/%252e%252e%255c..", "a?b#c", "．．/x"} {
		f.Add(rest)
	}
	f.Fuzz(func(t *testing.T, rest string) {
		uri := "file://host/docs/" + rest
		u, err := url.Parse(uri)
		if err != nil || !MatchURI("file://host/docs/*", uri) {
			return
		}
		twice, _ := url.PathUnescape(u.Path)
		for _, decoded := range []string{u.Path, twice} {
			resolved := path.Clean(strings.ReplaceAll(decoded, `\`, "/"))
			if decoded != "" && !strings.HasPrefix(resolved+"/", "/docs/") {
				t.Fatalf("it matches, and leads to %q", resolved)
			}
		}
	})
}
