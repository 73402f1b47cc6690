package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/tollbar/tollbar/internal/state/sqlitefile"
)

// partialName is a backup's database until the backup is whole. No command takes it for a state.
const partialName = FileName + ".partial"

// Backup copies a SQLite state, as it is at one moment, into a new or empty folder. It holds up no change.
// copyFiles runs after that moment, so that the backup has every key and archive that its state names.
// The database gets its name last, so even a crash leaves nothing that opens as a state.
func Backup(ctx context.Context, from Store, dir string, copyFiles func(keyDir string) error) error {
	source, isSQLite := unwrap(from).(*sqliteStore)
	if !isSQLite {
		return errors.New("this state is in PostgreSQL; back it up with pg_dump, and copy its --key-dir")
	}
	partial, keyDir := filepath.Join(dir, partialName), filepath.Join(dir, keyFolder)
	file, err := claim(dir)
	if err != nil {
		return err
	}
	err = errors.Join(source.vacuumInto(ctx, partial), file.Sync(), file.Close())
	if err == nil {
		err = copyFiles(keyDir)
	}
	if err == nil {
		err = os.Rename(partial, filepath.Join(dir, FileName))
	}
	if err != nil {
		return errors.Join(fmt.Errorf("no backup was made in %s: %w", dir, err), os.RemoveAll(keyDir),
			os.Remove(partial))
	}
	return SyncFolder(dir)
}

// claim makes a private folder, or takes an empty one, and creates the partial file in it.
// Of two backups into one folder, only one gets that file.
func claim(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	taken := Refusal(dir + " is not empty, and a backup overwrites nothing; give a new folder")
	file, err := os.OpenFile(filepath.Join(dir, partialName), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil, taken
	} else if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if len(entries) > 1 {
		err = taken
	}
	if err != nil {
		return nil, errors.Join(err, file.Close(), os.Remove(file.Name()))
	}
	return file, nil
}

// vacuumInto writes a snapshot into an empty file. It has a connection of its own, since the readers may write no file.
func (s *sqliteStore) vacuumInto(ctx context.Context, path string) error {
	options := sharedReadOnly
	if s.readOnly != nil {
		options = s.readOnly.options
	}
	db, err := sqlitefile.Open(s.path, options)
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, "VACUUM INTO ?", path)
	if err == nil && s.readOnly != nil {
		err = s.readOnly.checkUnchanged()
	}
	return errors.Join(err, db.Close())
}

// SyncFolder makes a folder's names, and its own, durable. It fails only if the disk does, since not every system can.
func SyncFolder(dir string) error {
	for _, path := range []string{dir, filepath.Dir(dir)} {
		folder, err := os.Open(path)
		if err == nil {
			err = errors.Join(folder.Sync(), folder.Close())
		}
		if errors.Is(err, syscall.EIO) || errors.Is(err, syscall.ENOSPC) {
			return err
		}
	}
	return nil
}
