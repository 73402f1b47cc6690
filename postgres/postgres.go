// Package postgres lets a gate keep its state in PostgreSQL, and read facts from it.
// It is apart from package tollbar so that only programs that need the driver carry it.
package postgres

import (
	"database/sql"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/tollbar/tollbar"
	"github.com/tollbar/tollbar/internal/setup"
)

// Enable lets the state, or a `sql` fact's `database`, be a postgres:// URL.
func Enable() tollbar.Option {
	return func(s *setup.Settings) { s.Gate.Postgres = open }
}

func open(url string) (*sql.DB, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil { // its text may quote the password
		return nil, errors.New("the database's URL cannot be read; write postgres://USER:PASSWORD@HOST:PORT/NAME")
	}
	return stdlib.OpenDB(*config), nil
}
