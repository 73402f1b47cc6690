package coding

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/realpath"
	"github.com/tollbar/tollbar/internal/text/glob"
)

// anyFolders is the part of a pattern that stands for any number of folders, or none.
const anyFolders = "**"

// checkPath refuses an entry that would not match what its author meant.
func checkPath(entry string) error {
	switch {
	case strings.TrimSpace(entry) == "":
		return errors.New("an entry is empty; write a path, or take it out")
	case strings.Contains(entry, "://"):
		return fmt.Errorf("%q is a URL; write a path, or put its host under `hosts`", entry)
	case strings.HasPrefix(entry, "!"):
		return fmt.Errorf("%q cannot make an exception; list only what is meant", entry)
	case strings.HasPrefix(entry, "$"), strings.HasPrefix(entry, "~") && parts(entry)[0] != "~":
		return fmt.Errorf("%q is not expanded; start it with ~/ for the home folder, or write it in full", entry)
	case strings.Contains(entry, "{") && strings.Contains(entry, ","):
		return fmt.Errorf("%q has braces, and only *, ? and ** are special; write an entry for each", entry)
	}
	return nil
}

func parts(path string) []string {
	return strings.FieldsFunc(path, func(r rune) bool { return r == '/' || r == filepath.Separator })
}

// matchParts reports whether the parts of a path fit those of a pattern. It goes back only to the last **, so its time
// is at most the product of their lengths.
func matchParts(pattern, path []string) bool {
	p, n := 0, 0
	star, retry := -1, 0
	for n < len(path) {
		switch {
		case p < len(pattern) && pattern[p] == anyFolders:
			star, retry = p, n
			p++
		case p < len(pattern) && glob.Match(pattern[p], path[n]):
			p, n = p+1, n+1
		case star >= 0:
			retry++
			p, n = star+1, retry
		default:
			return false
		}
	}
	return all(pattern[p:], func(part string) bool { return part == anyFolders })
}

// endings is a list whose entries match the end of a path, in any case.
type endings [][]string

func newEndings(entries []string) (list endings) {
	for _, entry := range entries {
		list = append(list, parts(anyFolders+"/"+strings.ToLower(strings.TrimPrefix(entry, "~"))))
	}
	return list
}

func (list endings) has(path string) bool {
	names := parts(strings.ToLower(path))
	return slices.ContainsFunc(list, func(pattern []string) bool {
		// A search asks about every file of a project, and the last name rules out nearly all.
		last := pattern[len(pattern)-1]
		mayMatch := last == anyFolders || len(names) > 0 && glob.Match(last, names[len(names)-1])
		return mayMatch && matchParts(pattern, names)
	})
}

// place is an entry that stands for some files or folders, and all that is in them.
type place struct {
	entry   string
	base    string   // the entry up to its first glob, in full and with links followed
	pattern []string // the rest
	anyCase bool
}

type places []place

// newPlaces resolves entries from a root. One that cannot be resolved stays as it is written.
func newPlaces(entries []string, root string) (list places) {
	for _, entry := range entries {
		literal, rest := filepath.ToSlash(entry), ""
		if first := strings.IndexAny(literal, "*?"); first >= 0 {
			cut := strings.LastIndex(literal[:first], "/") + 1
			literal, rest = literal[:cut], literal[cut:]
		}
		base, err := realpath.Resolve(literal, root)
		if err != nil && filepath.IsAbs(literal) {
			base = filepath.Clean(literal)
		} else if err != nil {
			base = filepath.Join(root, literal)
		}
		list = append(list, place{entry: entry, base: base, pattern: parts(rest)})
	}
	return list
}

// newGuardedPlaces is newPlaces for a list that forbids, and so matches generously: in any case, and a name with no
// folder before it in every folder of the project.
func newGuardedPlaces(entries []string, root string) places {
	list := newPlaces(entries, root)
	for _, entry := range entries {
		if names := parts(entry); len(names) == 1 && !filepath.IsAbs(entry) && entry != "~" {
			list = append(list, place{entry: entry, base: root, pattern: []string{anyFolders, names[0]}})
		}
	}
	for i := range list {
		list[i].anyCase = true
	}
	return list
}

func (p place) has(path string) bool {
	base, pattern := p.base, append(slices.Clone(p.pattern), anyFolders)
	if p.anyCase {
		path, base, pattern = strings.ToLower(path), strings.ToLower(base),
			parts(strings.ToLower(strings.Join(pattern, "/")))
	}
	return realpath.Within(path, base) && matchParts(pattern, parts(path[min(len(base), len(path)):]))
}

func (list places) has(path string) bool {
	return slices.ContainsFunc(list, func(p place) bool { return p.has(path) })
}

// maxSearched is how many files of a folder are looked at for one that a glob matches.
const maxSearched = 50_000

// unsearched names the folders of Git's own files and of installed packages.
const unsearched = ".git node_modules site-packages"

// findIn returns the files and folders in a folder that the list has. If it is too large to search, it stands for
// them itself. Installed packages and Git's own files are not searched.
func (list places) findIn(folder string) (found []string) {
	var globs places
	for _, p := range list {
		isBelow := realpath.Within(p.base, folder)
		switch {
		case len(p.pattern) == 0 && isBelow && realpath.Exists(p.base):
			found = append(found, p.base)
		case len(p.pattern) > 0 && isBelow && p.base != folder:
			found = append(found, places{p}.findIn(p.base)...)
		case len(p.pattern) > 0 && realpath.Within(folder, p.base):
			globs = append(globs, p)
		}
	}
	if globs == nil {
		return found
	}
	searched := 0
	_ = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		searched++
		switch {
		case err != nil: // what the gate cannot list, the agent cannot remove
		case searched > maxSearched:
			found = append(found, folder)
			return fs.SkipAll
		case globs.has(path):
			found = append(found, path)
		case entry.IsDir() && among(entry.Name(), unsearched):
			return fs.SkipDir
		}
		return nil //nolint:nilerr // the walk goes on past what cannot be listed
	})
	return found
}
