package tooldef

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/tollbar/tollbar/internal/check/strictjson"
	"github.com/tollbar/tollbar/internal/textfile"
)

// Set holds definitions by name.
type Set map[string]*Definition

// Names returns the tools' names, sorted.
func (s Set) Names() []string { return slices.Sorted(maps.Keys(s)) }

// Listing is the list that a server or a host gave.
type Listing struct {
	Tools []*Definition
	// Twice holds the names that were given two different definitions. Nobody
	// can tell which of them would run.
	Twice []string
	// Unreadable says why each other item was left out.
	Unreadable []error
}

// ParseListing reads a list of definitions. A bad item spoils only itself.
func ParseListing(data json.RawMessage) (Listing, error) {
	var l Listing
	items, err := Split(data)
	seen := Set{}
	for i, item := range items {
		switch d, err := Parse(item); {
		case err != nil:
			l.Unreadable = append(l.Unreadable, fmt.Errorf("tool %d: %w", i+1, err))
		case seen[d.Name] == nil:
			seen[d.Name], l.Tools = d, append(l.Tools, d)
		case seen[d.Name].Digest() != d.Digest():
			l.Twice = append(l.Twice, d.Name)
		}
	}
	l.Tools = slices.DeleteFunc(l.Tools, func(d *Definition) bool { return slices.Contains(l.Twice, d.Name) })
	return l, err
}

// Set returns the listing's tools by name.
func (l Listing) Set() Set {
	set := make(Set, len(l.Tools))
	for _, d := range l.Tools {
		set[d.Name] = d
	}
	return set
}

// ReadFile reads a file of pinned definitions.
func ReadFile(path string) (Set, error) {
	data, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	l, err := ParseListing(data)
	if err == nil && len(l.Twice) > 0 {
		err = fmt.Errorf("tool %q is defined twice; keep one", l.Twice[0])
	}
	if err = errors.Join(append(l.Unreadable, err)...); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return l.Set(), nil
}

// JSON returns the set as a file's text, in an order that keeps diffs small.
func (s Set) JSON() ([]byte, error) {
	var items []json.RawMessage
	for _, name := range s.Names() {
		items = append(items, s[name].Raw)
	}
	var text bytes.Buffer
	err := json.Indent(&text, strictjson.Join(items), "", "  ")
	return append(text.Bytes(), '\n'), err
}

// WriteFile replaces a file of pinned definitions in one step.
func (s Set) WriteFile(path string) error {
	text, err := s.JSON()
	if err != nil {
		return err
	}
	mode := os.FileMode(0o644)
	if info, err := os.Stat(path); err == nil {
		mode = info.Mode().Perm()
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return err
		}
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".tollbar-*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(text)
	if err := errors.Join(err, draft.Chmod(mode), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}
