package store

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// Table is a table of the schema whose rows hold a T, as JSON. T's JSON form is part of the stored format.
// Its methods take the id of a row's parent, which is "" in a table that has none, and then the row's own id.
type Table[T any] struct {
	Name   string
	Parent string // the table that its rows belong to, and are deleted with

	// Expires fills the column `expires`, which says when a sweep should look at the row. The zero time means never.
	Expires func(T) time.Time
	// Position fills the column `position`, by which ReadPage orders rows. A row with "" is not listed.
	Position func(T) string
	// Status fills the column `status`, by which ReadPage can choose rows.
	Status func(T) string
}

// Digest makes an id of any value. It keeps 160 bits.
func Digest(value any) string { return strictjson.Digest(value)[:40] }

// Instant is text that sorts as the time does. Flipping the sign bit covers times before 1970.
func Instant(t time.Time) string { return fmt.Sprintf("%016x", uint64(t.UnixMicro())^1<<63) }

func (t Table[T]) key(parent, id string) Key { return Key{t.Name, Parent{t.Parent, parent}, id} }

// Get returns the zero T if there is no such row.
func (t Table[T]) Get(r Reader, parent, id string) (value T, found bool, err error) {
	data, err := r.Get(t.key(parent, id))
	if data == nil || err != nil {
		return value, false, err
	}
	value, err = t.decode(data)
	return value, err == nil, err
}

func (t Table[T]) decode(data []byte) (value T, err error) {
	if text, isText := any(&value).(*string); isText { // these are the long ones, and this is several times as fast
		var unquoted []byte
		unquoted, err = jsontext.AppendUnquote(make([]byte, 0, len(data)), data)
		*text = string(unquoted)
	} else {
		err = strictjson.UnmarshalStored(data, &value)
	}
	if err != nil {
		err = fmt.Errorf("a row of the table %s is damaged: %w", t.Name, err)
	}
	return value, err
}

// Put adds or replaces a row.
func (t Table[T]) Put(tx Tx, parent, id string, value T) error {
	if _, isPlan := tx.(*planner); isPlan { // which would discard the row
		return nil
	}
	data, err := strictjson.Marshal(value)
	if err != nil {
		return err
	}
	row := Row{Value: data}
	if t.Expires != nil {
		expires := int64(math.MaxInt64)
		if at := t.Expires(value); !at.IsZero() {
			expires = at.Unix()
		}
		row.Columns = append(row.Columns, Column{"expires", expires})
	}
	if t.Position != nil {
		row.Columns = append(row.Columns, Column{"position", t.Position(value)})
	}
	if t.Status != nil {
		row.Columns = append(row.Columns, Column{"status", t.Status(value)})
	}
	return tx.Put(t.key(parent, id), row)
}

// Delete removes a row, if there is one, and the rows that belong to it.
func (t Table[T]) Delete(tx Tx, parent, id string) error { return tx.Delete(t.key(parent, id)) }

// Each visits the rows whose ids come after the given one, in order, until visit returns false.
func (t Table[T]) Each(r Reader, parent, after string, visit func(id string, value T) bool) error {
	// Most scans stop at the first row, so pages start small.
	for page := 2; ; page = min(page*8, 1024) {
		entries, err := r.Scan(Range{Table: t.Name, Parent: Parent{t.Parent, parent}, After: after, Limit: page})
		if err != nil {
			return err
		}
		for _, entry := range entries {
			value, err := t.decode(entry.Value)
			if err != nil || !visit(entry.ID, value) {
				return err
			}
			after = entry.ID
		}
		if len(entries) < page {
			return nil
		}
	}
}

// All returns every row of a parent, by id. It reads them in one query.
func (t Table[T]) All(r Reader, parent string) (map[string]T, error) {
	all := map[string]T{}
	err := t.EachBetween(r, parent, "", "", func(id string, value T) { all[id] = value })
	if err != nil {
		return nil, err
	}
	return all, nil
}

// EachUnder visits the rows whose ids start with a name and a slash, in order. It reads them in one query.
func (t Table[T]) EachUnder(r Reader, parent, name string, visit func(id string, value T)) error {
	return t.EachUnderRange(r, parent, name, name, visit)
}

// EachUnderRange is EachUnder for every name from the first to the last.
func (t Table[T]) EachUnderRange(r Reader, parent, first, last string, visit func(id string, value T)) error {
	const afterSlash = string('/' + 1)
	return t.EachBetween(r, parent, first+"/", last+afterSlash, visit)
}

// EachBetween visits the rows whose ids lie between two texts, in order. It reads them in one query.
func (t Table[T]) EachBetween(r Reader, parent, after, before string, visit func(id string, value T)) error {
	entries, err := r.Scan(Range{t.Name, Parent{t.Parent, parent}, after, before, noLimit})
	for _, entry := range entries {
		value, err := t.decode(entry.Value)
		if err != nil {
			return err
		}
		visit(entry.ID, value)
	}
	return err
}

// Single is a value that a state has just one of. The string is its id in the table `singles`.
type Single[T any] string

// Get returns the zero T if none has been stored.
func (s Single[T]) Get(r Reader) (value T, found bool, err error) {
	return Table[T]{Name: "singles"}.Get(r, "", string(s))
}

// Plan makes the read of Get.
func (s Single[T]) Plan(tx Tx) { _, _ = tx.Get(Key{Table: "singles", ID: string(s)}) }

// Put stores the value.
func (s Single[T]) Put(tx Tx, value T) error {
	return Table[T]{Name: "singles"}.Put(tx, "", string(s), value)
}

const probed Single[int64] = "probe"

// Probe fails unless a store takes a change.
func Probe(ctx context.Context, s Store) error {
	return s.Update(ctx, Written, func(tx Tx) error { return probed.Put(tx, tx.Now().Unix()) })
}
