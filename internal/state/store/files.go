package store

import (
	"fmt"
	"os"
	"path/filepath"
)

// openFiles is the files of an open SQLite database, by path, as they were when it was opened.
// SQLite goes on writing to a file that has been deleted, where no other process sees its commits.
type openFiles map[string]os.FileInfo

// noteFiles needs a connection that has read the database, so that the write-ahead log exists and stays.
func noteFiles(database string) (openFiles, error) {
	target, err := filepath.EvalSymlinks(database) // SQLite keeps the log beside the real file
	if err != nil {
		return nil, err
	}
	files := openFiles{}
	for _, path := range []string{database, target + "-wal", target + "-shm"} {
		if files[path], err = os.Stat(path); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// check fails unless each path still leads to the same file.
func (files openFiles) check() error {
	for path, opened := range files {
		now, err := os.Stat(path)
		if err != nil || !os.SameFile(opened, now) {
			return fmt.Errorf("%s was deleted, moved or replaced while it was in use; "+
				"stop every gate that uses this state, and start them again", path)
		}
	}
	return nil
}
