// Package project finds a session's project, and tells the user's work in it from what may be deleted or reverted.
//
// A Snapshot lists the user's files when a session makes its first call. An Activity lists when the session's calls
// ran since. A file that changed while none of them could have changed it is the user's too.
package project

import (
	"os"
	"path/filepath"

	"github.com/tollbar/tollbar/internal/check/realpath"
)

// NoRoot is the root of a session that has no project. No file can be inside it, whereas every path starts with "".
const NoRoot = "/dev/null/no-project"

// Root returns the top of the Git work tree that holds a folder, or else the folder itself. It never returns the home
// folder or one above it. It only looks for `.git`, so nothing that a repository configures can move it.
func Root(cwd string) string {
	start, err := realpath.Resolve(cwd, "")
	home := homeFolder()
	isTooWide := func(dir string) bool { return dir == filepath.Dir(dir) || realpath.Within(home, dir) }
	if err != nil || isTooWide(start) {
		return NoRoot
	}
	for dir := start; !isTooWide(dir) && !isTempFolder(dir); dir = filepath.Dir(dir) {
		if isWorkTree(dir) {
			return dir
		}
	}
	return start
}

// isWorkTree reports whether a folder is the top of a work tree. In a linked one or a submodule, `.git` is a file.
func isWorkTree(dir string) bool {
	git := filepath.Join(dir, ".git")
	info, err := os.Stat(git)
	return err == nil && (info.Mode().IsRegular() || realpath.Exists(filepath.Join(git, "HEAD")))
}

// homeFolder returns the user's home with its links followed, or "" if there is none.
func homeFolder() string {
	home, _ := realpath.Resolve("~", "")
	return home
}
