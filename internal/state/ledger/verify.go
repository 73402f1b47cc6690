package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/tollbar/tollbar/internal/event/wire"
	"github.com/tollbar/tollbar/internal/state/store"
)

// maxProblems is how many problems a report names.
const maxProblems = 20

// Problem is one thing that is wrong with a ledger, and the first record that it may concern.
type Problem struct {
	Record  int64  `json:"record"`
	Message string `json:"message"`
}

// Report is what a Verifier found.
type Report struct {
	Verified bool      `json:"verified"`
	Records  int64     `json:"records"`
	Signed   int64     `json:"signed"` // how many of them a trusted checkpoint covers
	Erased   int64     `json:"erased"`
	Problems []Problem `json:"problems"`
	Unnamed  int64     `json:"moreProblems,omitempty"`

	Unread    int64    `json:"unread,omitempty"`  // how many of the first records were there only as hashes
	IsArchive bool     `json:"archive,omitempty"` // it ends with an archive's receipt
	Notes     []string `json:"notes,omitempty"`   // on what is pruned
}

// Checked is how many records were both read and signed.
func (r Report) Checked() int64 {
	return max(r.Signed-r.Unread, 0)
}

// Verifier checks a ledger in one pass. Beyond the checkpoints that it is
// given, it holds about a bit for each record.
type Verifier struct {
	// Progress, if set, hears how many records have been read.
	Progress func(records int64)
	// Home is the folder of a SQLite state, where its archives may be.
	Home string

	report   Report
	tree     frontier
	last     int64 // the highest number so far
	matched  int64 // the size of the last checkpoint that fitted
	required int64 // the size of the largest that was given
	waiting  []Checkpoint
	keys     keyChain
	erasures erasures

	start        boundary // the first line, if the records before it were not read
	startReceipt receipt
	archived     int64            // the size at the last boundary
	receipts     []receipt        // of the archives that were read
	lingering    map[int64][]byte // the hashes of rows that await deletion
}

// NewVerifier trusts keys, and holds the ledger to checkpoints that were kept elsewhere.
func NewVerifier(keys []NoteKey, checkpoints []Checkpoint) *Verifier {
	v := &Verifier{report: Report{Problems: []Problem{}}, lingering: map[int64][]byte{}}
	for _, key := range keys {
		v.keys.learn(key, 0)
	}
	for _, c := range checkpoints {
		v.required = max(v.required, c.Size)
	}
	v.await(checkpoints...)
	return v
}

func (v *Verifier) await(checkpoints ...Checkpoint) {
	v.waiting = append(v.waiting, checkpoints...)
	slices.SortStableFunc(v.waiting, func(a, b Checkpoint) int { return cmp.Compare(a.Size, b.Size) })
}

// State verifies the ledger in a store, with those of its archives that are here.
// If a pruning overtakes it, it starts again.
func (v *Verifier) State(ctx context.Context, r store.View) (Report, error) {
	for {
		attempt := NewVerifier(v.keys.known, v.waiting)
		attempt.Progress, attempt.Home = v.Progress, v.Home
		if err := attempt.addState(ctx, r); !errors.Is(err, errOvertaken) {
			return attempt.finish(), err
		}
	}
}

func (v *Verifier) addState(ctx context.Context, r store.View) error {
	p, err := ReadPruning(r)
	if err != nil {
		return err
	}
	switch c, err := Latest(r); {
	case errors.Is(err, ErrDamaged):
		v.problem(0, "the state's latest checkpoint has changed")
	case err != nil:
		return err
	case c.Size > 0:
		v.await(c)
	}
	if p.Through > 0 {
		if err := v.addPruned(ctx, r, p); err != nil {
			return err
		}
	}
	return p.eachRow(ctx, r, func(record store.Record) error {
		if !p.awaitsDeletion(record) {
			v.add(record)
		}
		return nil
	})
}

// Export verifies the lines of an export, of an archive, or of several in a row.
func (v *Verifier) Export(in io.Reader) (Report, error) {
	if err := readLines(in, v.addLine); err != nil {
		return Report{}, err
	}
	return v.finish(), nil
}

func (v *Verifier) addLine(line wire.Line) error {
	if r, err := ParseLine(line.Data); err == nil {
		v.add(r)
	} else if b, ok := parseBoundary(line.Data); ok {
		v.addBoundary(b)
	} else {
		v.last++
		v.problem(v.last, "record %d, on line %d, cannot be read: %v", v.last, line.Number, err)
		v.grow(0, tlog.Hash{})
	}
	return nil
}

func (v *Verifier) problem(record int64, format string, args ...any) {
	if len(v.report.Problems) < maxProblems {
		v.report.Problems = append(v.report.Problems, Problem{record, fmt.Sprintf(format, args...)})
	} else {
		v.report.Unnamed++
	}
}

