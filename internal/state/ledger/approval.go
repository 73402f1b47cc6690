package ledger

import (
	"context"

	"github.com/tollbar/tollbar/internal/state/store"
)

// FirstOfApproval returns the number of the first decision that names a request for approval, or 0.
func FirstOfApproval(ctx context.Context, state store.View, id string) (number int64, err error) {
	if id == "" {
		return 0, nil
	}
	err = Filter{Approval: id}.EachStored(ctx, state, 0, func(stored store.Record) error {
		if r, err := Open(stored); err == nil && r.Decision != "" {
			number = r.Number
			return ErrStop
		}
		return nil
	})
	return number, err
}
