package gcpkms

import (
	"net"
	"net/url"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"google.golang.org/api/option"
)

// A URI that is accepted names one version of a key. It asks for the default credentials in so many words, or else
// goes without any, and then only to this machine.
func FuzzURI(f *testing.F) {
	const key = "gcpkms://projects/p/locations/l/keyRings/r/cryptoKeys/k/cryptoKeyVersions/1"
	for _, rest := range []string{
		"", "/2?credentials=default", "?credentials=default", "?credentials=default&endpoint=kms.example:443",
		"?endpoint=127.0.0.1:9", "?endpoint=[::1]:9", "?endpoint=127.0.0.1.example:9", "?endpoint=192.0.2.1:9",
		"?credentials=&credentials=default", "?credentials=key.json", "?credentials=default&other=1",
	} {
		f.Add(key + rest)
	}
	f.Fuzz(func(t *testing.T, uri string) {
		path, rest, _ := strings.Cut(uri, "?")
		query, _ := url.ParseQuery(rest)
		if filepath.IsAbs(query.Get("credentials")) {
			return // that would read a file of this machine
		}
		name, options, err := parse(uri)
		if err != nil {
			return
		}
		parts := strings.Split(name, "/")
		if "gcpkms://"+name != path || len(parts) != 10 || slices.Contains(parts, "") {
			t.Fatalf("the key is %q", name)
		}
		isAnonymous := slices.ContainsFunc(options, func(o option.ClientOption) bool {
			return reflect.DeepEqual(o, option.WithoutAuthentication())
		})
		if isAnonymous == (query.Get("credentials") == "default") {
			t.Fatalf("anonymous: %t", isAnonymous)
		}
		host, _, _ := net.SplitHostPort(query.Get("endpoint"))
		host, _, _ = strings.Cut(host, "%") // its zone
		if isAnonymous && !net.ParseIP(host).IsLoopback() {
			t.Fatalf("it would reach %q without TLS", host)
		}
	})
}
