package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/tollbar/tollbar/internal/state/sqlitefile"
)

var errReadOnly = errors.New("the state is read-only; " +
	"make its folder and files writable, or copy them to a place that is")

// sharedReadOnly is the options that read a database which others may be changing.
const sharedReadOnly = "mode=ro&_pragma=busy_timeout(5000)"

// readOnlyFile reads a database beside which SQLite cannot make the files that it locks with.
// It therefore takes no lock, and fails once anyone else has changed the database.
type readOnlyFile struct {
	path    string // with no symbolic link in it
	options string
	stamp   string // "" if it does take locks
}

// cannotWrite reports whether SQLite failed for lack of the right to write.
func cannotWrite(err error) bool {
	failed, ok := errors.AsType[*sqlite.Error](err)
	return ok && (failed.Code()&0xff == sqlite3.SQLITE_READONLY || failed.Code()&0xff == sqlite3.SQLITE_CANTOPEN)
}

// isWriteProtected reports that a database's own mode forbids writing, and that no process has it open. Opening it as
// usual would leave a log and an index with that mode, which keep it read-only even after its own mode is changed.
func isWriteProtected(path string) bool {
	info, err := os.Stat(path)
	_, noIndex := os.Stat(path + "-shm")
	return err == nil && info.Mode().Perm()&0o200 == 0 && noIndex != nil
}

// openReadOnly opens a database that no process has open. Every change to it fails.
func (s *sqliteStore) openReadOnly(ctx context.Context) error {
	path, err := filepath.EvalSymlinks(s.path)
	if err != nil {
		return err
	}
	f := &readOnlyFile{path: path, options: "mode=ro&immutable=1", stamp: stampOf(path)}
	if log, err := os.Stat(path + "-wal"); err == nil && log.Size() > 0 {
		if _, err := os.Stat(path + "-shm"); err == nil {
			return fmt.Errorf("it may be in use, and %[1]s, %[1]s-wal and %[1]s-shm cannot all be read", FileName)
		}
		// An immutable database ignores its log, which has the latest commits. This keeps the log's index in memory.
		f.options = "mode=ro&vfs=unix-none&_pragma=locking_mode(exclusive)"
	}
	return s.openReader(ctx, f)
}

// openReader gives the store one connection, which only reads.
func (s *sqliteStore) openReader(ctx context.Context, f *readOnlyFile) (err error) {
	if s.reader, err = sqlitefile.Open(f.path, f.options+"&_pragma=temp_store(memory)"); err != nil {
		return err
	}
	// An older format is converted into temporary tables, which only the one connection that made them has.
	temporary := sqliteFormat
	temporary.spelling = strings.NewReplacer(append([]string{"CREATE TABLE", "CREATE TEMP TABLE", "DROP TABLE", "-- "},
		sqliteSpelling...)...)
	temporary.write = "SELECT %d"
	s.reader.SetMaxOpenConns(1)
	statements := &prepared{on: s.reader}
	s.writer, s.readOnly = s.reader, f
	s.read = func(all ...Statement) error { return errors.Join(statements.send(all...), f.checkUnchanged()) }
	if _, err := migrate(ctx, s.reader, temporary, migrations, false); err != nil {
		return errors.Join(err, s.Close())
	}
	return nil
}

// stampOf returns a text that changes when a database or its log does.
func stampOf(path string) (stamp string) {
	for _, name := range []string{path, path + "-wal"} {
		if info, err := os.Stat(name); err == nil {
			stamp += fmt.Sprintln(info.Size(), info.ModTime().UnixNano())
		}
	}
	return stamp
}

func (f *readOnlyFile) checkUnchanged() error {
	if f.stamp != "" && stampOf(f.path) != f.stamp {
		return errors.New("the state is read-only here, and another process has changed it; run the command again")
	}
	return nil
}

// CheckWritable fails for a state that could be opened only for reading. It costs no query.
func CheckWritable(s Store) error {
	if file, isSQLite := unwrap(s).(*sqliteStore); isSQLite && file.readOnly != nil {
		return errReadOnly
	}
	return nil
}
