package project

import (
	"context"
	"errors"
	"hash/crc32"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/realpath"
)

const (
	maxWork           = 20_000 // paths in a snapshot's Work
	maxIgnoredEntries = 1000   // past this, an ignored folder is the user's as a whole
)

// Snapshot is what is known to be the user's. Its JSON form is part of the stored format. Paths are as key gives them.
type Snapshot struct {
	Root  string `json:"root"`
	Taken int64  `json:"taken"`
	// Partial says that the project passed a bound, so that all of it counts as the user's.
	Partial bool `json:"partial,omitempty"`
	// Work has the user's files, and the folders that are theirs as a whole. It only grows. The value is the file's id,
	// or "" if the file is known not to be there.
	Work map[string]string `json:"work,omitempty"`

	Outputs  []string `json:"outputs,omitempty"`  // build output that Git ignored
	Vendored []string `json:"vendored,omitempty"` // folders that are named as caches are, and hold tracked files
	Folders  []uint32 `json:"folders,omitempty"`  // sorted checksums of the folders that were there
	HasStash bool     `json:"hasStash,omitempty"`
}

// key returns a path as a snapshot stores it: from the root if it is inside, and as valid text.
func (s *Snapshot) key(path string) string {
	if realpath.Within(path, s.Root) {
		path = "." + path[len(s.Root):]
	}
	return strings.ToValidUTF8(path, "\uFFFD")
}

// path undoes key.
func (s *Snapshot) path(key string) string {
	if filepath.IsAbs(key) {
		return key
	}
	return filepath.Join(s.Root, key)
}

func (s *Snapshot) checksum(dir string) uint32 { return crc32.ChecksumIEEE([]byte(s.key(dir))) }

func (s *Snapshot) hadFolder(dir string) bool {
	_, found := slices.BinarySearch(s.Folders, s.checksum(dir))
	return found
}

func (s *Snapshot) hasWork(path string) bool {
	_, found := s.Work[s.key(path)]
	return found
}

// addWork notes that a path is the user's.
func (s *Snapshot) addWork(path string) {
	found, _ := stampOf(path) // one that is not there has no id
	if s.Work == nil {
		s.Work = map[string]string{}
	}
	if len(s.Work) <= maxWork {
		s.Work[s.key(path)] = found.id
	}
}

// isFull reports whether Work may lack some of the user's files.
func (s *Snapshot) isFull() bool { return len(s.Work) > maxWork }

// giveUp takes the whole project for the user's, so that its files need no list.
func (s *Snapshot) giveUp() {
	s.Partial, s.Outputs, s.Vendored, s.Folders = true, nil, nil, nil
	maps.DeleteFunc(s.Work, func(key, _ string) bool { return !filepath.IsAbs(key) })
}

func (s *Snapshot) isCache(path string) bool {
	return isCache(path) && !slices.Contains(s.Vendored, s.key(path))
}

func (s *Snapshot) isOutput(path string) bool {
	_, found := slices.BinarySearch(s.Outputs, s.key(path))
	return found
}

// take lists the user's files in the project, and returns how many entries it looked at.
func (s *Snapshot) take(ctx context.Context) (entries int) {
	AwaitStamps(Now())
	s.Taken, s.Partial = stampClock()-1, false
	w := newWalker()
	git := s.askGit(ctx)
	for _, path := range git.dirty {
		s.addWork(path)
	}
	s.findVendored(git)
	w.deadline = newWalker().deadline // Git has had its own time
	err := s.addFolder(w, s.Root, git)
	slices.Sort(s.Folders)
	slices.Sort(s.Outputs)
	if err != nil || s.isFull() || len(s.Outputs) > maxWork {
		s.giveUp()
	}
	return maxEntries - w.left
}

// askGit returns the project's status. With no repository, or no answer, no file is clean or ignored.
func (s *Snapshot) askGit(ctx context.Context) status {
	if !isWorkTree(s.Root) {
		return status{}
	}
	ctx, cancel := context.WithTimeout(ctx, maxTime)
	defer cancel()
	r, err := openRepository(ctx, s.Root, s.Root)
	if err != nil {
		return status{}
	}
	defer r.close()
	s.HasStash = r.hasStash
	git, _ := r.status()
	return git
}

func (s *Snapshot) findVendored(git status) {
	seen := map[string]bool{}
	for _, path := range slices.AppendSeq(slices.Clone(git.dirty), maps.Keys(git.clean)) {
		for dir := filepath.Dir(path); len(dir) > len(s.Root) && !seen[dir]; dir = filepath.Dir(dir) {
			seen[dir] = true
			if isCache(dir) {
				s.Vendored = append(s.Vendored, s.key(dir))
			}
		}
	}
}

// addFolder adds each file in a folder that is neither clean, a cache nor build output.
func (s *Snapshot) addFolder(w *walker, dir string, git status) error {
	s.Folders = append(s.Folders, s.checksum(dir))
	return w.each(dir, func(path string, entry fs.DirEntry) error {
		switch {
		case s.isFull():
			return errTooLarge
		case isGitName(entry.Name()), git.clean[path] && !entry.IsDir(), s.isCache(path):
		case git.ignored[path] && isOutputName(entry.Name()):
			s.Outputs = append(s.Outputs, s.key(path))
		case !entry.IsDir(), realpath.Exists(filepath.Join(path, ".git")), git.ignored[path] && isLarge(path):
			s.addWork(path)
		default:
			err := s.addFolder(w, path, git)
			if !errors.Is(err, fs.ErrPermission) {
				return err
			}
			s.addWork(path)
		}
		return nil
	})
}

// isLarge reports whether a folder has more than maxIgnoredEntries in it, at any depth.
func isLarge(dir string) bool {
	w := newWalker()
	w.left = maxIgnoredEntries
	var visit func(path string, entry fs.DirEntry) error
	visit = func(path string, entry fs.DirEntry) error {
		if !entry.IsDir() {
			return nil
		}
		return w.each(path, visit)
	}
	return w.each(dir, visit) != nil
}
