package keys

import (
	"context"
	"crypto/cipher"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/tollbar/tollbar/internal/state/store"
)

// sealingFile holds the key for credentials if the ledger's key is in a device or in KMS, which can only sign.
// It is also that key's name in a Ciphertext.
const sealingFile = "sealing.pem"

// madeSealingFile keeps a replica that lacks the file from making another.
const madeSealingFile store.Single[bool] = "sealing-file"

// Sealer encrypts credentials. Unlike Encrypt, it never leaves them as they are.
type Sealer struct {
	Key  string
	aead cipher.AEAD
}

// Seal encrypts data for one row, so that it cannot be opened as another's.
func (s Sealer) Seal(row string, data []byte) Ciphertext {
	return Ciphertext{s.Key, s.aead.Seal(nil, nil, data, []byte(row))}
}

// Sealer returns the sealer for new data. It may change the state, so it cannot be called in a transaction.
func (r *Ring) Sealer(ctx context.Context) (Sealer, error) {
	k, err := r.Active(ctx, Ledger)
	if err != nil {
		return Sealer{}, err
	}
	name := k.ID
	if !strings.HasPrefix(k.URI, fileScheme+":") {
		name = sealingFile
		if err := r.makeSealingFile(ctx); err != nil {
			return Sealer{}, err
		}
	}
	aead, err := r.sealingCipher(r.Store.View(ctx), name)
	return Sealer{name, aead}, err
}

// Unseal undoes Seal. It needs the same key file, even if that key has been retired.
func (r *Ring) Unseal(state store.Reader, row string, c Ciphertext) ([]byte, error) {
	aead, err := r.sealingCipher(state, c.Key)
	if err != nil {
		return nil, err
	}
	return aead.Open(nil, nil, c.Data, []byte(row))
}

func (r *Ring) sealingCipher(state store.Reader, name string) (cipher.AEAD, error) {
	if name != sealingFile {
		k, err := Find(state, name)
		if err != nil {
			return nil, err
		}
		return r.cipherOf(k)
	}
	signer, err := openFile(r.path(sealingFile))
	if err != nil {
		return nil, fmt.Errorf("the key for users' sign-ins cannot be read: %w; every replica needs the same "+
			"%s, and if it is lost, `openssl genpkey -algorithm ed25519` makes another", err, sealingFile)
	}
	return signer.(local).cipher()
}

func (r *Ring) makeSealingFile(ctx context.Context) error {
	if _, err := os.Stat(r.path(sealingFile)); err == nil {
		return nil
	}
	return r.Store.Update(ctx, store.Synced, func(tx store.Tx) error {
		if made, _, err := madeSealingFile.Get(tx); made || err != nil {
			return err
		}
		if err := generate().save(r.path(sealingFile)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		return madeSealingFile.Put(tx, true)
	})
}

// copySealingFile puts the file, if there is one, into another folder. It fails if that has another.
func (r *Ring) copySealingFile(dir string) error {
	own, err := openFile(r.path(sealingFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	target := filepath.Join(dir, sealingFile)
	there, err := openFile(target)
	if errors.Is(err, fs.ErrNotExist) {
		return own.(local).save(target)
	}
	if err == nil && idOf(there.Public()) != idOf(own.Public()) {
		err = fmt.Errorf("%s is another state's key; choose another folder for the keys", target)
	}
	return err
}
