// Package store keeps a gate's state: tables of rows, and a log of records.
// It knows nothing of what they mean, and is the same on SQLite and PostgreSQL.
package store

import (
	"context"
	"time"
)

// Store is safe for concurrent use, by goroutines and by processes.
type Store interface {
	// View reads outside a transaction. Each read sees the latest commit.
	View(ctx context.Context) View
	// Update runs change as one transaction, with no other in between. If it returns nil, the change is committed.
	// Changes that wait share a commit. A change that is frequent, or that reads many rows, should come with a plan.
	Update(ctx context.Context, durability Durability, change func(Tx) error, plans ...Plan) error
	// Vacuum rewrites the store's files, so that nothing deleted stays in them.
	Vacuum(ctx context.Context) error
	Close() error
}

// Plan makes the reads that later code will make, so that a distant database can be asked for them all at once.
//
// It may run any number of times. A row that has not been fetched yet looks absent, and writes are discarded, so it
// must change nothing else and can ignore errors. A read that no plan foresaw costs a round trip, and is still right.
type Plan func(Tx)

// Refusal is a change that the state does not allow, as opposed to a failure to reach it.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Durability says what a commit must survive before Update returns.
type Durability int

const (
	// Synced survives a loss of power.
	Synced Durability = iota
	// Written survives a crash of the process, and is synced with a later commit.
	Written
)

// Reader reads a store.
type Reader interface {
	// Now is the store's clock, which every process that uses it shares.
	Now() time.Time
	// Get returns nil if there is no such row.
	Get(Key) ([]byte, error)
	// Scan returns the rows of a range, in order of id.
	Scan(Range) ([]Entry, error)
	// LastRecord returns the highest number, or 0.
	LastRecord() (int64, error)
}

// View also searches the tables, and reads the log.
type View interface {
	Reader
	// Select returns the rows that a query chooses.
	Select(Query) ([]Entry, error)
	// GetAll returns those of the rows with these ids that exist, in any order, from a table that has no parent.
	GetAll(table string, ids []string) ([]Entry, error)
	// ReadTogether lets code that makes many reads share round trips. It may run read several times, at first as a
	// Plan. The last run has every row, and gives the error.
	ReadTogether(read func(Reader) error) error
	// Records returns up to limit records whose numbers are above after. It
	// returns fewer if they are large, and none only at the end.
	Records(after int64, limit int) ([]Record, error)
	// RecordsAt is Records for those of some rising numbers that have a record.
	RecordsAt(numbers []int64) ([]Record, error)
	// Hashes returns the hashes of those of the next count numbers that have a record.
	Hashes(after int64, count int) ([][]byte, error)
}

// Tx is a transaction. It sees its own writes.
type Tx interface {
	Reader
	// Put adds or replaces a row. Its parent must exist by the end of the change.
	Put(Key, Row) error
	// Delete removes a row, and the rows whose parent it is.
	Delete(Key) error
	// Append adds the record whose number follows LastRecord.
	Append(Record) error
	// Erase removes a record's salt and body.
	Erase(number int64) error
	// Prune deletes the records up to and including a number, which must be below LastRecord.
	Prune(through int64) error
	// Seal sets a record's checkpoint.
	Seal(number int64, checkpoint []byte) error
}

// Parent names the row that others belong to. It is zero for a row that belongs to none.
type Parent struct{ Table, ID string }

// Key names a row. Its ID is never empty.
type Key struct {
	Table  string
	Parent Parent
	ID     string
}

// Row is what is stored under a key.
type Row struct {
	Value   []byte
	Columns []Column // the same ones for each row of a table
}

// Column is a value that queries can choose rows by: an int64 or a string.
type Column struct {
	Name  string
	Value any
}

// Range is the first rows of one parent whose ids lie between two, which are excluded. Before may be "" for no end.
type Range struct {
	Table         string
	Parent        Parent
	After, Before string
	Limit         int
}

// Query chooses the rows in which a column is between two values, which are included. It returns the first of them
// in the order of a text column, after a value of that, and gives that column as each entry's ID.
type Query struct {
	Table, Column  string
	From, To       any
	OrderBy, After string
	Limit          int
}

// Entry is a row's id and its value.
type Entry struct {
	ID    string
	Value []byte
}

// Record is one line of the log. Its header and hash never change.
type Record struct {
	Number       int64
	Header, Hash []byte
	Salt, Body   []byte // nil once erased
	Checkpoint   []byte // nil unless one ends at this record
}
