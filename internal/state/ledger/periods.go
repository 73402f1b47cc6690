package ledger

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/tollbar/tollbar/internal/state/store"
)

// A clock can be set back, so nothing here assumes that times rise with the records' numbers.

// blockBounds has the earliest and the latest time in a block, in nanoseconds.
type blockBounds struct{ block, earliest, latest int64 }

// boundsOf returns the earliest and the latest of a block's times. The earliest is noTime if a record has none.
func boundsOf(times []int64) (earliest, latest int64) {
	if times == nil {
		return noTime, noTime
	}
	return slices.Min(times), slices.Max(times)
}

// nanoseconds is UnixNano for any time: one that is out of range becomes the nearest that is not, above noTime.
func nanoseconds(t time.Time) int64 { return max(int64(t.Sub(time.Unix(0, 0))), noTime+1) }

// loadBounds fills s.bounds, in order of block. A block that is indexed in part may be there twice.
func (s *Search) loadBounds() error {
	if s.bounds != nil {
		return nil
	}
	var full, open []blockBounds
	err := s.readIndex(func(r store.Reader) error {
		var isCached bool
		var err1, err2 error
		full, isCached = cachedBounds().Get(s.stamps)
		if !isCached {
			full, err1 = readBounds(r, s.full)
		}
		open, err2 = readBounds(r, s.open)
		return errors.Join(err1, err2)
	})
	if err != nil {
		return err
	}
	cachedBounds().Add(s.stamps, full)
	all := slices.Concat(full, open)
	for block, times := range s.unindexed.times {
		earliest, latest := boundsOf(times)
		all = append(all, blockBounds{block, earliest, latest})
	}
	slices.SortFunc(all, func(a, b blockBounds) int { return cmp.Compare(a.block, b.block) })
	s.bounds = all
	return nil
}

func readBounds(r store.Reader, segments []int64) (all []blockBounds, err error) {
	for _, number := range segments {
		row, _, failure := segmentRows.Get(r, "", rowID(number))
		err = errors.Join(err, failure)
		pairs := unpack(row)
		for i := range int64(len(pairs) / 2) {
			all = append(all, blockBounds{number*segmentBlocks + i, pairs[2*i], pairs[2*i+1]})
		}
	}
	return all, err
}

// readTimes returns the times of the records of some blocks.
func (s *Search) readTimes(blocks []int64) (times map[int64][]int64, err error) {
	times = map[int64][]int64{}
	err = s.readIndex(func(r store.Reader) (err error) {
		for _, block := range blocks {
			var row []byte
			if number := block / segmentBlocks; s.progress.at(number).Records > 0 {
				var failure error
				row, _, failure = timeRows.Get(r, rowID(number), rowID(block))
				err = errors.Join(err, failure)
			}
			times[block] = mergeTimes(unpack(row), s.unindexed.times[block])
		}
		return err
	})
	return times, err
}

// mergeTimes fills in a block's stored times with those that were read from its records. Either may be missing.
func mergeTimes(stored, read []int64) []int64 {
	if len(stored) != blockSize {
		return read
	}
	for i, instant := range read {
		stored[i] = max(stored[i], instant)
	}
	return stored
}

// Periods returns the records from each of some rising times up to, but not at, the next.
func (s *Search) Periods(edges []time.Time) ([]Set, error) {
	var instants []int64
	for _, edge := range edges {
		instants = append(instants, nanoseconds(edge))
	}
	return s.periods(instants)
}

func (s *Search) periods(edges []int64) ([]Set, error) {
	if err := s.loadBounds(); err != nil {
		return nil, err
	}
	passed := func(instant int64) int {
		return sort.Search(len(edges), func(i int) bool { return edges[i] > instant })
	}
	runs := make(runsByPeriod, len(edges)+1)
	var divided []int64 // the blocks that an edge runs through
	for _, b := range s.bounds {
		if period := passed(b.earliest); period == len(edges) || b.latest < edges[period] {
			runs.add(period, Span{b.block*blockSize + 1, (b.block + 1) * blockSize})
		} else {
			divided = append(divided, b.block)
		}
	}
	times, err := s.readTimes(divided)
	if err != nil {
		return nil, err
	}
	for _, block := range divided {
		for i, instant := range times[block] {
			number := block*blockSize + int64(i) + 1
			runs.add(passed(instant), Span{number, number})
		}
	}
	var sets []Set
	for period := 1; period < len(edges); period++ {
		set := s.Of()
		for _, run := range runs[period] {
			if first, last := max(run[0], s.after+1), min(run[1], s.Last); first <= last {
				set.records.AddRange(uint64(first), uint64(last)+1)
			}
		}
		sets = append(sets, set)
	}
	return sets, nil
}

// runsByPeriod has runs of records, by how many edges their time has reached.
type runsByPeriod [][]Span

func (r runsByPeriod) add(period int, run Span) {
	if last := len(r[period]) - 1; last >= 0 && r[period][last][1] == run[0]-1 {
		r[period][last][1] = run[1]
		return
	}
	r[period] = append(r[period], run)
}

// TimeRange returns the earliest and the latest time of any record. Both are zero if there is no record.
func (s *Search) TimeRange() (earliest, latest time.Time, err error) {
	if err := s.loadBounds(); err != nil {
		return earliest, latest, err
	}
	low, high := int64(math.MaxInt64), int64(noTime)
	var partial []int64 // the blocks of which only some records count
	for _, b := range s.bounds {
		switch first, last := b.block*blockSize+1, (b.block+1)*blockSize; {
		case last <= s.after || b.latest == noTime:
		case first <= s.after || last > s.Last || b.earliest == noTime:
			partial = append(partial, b.block)
		default:
			low, high = min(low, b.earliest), max(high, b.latest)
		}
	}
	times, err := s.readTimes(partial)
	for block, instants := range times {
		for i, instant := range instants {
			if number := block*blockSize + int64(i) + 1; number > s.after && number <= s.Last && instant != noTime {
				low, high = min(low, instant), max(high, instant)
			}
		}
	}
	if err != nil || high == noTime {
		return earliest, latest, err
	}
	return time.Unix(0, low).UTC(), time.Unix(0, high).UTC(), nil
}
