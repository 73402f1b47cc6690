package project

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/tollbar/tollbar/internal/check/realpath"
)

// errWork ends a check that has found something which may be the user's.
var errWork = errors.New("it may be the user's work")

// place is the kind of folder that a path is in.
type place int

const (
	inWork    place = iota // all of it is the user's
	inSources              // the rest of the project
	inOutput
	inCache
	inTemp    // which others use too
	inScratch // a temporary folder that the session made
)

// Disposable reports whether losing a path in the course of a call loses none of the user's work. Whatever cannot be
// looked at, or is past a bound, is not disposable.
func (f *Files) Disposable(q Query, call Call) (bool, error) {
	target, err := realpath.Resolve(q.Path, q.Dir)
	if err != nil || q.Path == "" {
		return false, err
	}
	if err := f.needSnapshot(); err != nil {
		return false, err
	}
	if f.snapshot.isFull() || f.mayPutWorkAt(target, q.Part, call) {
		return false, nil
	}
	// Deleting a link loses the link, and writing to it loses what it leads to.
	if dir, err := realpath.Resolve(filepath.Dir(q.Path), q.Dir); err == nil && q.Part == Everything {
		link := filepath.Join(dir, filepath.Base(q.Path))
		if link != target && realpath.Exists(link) && f.checkAll(link) != nil {
			return false, nil //nolint:nilerr // the error only says why the link is the user's
		}
	}
	found, err := stampOf(target)
	isFolder := err == nil && found.isDir || isPattern(target)
	if q.Part == Everything || !isFolder {
		return f.checkAll(target) == nil, nil
	}
	return f.checkParts(target, partsLost(q.Part, call)) == nil, nil
}

// mayPutWorkAt reports whether a line may put the user's work at a path, or a link to it, before it loses that path.
func (f *Files) mayPutWorkAt(path string, part Part, call Call) bool {
	actors := slices.DeleteFunc(slices.Clone(call.commands), func(c command) bool {
		return c.is(readers) && c.name != "find" && c.name != "git clean" || c.name == "mkdir"
	})
	if len(actors) < 2 {
		return false
	}
	if f.snapshot.HasStash && call.appliesStash() {
		return true
	}
	overlaps := func(other string) bool { return realpath.Within(path, other) || realpath.Within(other, path) }
	mayTouch := func(c command) bool { return c.isPartial || isPattern(path) || slices.ContainsFunc(c.paths, overlaps) }
	users := slices.DeleteFunc(actors, func(c command) bool { return !mayTouch(c) })
	if len(users) == 1 && part == Everything { // a move may ask about its own destination
		return false
	}
	// The line's other paths were resolved without the link.
	links := slices.ContainsFunc(users, func(c command) bool { return c.name == "ln" })
	return links || slices.ContainsFunc(users, command.moves) && f.movedWork(call) != nil
}

// partsLost returns a part, with those whose files the same line may move into it.
func partsLost(part Part, call Call) []Part {
	parts := []Part{part}
	adds := call.runs("git add", "git stage", "git update-index")
	isForced := slices.ContainsFunc(call.commands, func(c command) bool {
		return c.name == "git add" && c.has("-f", "--force")
	})
	changesIgnores := slices.ContainsFunc(call.named(), func(path string) bool {
		return filepath.Base(path) == ".gitignore"
	})
	if part == Tracked && adds || part == Ignored && changesIgnores {
		parts = append(parts, Untracked)
	}
	if part != Tracked && call.runs("git reset", "git rm", "git restore", "git update-index") {
		parts = append(parts, Tracked)
	}
	if slices.Contains(parts, Untracked) && (changesIgnores || isForced) {
		parts = append(parts, Ignored)
	}
	return parts
}

// checkParts fails unless each file that Git lists in those parts of a path is disposable.
func (f *Files) checkParts(path string, parts []Part) error {
	path, _ = splitPattern(path)
	ctx, cancel := context.WithDeadline(f.ctx, f.bounds().deadline)
	defer cancel()
	r, err := f.repositoryOf(ctx, path)
	if err != nil {
		return err
	}
	defer r.close()
	for _, part := range parts {
		files, err := r.files(path, part)
		if err != nil {
			return err
		}
		for _, file := range files {
			// Git leaves a submodule as it is.
			isSubmodule := part == Tracked && file != path && realpath.Exists(filepath.Join(file, ".git"))
			if isSubmodule {
				continue
			}
			if err := errors.Join(f.bounds().spend(1), f.check(file, f.placeOf(file))); err != nil {
				return err
			}
			if part == Tracked && f.snapshot.hasWork(file) {
				return errWork
			}
		}
	}
	return nil
}

