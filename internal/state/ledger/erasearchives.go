package ledger

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/state/store"
)

// Erase rewrites each archive that holds a chosen body, once record has put the erasure of those bodies in the ledger.
// Record gets no numbers for a file that the state does not name: either its records are still in the state, or a
// restore has lost them, and other records have their numbers.
// It counts the archives that it could not find. Erase the state's own rows first: an archive that is begun after
// that has none of the bodies, and one that was begun before is either found here, or loses its draft.
func (a Archiver) Erase(
	ctx context.Context, chosen func(*Record) bool, record func(numbers []int64) error,
) (missing int, err error) {
	state := a.Store.View(ctx)
	p, err := ReadPruning(state)
	if err != nil {
		return 0, err
	}
	for _, folder := range p.Folders {
		dir := inHome(a.Home, folder)
		err = errors.Join(err, removeDrafts(dir, a.prefix(), ""))
		paths, unlisted := list(dir, a.prefix(), archiveSuffix)
		err = errors.Join(err, unlisted)
		for _, path := range paths {
			if failure := a.eraseFrom(ctx, path, chosen, record); failure != nil {
				err = errors.Join(err, fmt.Errorf("%s may still hold what was to be erased: %w", path, failure))
			}
		}
	}
	unread := archives.Each(state, "", "", func(_ string, archive Archive) bool {
		if p.find(a.Home, archive.Name) == "" {
			missing++
		}
		return true
	})
	return missing, errors.Join(err, unread)
}

func (a Archiver) eraseFrom(
	ctx context.Context, path string, chosen func(*Record) bool, record func([]int64) error,
) error {
	var numbers []int64
	err := eachArchived(ctx, path, func(stored store.Record) error {
		r, err := Open(stored)
		if err == nil && !r.IsErased && chosen(&r) {
			numbers = append(numbers, r.Number)
		}
		return err
	})
	if err != nil || numbers == nil {
		return err
	}
	first, _, _ := strings.Cut(strings.TrimPrefix(filepath.Base(path), a.prefix()), "-")
	return withDraft(filepath.Dir(path), a.prefix()+first+"-", func(draft *os.File) error {
		old, err := a.verify(ctx, path) // its receipt is signed again, so it must be a true one
		if err != nil {
			return err
		}
		end := old.receipts[len(old.receipts)-1]
		named, _, err := archives.Get(a.Store.View(ctx), "", archiveKey(end.Size))
		if err != nil {
			return err
		}
		var own []int64
		if named.Name == filepath.Base(path) {
			own = numbers
		}
		if err := record(own); err != nil {
			return err
		}
		return a.publish(ctx, draft, path, old.start, &end, func(write func(store.Record)) error {
			return eachArchived(ctx, path, func(r store.Record) error {
				if _, isChosen := slices.BinarySearch(numbers, r.Number); isChosen {
					r.Salt, r.Body = nil, nil
					end.Erased = addToSpans(end.Erased, r.Number)
				}
				write(r)
				return nil
			})
		})
	})
}
