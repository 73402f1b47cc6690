package permits

import (
	"bytes"
	"crypto/ed25519"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

func fixedKey(t testing.TB) (Keys, func(*Claims) string) {
	private := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	key := Key{"k", "shop", private.Public()}
	set, err := JWKS([]Key{key})
	testkit.Check(t, err)
	keys, err := ParseJWKS(set)
	testkit.Check(t, err)
	return keys, func(c *Claims) string {
		token, _ := Sign(c, key, func(message []byte) ([]byte, error) { return ed25519.Sign(private, message), nil })
		return token
	}
}

// No text opens but the one that was signed.
func FuzzOpen(f *testing.F) {
	keys, sign := fixedKey(f)
	signed := sign(&Claims{Issuer: Issuer, ID: "p", Agent: "shop", Tool: "pay", Arguments: json.RawMessage(`{"n":1}`)})
	parts := strings.Split(signed, ".")
	for _, seed := range []string{signed, signed + "=", signed + "\n", " " + signed, parts[0] + ".." + parts[2], "eyJhbGciOiJub25lIn0." + parts[1] + "."} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, token string) {
		if _, err := keys.Open(token); (err == nil) != (token == signed) || err == nil && UncheckedID(token) != "p" {
			t.Fatalf("Open: %v", err)
		}
	})
}

// A permit fits the arguments that it was signed for, and no others.
func FuzzArguments(f *testing.F) {
	f.Add("ann", []byte(`{"n":1.50,"s":"<é\u2028>"}`), []byte(`{"s":"<\u00e9\u2028>","n":15e-1}`))
	f.Add("", []byte(`{"n":9007199254740993}`), []byte(`{"n":9007199254740992}`))
	f.Add("\"", []byte(`{"n":[1]}`), []byte(`{"n":["1"]}`))
	keys, sign := fixedKey(f)
	f.Fuzz(func(t *testing.T, user string, signed, given []byte) {
		if _, err := strictjson.Default.Parse(signed); err != nil || !utf8.ValidString(user) {
			return
		}
		claims, err := keys.Open(sign(&Claims{Issuer: Issuer, ID: "p", Agent: "shop", User: user, Arguments: signed}))
		testkit.Check(t, err)
		testkit.Check(t, claims.CheckArguments(signed))
		_, unread := Sizes.Parse(given)
		if err := claims.CheckArguments(given); claims.User != user || (err == nil) != (unread == nil && strictjson.Equal(signed, given)) {
			t.Fatalf("%+v: %v", claims, err)
		}
	})
}

// A column may hold a signed time in any zone and in PostgreSQL's spelling, but no other time.
func FuzzSameInstant(f *testing.F) {
	f.Add(uint32(1_700_000_000), uint32(0), int8(0), int64(1))
	f.Add(uint32(0), uint32(500_000_000), int8(-22), int64(-time.Hour))
	f.Add(uint32(86_399), uint32(10), int8(23), int64(90))
	f.Fuzz(func(t *testing.T, seconds, nanoseconds uint32, quarterHours int8, off int64) {
		signed := time.Unix(int64(seconds), int64(nanoseconds)).UTC()
		zone := time.FixedZone("", int(quarterHours%56)*15*60)
		for _, layout := range []string{time.RFC3339Nano, "2006-01-02 15:04:05.000000000-0700", "2006-01-02 15:04:05.999999999 -0700 MST"} {
			for _, by := range []time.Duration{0, time.Duration(off)} {
				if stored := signed.Add(by).In(zone).Format(layout); Same(signed.Format(time.RFC3339Nano), stored, Typed) != (by == 0) {
					t.Fatalf("%v and %s", signed, stored)
				}
			}
		}
	})
}

// A key set that is read has only public keys, and means the same when it is written and read again.
func FuzzKeySet(f *testing.F) {
	keys, _ := fixedKey(f)
	set, err := JWKS([]Key{keys["k"]})
	testkit.Check(f, err)
	f.Add([]byte(set))
	f.Add(bytes.Replace(set, []byte(`"agent"`), []byte(`"other"`), 1))
	f.Add([]byte(`{"keys":[{"kty":"oct","k":"AAAA","kid":"k","agent":"shop"}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		keys, err := ParseJWKS(data)
		if err != nil {
			return
		}
		for id, key := range keys {
			jwk := key.jwk()
			if !jwk.IsPublic() {
				t.Fatalf("the key %q is not public", id)
			}
			written, err := JWKS([]Key{key})
			testkit.Check(t, err)
			again, err := ParseJWKS(written)
			if err != nil || !reflect.DeepEqual(again[id], key) {
				t.Fatalf("%s is read as %v: %v", written, again, err)
			}
		}
	})
}
