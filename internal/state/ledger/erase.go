package ledger

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/bits"

	"github.com/tollbar/tollbar/internal/state/store"
)

// Erase removes the bodies of records, given in order, and adds the record
// that tells this from tampering. That names them in its header, which stays.
func Erase(tx store.Tx, numbers []int64, body Body) (record int64, err error) {
	header := Header{Type: Erased}
	for _, number := range numbers {
		if err := tx.Erase(number); err != nil {
			return 0, err
		}
		header.Erases = addToSpans(header.Erases, number)
	}
	if err := clearIndex(tx, header.Erases...); err != nil {
		return 0, err
	}
	return Append(tx, header, body)
}

func addToSpans(spans []Span, number int64) []Span {
	if last := len(spans) - 1; last >= 0 && spans[last][1] == number-1 {
		spans[last][1] = number
		return spans
	}
	return append(spans, Span{number, number})
}

// erasures matches missing bodies with the records that account for them.
type erasures struct {
	after   int64    // the number that the first bit of missing stands for
	missing []uint64 // a bit for each body that none has accounted for yet
	records []int64  // each erasure that accounted for one
}

func (e *erasures) noteMissing(number int64) {
	i := number - e.after
	for int64(len(e.missing)) <= i/64 {
		e.missing = append(e.missing, 0)
	}
	e.missing[i/64] |= 1 << (i % 64)
}

// follow lets a header account for bodies of the records before it.
func (e *erasures) follow(h Header, before int64) {
	if h.Type != Erased {
		return
	}
	if isNeeded := e.account(h.Erases, before); isNeeded {
		e.records = append(e.records, h.Number)
	}
}

// account explains the missing bodies in spans, up to a number, and reports whether there were any.
func (e *erasures) account(spans []Span, through int64) (isNeeded bool) {
	end := min(through, e.after+int64(len(e.missing))*64-1)
	for _, span := range spans {
		for number := max(span[0], e.after+1); number <= min(span[1], end); number++ {
			i := number - e.after
			word, bit := &e.missing[i/64], uint64(1)<<(i%64)
			isNeeded, *word = isNeeded || *word&bit != 0, *word&^bit
		}
	}
	return isNeeded
}

// unexplained reports each missing body that no signed record accounts for.
func (e *erasures) unexplained(signed int64, problem func(record int64, format string, args ...any)) {
	for i, word := range e.missing {
		for ; word != 0; word &= word - 1 {
			number := e.after + int64(i*64+bits.TrailingZeros64(word))
			problem(number, "record %d: %s", number, BodyIsGone)
		}
	}
	for _, number := range e.records {
		if number > signed {
			problem(number, "record %d erases bodies, and no checkpoint covers it; "+
				"if an operator made it, run `tollbar ledger checkpoint`", number)
		}
	}
}

// checkRecorded fails unless the state's erasures account for every missing body.
func (e *erasures) checkRecorded(ctx context.Context, state store.View) error {
	err := Filter{Type: Erased}.EachStored(ctx, state, e.after, func(r store.Record) error {
		h, _ := openHeader(r) // a damaged one accounts for nothing
		e.follow(h, r.Number-1)
		return nil
	})
	e.unexplained(math.MaxInt64, func(_ int64, format string, args ...any) {
		err = cmp.Or(err, fmt.Errorf("%w: %s", ErrDamaged, fmt.Sprintf(format, args...)))
	})
	return err
}
