package project

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/tollbar/tollbar/internal/check/realpath"
)

// Files is one call's view of its session's files. It is for one goroutine.
type Files struct {
	ctx      context.Context
	activity Activity
	step     Step

	load       func() (*Snapshot, error)
	snapshot   *Snapshot // nil until it is needed, since it may be large
	hasChanged bool      // the snapshot must be stored

	ids     map[string]bool // of the user's files
	missing []string        // the keys of those that have left their place since the last scan
	answers *walker         // the bounds that the call's answers share
}

// Open returns the view of a session that has this activity, and whose snapshot load reads. If the session has none
// for this root, Open takes it.
func Open(ctx context.Context, root string, activity Activity, load func() (*Snapshot, error)) (*Files, error) {
	f := &Files{ctx: ctx, activity: activity, load: load, step: Step{root: root}}
	if activity.Root == root {
		return f, nil
	}
	if err := f.needSnapshot(); err != nil { // it may have files that were moved to a temporary folder
		return nil, err
	}
	f.snapshot.Root = root
	f.step.entries = f.snapshot.take(ctx)
	f.step.scanned, f.hasChanged = f.snapshot.Taken, true
	f.activity = Activity{Root: root, Scanned: f.snapshot.Taken}
	return f, nil
}

func (f *Files) needSnapshot() (err error) {
	if f.snapshot == nil {
		f.snapshot, err = f.load()
	}
	return err
}

// Before notes the user's changes that a call could hide by changing the same files, and where it moves the user's
// files to. It returns the call's step, and the snapshot if that must be stored.
// A call that cannot run is the zero Call.
func (f *Files) Before(call Call) (Step, *Snapshot, error) {
	f.answers = nil // moves are checked within bounds of their own
	if !call.IsEmpty() {
		if err := f.needSnapshot(); err != nil {
			return Step{}, nil, err
		}
		f.noteUsersChanges(call)
		for _, path := range f.movedWork(call) {
			if path != f.snapshot.Root && !isTempFolder(path) {
				f.addWork(path)
			}
		}
		f.step.run = &Run{From: stampClock()}
		if !call.isOpen && len(call.changes) <= maxRunPaths {
			f.step.run.Paths = call.changes
		}
		if f.snapshot.HasStash && call.appliesStash() { // what it changes is the user's
			f.step.run = nil
		}
	}
	f.step.at = Now()
	goesOn := f.step.run != nil && f.step.run.Paths == nil
	f.step.endsRun = !goesOn && slices.ContainsFunc(f.activity.Runs, func(r Run) bool { return r.To == 0 })
	if !f.hasChanged {
		return f.step, nil, nil
	}
	return f.step, f.snapshot, nil
}

func (f *Files) addWork(path string) {
	if !f.snapshot.hasWork(path) {
		f.snapshot.addWork(path)
		f.hasChanged = true
	}
}

// noteUsersChanges scans the project if that is due, and otherwise looks at the files that a call names.
func (f *Files) noteUsersChanges(call Call) {
	if f.step.scanned != 0 || f.snapshot.Partial {
		return
	}
	isDue := len(f.activity.Runs) >= maxRuns || call.isOpen && f.activity.isScanDue() || call.runs("git stash")
	w, start := newWalker(), stampClock()-1
	var err error
	if isDue {
		err = f.scan(w, f.snapshot.Root)
		f.step.scanned, f.step.entries = start, maxEntries-w.left
		for _, key := range f.missingWork() {
			f.snapshot.Work[key], f.hasChanged = "", true
		}
	} else {
		err = f.scanNamed(w, call)
	}
	if err != nil || f.snapshot.isFull() {
		f.snapshot.giveUp()
		f.hasChanged = true
	}
}

// scanNamed is scan for the files that a call names. Of folders, it takes only those that the call is known to change.
func (f *Files) scanNamed(w *walker, call Call) error {
	for _, path := range call.named() {
		found, err := stampOf(path)
		switch {
		case err != nil, !realpath.Within(path, f.snapshot.Root), f.placeOf(path) != inSources:
		case !found.isDir && f.isUsers(path, found):
			f.addWork(path)
		case found.isDir && slices.Contains(call.changes, path):
			if err := f.scan(w, path); err != nil {
				return err
			}
		}
	}
	return nil
}

// scan adds the files in a folder that have become the user's.
func (f *Files) scan(w *walker, dir string) error {
	err := w.each(dir, func(path string, entry fs.DirEntry) error {
		if f.placeInside(inSources, path) != inSources {
			return nil
		}
		found, err := stampOf(path)
		switch {
		case err != nil: // it has just been deleted
		case f.isUsers(path, found):
			f.addWork(path)
		case found.isDir:
			return f.scan(w, path)
		}
		return nil //nolint:nilerr // a file that is gone is nobody's work
	})
	if err != nil && !errors.Is(err, errTooLarge) {
		f.addWork(dir)
		return nil
	}
	return err
}

// isUsers reports whether a file in the project has become the user's, or a folder as a whole.
func (f *Files) isUsers(path string, found stamp) bool {
	a := &f.activity
	isNew := found.born > a.Scanned
	switch {
	case f.isMovedWork(found), isNew && !a.wasRunning(found.born):
		return true
	case found.isDir:
		return false
	case found.changed > a.Scanned && !a.couldChange(path, found.changed):
		return true
	case isNew:
		// A program that took one of the user's files away may have put its content here, as gzip does.
		return a.wasRunningProgram(found.born) && len(f.missingWork()) > 0
	}
	// An old file in a folder that was not there has been moved in.
	isOld := found.changed <= f.snapshot.Taken || found.born != 0 && found.born <= f.snapshot.Taken
	return isOld && !f.snapshot.hadFolder(filepath.Dir(path))
}

func (f *Files) isMovedWork(found stamp) bool {
	if f.ids == nil {
		f.ids = map[string]bool{}
		for _, id := range f.snapshot.Work {
			f.ids[id] = true
		}
	}
	return f.ids[found.id]
}

func (f *Files) missingWork() []string {
	if f.missing == nil {
		f.missing = []string{}
		for key, id := range f.snapshot.Work {
			if id != "" && !realpath.Exists(f.snapshot.path(key)) {
				f.missing = append(f.missing, key)
			}
		}
	}
	return f.missing
}

// movedWork returns the paths of a call's moves, if any of them may move the user's work.
func (f *Files) movedWork(call Call) (paths []string) {
	movesWork := false
	for _, c := range call.commands {
		if c.moves() {
			paths = append(paths, c.paths...)
			movesWork = movesWork || c.isPartial
		}
	}
	if movesWork || slices.ContainsFunc(paths, func(path string) bool { return f.checkAll(path) != nil }) {
		return paths
	}
	return nil
}
