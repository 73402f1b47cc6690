package pkcs11

import (
	"net/url"
	"strings"
	"testing"
)

// An escaped label is read as it was written, and cannot name another module or PIN.
func FuzzURI(f *testing.F) {
	f.Add("my token", "a;id=1?module-path=/other&%")
	f.Setenv("FUZZ_PIN", "1234")
	f.Fuzz(func(t *testing.T, label, object string) {
		escape := func(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }
		path := "token=" + escape(label) + ";object=" + escape(object)
		got, err := parse("pkcs11:" + path + "?module-path=/m.so&pin-value=${FUZZ_PIN}")
		want := place{module: "/m.so", label: label, object: object, pin: "1234"}
		if (err != nil) != (label == "" || object == "") || err == nil && got != want {
			t.Fatalf("it is read as %+v (%v)", got, err)
		}
	})
}
