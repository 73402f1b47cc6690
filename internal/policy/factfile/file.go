// Package factfile reads a table of facts from a JSON, YAML or CSV file.
package factfile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

// maxValues bounds the values of a JSON file, and the cells of a CSV file with one more for each row.
const maxValues = 5_000_000

var errTooManyValues = fmt.Errorf("it has more than the limit of %d values; leave out what no rule reads, "+
	"or look the fact up with `sql` or `http`", maxValues)

// File is a table of facts in a JSON, YAML or CSV file.
type File struct {
	Path string
	CSV  CSVSettings

	mu    sync.Mutex
	read  os.FileInfo
	table *table
	err   error // kept like the table, so that a large file with a mistake is not read for each lookup
}

// IsCSV reports whether the file's values are rows.
func (f *File) IsCSV() bool {
	ext := strings.ToLower(filepath.Ext(f.Path))
	return ext == ".csv" || ext == ".tsv"
}

// Table returns the file's facts by key. It reads the file again when it has
// changed, so that a payee who was removed is refused at once.
func (f *File) Table() (Table, error) {
	t, err := f.current()
	if err != nil {
		return nil, err
	}
	return t, nil
}

// Respell takes a key that Table lacks, and returns the file's own spelling of it, or else the same key.
// It fails if it cannot tell whether the file has that key.
func (f *File) Respell(key string) (string, error) {
	t, err := f.current()
	if err != nil {
		return "", errors.New("its file cannot be read just now") // the cause may quote the file
	}
	return t.respell(key)
}

func (f *File) current() (*table, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	info, err := os.Stat(f.Path)
	if err == nil && f.read != nil && os.SameFile(info, f.read) && info.Size() == f.read.Size() &&
		info.ModTime().Equal(f.read.ModTime()) {
		return f.table, f.err
	}
	f.read, f.table = info, nil // so that two tables are not in memory at once
	f.table, f.err = f.readTable()
	if _, isSystems := errors.AsType[syscall.Errno](f.err); isSystems { // it may pass with no change to the file
		f.read = nil
	}
	return f.table, f.err
}

func (f *File) readTable() (*table, error) {
	switch {
	case f.IsCSV():
		return readCSV(f.Path, f.CSV)
	case yamldoc.IsYAML(f.Path):
		return readYAML(f.Path)
	}
	return readJSON(f.Path)
}
