package store

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// buffer is a Tx that keeps a batch's writes in memory until its commit. A change that fails is undone here, and a
// row that many changes touch is written once.
type buffer struct {
	base    Reader
	rows    map[Key]Row      // with no value if it has been deleted
	written map[Parent][]Key // the keys of rows, by their parents
	deleted map[Parent]bool  // the rows that have been deleted with their children, even if they are back

	appended []Record
	erased   []int64
	sealed   []Record
	pruned   int64

	// Of the change that is running.
	undo    []func()
	parents []Parent
}

// run applies each job to a new buffer, and leaves out all that a failed one wrote.
func run(base Reader, jobs []*job) *buffer {
	b := &buffer{
		base: base, rows: make(map[Key]Row, 4*len(jobs)), written: map[Parent][]Key{}, deleted: map[Parent]bool{},
	}
	for _, j := range jobs {
		before := *b
		j.err = guarded(j.change, b)
		if j.err == nil {
			j.err = b.checkParents()
		}
		if j.err != nil {
			for _, undo := range slices.Backward(b.undo) {
				undo()
			}
			*b = before
		}
		b.undo, b.parents = b.undo[:0], b.parents[:0]
	}
	return b
}

// checkParents fails a change that has left a row without its parent. The database would fail the whole batch.
func (b *buffer) checkParents() error {
	for _, parent := range b.parents {
		value, err := b.Get(Key{Table: parent.Table, ID: parent.ID})
		if err != nil {
			return err
		}
		if value == nil && slices.ContainsFunc(b.written[parent], func(k Key) bool { return b.rows[k].Value != nil }) {
			return fmt.Errorf("internal error: a row has no parent in the table %s", parent.Table)
		}
	}
	return nil
}

// set changes a map so that the running change can be undone.
func set[K comparable, V any](b *buffer, m map[K]V, key K, value V) {
	before, had := m[key]
	m[key] = value
	b.undo = append(b.undo, func() {
		if had {
			m[key] = before
		} else {
			delete(m, key)
		}
	})
}

func (b *buffer) Now() time.Time { return b.base.Now() }

func (b *buffer) Get(k Key) ([]byte, error) {
	if row, isWritten := b.rows[k]; isWritten || b.deleted[k.Parent] {
		return row.Value, nil
	}
	return b.base.Get(k)
}

func (b *buffer) Put(k Key, row Row) error {
	if _, isWritten := b.rows[k]; !isWritten {
		set(b, b.written, k.Parent, append(b.written[k.Parent], k))
	}
	set(b, b.rows, k, row)
	if k.Parent != (Parent{}) && !slices.Contains(b.parents, k.Parent) && row.Value != nil {
		b.parents = append(b.parents, k.Parent)
	}
	return nil
}

func (b *buffer) Delete(k Key) error {
	if k.Parent == (Parent{}) {
		self := Parent{k.Table, k.ID}
		set(b, b.deleted, self, true)
		for _, child := range b.written[self] {
			set(b, b.rows, child, Row{})
		}
	}
	return b.Put(k, Row{})
}

func (b *buffer) Scan(r Range) (found []Entry, err error) {
	inBase := r
	for _, k := range b.written[r.Parent] {
		switch value := b.rows[k].Value; {
		case k.Table != r.Table, k.ID <= r.After, r.Before != "" && k.ID >= r.Before:
		case value != nil:
			found = append(found, Entry{k.ID, value})
		case r.Limit < noLimit:
			inBase.Limit++
		}
	}
	var older []Entry
	if !b.deleted[r.Parent] {
		older, err = b.base.Scan(inBase)
	}
	for _, entry := range older {
		if _, isWritten := b.rows[Key{r.Table, r.Parent, entry.ID}]; !isWritten {
			found = append(found, entry)
		}
	}
	slices.SortFunc(found, func(a, b Entry) int { return strings.Compare(a.ID, b.ID) })
	return found[:min(r.Limit, len(found))], err
}

func (b *buffer) LastRecord() (int64, error) {
	last, err := b.base.LastRecord()
	return last + int64(len(b.appended)), err
}

func (b *buffer) Append(r Record) error {
	b.appended = append(b.appended, r)
	return nil
}

func (b *buffer) Erase(number int64) error {
	b.erased = append(b.erased, number)
	return nil
}

func (b *buffer) Prune(through int64) error {
	b.pruned = max(b.pruned, through)
	return nil
}

func (b *buffer) Seal(number int64, checkpoint []byte) error {
	b.sealed = append(b.sealed, Record{Number: number, Checkpoint: checkpoint})
	return nil
}
