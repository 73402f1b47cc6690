// Package confine starts a program under bubblewrap, with a read-only view of the machine, a few writable folders,
// and no network but a proxy.
//
// Run's caller is the supervisor, which stays outside with the gate and the proxy. Package helper has the run's other
// two processes.
package confine

import (
	"path/filepath"
	"strings"

	"github.com/tollbar/tollbar/internal/check/coding"
	"github.com/tollbar/tollbar/internal/isolate/confine/helper"
)

// Socket is where the program finds the socket of Job.Listen.
const Socket = helper.Socket

// Access is what the program may do with a path and all below it. Of two for one path, the later wins.
type Access int

// The kinds of access.
const (
	Private   Access = iota // an empty folder in memory
	Readable                // for a path below a private folder; all others are readable anyway
	Scratch                 // readable and writable, but changes are lost at the end
	Writable                // changes are real
	Protected               // read-only, and cannot be made, removed or moved
	Hidden                  // likewise, and cannot be read
)

// Rule gives a path its access.
type Rule struct {
	Path   string
	Access Access
	// Why tells the user what the path is, and how to change the rule.
	Why string
	// IsFolder says what to put in the place of a path that does not exist.
	IsFolder bool
	// IsMade has a missing private folder made, if it is in a read-only one. It stays after the run.
	IsMade bool
	// Content, unless it is nil, is seen in place of the file.
	Content []byte
	// Sync, if set for a Scratch file, is given the path of the program's copy, every second and at the end.
	Sync func(copyPath string) error

	// copyPath is where the supervisor keeps the copy of a file that has Sync.
	copyPath string
	// blank, unless it is nil, is written to the placeholder of a missing file, since programs outside will read it.
	blank   []byte
	missing bool
	// isPlaceholder says that the path has one, or will.
	isPlaceholder bool
	// isMirrored has a read-only folder rebuilt in memory, so that a file with Content can be added to it.
	isMirrored bool
	canOverlay bool
}

// Spec says what to confine a program to. Its paths are absolute.
type Spec struct {
	Project, Home string
	// Dir is where the program starts.
	Dir string
	// Lists are the policy's.
	Lists *coding.Project
	// Rules has the gate's own files, and the host's.
	Rules []Rule
	// SignIn has the credential files that the host needs.
	SignIn []string
	// Env is the program's environment, as Environment left it.
	Env []string
}

// IsHidden reports whether the program cannot read what a path leads to outside. That includes the folders of which
// it has its own.
func (l *Layout) IsHidden(path string) bool {
	path = realPath(path)
	access := l.ruleFor(path).Access
	isKernels := access == Readable && (within(path, "/proc") || within(path, "/dev"))
	return access == Hidden || access == Private || isKernels
}

// within reports whether a path is a folder or below it.
func within(path, folder string) bool {
	rest, found := strings.CutPrefix(path, folder)
	return found && (rest == "" || rest[0] == filepath.Separator || folder == "/")
}
