package store

import (
	"database/sql"
	"errors"
	"time"
)

// pageBytes is the size of bodies after which Records stops.
const pageBytes = 4 << 20

type query int

const (
	get query = iota
	scan
	put
	remove
	removeScope
	listRecords
	listHashes
	lastRecord
	addRecord
	eraseRecord
	sealRecord
	save
	undo
	keep
)

var queries = [...]string{
	get:         "SELECT value FROM entries WHERE kind = ? AND scope = ? AND name = ?",
	scan:        "SELECT name, value FROM entries WHERE kind = ? AND scope = ? AND name > ? ORDER BY name LIMIT ?",
	put:         "INSERT INTO entries VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET value = excluded.value",
	remove:      "DELETE FROM entries WHERE kind = ? AND scope = ? AND name = ?",
	removeScope: "DELETE FROM entries WHERE kind = ? AND scope = ?",
	listRecords: "SELECT number, hash, header, checkpoint, salt, body FROM records WHERE number > ? ORDER BY number LIMIT ?",
	listHashes:  "SELECT hash FROM records WHERE number > ? AND number <= ? ORDER BY number",
	lastRecord:  "SELECT coalesce(max(number), 0) FROM records",
	addRecord:   "INSERT INTO records (number, hash, header, salt, body) VALUES (?, ?, ?, ?, ?)",
	eraseRecord: "UPDATE records SET salt = NULL, body = NULL WHERE number = ?",
	sealRecord:  "UPDATE records SET checkpoint = ? WHERE number = ?",
	save:        "SAVEPOINT job",
	undo:        "ROLLBACK TO job",
	keep:        "RELEASE job",
}

// pool is a database with its statements prepared.
type pool struct {
	*sql.DB
	statements [len(queries)]*sql.Stmt
}

func (p *pool) prepare() (err error) {
	for q, text := range queries {
		if p.statements[q] == nil {
			if p.statements[q], err = p.Prepare(text); err != nil {
				return err
			}
		}
	}
	return nil
}

// access is a Reader, and with a transaction a Tx.
type access struct {
	pool  *pool
	tx    *sql.Tx
	clock func() time.Time
}

func (a *access) statement(q query) *sql.Stmt {
	if a.tx != nil {
		return a.tx.Stmt(a.pool.statements[q])
	}
	return a.pool.statements[q]
}

func (a *access) exec(q query, args ...any) error {
	_, err := a.statement(q).Exec(args...)
	return err
}

// collect reads rows until they end, or read has had enough.
func collect[T any](statement *sql.Stmt, read func(*sql.Rows, *T) (more bool, err error), args ...any) (all []T, err error) {
	rows, err := statement.Query(args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for more := true; more && rows.Next(); {
		var row T
		if more, err = read(rows, &row); err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

func (a *access) Now() time.Time { return a.clock() }

func (a *access) Get(k Key) (value []byte, err error) {
	if err = a.statement(get).QueryRow(k.Kind, k.Scope, k.Name).Scan(&value); errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	}
	return value, err
}

func (a *access) Scan(from Key, limit int) ([]Entry, error) {
	return collect(a.statement(scan), func(rows *sql.Rows, e *Entry) (bool, error) {
		return true, rows.Scan(&e.Name, &e.Value)
	}, from.Kind, from.Scope, from.Name, limit)
}

func (a *access) Records(after int64, limit int) ([]Record, error) {
	size := 0
	return collect(a.statement(listRecords), func(rows *sql.Rows, r *Record) (bool, error) {
		err := rows.Scan(&r.Number, &r.Hash, &r.Header, &r.Checkpoint, &r.Salt, &r.Body)
		size += len(r.Body)
		return size < pageBytes, err
	}, after, limit)
}

func (a *access) Hashes(after int64, count int) ([][]byte, error) {
	return collect(a.statement(listHashes), func(rows *sql.Rows, hash *[]byte) (bool, error) {
		return true, rows.Scan(hash)
	}, after, after+int64(count))
}

func (a *access) LastRecord() (number int64, err error) {
	err = a.statement(lastRecord).QueryRow().Scan(&number)
	return number, err
}

func (a *access) Put(k Key, value []byte) error {
	return a.exec(put, k.Kind, k.Scope, k.Name, string(value))
}

func (a *access) Delete(k Key) error { return a.exec(remove, k.Kind, k.Scope, k.Name) }

func (a *access) Clear(kind, scope string) error { return a.exec(removeScope, kind, scope) }

func (a *access) Append(r Record) error {
	return a.exec(addRecord, r.Number, r.Hash, string(r.Header), r.Salt, string(r.Body))
}

func (a *access) Erase(number int64) error { return a.exec(eraseRecord, number) }

func (a *access) Seal(number int64, checkpoint []byte) error {
	return a.exec(sealRecord, string(checkpoint), number)
}