func (v *Verifier) isSound() bool { return len(v.report.Problems) == 0 }

func (v *Verifier) add(r store.Record) {
	h, err := openHeader(r)
	if err != nil {
		h.Number = max(r.Number, v.last)
	} else if r.Body != nil || r.Salt != nil {
		err = checkBody(r, h)
	} else {
		v.report.Erased++
		v.erasures.noteMissing(v.tree.size + 1)
	}
	if err != nil {
		v.problem(h.Number, "record %d: %v", h.Number, err)
	}
	v.report.IsArchive = false
	v.checkPlace(h.Number, r.Number)
	v.checkLingering(r)
	v.keys.follow(h)
	v.erasures.follow(h, v.tree.size)
	v.grow(0, tlog.RecordHash(r.Header))
	if r.Checkpoint != nil {
		v.checkSeal(string(r.Checkpoint), h.Number)
	}
}

// checkSeal checks the checkpoint that is kept with a record.
func (v *Verifier) checkSeal(text string, number int64) {
	if c, err := parseCheckpoint(text); err != nil || c.Size != number {
		v.problem(number, "the checkpoint at record %d has changed", number)
	} else {
		v.check(c)
	}
}

func (v *Verifier) checkPlace(number, storedAs int64) {
	switch next := v.last + 1; {
	case number < next:
		v.problem(number, "record %d is repeated or out of order: it comes after record %d", number, v.last)
	case number == next+1:
		v.problem(next, "record %d is missing or out of order: record %d is in its place", next, number)
	case number > next:
		v.problem(next, "records %d to %d are missing or out of order: record %d is in their place",
			next, number-1, number)
	case number != storedAs:
		v.problem(number, "record %d has been renumbered as %d", number, storedAs)
	}
	v.last = max(v.last, number)
}

func (v *Verifier) grow(level int, hash tlog.Hash) {
	v.tree.add(level, hash)
	for len(v.waiting) > 0 && v.waiting[0].Size <= v.tree.size {
		v.check(v.waiting[0])
		v.waiting = v.waiting[1:]
	}
	if v.Progress != nil {
		v.Progress(v.tree.size)
	}
}

// check says nothing after a first problem, since every later root then differs.
func (v *Verifier) check(c Checkpoint) {
	if !v.isSound() {
		return
	}
	signers, err := c.signers(v.keys.known)
	switch {
	case err != nil:
		v.problem(c.Size, "the checkpoint of %d records does not hold: %v", c.Size, err)
	case c.Root == v.tree.root():
		v.matched = c.Size
		v.keys.credit(signers, c.Size)
	case v.matched == c.Size:
		v.problem(c.Size, "two different checkpoints of %d records were signed, so the ledger has been rewritten",
			c.Size)
	default:
		// The owner of the key can sign again, but cannot change a checkpoint that is kept elsewhere.
		v.problem(v.matched+1,
			"the ledger has been rewritten: the first %d records do not give the root that was signed. "+
				"The change is in %s, unless earlier checkpoints were signed again", c.Size,
			records(v.matched+1, c.Size))
	}
}

func (v *Verifier) finish() Report {
	v.creditReceipt()
	size, signed := v.tree.size, v.keys.signed()
	var promised int64
	if len(v.waiting) > 0 {
		promised = v.waiting[len(v.waiting)-1].Size
	}
	switch {
	case size == 0:
		v.problem(1, "the ledger is empty, so nothing is verified")
	case promised > v.last && v.report.IsArchive:
		v.problem(v.last+1, "this archive ends at record %d, before a checkpoint; "+
			"verify it with --key alone, or with the records after it", v.last)
	case promised > v.last:
		v.problem(v.last+1, "the tail is cut off, or this copy is older than a checkpoint: "+
			"it ends at record %d, and lacks %s", v.last, records(v.last+1, promised))
	case !v.isSound():
	case v.matched == 0:
		v.problem(1, "no checkpoint covers any record, so nothing is verified; `tollbar ledger checkpoint` signs one")
	case v.report.IsArchive && signed < size:
		v.problem(signed+1, "the key has not signed %s of this archive; "+
			"after a rotation, give the older and the newer --key", records(signed+1, size))
	case signed < max(v.required, 1):
		v.problem(signed+1, "the key has not signed %s, or handed over to a key that has; "+
			"check that it is this ledger's", records(signed+1, cmp.Or(v.required, v.matched)))
	default:
		v.checkReceipts()
		v.erasures.unexplained(signed, v.problem)
	}
	v.report.Verified, v.report.Records, v.report.Signed = v.isSound(), size, signed
	return v.report
}

func records(first, last int64) string {
	if first == last {
		return fmt.Sprint("record ", first)
	}
	return fmt.Sprintf("records %d to %d", first, last)
}
