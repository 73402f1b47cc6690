package shell

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// madeFolder returns the name under which a state holds that the line has made a folder.
func madeFolder(dir string) string { return "mkdir " + dir }

// noteMkdir returns the state after a program. If the line has so far only made folders, it has those that mkdir is
// sure to leave, so that a `cd` into one cannot fail. Where mkdir may not write, neither may what follows.
func (r *reader) noteMkdir(c invocation) state {
	s := c.state
	given, names, known := parseOptions(c.args, "-p")
	isUnusual := func(w word) bool {
		return !w.isExact() || !filepath.IsLocal(w.text) || strings.Contains(w.text, "..") ||
			strings.HasPrefix(w.text, "-")
	}
	dir, hasDir := s.folder()
	r.hasRunOthers = r.hasRunOthers || c.name != "mkdir" || !known || !hasDir || slices.ContainsFunc(names, isUnusual)
	if r.hasRunOthers || len(r.writes) > 0 {
		return s
	}
	for _, name := range names {
		path := filepath.Join(dir.text, name.text)
		// The first name on the way that is missing must be in the shell's own folder, or the folder be there already.
		first, rest, _ := strings.Cut(filepath.Clean(name.text), "/")
		_, err := os.Lstat(filepath.Join(dir.text, first))
		isNew := errors.Is(err, fs.ErrNotExist) && len(name.text) <= longestName && (rest == "" || given.has("-p"))
		if isNew || !cannotEnter(path) {
			s = s.with(madeFolder(path), word{})
		}
	}
	return s
}

// hasMade reports whether the line is sure to have left each of these folders.
func (r *reader) hasMade(dirs []string, s state) bool {
	return !r.hasRunOthers && !slices.ContainsFunc(dirs, func(dir string) bool {
		_, isMade := s.vars[madeFolder(dir)]
		return !isMade
	})
}
