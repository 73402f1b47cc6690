package ledger

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/tollbar/tollbar/internal/state/store"
)

// The index has, for each segment of the ledger, a bitmap of the records with each term, and the time of each record.
// It is built in the background, so no decision adds to it. A search reads the records that it lacks.

const (
	blockSize  = 256 // records. Block 0 starts at record 1
	leastStep  = 8   // records. Fewer are not worth a transaction
	stepBlocks = 8   // the most that one transaction adds, since decisions wait for it
)

// segmentBlocks makes a segment as large as one container of a bitmap. Only tests change it.
var segmentBlocks int64 = 256

// indexProgress has an entry for each segment that indexing has reached.
const indexProgress store.Single[progress] = "record-index"

var (
	// segmentRows has the earliest and the latest time of each indexed block, packed.
	segmentRows = store.Table[[]byte]{Name: "record_segments"}
	// timeRows has the times of one block's records, packed.
	timeRows = store.Table[[]byte]{Name: "record_times", Parent: segmentRows.Name}
	termRows = store.Table[posting]{Name: "record_terms", Parent: segmentRows.Name}
)

type progress []segment

// segment says how much of one segment is indexed.
type segment struct {
	Records int64 `json:"records"` // from its start
	// Clearings counts how often its rows were deleted, so that a reader can tell that this happened meanwhile.
	Clearings int64 `json:"clearings,omitempty"`
	// Stamp is random, and new after each step. It names the rows' content in the cache.
	Stamp string `json:"stamp,omitempty"`
}

func (p progress) at(number int64) segment {
	if number < int64(len(p)) {
		return p[number]
	}
	return segment{}
}

func (p progress) with(number int64, s segment) progress {
	for int64(len(p)) <= number {
		p = append(p, segment{})
	}
	p[number] = s
	return p
}

func rowID(number int64) string { return strconv.FormatInt(number, 10) }

func blockOf(record int64) int64 { return (record - 1) / blockSize }

func segmentOf(record int64) int64 { return blockOf(record) / segmentBlocks }

// segmentStart returns the number after which a segment starts.
func segmentStart(number int64) int64 { return number * segmentBlocks * blockSize }

// IndexedRecords returns how many records the index covers.
func IndexedRecords(r store.Reader) (count int64, err error) {
	p, _, err := indexProgress.Get(r)
	for _, s := range p {
		count += s.Records
	}
	return count, err
}

// clearIndex deletes the index of each segment in which records lose their bodies, or go. The spans are in order.
func clearIndex(tx store.Tx, spans ...Span) error {
	p, _, err := indexProgress.Get(tx)
	done := int64(-1)
	for _, span := range spans {
		for number := max(segmentOf(span[0]), done+1); number <= segmentOf(span[1]); number++ {
			p = p.with(number, segment{Clearings: p.at(number).Clearings + 1})
			err = errors.Join(err, segmentRows.Delete(tx, "", rowID(number)))
			done = number
		}
	}
	return errors.Join(err, indexProgress.Put(tx, p))
}

// Index adds the records that the index lacks, unless they are few. Once enough is done, it takes one more step, of a
// whole block, if that many wait.
func Index(ctx, enough context.Context, s store.Store) error {
	for {
		least, mostBlocks := int64(leastStep), int64(stepBlocks)
		hasTime := enough.Err() == nil
		if !hasTime {
			least, mostBlocks = blockSize, 1
		}
		next, err := nextStep(s.View(ctx), least, mostBlocks)
		if err == nil && next != nil {
			err = next.take(ctx, s)
		}
		if err != nil {
			return fmt.Errorf("the records are not all indexed: %w", err)
		}
		// To go on after reaching the end would chase a busy gate with tiny steps.
		if next == nil || next.isLast || !hasTime {
			return nil
		}
	}
}

// indexStep adds some blocks to one segment. Its first block may be indexed in part, and its last may not be full.
type indexStep struct {
	number     int64 // of the segment
	before     segment
	firstBlock int64
	end        int64 // its last record
	isLast     bool  // it reaches the end of the ledger

	bounds []byte
	times  map[int64][]int64
	terms  map[string]posting // by id
}

// nextStep returns the first records that the index lacks. It returns nil if those are the newest, and too few.
func nextStep(view store.View, least, mostBlocks int64) (*indexStep, error) {
	p, _, err1 := indexProgress.Get(view)
	last, err2 := view.LastRecord()
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	for number := range segmentOf(last) + 1 {
		indexed := segmentStart(number) + p.at(number).Records
		if indexed == segmentStart(number+1) || last-indexed < least {
			continue
		}
		next, err := view.Records(indexed, 1) // blocks that have been pruned cost nothing
		if err != nil || len(next) == 0 {
			return nil, err
		}
		end := min((blockOf(next[0].Number)+mostBlocks)*blockSize, segmentStart(number+1), last)
		return &indexStep{
			number: number, before: p.at(number), firstBlock: blockOf(indexed + 1), end: end, isLast: end == last,
		}, nil
	}
	return nil, nil
}

// take makes the step's rows and then stores them, unless another process has indexed or cleared the segment meanwhile.
func (step *indexStep) take(ctx context.Context, s store.Store) error {
	if err := step.prepare(ctx, s.View(ctx)); err != nil {
		return err
	}
	parent := rowID(step.number)
	return s.Update(ctx, store.Written, func(tx store.Tx) error {
		p, _, err := indexProgress.Get(tx)
		if err != nil || p.at(step.number) != step.before {
			return err
		}
		err = segmentRows.Put(tx, "", parent, step.bounds)
		for block, times := range step.times {
			err = errors.Join(err, timeRows.Put(tx, parent, rowID(block), pack(nil, times...)))
		}
		for id, row := range step.terms {
			err = errors.Join(err, termRows.Put(tx, parent, id, row))
		}
		after := segment{step.end - segmentStart(step.number), step.before.Clearings, rand.Text()}
		return errors.Join(err, indexProgress.Put(tx, p.with(step.number, after)))
	}, indexProgress.Plan)
}

// prepare reads the step's records, and merges what they have with the segment's rows.
func (step *indexStep) prepare(ctx context.Context, view store.View) error {
	found := newScanned()
	if err := found.read(ctx, view, step.firstBlock*blockSize, step.end); err != nil {
		return err
	}
	parent, stored := rowID(step.number), map[term]posting{}
	err := view.ReadTogether(func(r store.Reader) (err error) {
		step.bounds, _, err = segmentRows.Get(r, "", parent)
		for field, values := range found.fields {
			for value := range values {
				t := term{field, value}
				row, _, failure := termRows.Get(r, parent, t.id())
				stored[t], err = row, errors.Join(err, failure)
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	step.times, step.terms = found.times, map[string]posting{}
	const bytesPerBlock = 2 * 8
	step.bounds = step.bounds[:min(int64(len(step.bounds)), step.firstBlock%segmentBlocks*bytesPerBlock)]
	for block := step.firstBlock; block <= blockOf(step.end); block++ {
		earliest, latest := boundsOf(found.times[block])
		step.bounds = pack(step.bounds, earliest, latest)
	}
	for t, row := range stored {
		records := roaring64.New()
		if err := row.addTo(records); err != nil {
			return err
		}
		records.Or(found.fields[t.field][t.value])
		records.RunOptimize()
		packed, err := records.ToBytes()
		if err != nil {
			return err
		}
		step.terms[t.id()] = posting{t.value, packed}
	}
	return nil
}
