package credential

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/tollbar/tollbar/internal/state/keys"
	"github.com/tollbar/tollbar/internal/state/store"
)

func (v Vault) seal(ctx context.Context, id string, value any) (keys.Ciphertext, error) {
	sealer, err := v.Ring.Sealer(ctx)
	if err != nil {
		return keys.Ciphertext{}, err
	}
	text, err := json.Marshal(value)
	return sealer.Seal(id, text), err
}

func (v Vault) unseal(ctx context.Context, id string, sealed keys.Ciphertext, into any) error {
	text, err := v.Ring.Unseal(v.Ring.Store.View(ctx), id, sealed)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	return json.Unmarshal(text, into)
}

// Reseal puts every account that can be read under the current key, so that a retired key's file is no longer needed.
func (v Vault) Reseal(ctx context.Context) error {
	all, err := accounts.All(v.Ring.Store.View(ctx), "")
	if len(all) == 0 {
		return err
	}
	sealer, err := v.Ring.Sealer(ctx)
	if err != nil {
		return err
	}
	var ids []string
	resealed := map[string]keys.Ciphertext{}
	for id, a := range all {
		if a.Sealed.Key == sealer.Key {
			continue
		}
		if text, err := v.Ring.Unseal(v.Ring.Store.View(ctx), id, a.Sealed); err == nil { // or its user signs in again
			ids = append(ids, id)
			resealed[id] = sealer.Seal(id, text)
		}
	}
	return accounts.ChangeEach(ctx, v.Ring.Store, ids, func(tx store.Tx, id string, now Account) error {
		if !bytes.Equal(now.Sealed.Data, all[id].Sealed.Data) {
			return nil
		}
		now.Sealed = resealed[id]
		return accounts.Put(tx, "", id, now)
	})
}
