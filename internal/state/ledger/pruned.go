package ledger

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/state/store"
)

const prunings store.Single[Pruning] = "pruning"

var archives = store.Table[Archive]{Name: "archives"} // by archiveKey of its last record

// Pruned is the type of the record that says which records went into which archive.
const Pruned = "pruned"

// Pruning is how far a ledger has been pruned, and what the next pruning needs to know.
type Pruning struct {
	Through int64    `json:"through"` // the last pruned record. Its row is deleted soon after this is set
	Start   boundary `json:"start"`
	// Folders has every folder that may hold an archive. A relative one is in the state's folder.
	Folders  []string             `json:"folders"`
	Policies map[string]Retention `json:"policies"`
	Tried    time.Time            `json:"tried"` // when a process last began to prune
}

// Archive is a file that holds pruned records.
type Archive struct {
	First int64  `json:"first"`
	Last  int64  `json:"last"`
	Name  string `json:"name"`
}

func archiveKey(last int64) string { return fmt.Sprintf("%019d", last) }

// ReadPruning returns the zero Pruning for a ledger that is whole.
func ReadPruning(r store.Reader) (Pruning, error) {
	p, _, err := prunings.Get(r)
	return p, err
}

func changePruning(ctx context.Context, s store.Store, change func(store.Tx, *Pruning) error) error {
	return s.Update(ctx, store.Synced, func(tx store.Tx) error {
		p, err := ReadPruning(tx)
		if err == nil {
			err = change(tx, &p)
		}
		if err != nil {
			return err
		}
		return prunings.Put(tx, p)
	})
}

// Where names the folders of the archives.
func (p Pruning) Where() string {
	folders := slices.Clone(p.Folders)
	if i := slices.Index(folders, DefaultFolder); i >= 0 {
		folders[i] = "the state's folder " + DefaultFolder
	}
	return strings.Join(folders, " or ")
}

// String tells a reader of the state which records are not in it.
func (p Pruning) String() string {
	return fmt.Sprintf("The ledger is pruned up to record %d. The archives of those records are in %s.",
		p.Through, p.Where())
}

// ErrPruned marks the refusal to return a record that is in an archive.
const ErrPruned store.Refusal = "has been pruned"

// absent returns why a state does not have a record.
func absent(r store.Reader, number int64) error {
	p, err := ReadPruning(r)
	if err != nil {
		return err
	}
	if number < 1 || number > p.Through {
		return store.Refusal(fmt.Sprintf("there is no record %d", number))
	}
	var holder Archive
	err = archives.Each(r, "", archiveKey(number-1), func(_ string, a Archive) bool {
		holder = a
		return false
	})
	return errors.Join(fmt.Errorf("record %d %w; it is in the archive %s, in %s",
		number, ErrPruned, holder.Name, p.Where()), err)
}

var errOvertaken = errors.New("records were pruned while they were being read; run the command again")

// eachRow is EachStored for every row, but fails if a pruning after p has taken a row that was still to come.
func (p Pruning) eachRow(ctx context.Context, r store.View, visit func(store.Record) error) error {
	next := p.Through + 1
	return EachStored(ctx, r, math.MinInt64, func(record store.Record) error {
		if record.Number > next {
			if now, err := ReadPruning(r); err == nil && now.Through > p.Through {
				return errOvertaken
			}
		}
		next = max(next, record.Number+1)
		return visit(record)
	})
}

// awaitsDeletion reports whether a row is of a record that is already pruned.
func (p Pruning) awaitsDeletion(r store.Record) bool { return r.Number >= 1 && r.Number <= p.Through }

// Export visits the lines of an export. If the ledger is pruned, the first one stands for the pruned records.
func (p Pruning) Export(ctx context.Context, r store.View, visit func(line []byte) error) error {
	if p.Through > 0 {
		if err := visit(p.Start.line()); err != nil {
			return err
		}
	}
	var line []byte
	return p.eachRow(ctx, r, func(record store.Record) error {
		if p.awaitsDeletion(record) {
			return nil
		}
		line = AppendLine(line[:0], record)
		return visit(line)
	})
}
