package expr

import (
	neturl "net/url"
	"strings"
	"testing"
)

// Decoding the unreserved characters of a path changes neither its segments nor what they mean.
func FuzzDecodeUnreserved(f *testing.F) {
	f.Add("/%61%2Fb/%2e%7E%25%34%31")
	f.Fuzz(func(t *testing.T, written string) {
		want, err := neturl.PathUnescape(written)
		if err != nil {
			return
		}
		decoded := decodeUnreserved(written)
		got, err := neturl.PathUnescape(decoded)
		if err != nil || got != want || strings.Count(decoded, "/") != strings.Count(written, "/") {
			t.Fatalf("it is decoded as %q", decoded)
		}
	})
}
