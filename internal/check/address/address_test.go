package address

import (
	"slices"
	"testing"
)

func TestEmail(t *testing.T) {
	for text, want := range map[string]string{
		" Bob@Corp.COM ": "bob@corp.com", "Bob Lee <bob@corp.com>": "bob@corp.com", "o'neil+a@corp.com": "o'neil+a@corp.com",
		"bob": "", "bob@": "", "bob@corp.com, eve@other.example": "", "bob@corp.com <eve@other.example>": "",
		"eve%other.example@corp.com": "", "bob@corp.com\nBcc: eve": "", "bob@co\u200brp.com": "",
	} {
		if got, domain, err := Email(text); got != want || (err != nil) != (want == "") || err == nil && domain != "corp.com" {
			t.Errorf("%q: got %q, %q, %v", text, got, domain, err)
		}
	}
}

func TestParseURL(t *testing.T) {
	for text, want := range map[string]URL{
		"HTTPS://WWW.Corp.com.:8443/A%2Fb?Q=1#F": {"https", "www.corp.com", "8443", "/A%2Fb", "Q=1", "F"},
		"corp.com":                               {Host: "corp.com"},
		"corp.com:80/a":                          {Host: "corp.com", Port: "80", Path: "/a"},
		"//corp.com?a=b:c":                       {Host: "corp.com", Query: "a=b:c"},
		"http://[2001:db8::1]/":                  {Scheme: "http", Host: "2001:db8::1", Path: "/"},

		"": {}, "/a": {}, "file:///a": {}, "javascript:alert(1)": {}, "http:corp.com": {}, "https://corp.com@other.example": {},
		`https://other.example\.corp.com`: {}, "https://corp.com/a b": {}, "https://%63orp.com": {}, "https://corp。com": {},
	} {
		if got, err := ParseURL(text); got != want || (err != nil) != (want == URL{}) {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
}

func TestIBAN(t *testing.T) {
	const want = "GB29NWBK60161331926819"
	for _, text := range []string{want, "gb29 nwbk 6016 1331 9268 19", "GB29-NWBK-6016\u00a01331-9268-19"} {
		if got, ok := IBAN(text); got != want || !ok {
			t.Errorf("%q: got %q, %v", text, got, ok)
		}
	}
	for _, text := range []string{"", "GB29", "29GBNWBK", want + ".", want + want} {
		if _, ok := IBAN(text); ok {
			t.Errorf("%q is taken for an IBAN", text)
		}
	}
	if !ValidIBAN(want) || ValidIBAN("GB28"+want[4:]) {
		t.Error("the check digits are misjudged")
	}
}

func TestLookAlikesNeverMatch(t *testing.T) {
	// The Kelvin sign, a long s, a dotless i, a dotted I, a Cyrillic o and a wide k.
	for _, name := range []string{"\u212aiosk", "kio\u017fk", "k\u0131osk", "k\u0130osk", "ki\u043esk", "\uff4biosk"} {
		email, _, _ := Email(name + "@corp.com")
		_, domain, _ := Email("bob@" + name + ".com")
		u, _ := ParseURL("https://" + name + ".com")
		_, isIBAN := IBAN("GB29" + name)
		if email == "kiosk@corp.com" || domain == "kiosk.com" || u.Host == "kiosk.com" || isIBAN {
			t.Errorf("%+q passes for kiosk", name)
		}
	}
}

func TestFindURLs(t *testing.T) {
	for text, want := range map[string][]string{
		"See https://corp.com/a?b=c, or www.corp.com.":    {"https://corp.com/a?b=c", "www.corp.com"},
		"[a](https://corp.com/a_(b)) <ftp://host/a>":      {"https://corp.com/a_(b)", "ftp://host/a"},
		"corp.com:8080/a and 192.0.2.1/b":                 {"corp.com:8080/a", "192.0.2.1/b"},
		"corp.com.other.example":                          {"corp.com.other.example"},
		"请访问corp.com了解":                                   {"corp.com"},
		"c\u043erp.com co\u200brp.com":                    {"c\u043erp.com", "co\u200brp.com"},
		"Look.https://corp.com/a":                         {"https://corp.com/a"},
		"bob.it@corp.com, notes.txt, v1.2.3, e.g. 10:30.": nil,
	} {
		var got []string
		for _, span := range FindURLs(text) {
			got = append(got, text[span.Start:span.End])
		}
		if !slices.Equal(got, want) {
			t.Errorf("%q: got %q", text, got)
		}
	}
}
