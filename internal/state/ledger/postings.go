package ledger

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/tollbar/tollbar/internal/state/store"
)

// bitmap is a compressed set of record numbers.
type bitmap = roaring64.Bitmap

// postings has the records of each value of one field.
type postings map[string]*bitmap

// of returns a value's bitmap, which it adds if there is none.
func (p postings) of(value string) *bitmap {
	if p[value] == nil {
		p[value] = roaring64.New()
	}
	return p[value]
}

// posting is the stored form of one term's records in one segment.
type posting struct {
	Value   string `json:"value"`
	Records []byte `json:"records"` // in Roaring's portable format
}

// addTo adds the posting's records to a bitmap.
func (p posting) addTo(all *bitmap) error {
	if p.Records == nil {
		return nil
	}
	records := roaring64.New()
	if err := records.UnmarshalBinary(p.Records); err != nil {
		return fmt.Errorf("the index of records is damaged: %w", err)
	}
	all.Or(records)
	return nil
}

// noTime is the time of a record that is gone, or whose header is damaged.
const noTime = math.MinInt64

// scanned is what reading some records gave: an index of them in memory.
type scanned struct {
	fields map[Field]postings
	times  map[int64][]int64 // of each block's records, in nanoseconds
}

func newScanned() scanned { return scanned{map[Field]postings{}, map[int64][]int64{}} }

// read adds the records between two numbers. A damaged one keeps the terms of its header, if that is whole.
func (s scanned) read(ctx context.Context, view store.View, after, end int64) error {
	return eachStoredUpTo(ctx, view, after, end, func(stored store.Record) error {
		r, err := Open(stored)
		if err != nil {
			s.add(stored.Number, damagedRecord)
		}
		s.add(stored.Number, anyRecord)
		s.add(stored.Number, ownTerms(&r)...)
		s.add(r.About, answerTerms(&r)...)
		if r.Supersedes != 0 {
			s.add(r.Supersedes, supersededRecord)
		}
		if !r.Time.IsZero() {
			s.timesOf(blockOf(stored.Number))[(stored.Number-1)%blockSize] = nanoseconds(r.Time)
		}
		return nil
	})
}

func (s scanned) add(number int64, terms ...term) {
	for _, t := range terms {
		if t.value == "" {
			continue
		}
		if s.fields[t.field] == nil {
			s.fields[t.field] = postings{}
		}
		s.fields[t.field].of(t.value).Add(uint64(number))
	}
}

func (s scanned) timesOf(block int64) []int64 {
	if s.times[block] == nil {
		s.times[block] = make([]int64, blockSize)
		for i := range blockSize {
			s.times[block][i] = noTime
		}
	}
	return s.times[block]
}

// pack adds numbers to their stored form, which is many times as fast to read as JSON.
func pack(packed []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		packed = binary.LittleEndian.AppendUint64(packed, uint64(n))
	}
	return packed
}

func unpack(packed []byte) []int64 {
	numbers := make([]int64, len(packed)/8)
	for i := range numbers {
		numbers[i] = int64(binary.LittleEndian.Uint64(packed[8*i:]))
	}
	return numbers
}
