package permits

import (
	"crypto"
	"crypto/ed25519"
	"encoding/asn1"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"strings"

	"github.com/go-jose/go-jose/v4"

	"github.com/tollbar/tollbar/internal/state/signing"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// Sizes are the limits for reading a permit. They admit whatever a policy's own limits can let into one.
var Sizes = strictjson.Options{Bytes: 1 << 30, Depth: 1010, Digits: 100_000, Exponent: 100_000}

// Key is an agent's public key.
type Key struct {
	ID     string
	Agent  string
	Public crypto.PublicKey
}

// Algorithm returns the name that JWS has for a kind of key.
func Algorithm(public crypto.PublicKey) string {
	if _, ok := public.(ed25519.PublicKey); ok {
		return string(jose.EdDSA)
	}
	return string(jose.ES256)
}

func (k Key) jwk() *jose.JSONWebKey {
	return &jose.JSONWebKey{Key: k.Public, KeyID: k.ID, Algorithm: Algorithm(k.Public), Use: "sig"}
}

// Sign returns a permit. The function signs as a signing.Signer does.
func Sign(claims *Claims, key Key, sign func(message []byte) ([]byte, error)) (string, error) {
	payload, err := strictjson.Marshal(claims)
	if err != nil {
		return "", err
	}
	signingKey := jose.SigningKey{Algorithm: jose.SignatureAlgorithm(Algorithm(key.Public)), Key: opaque{key, sign}}
	signer, err := jose.NewSigner(signingKey, new(jose.SignerOptions).WithType("JWT"))
	if err != nil {
		return "", err
	}
	signed, err := signer.Sign(payload)
	if err != nil {
		return "", err
	}
	return signed.CompactSerialize()
}

// opaque is a jose.OpaqueSigner.
type opaque struct {
	key  Key
	sign func([]byte) ([]byte, error)
}

func (o opaque) Public() *jose.JSONWebKey { return o.key.jwk() }

func (o opaque) Algs() []jose.SignatureAlgorithm {
	return []jose.SignatureAlgorithm{jose.EdDSA, jose.ES256}
}

func (o opaque) SignPayload(payload []byte, algorithm jose.SignatureAlgorithm) ([]byte, error) {
	signature, err := o.sign(payload)
	if err != nil || algorithm == jose.EdDSA {
		return signature, err
	}
	var pair struct{ R, S *big.Int }
	if _, err := asn1.Unmarshal(signature, &pair); err != nil {
		return nil, err
	}
	return append(pair.R.FillBytes(make([]byte, 32)), pair.S.FillBytes(make([]byte, 32))...), nil
}

// Keys is a set of keys, by id.
type Keys map[string]Key

// JWKS writes a key set. Each key has the member "agent", for whom alone it signs.
func JWKS(keys []Key) (json.RawMessage, error) {
	var items []json.RawMessage
	for _, key := range keys {
		encoded, err := key.jwk().MarshalJSON()
		if err != nil {
			return nil, err
		}
		members, err := Sizes.Object(encoded)
		if err != nil {
			return nil, err
		}
		items = append(items, members.With("agent", strictjson.Encode(key.Agent)).JSON())
	}
	return strictjson.Object{{Name: "keys", Value: strictjson.Join(items)}}.JSON(), nil
}

// ParseJWKS reads what JWKS writes.
func ParseJWKS(data []byte) (Keys, error) {
	var set struct{ Keys []json.RawMessage }
	if json.Unmarshal(data, &set) != nil || set.Keys == nil {
		return nil, errors.New("this is not a key set; `tollbar keys jwks` prints one")
	}
	keys := Keys{}
	for i, raw := range set.Keys {
		var jwk jose.JSONWebKey
		var owner struct{ Agent *string }
		if jwk.UnmarshalJSON(raw) != nil || signing.Check(jwk.Key) != nil || json.Unmarshal(raw, &owner) != nil ||
			owner.Agent == nil {
			return nil, fmt.Errorf("key %d of the set is not an agent's public key; `tollbar keys jwks` prints those",
				i+1)
		}
		keys[jwk.KeyID] = Key{jwk.KeyID, *owner.Agent, jwk.Key}
	}
	return keys, nil
}

var errNotPermit = errors.New("it is not a permit")

// Open returns a permit's claims if its agent's key signed them. It does not look at the time.
func (keys Keys) Open(token string) (*Claims, error) {
	if token == "" {
		return nil, errors.New("there is none")
	}
	signed, err := jose.ParseSignedCompact(token, opaque{}.Algs())
	if err != nil || !isCanonical(token) {
		return nil, errNotPermit
	}
	keyID := signed.Signatures[0].Protected.KeyID
	key, ok := keys[keyID]
	if !ok {
		return nil, fmt.Errorf("its key %.40q is unknown or revoked", keyID)
	}
	payload, err := signed.Verify(key.Public)
	if err != nil {
		return nil, errors.New("its signature is wrong")
	}
	claims, err := decode(payload)
	if err == nil && claims.Agent != key.Agent {
		return nil, fmt.Errorf("it names the agent %.60q, and is signed with the key of %q", claims.Agent, key.Agent)
	}
	return claims, err
}

// isCanonical reports whether a token is in strict base64, and not another spelling of the same bytes.
func isCanonical(token string) bool {
	for part := range strings.SplitSeq(token, ".") {
		if _, err := base64.RawURLEncoding.Strict().DecodeString(part); err != nil {
			return false
		}
	}
	return !strings.ContainsAny(token, "\r\n")
}

func decode(payload []byte) (*Claims, error) {
	claims := new(Claims)
	if _, err := Sizes.Object(payload); err != nil || strictjson.Unmarshal(payload, claims) != nil ||
		claims.Issuer != Issuer || claims.ID == "" {
		return nil, errNotPermit
	}
	return claims, nil
}

// UncheckedID returns the id that a token claims, or "".
func UncheckedID(token string) string {
	signed, err := jose.ParseSignedCompact(token, opaque{}.Algs())
	if err != nil {
		return ""
	}
	if claims, err := decode(signed.UnsafePayloadWithoutVerification()); err == nil {
		return claims.ID
	}
	return ""
}
