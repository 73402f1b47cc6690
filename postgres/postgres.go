// Package postgres lets a gate keep its state in PostgreSQL, read facts from it, and judge its SQL.
// It is apart from package tollbar so that only programs that need the driver and the parser carry them.
package postgres

import (
	"github.com/tollbar/tollbar"
	"github.com/tollbar/tollbar/internal/check/sqltext"
	"github.com/tollbar/tollbar/internal/setup"
	"github.com/tollbar/tollbar/internal/state/pgdriver"
)

// Enable lets the state, or a `sql` fact's `database`, be a postgres:// URL, and lets expressions use sql().
func Enable() tollbar.Option {
	return tollbar.Option(setup.NewOption(func(s *setup.Settings) {
		s.Gate.Postgres, s.Gate.SQL = pgdriver.Open, sqltext.Read
	}))
}