func (f *Files) repositoryOf(ctx context.Context, path string) (*repository, error) {
	top := path
	for !isWorkTree(top) {
		if top == filepath.Dir(top) {
			return nil, errors.New("the path is in no repository")
		}
		top = filepath.Dir(top)
	}
	if f.placeOf(top) == inWork {
		return nil, errWork
	}
	return openRepository(ctx, top, f.snapshot.Root)
}

func (f *Files) bounds() *walker {
	if f.answers == nil {
		f.answers = newWalker()
	}
	return f.answers
}

// splitPattern returns the folder in which a pattern could match, and its last name. A plain path has no name.
func splitPattern(path string) (dir, name string) {
	for dir = path; isPattern(dir); dir = filepath.Dir(dir) {
		name = filepath.Base(path)
	}
	return dir, name
}

// checkAll fails unless all that is at a path is disposable. The path's folder has its links followed.
func (f *Files) checkAll(path string) error {
	if f.snapshot.isFull() || slices.ContainsFunc(strings.Split(path, string(filepath.Separator)), isGitName) {
		return errWork
	}
	// A file of the user's that is stashed or moved away may be back by the time that the path is lost.
	key := f.snapshot.key(path)
	if err := f.bounds().spend(1); err != nil {
		return err
	}
	for work := range f.snapshot.Work {
		if realpath.Within(work, key) {
			return errWork
		}
	}
	if dir, name := splitPattern(path); name != "" {
		return f.checkMatches(dir, name)
	}
	return f.check(path, f.placeOf(path))
}

// checkMatches checks what a pattern that the shell left alone would match at any depth, as Git and find take it.
func (f *Files) checkMatches(dir, pattern string) error {
	if dir == filepath.Dir(dir) { // shell() gives /? for a file that it does not know
		return errWork
	}
	err := f.bounds().each(dir, func(path string, entry fs.DirEntry) error {
		matches, err := filepath.Match(pattern, entry.Name())
		switch {
		case isGitName(entry.Name()):
		case matches || err != nil:
			return f.check(path, f.placeOf(path))
		case entry.IsDir() && f.placeOf(path) != inCache && realpath.Within(path, f.snapshot.Root):
			return f.checkMatches(path, pattern)
		}
		return nil
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// check fails unless a file, or all in a folder, is disposable.
func (f *Files) check(path string, at place) error {
	found, err := stampOf(path)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return nil
	case err != nil:
		return err
	case at == inWork, f.isMovedWork(found), at == inSources && f.isUsers(path, found):
		return errWork
	case at == inTemp && !f.activity.mayHaveMade(found):
		return errWork
	case !found.isDir:
		return nil
	}
	return f.bounds().each(path, func(inner string, entry fs.DirEntry) error {
		innerPlace := f.placeInside(at, inner)
		if innerPlace == inCache && !entry.IsDir() { // there are many, and their stamps say nothing
			return nil
		}
		return f.check(inner, innerPlace)
	})
}

// placeOf returns the place of a path, by each folder on the way to it.
func (f *Files) placeOf(path string) place {
	top, at := f.snapshot.Root, inSources
	if !realpath.Within(path, top) {
		top, at = tempFolderOf(path, f.snapshot.Root), inTemp
	}
	if top == "" || at == inSources && (f.snapshot.Partial || f.snapshot.hasWork(top)) {
		return inWork
	}
	for name := range strings.FieldsFuncSeq(path[len(top):], func(c rune) bool { return c == filepath.Separator }) {
		top = filepath.Join(top, name)
		at = f.placeInside(at, top)
	}
	return at
}

// placeInside returns the place of a path, given that of its folder.
func (f *Files) placeInside(outer place, path string) place {
	name := filepath.Base(path)
	switch {
	case outer == inWork, f.snapshot.hasWork(path):
		return inWork
	case (outer == inTemp || outer == inScratch) && f.isOldRepository(path):
		return inWork
	case outer == inTemp && f.isMadeFolder(path):
		return inScratch
	case outer == inTemp, outer == inScratch, outer == inCache && !isGitName(name):
		return outer
	case isGitName(name), outer == inOutput && isDataName(name):
		return inWork
	case f.snapshot.isCache(path):
		return inCache
	case f.snapshot.isOutput(path):
		return inOutput
	}
	return outer
}

// isOldRepository reports whether a folder is a repository that was there before the session.
func (f *Files) isOldRepository(dir string) bool {
	found, err := stampOf(filepath.Join(dir, ".git"))
	return err == nil && found.born <= f.snapshot.Taken
}

// isMadeFolder reports whether a folder is known to have been made during one of the session's calls.
func (f *Files) isMadeFolder(dir string) bool {
	found, err := stampOf(dir)
	return err == nil && found.isDir && found.born != 0 && f.activity.mayHaveMade(found)
}
