package ledger

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tollbar/tollbar/internal/state/store"
)

// addPruned verifies what stands for a state's pruned records: the archives that are here, and the state's own outline.
func (v *Verifier) addPruned(ctx context.Context, r store.View, p Pruning) error {
	files, missing, err := p.reachable(r, v.Home)
	if err != nil {
		return err
	}
	v.note("%s", p)
	if missing.Name != "" {
		v.note("The archive %s is not there.", missing.Name)
	}
	// Rows that await deletion can still be read, so they must agree with their archive.
	rows, err := r.Records(0, 1)
	for ; err == nil && len(rows) > 0 &&
		p.awaitsDeletion(rows[0]); rows, err = r.Records(rows[len(rows)-1].Number, pageSize) {
		for _, row := range slices.DeleteFunc(slices.Clone(rows),
			func(row store.Record) bool { return row.Number > p.Through }) {
			v.lingering[row.Number] = row.Hash
			if _, err := Open(row); err != nil {
				v.problem(row.Number, "%v", err)
			}
		}
	}
	if err != nil {
		return err
	}
	for _, file := range files {
		wasSound := v.isSound()
		if err := eachLine(ctx, file.path, v.addLine); ctx.Err() != nil {
			return err
		} else if err != nil {
			v.problem(file.First, "%v", err)
		} else if wasSound && !v.isSound() {
			v.problem(file.First, "that is in the archive %s", file.path)
		}
	}
	v.addBoundary(p.Start)
	v.report.IsArchive = false
	return nil
}

func (v *Verifier) checkLingering(r store.Record) {
	if hash, lingers := v.lingering[r.Number]; lingers && !bytes.Equal(hash, r.Hash) {
		v.problem(r.Number, "record %d differs between the state and its archive", r.Number)
	}
}

// addBoundary checks that a boundary fits the records before it. As the first line, it stands in for them.
func (v *Verifier) addBoundary(b boundary) {
	r, err := parseReceipt(b.Receipt)
	if err != nil {
		v.problem(v.last+1, "the receipt of an archive, after record %d, has changed: %v", v.last, err)
		return
	}
	outlined := b.Outline.frontier()
	_, unsigned := r.signers(v.keys.known) // checkReceipts deals with a key that is not known
	if errors.Is(unsigned, errWrongSignature) || b.Outline != nil && !outlined.matches(r.Checkpoint) {
		v.problem(v.last+1, "the line that stands for archived records, after record %d, has changed", v.last)
		return
	}
	if v.tree.size == 0 && b.Outline != nil {
		v.startAt(b, r)
	}
	v.report.IsArchive = b.Outline == nil
	if !v.tree.matches(r.Checkpoint) || v.report.IsArchive && r.First != v.archived+1 {
		if v.isSound() {
			v.problem(v.last+1, "the archive of %s does not fit the records before it, which end at record %d",
				records(r.First, r.Size), v.last)
		}
		return
	}
	v.archived = r.Size
	if v.report.IsArchive {
		v.receipts = append(v.receipts, r)
	}
}

// startAt takes an outline in place of the first records. A checkpoint that ends among those cannot be checked.
func (v *Verifier) startAt(b boundary, r receipt) {
	v.start, v.startReceipt = b, r
	v.last, v.report.Unread, v.erasures.after = r.Size, r.Size, r.Size
	count := len(v.waiting)
	v.waiting = slices.DeleteFunc(v.waiting, func(c Checkpoint) bool { return c.Size < r.Size })
	if count > len(v.waiting) {
		v.note("Of the checkpoints that were given, %d end before record %d, and were not checked.",
			count-len(v.waiting), r.Size)
	}
	for _, s := range b.Outline {
		if h, err := openHeader(store.Record{Header: []byte(s.Header), Hash: s.Hash[:]}); err == nil {
			v.keys.follow(h)
		}
		v.grow(s.Level, s.Hash)
		if s.HandOver != "" {
			v.checkSeal(s.HandOver, v.tree.size)
		}
	}
}

// creditReceipt lets an archive's own receipt cover its records. The key may be newer than all of them.
func (v *Verifier) creditReceipt() {
	if !v.report.IsArchive || !v.isSound() {
		return
	}
	last := v.receipts[len(v.receipts)-1]
	signers, _ := last.signers(v.keys.known) // checkReceipts says what follows from that
	for _, key := range signers {
		v.keys.learn(key, 0).signed, v.matched = last.Size, last.Size
	}
}

func (v *Verifier) isTrusted(r receipt) bool {
	signers, _ := r.signers(v.keys.known)
	return slices.ContainsFunc(signers, func(key NoteKey) bool { return v.keys.vouches(key, r.Size) })
}

// checkReceipts fails a ledger whose first records are gone with no signed receipt, and lets receipts account for
// bodies.
func (v *Verifier) checkReceipts() {
	isVouched := v.report.Unread == 0 || v.isTrusted(v.startReceipt)
	for _, r := range v.receipts {
		isTrusted := v.isTrusted(r)
		if isTrusted {
			v.erasures.account(r.Erased, r.Size)
		} else {
			v.note("No key that is known here signed the receipt of %s, so it may not be a whole archive, "+
				"and an erased body in it counts as lost. "+
				"After a rotation, add the new --key.", records(r.First, r.Size))
		}
		// With no checkpoint to meet, an archive claims only that its own records are true.
		isVouched = isVouched || isTrusted || v.report.IsArchive && v.required == 0
	}
	switch {
	case !isVouched:
		v.problem(1, "the ledger lacks %s, and its key has not signed that they were archived",
			records(1, v.report.Unread))
	case v.required > 0 && v.required < v.report.Unread:
		v.problem(v.required, "every checkpoint that was given ends among pruned records; "+
			"verify it against their archives, or add a later one")
	case v.report.Unread > 0:
		v.note("Only hashes stand for %s, which must be verified in their archives.", records(1, v.report.Unread))
	}
}

func (v *Verifier) note(format string, args ...any) {
	if len(v.report.Notes) < maxProblems {
		v.report.Notes = append(v.report.Notes, fmt.Sprintf(format, args...))
	}
}
