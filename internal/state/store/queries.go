package store

import (
	"fmt"
	"math"
	"math/bits"
	"strconv"
	"strings"
	"time"
)

const (
	// pageBytes is the size of bodies after which Records stops.
	pageBytes = 4 << 20
	// noLimit is the Limit of a range that is read whole.
	noLimit = math.MaxInt32
)

// Statement is one SQL statement. It is written for PostgreSQL, and respelt for SQLite.
// Its arguments are numbers, strings for the columns that hold text, and bytes for the others.
type Statement struct {
	SQL  string
	Args []any
	// Row, if set, is called for each row of the result, until it wants no more.
	Row func(scan func(...any) error) (more bool, err error)
}

// sender runs statements in order, and stops at the first that fails. On PostgreSQL they take one round trip.
type sender func(...Statement) error

func statement(sql string, args ...any) Statement { return Statement{SQL: sql, Args: args} }

// into has a statement scan its first row, if it has one.
func (s Statement) into(columns ...any) Statement {
	s.Row = func(scan func(...any) error) (bool, error) { return false, scan(columns...) }
	return s
}

// eachEntry has a statement visit its rows, which are an id and a value.
func (s Statement) eachEntry(visit func(Entry)) Statement {
	s.Row = func(scan func(...any) error) (bool, error) {
		var id, value []byte
		err := scan(&id, &value)
		visit(Entry{string(id), value})
		return true, err
	}
	return s
}

// where adds a condition whose last word is an argument.
func (s Statement) where(condition string, arg any) Statement {
	s.Args = append(s.Args, arg)
	s.SQL += fmt.Sprintf(" %s $%d", condition, len(s.Args))
	return s
}

// onKey adds the condition that chooses one row to a SELECT or a DELETE.
func onKey(verb string, k Key) Statement {
	if k.Parent == (Parent{}) {
		return statement(verb+" FROM tollbar_"+k.Table+" WHERE id = $1", k.ID)
	}
	return statement(verb+" FROM tollbar_"+k.Table+" WHERE parent = $1 AND id = $2", k.Parent.ID, k.ID)
}

func selectRange(r Range, visit func(Entry)) Statement {
	s := statement("SELECT id, value FROM tollbar_"+r.Table+" WHERE id > $1", r.After)
	if r.Parent != (Parent{}) {
		s = s.where("AND parent =", r.Parent.ID)
	}
	if r.Before != "" {
		s = s.where("AND id <", r.Before)
	}
	return s.where("ORDER BY id LIMIT", r.Limit).eachEntry(visit)
}

const selectLastRecord = "SELECT coalesce(max(number), 0) FROM tollbar_records"

// reader reads a database, or a transaction in it, with one statement for each read.
type reader struct {
	send  sender
	clock func() time.Time
}

func (r reader) Now() time.Time { return r.clock() }

func (r reader) Get(k Key) (value []byte, err error) {
	err = r.send(onKey("SELECT value", k).into(&value))
	return value, err
}

func (r reader) Scan(rows Range) (all []Entry, err error) {
	err = r.send(selectRange(rows, func(e Entry) { all = append(all, e) }))
	return all, err
}

func (r reader) Select(q Query) (all []Entry, err error) {
	s := statement(fmt.Sprintf("SELECT %s, value FROM tollbar_%s WHERE %[1]s > $1", q.OrderBy, q.Table), q.After)
	if q.Column != "" && q.From == q.To { // only then can an index on both columns give the order
		s = s.where("AND "+q.Column+" =", q.From)
	} else if q.Column != "" {
		s = s.where("AND "+q.Column+" >=", q.From).where("AND "+q.Column+" <=", q.To)
	}
	s = s.where("ORDER BY "+q.OrderBy+" LIMIT", q.Limit)
	err = r.send(s.eachEntry(func(e Entry) { all = append(all, e) }))
	return all, err
}

// ReadTogether runs read once. Only a distant database gains by more.
func (r reader) ReadTogether(read func(Reader) error) error { return read(r) }

func (r reader) LastRecord() (last int64, err error) {
	err = r.send(statement(selectLastRecord).into(&last))
	return last, err
}

const selectRecords = "SELECT number, hash, header, checkpoint, salt, body FROM tollbar_records "

func (r reader) Records(after int64, limit int) ([]Record, error) {
	return r.records(statement(selectRecords+"WHERE number > $1 ORDER BY number LIMIT $2", after, limit))
}

func (r reader) RecordsAt(numbers []int64) ([]Record, error) {
	if len(numbers) == 0 {
		return nil, nil
	}
	// Each text of a statement is prepared and kept, so the list is padded to one of a few lengths.
	places := make([]string, 1<<bits.Len(uint(len(numbers)-1)))
	values := make([]any, len(places))
	for i := range places {
		places[i], values[i] = "$"+strconv.Itoa(i+1), numbers[min(i, len(numbers)-1)]
	}
	return r.records(statement(selectRecords+"WHERE number IN ("+strings.Join(places, ", ")+") ORDER BY number",
		values...))
}

func (r reader) records(s Statement) (all []Record, err error) {
	size := 0
	s.Row = func(scan func(...any) error) (bool, error) {
		var r Record
		err := scan(&r.Number, &r.Hash, &r.Header, &r.Checkpoint, &r.Salt, &r.Body)
		all, size = append(all, r), size+len(r.Body)
		return size < pageBytes, err
	}
	if err := r.send(s); err != nil {
		return nil, err
	}
	return all, nil
}

func (r reader) Hashes(after int64, count int) (all [][]byte, err error) {
	s := statement("SELECT hash FROM tollbar_records WHERE number > $1 AND number <= $2 ORDER BY number", after,
		after+int64(count))
	s.Row = func(scan func(...any) error) (bool, error) {
		all = append(all, nil)
		return true, scan(&all[len(all)-1])
	}
	err = r.send(s)
	return all, err
}
