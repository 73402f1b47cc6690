package oauthclient

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/tollbar/tollbar/internal/policy"
)

var errPrivateKey = errors.New("`private_key` must be an RSA, P-256 or Ed25519 key in PEM form that starts with " +
	"BEGIN PRIVATE KEY; `openssl pkey -in FILE` converts one")

// clientAssertion returns the JWT with which a client proves itself to an issuer (RFC 7523).
func clientAssertion(auth *policy.Auth, audience string) (string, error) {
	block, _ := pem.Decode([]byte(auth.PrivateKey))
	if block == nil {
		return "", errPrivateKey
	}
	key, _ := x509.ParsePKCS8PrivateKey(block.Bytes) // a failure gives none of these types
	var algorithm jose.SignatureAlgorithm
	switch key.(type) {
	case *rsa.PrivateKey:
		algorithm = jose.RS256
	case *ecdsa.PrivateKey:
		algorithm = jose.ES256
	case ed25519.PrivateKey:
		algorithm = jose.EdDSA
	default:
		return "", errPrivateKey
	}
	named := jose.JSONWebKey{Key: key, KeyID: auth.KeyID}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: named}, nil)
	if err != nil {
		return "", fmt.Errorf("%w: %w", errPrivateKey, err)
	}
	now := time.Now()
	return jwt.Signed(signer).Claims(jwt.Claims{
		Issuer: auth.ClientID, Subject: auth.ClientID, Audience: jwt.Audience{audience}, ID: rand.Text(),
		IssuedAt: jwt.NewNumericDate(now), Expiry: jwt.NewNumericDate(now.Add(time.Minute)),
	}).Serialize()
}
