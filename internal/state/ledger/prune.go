package ledger

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/tollbar/tollbar/internal/state/store"
)

const (
	archiveRecords = 10_000
	// recordBytes is the size of body that counts as one more record toward the bound on an archive.
	recordBytes = 4 << 10
	deleteBatch = 500
)

// Prune archives signed records into a folder and then deletes them, one archive at a time, until enough is done.
// If that is so from the start, it makes one small archive.
//
// An archive is durable before one transaction says that its records are pruned, and their rows go after that.
// A crash before that transaction leaves a file that the next run writes again; one after it leaves rows that it
// deletes.
func (a Archiver) Prune(ctx, enough context.Context, folder string, b Bounds) error {
	size := archiveRecords
	if enough.Err() != nil {
		size /= 10
	}
	for more := true; more; more = more && enough.Err() == nil {
		p, err := ReadPruning(a.Store.View(ctx))
		if err != nil {
			return err
		}
		dir, prefix := inHome(a.Home, folder), fmt.Sprintf("%s%012d-", a.prefix(), p.Through+1)
		err = withDraft(dir, prefix, func(draft *os.File) error {
			unfinished, err := list(dir, prefix, archiveSuffix)
			if err != nil {
				return err
			}
			var last int64
			if last, more, err = a.choose(ctx, p.Through, b, size, prefix, unfinished); err != nil || last == 0 {
				return err
			}
			return a.archive(ctx, draft, filepath.Join(dir, prefix), p, last)
		})
		if err := errors.Join(err, a.deleteRows(ctx)); err != nil {
			return err
		}
	}
	return nil
}

// choose returns the last record of the next archive, or 0 for none, and whether more may be due.
// It prefers one with a checkpoint, so that the archive verifies with the key of its time as well.
// It ends where a file of an unfinished run does, so that no two archives overlap.
func (a Archiver) choose(ctx context.Context, after int64, b Bounds, size int, prefix string, unfinished []string,
) (last int64, more bool, err error) {
	state := a.Store.View(ctx)
	signed, err := Latest(state)
	if err != nil {
		return 0, false, err
	}
	var old int64
	var hasNews bool // an idle ledger must not go on archiving the record of its last pruning
	now := state.Now()
	err = EachStored(ctx, state, after, func(r store.Record) error {
		h, _ := openHeader(r) // damage is reported when the archive is verified
		// A record from the future was dated by a wrong clock. It goes with the next old one.
		isOld, isFuture := h.Time.Before(b.Before), h.Time.After(now)
		if r.Number > min(b.Through, signed.Size) || !isOld && !isFuture {
			return ErrStop
		}
		hasNews = hasNews || h.Type != Pruned
		if isOld && hasNews {
			old = r.Number
		}
		if old == r.Number && r.Checkpoint != nil {
			last = old
		}
		isEnd := slices.ContainsFunc(unfinished, func(path string) bool {
			return strings.HasPrefix(filepath.Base(path), fmt.Sprintf("%s%012d-", prefix, r.Number))
		})
		size -= 1 + len(r.Body)/recordBytes
		more = isEnd || size <= 0 && unfinished == nil
		if isEnd || more && last == 0 {
			last = old
		}
		if more {
			return ErrStop
		}
		return nil
	})
	return last, more && last > 0, err
}

// archive publishes the records after p's and up to last, and then records that they are pruned.
func (a Archiver) archive(ctx context.Context, draft *os.File, pathPrefix string, p Pruning, last int64) error {
	state := a.Store.View(ctx)
	end, err := a.receiptFor(state, p, last)
	if err != nil {
		return err
	}
	// The root tells this archive from one of a history that a restore has lost.
	path := fmt.Sprintf("%s%012d-%x%s", pathPrefix, last, end.Root[:4], archiveSuffix)
	grown := slices.Clone(p.Start.Outline)
	err = a.publish(ctx, draft, path, p.Start, &end, func(write func(store.Record)) error {
		gone := erasures{after: p.Through}
		err := eachStoredUpTo(ctx, state, p.Through, last, func(r store.Record) error {
			if r.Body == nil {
				gone.noteMissing(r.Number)
				end.Erased = addToSpans(end.Erased, r.Number)
			}
			h, _ := openHeader(r)
			grown = grown.add(r, h)
			write(r)
			return nil
		})
		if err != nil || end.Erased == nil {
			return err
		}
		return gone.checkRecorded(ctx, state)
	})
	if err != nil {
		return err
	}
	isSpare := false
	err = changePruning(ctx, a.Store, func(tx store.Tx, now *Pruning) error {
		isSpare = false
		if now.Through != p.Through { // another process was quicker, with this very file or with another
			kept, _, err := archives.Get(tx, "", archiveKey(last))
			isSpare = now.Through > p.Through && kept.Name != filepath.Base(path)
			return err
		}
		now.Through, now.Start = last, boundary{grown, end.Note}
		now.Tried = tx.Now().UTC() // so that no other process joins in on a backlog
		made := Archive{end.First, last, filepath.Base(path)}
		_, err := Append(tx, Header{Type: Pruned, Prunes: &Span{made.First, last}}, Body{Source: path})
		return errors.Join(err, archives.Put(tx, "", archiveKey(last), made))
	})
	if err != nil || !isSpare {
		return err
	}
	// It overlaps the other's archive. Its records are in that one, or still in the state.
	if err := os.Remove(path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

// receiptFor returns the unsigned receipt of the records after p's and up to last. It fails unless the latest
// checkpoint covers them and p's own receipt is signed, since a new receipt vouches for every earlier pruning.
func (a Archiver) receiptFor(state store.View, p Pruning, last int64) (end receipt, err error) {
	if p.Through > 0 {
		before, err := parseReceipt(p.Start.Receipt)
		if err == nil {
			_, err = before.signers(a.Keys)
		}
		if err != nil || before.Size != p.Through {
			return end, fmt.Errorf("%w: its key did not sign for its last pruning", ErrDamaged)
		}
	}
	signed, err := Latest(state)
	if err != nil {
		return end, err
	}
	t := newTree(state)
	end.First, end.Size = p.Through+1, last
	if end.Root, err = tlog.TreeHash(last, t); err != nil {
		return end, err
	}
	return end, t.checkGrowth(end.Checkpoint, signed)
}

// deleteRows deletes the rows of pruned records, in small transactions.
func (a Archiver) deleteRows(ctx context.Context) error {
	state := a.Store.View(ctx)
	p, err := ReadPruning(state)
	if err != nil {
		return err
	}
	oldest, err := state.Records(0, 1)
	if err != nil || len(oldest) == 0 || !p.awaitsDeletion(oldest[0]) {
		return err
	}
	if _, err := a.receiptFor(state, p, p.Through); err != nil { // or a forged entry could have the gate delete records
		return err
	}
	for done := oldest[0].Number - 1; done < p.Through && err == nil; done += deleteBatch {
		batch := Span{done + 1, min(done+deleteBatch, p.Through)}
		err = a.Store.Update(ctx, store.Written, func(tx store.Tx) error {
			return errors.Join(tx.Prune(batch[1]), clearIndex(tx, batch))
		})
	}
	return err
}
