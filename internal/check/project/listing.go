package project

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
)

// ListedByGit returns the tracked files in a folder of the project at root, and if asked, those that are not ignored
// either. It fails outside a repository, and for an ignored folder, which a search enters if it is told to.
func ListedByGit(root, folder string, withUntracked bool) ([]string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), maxTime)
	defer cancel()
	r, err := openRepository(ctx, root, root)
	if err != nil {
		return nil, err
	}
	defer r.close()
	tracked, err := r.files(folder, Tracked)
	if err != nil || !withUntracked {
		return tracked, err
	}
	if folder != root && r.mayIgnore(folder) {
		return nil, errors.New("the folder is ignored")
	}
	untracked, err := r.files(folder, Untracked)
	return append(tracked, untracked...), err
}

// mayIgnore reports whether Git ignores a folder, or cannot say.
func (r *repository) mayIgnore(folder string) bool {
	const notIgnored = 1
	_, err := r.run("--no-literal-pathspecs", "check-ignore", "--quiet", "--no-index", filepath.Clean(folder))
	exit, isExit := errors.AsType[*exec.ExitError](err)
	return !isExit || exit.ExitCode() != notIgnored
}
