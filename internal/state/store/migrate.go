package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"strings"
)

// A released migration never changes. The first has a form for each database, and the later ones serve both.
//
//go:embed migrations
var migrations embed.FS

// format says how a database counts and spells its migrations.
type format struct {
	first               string
	spelling            *strings.Replacer
	lock                string // keeps other processes from using the state meanwhile
	exists, read, write string
}

// sqliteSpelling pairs PostgreSQL's words with SQLite's. Small rows are kept in the index of their key, which large
// ones would make slow to search.
var sqliteSpelling = []string{"tollbar_", "", "bytea", "TEXT", "bigint", "INTEGER", "/* small rows */", "WITHOUT ROWID"}

var sqliteFormat = format{
	first:    "migrations/sqlite/0001_initial.sql",
	spelling: strings.NewReplacer(sqliteSpelling...),
	lock:     "SELECT 1",
	exists:   "SELECT true",
	read:     "PRAGMA user_version",
	write:    "PRAGMA user_version = %d",
}

// lockForMigration waits for other migrations, and then for the gates that are running. At a stricter isolation level,
// the migration would miss what they commit meanwhile. A process that stalls with these locks is cut off.
// New tables get the schema and the owner of the state, whoever happens to open it first.
const lockForMigration = `SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
	SET LOCAL statement_timeout = 0;
	SET LOCAL idle_in_transaction_session_timeout = '5s';
	SELECT pg_advisory_xact_lock(hashtext('tollbar_state'));
	SELECT set_config('search_path', relnamespace::regnamespace::text, true), set_config('role', pg_get_userbyid(relowner), true)
		FROM pg_class WHERE oid = to_regclass('tollbar_state');
	CREATE TABLE IF NOT EXISTS tollbar_state (format integer NOT NULL);
	SELECT FROM tollbar_state FOR UPDATE`

var postgresFormat = format{
	first:    "migrations/postgres/0001_initial.sql",
	spelling: strings.NewReplacer(),
	lock:     lockForMigration,
	exists:   "SELECT to_regclass('tollbar_state') IS NOT NULL",
	read:     "SELECT coalesce(max(format), 0) FROM tollbar_state",
	write: "UPDATE tollbar_state SET format = %[1]d; " +
		"INSERT INTO tollbar_state SELECT %[1]d WHERE NOT EXISTS (TABLE tollbar_state)",
}

// ErrOlder is what OpenAsIs gives for a database that it cannot read without converting it.
var ErrOlder = errors.New("it is in an older format, which the first upgraded gate will convert")

// errNewer is for a state that another process has given a newer format.
func errNewer(format int) error {
	return fmt.Errorf("it is in format %d, which a newer Tollbar wrote; upgrade Tollbar", format)
}

// migrate brings a database up to date, in one transaction, and returns its format. The context bounds only the wait
// for a first answer, since a large state takes as long as it takes. With asIs, it only creates an empty one.
func migrate(ctx context.Context, db *sql.DB, f format, scripts fs.FS, asIs bool) (version int, err error) {
	later, err := fs.Glob(scripts, "migrations/*.sql")
	if err != nil {
		return 0, err
	}
	names := append([]string{f.first}, later...)
	var exists bool
	err = db.QueryRowContext(ctx, f.exists).Scan(&exists)
	if exists {
		err = db.QueryRowContext(ctx, f.read).Scan(&version)
	}
	if err != nil || version == len(names) {
		return version, err
	}
	if asIs && version > 0 && version < len(names) {
		return version, ErrOlder
	}
	tx, err := db.Begin()
	if err != nil {
		return 0, err
	}
	defer func() { _ = tx.Rollback() }() // does nothing after the commit
	if _, err := tx.Exec(f.lock); err != nil {
		return 0, err
	}
	// Another process may have migrated while this one waited for the lock.
	if err := tx.QueryRow(f.read).Scan(&version); err != nil || version == len(names) {
		return version, err
	}
	if version < 0 || version > len(names) {
		return 0, errNewer(version)
	}
	for _, name := range names[version:] {
		script, err := fs.ReadFile(scripts, name)
		if err == nil {
			_, err = tx.Exec(f.spelling.Replace(string(script)))
		}
		if err != nil {
			return 0, fmt.Errorf("it stays in format %d, since %s failed: %w", version, name, err)
		}
	}
	if _, err := tx.Exec(fmt.Sprintf(f.write, len(names))); err != nil {
		return 0, err
	}
	return len(names), tx.Commit()
}
