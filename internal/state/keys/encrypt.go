package keys

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"strings"

	"github.com/tollbar/tollbar/internal/state/store"
)

// Ciphertext is data that the state holds for a short time, and that a copy of the database alone should not show.
type Ciphertext struct {
	Key  string `json:"key,omitempty"` // the id of the key that it is encrypted under, or "" if it is not encrypted
	Data []byte `json:"data"`
}

// Encrypt encrypts data under a key that is derived from the ledger's key file, which every replica has.
// If the ledger's key is in a device or in KMS, the replicas share no secret, and the data stays as it is.
func (r *Ring) Encrypt(state store.Reader, data []byte) (Ciphertext, error) {
	k, err := latest(state, Ledger)
	if err != nil || k == nil || !strings.HasPrefix(k.URI, fileScheme+":") {
		return Ciphertext{Data: data}, err
	}
	aead, err := r.cipherOf(k)
	if err != nil {
		return Ciphertext{}, err
	}
	return Ciphertext{k.ID, aead.Seal(nil, nil, data, nil)}, nil
}

// Decrypt undoes Encrypt. It needs the same key file, even if that key has been retired.
func (r *Ring) Decrypt(state store.Reader, c Ciphertext) ([]byte, error) {
	if c.Key == "" {
		return c.Data, nil
	}
	k, err := Find(state, c.Key)
	if err != nil {
		return nil, err
	}
	aead, err := r.cipherOf(k)
	if err != nil {
		return nil, err
	}
	return aead.Open(nil, nil, c.Data, nil)
}

func (r *Ring) cipherOf(k *Key) (cipher.AEAD, error) {
	signer, err := r.signer(context.Background(), k) // reading a file needs no deadline
	if err != nil {
		return nil, err
	}
	file, isFile := signer.(local)
	if !isFile {
		return nil, errors.New("the key is not in a file")
	}
	return file.cipher()
}

// cipher derives the cipher for a state's data from a key file.
func (l local) cipher() (cipher.AEAD, error) {
	private, err := x509.MarshalPKCS8PrivateKey(l.key)
	if err != nil {
		return nil, err
	}
	derived, err := hkdf.Key(sha256.New, private, nil, "tollbar state encryption", 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(derived)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}
