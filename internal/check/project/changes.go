package project

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strconv"
)

// namesOnly has Git list the files of a difference, and run no program that the repository configures.
var namesOnly = []string{
	"-z", "--name-only", "--no-renames", "--no-relative", "--no-ext-diff", "--no-textconv", "--ignore-submodules=all",
}

// Commits selects some of a repository's history.
type Commits struct {
	Revisions []string // as `git log` takes them
	All       bool     // also those of every reference and reflog
	Most      int      // unless it is 0
	Alone     bool     // without their ancestors, as for `git show`
	Filters   []string // options of `git log` that pass over commits, such as --author=NAME
	Paths     []string // from the root
	// AsLogged takes merges as `git log -p` does. Listing their files too would change which commits Paths selects.
	AsLogged bool
}

// ChangedIn returns the files that some commits of the project at root add, change or delete.
func ChangedIn(root string, c Commits) ([]string, error) {
	args := append([]string{"log", "--format=", "--no-show-signature", "--root"}, c.Filters...)
	if !c.AsLogged {
		args = append(args, "--diff-merges=first-parent")
	}
	if c.All {
		args = append(args, "--all", "--reflog")
	}
	if c.Most > 0 {
		args = append(args, "--max-count="+strconv.Itoa(c.Most))
	}
	if c.Alone {
		args = append(args, "--no-walk")
	}
	return namesInHistory(root, args, c.Revisions, c.Paths...)
}

// ChangedBetween returns the files in which the two ends of a range differ, such as main..HEAD or main...HEAD.
func ChangedBetween(root, revisions string) ([]string, error) {
	return namesInHistory(root, []string{"diff"}, []string{revisions})
}

// PlacesOf returns the paths at which a blob or a tree has been in some commit of the project at root, or nil for a
// blob of which that is not known. For a commit, a commit's own tree, or a name that is no object, it returns the root.
// Its only error is ErrUnfinished.
func PlacesOf(root, name string) ([]string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), maxTime)
	defer cancel()
	r, err := realRepository(ctx, root, root)
	if err != nil {
		return []string{root}, nil // without Git, a name stands for no object
	}
	object := name + "^{}" // what a tag points to
	kind, err := r.run("cat-file", "-t", "--end-of-options", object)
	if errors.Is(err, ErrUnfinished) {
		return nil, err
	}
	if kind != "blob\n" && kind != "tree\n" {
		return []string{root}, nil
	}
	args := []string{"log", "--format=", "--no-show-signature", "--root", "-m", "-t", "--all", "--reflog"}
	places, err := namesInHistory(root, append(args, "--find-object="+object), nil)
	switch {
	case errors.Is(err, ErrUnfinished):
		return nil, err
	case len(places) > 0:
		return places, nil
	case kind == "tree\n" && err == nil:
		return []string{root}, nil
	}
	return nil, nil
}

func namesInHistory(root string, command, revisions []string, paths ...string) ([]string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), maxTime)
	defer cancel()
	r, err := realRepository(ctx, root, root)
	if err != nil {
		return nil, err
	}
	operands := slices.Concat([]string{"--end-of-options"}, revisions, []string{"--"}, paths)
	names, err := r.list(slices.Concat(command, namesOnly, operands)...)
	slices.Sort(names)
	names = slices.Compact(names)
	for i, name := range names {
		names[i] = filepath.Join(root, name)
	}
	return names, err
}

// Uncommitted returns the tracked files of the project at root that have changes, and those that are neither tracked
// nor ignored.
func Uncommitted(root string) (changed, untracked []string, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), maxTime)
	defer cancel()
	r, err := openRepository(ctx, root, root)
	if err != nil {
		return nil, nil, err
	}
	defer r.close()
	entries, err := r.list("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all", "-uall")
	for _, entry := range entries {
		code, path := entry[:2], filepath.Join(root, entry[3:])
		if code == "??" {
			untracked = append(untracked, path)
		} else {
			changed = append(changed, path)
		}
	}
	return changed, untracked, err
}
