// Package source looks facts up in files, HTTP services and SQL databases.
package source

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/tollbar/tollbar/internal/yamldoc"
)

// File is a table of facts in a JSON, YAML or CSV file.
type File struct {
	Path string

	mu    sync.Mutex
	read  os.FileInfo
	table map[string]any
}

// IsCSV reports whether the file's values are rows.
func (f *File) IsCSV() bool {
	ext := strings.ToLower(filepath.Ext(f.Path))
	return ext == ".csv" || ext == ".tsv"
}

// Table returns the file's facts by key. It reads the file again when it has
// changed, so that a payee who was removed is refused at once.
func (f *File) Table() (map[string]any, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	info, err := os.Stat(f.Path)
	if err == nil && f.read != nil && os.SameFile(info, f.read) && info.Size() == f.read.Size() && info.ModTime().Equal(f.read.ModTime()) {
		return f.table, nil
	}
	read := readObject
	if f.IsCSV() {
		read = readCSV
	}
	table, err := read(f.Path)
	if err != nil {
		return nil, err
	}
	f.read, f.table = info, table
	return table, nil
}

func readObject(path string) (map[string]any, error) {
	value, err := yamldoc.ReadData(path)
	if err != nil {
		return nil, err
	}
	table, ok := value.(map[string]any)
	if !ok {
		return nil, fmt.Errorf(`%s must hold one object, such as {"key": "value"}`, path)
	}
	return table, nil
}
