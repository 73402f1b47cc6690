package origin

import (
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"
)

// A list of addresses hides none of them, and a link has the site that package url finds in it.
func FuzzValues(f *testing.F) {
	f.Add("Ann <a@x.example>, b@x.example")
	f.Add(`"c@y.example, d" <a@x.example>; `)
	f.Add("https://www.a.example:443/x?y=https://b.example")
	f.Add("https://a.example@b.example")
	f.Fuzz(func(t *testing.T, text string) {
		if values := splitAddresses(text); strings.Count(strings.Join(values, " "), "@") != strings.Count(text, "@") {
			t.Fatalf("its addresses are %q", values)
		}
		u, err := url.Parse(text)
		site, _, _ := strings.Cut(strings.TrimPrefix(SiteKey(text), sitePrefix), " ")
		if err == nil && u.Scheme == "https" && site == "a.example" {
			host := strings.TrimPrefix(strings.TrimSuffix(strings.ToLower(u.Hostname()), "."), "www.")
			if host != site && host != "" && len(host) == utf8.RuneCountInString(host) {
				t.Fatalf("its site is %q, and its host %q", site, host)
			}
		}
	})
}
