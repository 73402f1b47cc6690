package ledger

import (
	"context"
	"fmt"

	"github.com/tollbar/tollbar/internal/lazymap"
	"github.com/tollbar/tollbar/internal/state/store"
)

// BodyIsGone says what is wrong with a record whose body was removed by hand.
const BodyIsGone = "its body is gone, and no erasure names it"

// Erasures tells erased bodies from those that were removed by hand. It remembers the erasures that it has read, so
// one should serve all the records of a listing. Its zero value is ready.
type Erasures struct {
	named map[int64]uint64 // a bit for each record that an erasure names, by its number divided by 64
}

// Check sets IsRemoved on each record that has no body, unless a later erasure names it.
func (e *Erasures) Check(ctx context.Context, state store.View, records ...*Record) error {
	for _, r := range records {
		if !r.IsErased {
			continue
		}
		if err := e.readUntilNamed(ctx, state, r.Number); err != nil {
			return err
		}
		r.IsRemoved = !e.names(r.Number)
	}
	return nil
}

func (e *Erasures) names(number int64) bool { return e.named[number/64]&(1<<(number%64)) != 0 }

func (e *Erasures) readUntilNamed(ctx context.Context, state store.View, number int64) error {
	if e.names(number) {
		return nil
	}
	filter := Filter{Type: Erased}
	return filter.EachStored(ctx, state, number, func(stored store.Record) error {
		h, _ := openHeader(stored) // a damaged one names nothing
		if h.Type == Erased {
			e.note(h.Erases, stored.Number)
		}
		if e.names(number) {
			return ErrStop
		}
		return nil
	})
}

// note takes the spans of an erasure, which accounts only for the records before its own.
func (e *Erasures) note(spans []Span, own int64) {
	for _, span := range spans {
		for number := max(span[0], 1); number <= min(span[1], own-1); number++ {
			lazymap.Set(&e.named, number/64, e.named[number/64]|1<<(number%64))
		}
	}
}

// Removal returns the error that tells of a removed body, or nil.
func (r *Record) Removal() error {
	if !r.IsRemoved {
		return nil
	}
	return fmt.Errorf("record %d: %s; run `tollbar ledger verify`", r.Number, BodyIsGone)
}
