package keys

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/mod/sumdb/note"

	"github.com/tollbar/tollbar/internal/permits"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/signing"
	"github.com/tollbar/tollbar/internal/state/store"
)

// signTimeout bounds reaching a key and signing with it, retries included.
const signTimeout = 10 * time.Second

// Ring signs with a state's keys. It is safe for concurrent use.
type Ring struct {
	Store   store.Store
	Dir     string                    // of the key files; without one, new keys end with the process
	Home    string                    // the state's own folder, if it has one
	Openers map[string]signing.Opener // by scheme

	signers sync.Map // a key's id to its signing.Signer
}

// Close ends the connections to keys.
func (r *Ring) Close() (err error) {
	for id, signer := range r.signers.Range {
		err = errors.Join(err, signer.(signing.Signer).Close())
		r.signers.Delete(id)
	}
	return err
}

// Active returns the key that signs for an owner. On first use it makes a key
// file. After a revocation it does not, or the revocation would stop nothing.
func (r *Ring) Active(ctx context.Context, owner Owner) (*Key, error) {
	k, err := latest(r.Store.View(ctx), owner)
	if k == nil && err == nil {
		k, err = r.add(ctx, Change{Owner: owner}, func(old *Key) error {
			if old != nil {
				return errRaced
			}
			return nil
		})
		if errors.Is(err, errRaced) {
			k, err = latest(r.Store.View(ctx), owner)
		}
	}
	if err != nil {
		return nil, err
	}
	if k.Status != Active {
		return nil, fmt.Errorf("the key of %v is revoked; `tollbar keys add` gives it a new one", owner)
	}
	return k, nil
}

var errRaced = store.Refusal("another process has made the key")

// CheckFiles fails unless each active key that is a file is here.
func (r *Ring) CheckFiles(ctx context.Context) error {
	all, err := List(r.Store.View(ctx))
	for _, k := range all {
		if k.Status == Active && strings.HasPrefix(k.URI, fileScheme+":") {
			if _, failure := r.signer(ctx, &k); failure != nil {
				err = errors.Join(err, fmt.Errorf("the key %s of %v is not here: %w", k.ID, k.Owner, failure))
			}
		}
	}
	return err
}

// Test has a key sign.
func (r *Ring) Test(ctx context.Context, k *Key) error {
	_, err := r.signing(ctx, k)(probe)
	return err
}

// Permit signs claims with their agent's key.
func (r *Ring) Permit(ctx context.Context, claims *permits.Claims) (string, error) {
	k, err := r.Active(ctx, Owner{Agent: claims.Agent})
	if err != nil {
		return "", err
	}
	return permits.Sign(claims, k.ForPermits(), r.signing(ctx, k))
}

// Checkpoint returns a checkpoint of all records, and signs one only if it must.
func (r *Ring) Checkpoint(ctx context.Context) (c ledger.Checkpoint, err error) {
	// The size comes first, so that it never includes the record which retires the key.
	size, err := r.Store.View(ctx).LastRecord()
	if err != nil {
		return c, err
	}
	k, err := r.Active(ctx, Ledger)
	if err != nil {
		return c, err
	}
	size = max(size, k.Record)
	if k.Awaits != nil {
		_ = r.handOver(ctx, k, size) // the next checkpoint tries again, and this one need not wait for that
	}
	return r.checkpointWith(ctx, size, k)
}

func (r *Ring) checkpointWith(ctx context.Context, size int64, keys ...*Key) (ledger.Checkpoint, error) {
	var signers []note.Signer
	for _, k := range keys {
		signers = append(signers, ledger.Signer{NoteKey: k.ForCheckpoints(), With: r.signing(ctx, k)})
	}
	return ledger.Sign(ctx, r.Store, size, signers...)
}

// Archiver returns what writes the state's archives, with the ledger's key.
func (r *Ring) Archiver(ctx context.Context) (a ledger.Archiver, err error) {
	k, err := r.Active(ctx, Ledger)
	if err != nil {
		return a, err
	}
	a = ledger.Archiver{
		Store: r.Store, Home: r.Home, Signer: ledger.Signer{NoteKey: k.ForCheckpoints(), With: r.signing(ctx, k)},
	}
	a.Keys, err = NoteKeys(r.Store.View(ctx))
	return a, err
}

// Verifier returns a verifier of the state. Without trusted keys, it takes the state's own.
func (r *Ring) Verifier(
	ctx context.Context, trusted []ledger.NoteKey, kept []ledger.Checkpoint,
) (_ *ledger.Verifier, err error) {
	if trusted == nil {
		trusted, err = NoteKeys(r.Store.View(ctx))
	}
	v := ledger.NewVerifier(trusted, kept)
	v.Home = r.Home
	return v, err
}

// signing returns a function that gives only signatures which the registered key verifies.
func (r *Ring) signing(ctx context.Context, k *Key) func([]byte) ([]byte, error) {
	return func(message []byte) (signature []byte, err error) {
		ctx, cancel := context.WithTimeout(ctx, signTimeout)
		defer cancel()
		signer, err := r.signer(ctx, k)
		if err == nil {
			signature, err = signer.Sign(ctx, message)
		}
		if err == nil && !signing.Verify(k.public(), message, signature) {
			err = errors.New("its signature does not verify")
		}
		if err != nil {
			return nil, fmt.Errorf("the key %s of %v cannot sign: %w", k.ID, k.Owner, err)
		}
		return signature, nil
	}
}

func (r *Ring) signer(ctx context.Context, k *Key) (signing.Signer, error) {
	if signer, ok := r.signers.Load(k.ID); ok {
		return signer.(signing.Signer), nil
	}
	signer, err := r.open(ctx, k.URI, false)
	if err != nil {
		return nil, err
	}
	if idOf(signer.Public()) != k.ID {
		return nil, errors.Join(fmt.Errorf("another key is now at %s", k.URI), signer.Close())
	}
	if first, raced := r.signers.LoadOrStore(k.ID, signer); raced {
		return first.(signing.Signer), signer.Close()
	}
	return signer, nil
}

func (r *Ring) open(ctx context.Context, uri string, generate bool) (signer signing.Signer, err error) {
	switch scheme, path, _ := strings.Cut(uri, ":"); {
	case scheme == fileScheme:
		signer, err = openFile(r.path(path))
	case r.Openers[scheme] != nil:
		signer, err = r.Openers[scheme](ctx, uri, generate)
	case scheme == "pkcs11" || scheme == "gcpkms":
		err = fmt.Errorf("%[1]s keys are not enabled in this program; pass %[1]s.Enable() to tollbar.Open", scheme)
	default:
		err = errors.New("a key's URI starts with file:, pkcs11: or gcpkms://")
	}
	if err != nil {
		return nil, err
	}
	if err := signing.Check(signer.Public()); err != nil {
		return nil, errors.Join(err, signer.Close())
	}
	return signer, nil
}

// path finds a key file. Our own are named without their folder, so that a state can move.
func (r *Ring) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(r.Dir, name)
}
