package ledger

import (
	"maps"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/tollbar/tollbar/internal/state/store"
)

// Set is some records that a Search found. No method changes it.
type Set struct {
	search  *Search
	records *bitmap
}

// Count returns how many records it has.
func (s Set) Count() int64 { return int64(s.records.GetCardinality()) }

// CountIn returns how many records are also in another set.
func (s Set) CountIn(other Set) int64 { return int64(s.records.AndCardinality(other.records)) }

// And returns the records that are in both sets.
func (s Set) And(other Set) Set { return Set{s.search, roaring64.And(s.records, other.records)} }

// Or returns the records that are in either set.
func (s Set) Or(other Set) Set { return Set{s.search, roaring64.Or(s.records, other.records)} }

// Without returns the records that are not in the other set.
func (s Set) Without(other Set) Set { return Set{s.search, roaring64.AndNot(s.records, other.records)} }

// After returns the records above a number.
func (s Set) After(number int64) Set { return s.within(min(number, math.MaxInt64-1)+1, s.Last()) }

// Before returns the records below a number.
func (s Set) Before(number int64) Set { return s.within(s.First(), max(number, 1)-1) }

func (s Set) within(first, last int64) Set {
	span := s.search.Of()
	if first, last = max(first, 1), min(last, s.Last()); first <= last {
		span.records.AddRange(uint64(first), uint64(last)+1)
	}
	return s.And(span)
}

// Oldest returns the few records with the lowest numbers.
func (s Set) Oldest(few int) Set { return s.take(s.records.Iterator(), few) }

// Newest returns the few records with the highest numbers.
func (s Set) Newest(few int) Set { return s.take(s.records.ReverseIterator(), few) }

func (s Set) take(numbers roaring64.IntIterable64, few int) Set {
	taken := s.search.Of()
	for ; few > 0 && numbers.HasNext(); few-- {
		taken.records.Add(numbers.Next())
	}
	return taken
}

// First returns the lowest number, or 0.
func (s Set) First() int64 {
	if s.records.IsEmpty() {
		return 0
	}
	return int64(s.records.Minimum())
}

// Last returns the highest number, or 0.
func (s Set) Last() int64 {
	if s.records.IsEmpty() {
		return 0
	}
	return int64(s.records.Maximum())
}

// Numbers returns the records' numbers, in order.
func (s Set) Numbers() (all []int64) {
	for _, number := range s.records.ToArray() {
		all = append(all, int64(number))
	}
	return all
}

// CountBy returns how many records have each value of a field. A record counts once for each of its values.
func (s Set) CountBy(field Field) (map[string]int64, error) {
	if err := s.search.load(term{field: field}); err != nil {
		return nil, err
	}
	l, counts := s.search.loaded[term{field: field}], map[string]int64{}
	maps.Copy(counts, s.countInFull(field))
	for value, records := range l.rest {
		rest := roaring64.And(s.records, records)
		count := rest.GetCardinality()
		if full := l.full[value]; full != nil {
			count -= rest.AndCardinality(full)
		}
		if count > 0 {
			counts[value] += int64(count)
		}
	}
	return counts, nil
}

// countInFull is CountBy for what the full segments say of a loaded field. New records do not change that, so it is
// cached. The caller must not change the map.
func (s Set) countInFull(field Field) map[string]int64 {
	full := s.search.full
	if len(full) == 0 {
		return nil
	}
	old := s.Before(segmentStart(full[len(full)-1]+1) + 1)
	key := countsKey{cacheKey{s.search.stamps, term{field: field}}, old.Count(), old.First()}
	if cached, ok := cachedCounts().Get(key); ok && cached.records.Equals(old.records) {
		return cached.counts
	}
	counts, countIn := map[string]int64{}, old.counter()
	for value, records := range s.search.loaded[key.term].full {
		if count := countIn(records); count > 0 {
			counts[value] = int64(count)
		}
	}
	cachedCounts().Add(key, counted{old.records, counts})
	return counts
}

// counter returns a function that counts the set's records in a bitmap. A sparse set is kept as a list, which is slow
// to compare with many others. The gaps between its records are kept as bits, so it is counted by those.
func (s Set) counter() func(*bitmap) uint64 {
	const sparseBelow = 16 // Roaring keeps a list for fewer than one number in so many
	first, last := uint64(s.First()), uint64(s.Last())
	if s.records.GetCardinality()*sparseBelow >= last-first {
		return s.records.AndCardinality
	}
	gaps := roaring64.Flip(s.records, first, last+1)
	return func(other *bitmap) uint64 { return other.Rank(last) - other.Rank(first-1) - gaps.AndCardinality(other) }
}

// LastBy returns the highest number among the records that have each value of a field.
func (s Set) LastBy(field Field) (map[string]int64, error) {
	if err := s.search.load(term{field: field}); err != nil {
		return nil, err
	}
	l, numbers := s.search.loaded[term{field: field}], map[string]int64{}
	for _, value := range l.values() {
		if last := l.last(s.records, value); last > 0 {
			numbers[value] = last
		}
	}
	return numbers, nil
}

// GroupBy returns the records that have each value of a field.
func (s Set) GroupBy(field Field) (map[string]Set, error) {
	if err := s.search.load(term{field: field}); err != nil {
		return nil, err
	}
	l, groups := s.search.loaded[term{field: field}], map[string]Set{}
	for _, value := range l.values() {
		if records := l.among(s.records, value); !records.IsEmpty() {
			groups[value] = Set{s.search, records}
		}
	}
	return groups, nil
}

// Followers returns the records that are about one of the set's, such as results and answers. It reads a few records
// for each of the set's, so it is for a page of them.
func (s Set) Followers() (Set, error) {
	var groups, late []term
	for _, number := range s.Numbers() {
		groups, late = append(groups, aboutTerm(number)), append(late, lateTerm(number))
	}
	found := s.search.Of()
	if err := s.search.load(late...); err != nil { // so that the groups are looked for in few segments
		return found, err
	}
	if err := s.search.load(groups...); err != nil {
		return found, err
	}
	err := s.search.everyNumber().withAny(slices.Compact(groups)).EachStored(func(stored store.Record) error {
		h, _ := openHeader(stored) // a damaged one is about nothing
		if s.records.Contains(uint64(h.About)) {
			found.records.Add(uint64(stored.Number))
		}
		return nil
	})
	return found, err
}

// EachStored visits the records in order, until visit returns ErrStop. It leaves out any that have been pruned since.
func (s Set) EachStored(visit func(store.Record) error) error {
	const batchSize = 128
	numbers := s.records.Iterator()
	var batch []int64
	for s.search.ctx.Err() == nil {
		for len(batch) < batchSize && numbers.HasNext() {
			batch = append(batch, int64(numbers.Next()))
		}
		if len(batch) == 0 {
			return nil
		}
		page, err := s.search.view.RecordsAt(batch)
		if err != nil {
			return err
		}
		if len(page) == 0 {
			batch = nil
		}
		for _, stored := range page {
			if err := visit(stored); err != nil {
				return ignoreStop(err)
			}
			for len(batch) > 0 && batch[0] <= stored.Number {
				batch = batch[1:]
			}
		}
	}
	return s.search.ctx.Err()
}

// Records returns the records in order, and how many it left out because they are damaged.
func (s Set) Records() (all []*Record, damaged int, err error) {
	err = s.EachStored(func(stored store.Record) error {
		if r, err := Open(stored); err != nil {
			damaged++
		} else {
			all = append(all, &r)
		}
		return nil
	})
	if err == nil {
		err = new(Erasures).Check(s.search.ctx, s.search.view, all...)
	}
	return all, damaged, err
}
