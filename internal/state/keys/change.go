package keys

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/tollbar/tollbar/internal/permits"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/signing"
	"github.com/tollbar/tollbar/internal/state/store"
)

// probe is neither a checkpoint nor a permit, so its signature means nothing.
var probe = []byte("tollbar: a test of this key")

// Change asks for a new key.
type Change struct {
	Owner    Owner
	URI      string // without one, a new key file
	Generate bool   // make the key at the URI
	OldLost  bool   // replace the ledger's key although it cannot hand over
	Operator string
}

// Add gives a key to an owner that has no active one.
func (r *Ring) Add(ctx context.Context, c Change) (*Key, error) {
	return r.add(ctx, c, func(old *Key) error {
		if old != nil && old.Status == Active {
			return store.Refusal(fmt.Sprintf("%v has the key %s; `tollbar keys rotate` replaces it", c.Owner, old.ID))
		}
		return nil
	})
}

// Rotate replaces an owner's key, and returns the old one too.
func (r *Ring) Rotate(ctx context.Context, c Change) (added, replaced *Key, err error) {
	if old, _ := latest(r.Store.View(ctx), c.Owner); old != nil && old.Ledger && !c.OldLost {
		if err := r.Test(ctx, old); err != nil {
			return nil, nil, fmt.Errorf("%w\nit must sign the hand-over; if it is gone for good, add --old-key-lost",
				err)
		}
	}
	added, err = r.add(ctx, c, func(old *Key) error {
		replaced = old
		if old == nil {
			return store.Refusal(fmt.Sprintf("%v has no key; name the owner with --agent or --ledger, "+
				"as in `tollbar keys list`", c.Owner))
		}
		if c.URI == "" && !strings.HasPrefix(old.URI, fileScheme+":") {
			return store.Refusal(fmt.Sprintf("the key of %v is not in a file, so say with --uri where the new one is",
				c.Owner))
		}
		return nil
	})
	return added, replaced, err
}

// handOver has the ledger's old keys sign the record of its new one, so that
// whoever trusts one of them can follow.
func (r *Ring) handOver(ctx context.Context, k *Key, size int64) error {
	signers := []*Key{k}
	for _, id := range k.Awaits {
		old, err := Find(r.Store.View(ctx), id)
		if err != nil {
			return err
		}
		signers = append(signers, old)
	}
	if _, err := r.checkpointWith(ctx, size, signers...); err != nil {
		return err
	}
	return r.Store.Update(ctx, store.Synced, func(tx store.Tx) error {
		now, err := Find(tx, k.ID)
		now.Awaits = nil
		if err != nil {
			return err
		}
		return registered.Put(tx, "", k.ID, *now)
	})
}

// add registers a key, if accept agrees once it has seen the owner's latest.
func (r *Ring) add(ctx context.Context, c Change, accept func(old *Key) error) (*Key, error) {
	// Asked first as well, so that a refusal leaves no new key in a device.
	if old, err := latest(r.Store.View(ctx), c.Owner); err != nil {
		return nil, err
	} else if err := accept(old); err != nil {
		return nil, err
	}
	signer, uri, err := r.obtain(ctx, c)
	if err != nil {
		return nil, err
	}
	public := signer.Public()
	k := &Key{
		ID: idOf(public), Owner: c.Owner, Status: Active, Algorithm: permits.Algorithm(public), URI: uri,
		Public: signing.MarshalPublic(public),
	}
	// Held before the commit, since a key with no file can be found nowhere else.
	if r.Dir == "" && c.URI == "" {
		r.signers.Store(k.ID, signer)
	} else {
		defer signer.Close()
	}
	err = r.Store.Update(ctx, store.Synced, func(tx store.Tx) error { return k.register(tx, c, accept) })
	// After any other failure the commit may have landed, so the file stays.
	if _, refused := errors.AsType[store.Refusal](err); refused && c.URI == "" && r.Dir != "" {
		os.Remove(r.path(k.ID + ".pem"))
	}
	return k, err
}

// obtain makes or reaches a key, and returns the URI under which the state keeps it.
func (r *Ring) obtain(ctx context.Context, c Change) (signer signing.Signer, uri string, err error) {
	if c.URI == "" {
		made := generate()
		name := idOf(made.Public()) + ".pem"
		if r.Dir != "" {
			err = made.save(r.path(name))
		}
		return made, fileScheme + ":" + name, err
	}
	uri = c.URI
	if path, isFile := strings.CutPrefix(uri, fileScheme+":"); isFile {
		path, err = filepath.Abs(strings.TrimPrefix(path, "//"))
		if err == nil && c.Generate {
			err = generate().save(path)
		}
		if err != nil {
			return nil, "", err
		}
		uri = fileScheme + ":" + path
	}
	ctx, cancel := context.WithTimeout(ctx, signTimeout)
	defer cancel()
	if signer, err = r.open(ctx, uri, c.Generate); err != nil {
		return nil, "", err
	}
	// A key that cannot sign must not replace one that can.
	signature, err := signer.Sign(ctx, probe)
	if err == nil && !signing.Verify(signer.Public(), probe, signature) {
		err = errors.New("the key's signature does not verify")
	}
	if err != nil {
		return nil, "", errors.Join(err, signer.Close())
	}
	return signer, uri, nil
}

func (k *Key) register(tx store.Tx, c Change, accept func(old *Key) error) error {
	old, err := latest(tx, k.Owner)
	if err != nil {
		return err
	}
	if err := accept(old); err != nil {
		return err
	}
	if twin, found, err := registered.Get(tx, "", k.ID); err != nil {
		return err
	} else if found {
		return store.Refusal(fmt.Sprintf("that is already the key %s of %v; a key serves one owner, once",
			twin.ID, twin.Owner))
	}
	replaces := ""
	k.Created = tx.Now().UTC()
	if old != nil {
		k.Origin, replaces = old.Origin, old.ID
		if old.Status == Active {
			old.Status = Retired
		}
		if k.Ledger && !c.OldLost {
			k.Awaits = append(old.Awaits, old.ID)
		}
		old.Awaits = nil
		err = registered.Put(tx, "", old.ID, *old)
	} else if k.Ledger {
		k.Origin = "tollbar/" + strings.ToLower(rand.Text()[:16])
	}
	return errors.Join(err, newest.Put(tx, "", k.Owner.entry(), k.ID),
		k.record(tx, ledger.KeyAdded, replaces, c.Operator))
}

// Revoke ends a key for good.
func (r *Ring) Revoke(ctx context.Context, id, operator string) (k *Key, err error) {
	err = r.Store.Update(ctx, store.Synced, func(tx store.Tx) (err error) {
		k, err = Find(tx, id)
		switch {
		case err != nil:
			return err
		case k.Status == Revoked:
			return nil
		case k.Ledger && k.Status == Active:
			return store.Refusal("the ledger always needs a key; run `tollbar keys rotate --ledger` first")
		}
		k.Status = Revoked
		return k.record(tx, ledger.KeyRevoked, "", operator)
	})
	return k, err
}
