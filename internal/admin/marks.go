package admin

import (
	"cmp"
	"context"
	"errors"

	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/mark"
	"github.com/tollbar/tollbar/internal/state/store"
)

var errNoMark = store.Refusal("no such mark stands; give an ID from `tollbar marks list`, " +
	"or a name with each part of its key")

// Marks lists the marks that stand, oldest first.
func (o Operator) Marks(ctx context.Context) ([]mark.Mark, error) {
	return mark.List(o.store.View(ctx))
}

// ClearMark ends a mark, which is given by its ID, or by its name and its key.
func (o Operator) ClearMark(
	ctx context.Context, idOrName string, key []any, note string,
) (cleared mark.Mark, err error) {
	digest, err := mark.Find(o.store.View(ctx), idOrName, key)
	if err != nil {
		return cleared, err
	}
	err = o.store.Update(ctx, store.Synced, func(tx store.Tx) error {
		m, stands, err := mark.Standing(tx, digest)
		if !stands {
			return cmp.Or[error](err, errNoMark)
		}
		cleared = m
		recorded := []ledger.Mark{{Name: m.Name, Digest: digest, Until: m.Until, SetBy: m.Record}}
		if m.Masked {
			recorded = ledger.WithoutDigests(recorded)
		}
		header := ledger.Header{Type: ledger.MarkCleared, Rule: m.Name, About: m.Record}
		return errors.Join(mark.Delete(tx, digest), o.record(tx, header, ledger.Body{Marks: recorded, Message: note}))
	})
	return cleared, err
}
