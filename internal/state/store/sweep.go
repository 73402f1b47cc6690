package store

import (
	"context"
	"math"
	"slices"
	"time"
)

// BatchSize bounds the rows that one transaction of a long job changes.
const BatchSize = 100

// IDsWhere returns the ids of the chosen rows, in order.
func (t Table[T]) IDsWhere(r Reader, chosen func(string, T) bool) (ids []string, err error) {
	err = t.Each(r, "", "", func(id string, value T) bool {
		if chosen(id, value) {
			ids = append(ids, id)
		}
		return true
	})
	return ids, err
}

// ChangeEach calls change for each of the rows that still exists, in small transactions.
// Change is also their Plan, so it must do nothing but use the transaction.
func (t Table[T]) ChangeEach(ctx context.Context, s Store, ids []string, change func(Tx, string, T) error) error {
	for batch := range slices.Chunk(ids, BatchSize) {
		changeAll := func(tx Tx) error {
			for _, id := range batch {
				value, found, err := t.Get(tx, "", id)
				if found {
					err = change(tx, id, value)
				}
				if err != nil {
					return err
				}
			}
			return nil
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := s.Update(ctx, Written, changeAll, func(tx Tx) { _ = changeAll(tx) }); err != nil {
			return err
		}
	}
	return nil
}

// DeleteWhere deletes the chosen rows. It searches outside any transaction, and looks again at each as it deletes it.
func (t Table[T]) DeleteWhere(ctx context.Context, s Store, chosen func(T) bool) error {
	ids, err := t.IDsWhere(s.View(ctx), func(_ string, value T) bool { return chosen(value) })
	if err != nil {
		return err
	}
	return t.ChangeEach(ctx, s, ids, func(tx Tx, id string, value T) error {
		if !chosen(value) {
			return nil
		}
		return t.Delete(tx, "", id)
	})
}

// ChangeDue is ChangeEach for the rows whose column `expires` is not after a time.
func (t Table[T]) ChangeDue(ctx context.Context, s Store, by time.Time, change func(Tx, string, T) error) error {
	return t.EachDue(ctx, s, by, func(ids []string) error { return t.ChangeEach(ctx, s, ids, change) })
}

// EachDue visits, in batches, the ids of the rows whose column `expires` is not after a time.
func (t Table[T]) EachDue(ctx context.Context, s Store, by time.Time, visit func(ids []string) error) error {
	q := Query{
		Table: t.Name, Column: "expires", From: int64(math.MinInt64), To: by.Unix(), OrderBy: "id", Limit: BatchSize,
	}
	for {
		entries, err := s.View(ctx).Select(q)
		if err != nil {
			return err
		}
		var ids []string
		for _, entry := range entries {
			ids, q.After = append(ids, entry.ID), entry.ID
		}
		if err := visit(ids); err != nil || len(ids) < q.Limit {
			return err
		}
	}
}

// Sweep deletes the rows that have expired. Complete, if given, first fills in what a row needs for its expiry.
// A row that has not expired, such as one converted from format 1, is stored again to correct its column `expires`.
func (t Table[T]) Sweep(ctx context.Context, s Store, complete func(*T)) error {
	return t.ChangeDue(ctx, s, s.View(ctx).Now(), func(tx Tx, id string, value T) error {
		if complete != nil {
			complete(&value)
		}
		if at := t.Expires(value); !at.IsZero() && at.Before(tx.Now()) {
			return t.Delete(tx, "", id)
		}
		return t.Put(tx, "", id, value)
	})
}
