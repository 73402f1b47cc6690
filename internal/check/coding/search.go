package coding

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/project"
	"github.com/tollbar/tollbar/internal/check/realpath"
	"github.com/tollbar/tollbar/internal/text/glob"
)

// This file stops a search or a copy of folders that would read a file under `secret`, and no other.

// scope is the files that a search looks at, before its filters.
type scope int

const (
	everyFile scope = iota
	unignored       // those that Git does not ignore
	tracked
)

// search is a call's search of what is in some folders.
type search struct {
	folders     []string
	scope       scope
	skipsHidden bool
	filters     []filter // the last that matches a file decides
	isOptIn     bool     // a file that no filter matches is skipped
	advice      string   // how this program leaves a file out
	program     string   // names the call in a message, if it is no search
	shows       shown    // what it shows of a credential file
}

// subject returns the words for the call, to start a sentence.
func (s search) subject() string {
	if s.program == "" {
		return "the search"
	}
	return quoted(s.program)
}

// filter takes files into a search, or leaves them out. It gets a file's path in full, and from the searched folder.
// Where a pattern is not understood, it errs towards a file being read.
type filter struct {
	takes   bool
	matches func(path, below string) bool
}

func (s search) reads(path, folder string) bool {
	below, _ := filepath.Rel(folder, path) // both are absolute
	if s.skipsHidden && slices.ContainsFunc(parts(below), func(name string) bool { return name[0] == '.' }) {
		return false
	}
	for _, f := range slices.Backward(s.filters) {
		if f.matches(path, below) {
			return f.takes
		}
	}
	return !s.isOptIn
}

// taking returns the filter of a pattern such as *.go or src/**/*.{js,ts}.
func taking(pattern string) filter {
	pattern = strings.ToLower(strings.Trim(filepath.ToSlash(filepath.Clean(pattern)), "/"))
	if pattern == "." {
		pattern = "*"
	}
	patterns := withoutBraces(strings.ReplaceAll(pattern, "**/", "*"))
	return filter{takes: true, matches: func(path, below string) bool {
		if strings.Contains(pattern, "/") {
			below = path
		}
		below = "/" + strings.ToLower(filepath.ToSlash(below)) + "/"
		return slices.ContainsFunc(patterns, func(p string) bool {
			return strings.ContainsAny(p, `[\{`) || strings.Contains(p, "..") || glob.Match("*/"+p+"/*", below)
		})
	}}
}

// withoutBraces returns the patterns that a pattern's first braces stand for.
func withoutBraces(pattern string) (all []string) {
	before, rest, _ := strings.Cut(pattern, "{")
	choices, after, isClosed := strings.Cut(rest, "}")
	if !isClosed || strings.Contains(choices, "{") {
		return []string{pattern}
	}
	for choice := range strings.SplitSeq(choices, ",") {
		all = append(all, before+choice+after)
	}
	return all
}

// leaving returns the filter that leaves out the paths which fit a pattern from the searched folder. A pattern with
// a class or an escape leaves out nothing.
func leaving(pattern ...string) filter {
	isPlain := !strings.ContainsAny(strings.Join(pattern, ""), `[\{`)
	return filter{matches: func(_, below string) bool { return isPlain && matchParts(pattern, parts(below)) }}
}

// addGlob adds a glob as ripgrep takes it, when it runs in dir. One that takes files in overrides what is ignored.
func (s *search) addGlob(pattern, dir string) {
	excluded, isExcluded := strings.CutPrefix(pattern, "!")
	if !isExcluded {
		s.filters = append(s.filters, taking(pattern))
		s.isOptIn, s.scope, s.skipsHidden = true, everyFile, false
		return
	}
	for _, choice := range withoutBraces(excluded) {
		names := parts(choice)
		if strings.HasSuffix(choice, "/") { // it matches only a folder
			names = append(names, "*")
		}
		isAnchored := strings.Contains(strings.TrimSuffix(choice, "/"), "/")
		if !isAnchored {
			names = slices.Insert(names, 0, anyFolders)
		}
		startsAtDir := slices.Equal(s.folders, []string{dir})
		if choice != "" && (names[0] == anyFolders || startsAtDir) {
			s.filters = append(s.filters, leaving(append(names, anyFolders)...))
		}
	}
}

// checkSearch raises a concern if a search would read a file under `secret`, or show a credential file.
func (r *review) checkSearch(s search) {
	for _, folder := range s.folders {
		if !isFolder(folder) {
			continue
		}
		r.checkCredentialsIn(s, folder)
		if r.secret.has(folder) {
			r.checkSecret(use{path: folder, how: reads})
			continue
		}
		switch path := r.secretReadBy(s, folder); path {
		case "":
		case folder:
			const text = "%s is too large to show that %s reads nothing under `secret`"
			r.add(secretFile, Remedy{}, text, r.shown(folder), s.subject())
		default:
			const text = "%s would read %s, which is listed under `secret` (name other folders, or %s)"
			r.add(secretFile, Remedy{}, text, s.subject(), r.shown(path), s.advice)
		}
	}
}

// secretReadBy returns a file under `secret` that a search of a folder reads, or the folder if it is too large, or "".
func (r *review) secretReadBy(s search, folder string) string {
	found := r.secret.findIn(folder)
	if found == nil {
		return ""
	}
	if s.scope != everyFile && realpath.Within(folder, r.root) {
		listed, err := project.ListedByGit(r.root, folder, s.scope == unignored)
		if err == nil { // otherwise nothing is taken to be skipped
			// Git lists a submodule or a nested repository as a folder.
			found = slices.DeleteFunc(listed, func(path string) bool { return !r.secret.has(path) && !isFolder(path) })
		}
	}
	for _, path := range found {
		if path == folder {
			return folder
		}
		if file := r.firstRead(s, path, folder); file != "" {
			return file
		}
	}
	return ""
}

// firstRead returns the first file under `secret`, at or below a path, that a search of a folder reads.
func (r *review) firstRead(s search, path, folder string) (read string) {
	searched := 0
	_ = filepath.WalkDir(path, func(file string, entry fs.DirEntry, err error) error { // it returns no error
		searched++
		switch {
		case searched > maxSearched:
			read = folder
		case err == nil && !entry.IsDir() && r.secret.has(file) && s.reads(file, folder):
			read = file
		default:
			return nil
		}
		return fs.SkipAll
	})
	return read
}

// toolSearch returns the search of a host's own tool. Each runs ripgrep or `git grep`, and reads hidden files too.
func (r *review) toolSearch() search {
	s := search{scope: unignored, advice: "give a glob of the files that you need", shows: r.shownByTool()}
	for _, name := range r.texts("path", "paths", "dir_path") {
		s.folders = append(s.folders, r.resolve(name, r.Cwd))
	}
	dir := r.resolve(".", r.Cwd)
	if s.folders == nil {
		s.folders = []string{dir}
	}
	if r.Args["no_ignore"] == true {
		s.scope = everyFile
	}
	for _, pattern := range r.texts("glob", "include", "include_pattern") {
		s.addGlob(pattern, dir)
		// Claude Code takes several in one text, so each of its parts may take files in.
		isSeparator := func(c rune) bool { return c == ' ' || c == ',' && !strings.Contains(pattern, "{") }
		several := strings.FieldsFunc(pattern, isSeparator)
		for _, part := range several {
			if len(several) > 1 && part[0] != '!' {
				s.addGlob(part, dir)
			}
		}
	}
	return s
}
