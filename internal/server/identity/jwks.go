package identity

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
)

const (
	keysFresh = 5 * time.Minute // after this, a key that the issuer has dropped is dropped here
	keysStale = time.Hour       // until this, they outlast an outage of the issuer
	// refetchPause keeps tokens with made-up key ids from flooding the issuer.
	refetchPause = time.Second
	maxWaiting   = 32
)

// keyLookup is an oidc.KeySet for one token. The library's own never drops a
// key, and does not tell an outage from a bad signature.
type keyLookup struct {
	*OIDC
	outage error
}

func (l *keyLookup) VerifySignature(ctx context.Context, token string) ([]byte, error) {
	signed, err := jose.ParseSignedCompact(token, Algorithms)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	keys := l.current()
	if age := began.Sub(keys.fetched); age < keysStale {
		if age > keysFresh && began.Sub(keys.tried) > refetchPause && l.fetching.TryLock() {
			go l.refresh(keys.tried)
		}
		if payload := keys.verify(signed); payload != nil {
			return payload, nil
		}
	}
	// Tokens that wait here share the next fetch, so a new key is never refused for coming too soon.
	waiting := l.waiting.Add(1)
	defer l.waiting.Add(-1)
	if waiting > maxWaiting {
		l.outage = errors.New("too many tokens wait for them")
		return nil, l.outage
	}
	l.fetching.Lock()
	keys = l.refresh(began)
	if keys.failure != nil {
		l.outage = keys.failure
		return nil, keys.failure
	}
	if payload := keys.verify(signed); payload != nil {
		return payload, ctx.Err()
	}
	return nil, errors.New("no key of the issuer has signed it")
}

type issuerKeys struct {
	set            []jose.JSONWebKey
	fetched, tried time.Time
	failure        error
}

func (k *issuerKeys) verify(signed *jose.JSONWebSignature) []byte {
	for _, key := range k.set {
		if id := signed.Signatures[0].Header.KeyID; id == "" || id == key.KeyID {
			if payload, err := signed.Verify(key); err == nil {
				return payload
			}
		}
	}
	return nil
}

func (o *OIDC) current() *issuerKeys {
	if keys := o.keys.Load(); keys != nil {
		return keys
	}
	return new(issuerKeys)
}

// refresh fetches the keys, unless a try has ended since a moment. It releases o.fetching.
func (o *OIDC) refresh(since time.Time) *issuerKeys {
	defer o.fetching.Unlock()
	keys := *o.current()
	if keys.tried.After(since) {
		return &keys
	}
	time.Sleep(time.Until(keys.tried.Add(refetchPause)))
	set, err := o.fetch()
	keys.tried, keys.failure = time.Now(), err
	if err == nil {
		keys.set, keys.fetched = set, keys.tried
	}
	o.keys.Store(&keys)
	return &keys
}

// Endpoints are an issuer's URLs.
type Endpoints struct {
	Issuer    string `json:"issuer"`
	JWKS      string `json:"jwks_uri"`
	Authorize string `json:"authorization_endpoint"`
	Token     string `json:"token_endpoint"`
}

func (o *OIDC) discover() (e Endpoints, err error) {
	err = getJSON(strings.TrimSuffix(o.Issuer, "/")+"/.well-known/openid-configuration", &e)
	if err == nil && e.Issuer != o.Issuer {
		err = fmt.Errorf("it calls itself %.100q; give exactly that as --oidc-issuer", e.Issuer)
	}
	return e, err
}

// SignInEndpoints asks the issuer where people sign in.
func (o *OIDC) SignInEndpoints() (Endpoints, error) {
	e, err := o.discover()
	return e, cmp.Or(err, checkSecure(e.Authorize), checkSecure(e.Token))
}

func (o *OIDC) fetch() (set []jose.JSONWebKey, err error) {
	discovered, err := o.discover()
	if err != nil {
		return nil, err
	}
	var published struct{ Keys []json.RawMessage }
	if err := getJSON(discovered.JWKS, &published); err != nil {
		return nil, err
	}
	for _, raw := range published.Keys {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(raw) == nil && key.IsPublic() && key.Use != "enc" { // one of a new kind spoils no other
			set = append(set, key)
		}
	}
	return set, nil
}

var client = http.Client{
	Timeout: 5 * time.Second, CheckRedirect: func(r *http.Request, _ []*http.Request) error {
		return checkSecure(r.URL.String())
	},
}

func getJSON(address string, value any) error {
	if err := checkSecure(address); err != nil {
		return err
	}
	response, err := client.Get(address)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %d", address, response.StatusCode)
	}
	return json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(value)
}
