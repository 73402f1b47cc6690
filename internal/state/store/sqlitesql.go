package store

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/tollbar/tollbar/internal/text/lazy"
)

// prepared runs statements on SQLite, and prepares each on first use.
type prepared struct {
	on interface {
		PrepareContext(context.Context, string) (*sql.Stmt, error)
	}
	statements sync.Map
}

// parameter matches PostgreSQL's numbered parameters, which every statement here has in order.
var parameter = lazy.Regexp(`\$[0-9]+`)

func (p *prepared) prepare(query string) (*sql.Stmt, error) {
	if s, ok := p.statements.Load(query); ok {
		return s.(*sql.Stmt), nil
	}
	s, err := p.on.PrepareContext(context.Background(),
		parameter().ReplaceAllString(sqliteFormat.spelling.Replace(query), "?"))
	if err == nil {
		p.statements.Store(query, s)
	}
	return s, err
}

// send is the sender for SQLite.
func (p *prepared) send(statements ...Statement) error {
	for _, s := range statements {
		if err := p.run(s); err != nil {
			return err
		}
	}
	return nil
}

func (p *prepared) run(s Statement) error {
	stmt, err := p.prepare(s.SQL)
	if err != nil {
		return err
	}
	if s.Row == nil {
		_, err = stmt.Exec(s.Args...)
		return err
	}
	rows, err := stmt.Query(s.Args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for more := true; more && err == nil && rows.Next(); {
		more, err = s.Row(rows.Scan)
	}
	return errors.Join(err, rows.Err())
}

func (p *prepared) close() {
	for _, s := range p.statements.Range {
		_ = s.(*sql.Stmt).Close() // the connection goes next
	}
}

// insertValues writes rows in runs of a few sizes, so that few statements need preparing.
func insertValues(in *insert) (statements []Statement) {
	row, rows := "(?"+strings.Repeat(", ?", len(in.columns)-1)+")", in.rows
	for size := 16; len(rows) > 0; size /= 2 {
		for ; len(rows) >= size; rows = rows[size:] {
			sql := in.withSource("VALUES " + row + strings.Repeat(", "+row, size-1))
			statements = append(statements, statement(sql, slices.Concat(rows[:size]...)...))
		}
	}
	return statements
}
