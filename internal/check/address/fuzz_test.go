package address

import (
	"math/big"
	"net/mail"
	"strconv"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

// An address that is accepted is its own normal form, and net/mail sends to no other.
func FuzzEmail(f *testing.F) {
	for _, seed := range []string{" Ann.B+x@Corp.example", `"Lee, Ann" <a@b.example>`, "a@b.example <c@d.example>", "\u212a@é.example", "a@b,c@d", "(x) <a@b>"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		address, domain, err := Email(text)
		if err != nil {
			return
		}
		if again, _, _ := Email(address); again != address || !strings.HasSuffix(address, "@"+domain) || strings.Count(text, "@") != 1 {
			t.Fatalf("it is %q at %q, and then %q", address, domain, again)
		}
		if theirs, err := mail.ParseAddressList(text); err == nil && (len(theirs) != 1 || Lower(theirs[0].Address) != address) {
			t.Fatalf("it is %q to us, and %q to net/mail", address, theirs)
		}
	})
}

// The host of a URL that is accepted is where a browser finds it: up to the first of / \ ? #, and after any @.
func FuzzParseURL(f *testing.F) {
	for _, seed := range []string{
		"HTTPS://Corp.example.:8443/a%2Fb?q=1#f", "corp.example/a:b", "//[::1]:80", `https://a.example\@b.example`, "https://a.example#@b.example",
		"mailto:a@b.example", "a.example?x=://b.example", "http://%61.example", "http://a.example:",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		u, err := ParseURL(text)
		if err != nil {
			return
		}
		authority := strings.TrimLeft(strings.TrimPrefix(Lower(strings.TrimSpace(text)), u.Scheme+"://"), `/\`)
		if end := strings.IndexAny(authority, `/\?#`); end >= 0 {
			authority = authority[:end]
		}
		host := strings.TrimSuffix(strings.TrimSuffix(authority[strings.LastIndex(authority, "@")+1:], ":"+u.Port), ".")
		if !strings.Contains(host, "%") && host != u.Host && host != "["+u.Host+"]" {
			t.Fatalf("the host is %q to us, and %q to a browser", u.Host, host)
		}
	})
}

// The check digits agree with long division.
func FuzzIBAN(f *testing.F) {
	for _, seed := range []string{"de89 3704-0044 0532 0130 00", "GB82WEST12345698765433", "ſE00X", "AA000"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		normal, ok := IBAN(text)
		if !ok {
			return
		}
		digits := ""
		for _, r := range normal[4:] + normal[:4] {
			value, _ := strconv.ParseInt(string(r), 36, 64)
			digits += strconv.FormatInt(value, 10)
		}
		whole, _ := new(big.Int).SetString(digits, 10)
		if again, _ := IBAN(normal); again != normal || ValidIBAN(normal) != (whole.Mod(whole, big.NewInt(97)).Int64() == 1) {
			t.Fatalf("%s leaves %d", normal, whole)
		}
	})
}

// What is found are words of the text, in order, and no text before a link hides it.
func FuzzFindURLs(f *testing.F) {
	for _, seed := range []string{
		"See (https://a.example/x_(y)), www.b.example:80/c. Or ann@c.example!", `![a](h\ttps://a.example) <img src="//b.example/x">`,
		"见https://a.example。main.go 1.2.3.4", "x.https://a.example](//b.example)",
		"](\v", "](\"&#000000000000", "=>&#000000000000",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		const link = "https://last.example/a?b"
		text += " " + link
		last := Span{}
		for _, span := range FindURLs(text) {
			found := text[span.Start:span.End]
			if span.Start < last.End || found == "" || strings.ContainsFunc(found, unicode.IsSpace) || utf8.ValidString(text) && !utf8.ValidString(found) {
				t.Fatalf("found %q at %v, after %v", found, span, last)
			}
			last = span
		}
		if text[last.Start:last.End] != link {
			t.Fatalf("the last link is %q", text[last.Start:last.End])
		}
	})
}
