package store

import (
	"database/sql"
	"errors"
	"time"
)

type query int

const (
	get query = iota
	scan
	put
	remove
	listRecords
	nextRecord
	addRecord
	save
	undo
	keep
)

var queries = [...]string{
	get:         "SELECT value FROM entries WHERE kind = ? AND scope = ? AND name = ?",
	scan:        "SELECT name, value FROM entries WHERE kind = ? AND scope = ? AND name > ? ORDER BY name LIMIT ?",
	put:         "INSERT INTO entries VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET value = excluded.value",
	remove:      "DELETE FROM entries WHERE kind = ? AND scope = ? AND name = ?",
	listRecords: "SELECT number, header, salt, body FROM records WHERE number > ? ORDER BY number LIMIT ?",
	nextRecord:  "SELECT coalesce(max(number), 0) + 1 FROM records",
	addRecord:   "INSERT INTO records VALUES (?, ?, ?, ?)",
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

// collect scans each row into the fields that the function points out.
func collect[T any](statement *sql.Stmt, fields func(*T) []any, args ...any) (all []T, err error) {
	rows, err := statement.Query(args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var row T
		if err := rows.Scan(fields(&row)...); err != nil {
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
	return collect(a.statement(scan), func(e *Entry) []any { return []any{&e.Name, &e.Value} }, from.Kind, from.Scope, from.Name, limit)
}

func (a *access) Records(after int64, limit int) ([]Record, error) {
	return collect(a.statement(listRecords), func(r *Record) []any { return []any{&r.Number, &r.Header, &r.Salt, &r.Body} }, after, limit)
}

func (a *access) Put(k Key, value []byte) error {
	return a.exec(put, k.Kind, k.Scope, k.Name, string(value))
}

func (a *access) Delete(k Key) error { return a.exec(remove, k.Kind, k.Scope, k.Name) }

func (a *access) NextRecord() (number int64, err error) {
	err = a.statement(nextRecord).QueryRow().Scan(&number)
	return number, err
}

func (a *access) Append(r Record) error {
	return a.exec(addRecord, r.Number, string(r.Header), r.Salt, string(r.Body))
}
