package ledger

import (
	"bytes"
	"context"

	"github.com/tollbar/tollbar/internal/state/store"
)

// FirstOfApproval returns the number of the first decision that names a request for approval, or 0. The index has no
// such term, so it reads the records in turn.
func FirstOfApproval(ctx context.Context, state store.View, id string) (number int64, err error) {
	err = EachStored(ctx, state, 0, func(stored store.Record) error {
		if id == "" || !bytes.Contains(stored.Body, []byte(id)) {
			return nil
		}
		r, err := Open(stored)
		if err != nil || r.Approval != id || r.Decision == "" {
			return err
		}
		number = r.Number
		return ErrStop
	})
	return number, err
}
