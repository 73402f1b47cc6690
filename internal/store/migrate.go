package store

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"io/fs"
)

// A released migration never changes. A new format adds the next number.
//
//go:embed migrations/*.sql
var migrations embed.FS

// migrate brings a database up to date, in one transaction.
func migrate(ctx context.Context, db *sql.DB, scripts fs.FS) error {
	names, err := fs.Glob(scripts, "migrations/*.sql")
	if err != nil {
		return err
	}
	var version int
	if err := db.QueryRowContext(ctx, "PRAGMA user_version").Scan(&version); err != nil || version == len(names) {
		return err
	}
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // does nothing after the commit
	// Another process may have migrated while this one waited for the lock.
	if err := tx.QueryRow("PRAGMA user_version").Scan(&version); err != nil {
		return err
	}
	if version < 0 || version > len(names) {
		return fmt.Errorf("it is in format %d, and this Tollbar reads up to %d; upgrade Tollbar", version, len(names))
	}
	for _, name := range names[version:] {
		script, err := fs.ReadFile(scripts, name)
		if err == nil {
			_, err = tx.Exec(string(script))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	if _, err := tx.Exec(fmt.Sprintf("PRAGMA user_version = %d", len(names))); err != nil {
		return err
	}
	return tx.Commit()
}
