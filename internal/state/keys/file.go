package keys

import (
	"context"
	"crypto"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/tollbar/tollbar/internal/state/signing"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/textfile"
)

const fileScheme = "file"

// local is a key in this process's memory.
type local struct{ key crypto.Signer }

func (l local) Public() crypto.PublicKey { return l.key.Public() }
func (local) Close() error               { return nil }

func (l local) Sign(_ context.Context, message []byte) ([]byte, error) {
	return signing.SignWith(l.key, message)
}

func generate() local {
	_, key, _ := ed25519.GenerateKey(nil) // the system's random source never fails
	return local{key}
}

// save has the key on disk before the state can name it.
func (l local) save(path string) error {
	der, err := x509.MarshalPKCS8PrivateKey(l.key)
	if err != nil {
		return err
	}
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(pem.Encode(f, &pem.Block{Type: "PRIVATE KEY", Bytes: der}), f.Sync(), f.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return store.SyncFolder(dir)
}

func openFile(path string) (signing.Signer, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); err == nil && info.Mode().Perm()&0o007 != 0 && runtime.GOOS != "windows" {
		return nil, fmt.Errorf("every user has access to %s; run chmod 600 on it", path)
	}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		var key any
		if key, err = x509.ParsePKCS8PrivateKey(block.Bytes); err != nil {
			key, err = x509.ParseECPrivateKey(block.Bytes)
		}
		if signer, ok := key.(crypto.Signer); ok && err == nil {
			return local{signer}, nil
		}
	}
	return nil, fmt.Errorf("%s has no private key in PEM form without a passphrase; "+
		"`openssl genpkey -algorithm ed25519` makes one", path)
}

// OwnFile returns the name of the key's file in the state's folder of keys, if that is where it is.
func (k *Key) OwnFile() (name string, isOwn bool) {
	name, isFile := strings.CutPrefix(k.URI, fileScheme+":")
	return name, isFile && !filepath.IsAbs(name)
}

// CopyFiles puts the state's own key files into another folder.
func (r *Ring) CopyFiles(ctx context.Context, dir string) error {
	all, err := List(r.Store.View(ctx))
	for _, k := range all {
		name, isOwn := k.OwnFile()
		if !isOwn {
			continue
		}
		if _, missing := os.Stat(filepath.Join(dir, name)); missing == nil {
			continue
		}
		if signer, failure := openFile(r.path(name)); failure == nil {
			err = errors.Join(err, signer.(local).save(filepath.Join(dir, name)))
		} else if k.Status == Active {
			err = errors.Join(err, failure)
		}
	}
	return errors.Join(err, r.copySealingFile(dir))
}
