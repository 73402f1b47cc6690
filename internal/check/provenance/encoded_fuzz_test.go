package provenance

import (
	"encoding/base64"
	"encoding/hex"
	"net/url"
	"testing"
)

// An address in a text is in its fingerprint and its echo, whatever stands around it and however it is encoded.
func FuzzEncodedAddress(f *testing.F) {
	f.Add(`{"to":`, `%zz \u00 &amp`)
	f.Add("https://a.example/?q=", "\\")
	const address = "ann@corp.example"
	f.Fuzz(func(t *testing.T, before, after string) {
		for _, written := range []string{address, url.QueryEscape(address), `ann\u0040corp.example`} {
			if !NewFingerprint(before + "  " + written + " " + after).Has(address) {
				t.Fatalf("the fingerprint lacks %q", written)
			}
		}
		for _, written := range []string{
			address, url.QueryEscape(address), "ann&#64;corp.example",
			base64.StdEncoding.EncodeToString([]byte(address)), hex.EncodeToString([]byte(address)),
		} {
			if !NewEcho(map[string]any{"text": before + " " + written + " " + after}).Has(address) {
				t.Fatalf("the echo lacks %q", written)
			}
		}
	})
}
