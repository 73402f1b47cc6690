package coding

import (
	"errors"
	"slices"

	"github.com/tollbar/tollbar/internal/check/project"
)

// This file says how one Git command on a line changes what another prints, since both are checked before either runs.

// gitMove is a Git command that takes HEAD, the index or files from other commits.
type gitMove struct {
	verb      string
	revisions []string // its operands before any `--`, which may be paths too
	words     searchWords
}

// moveOf reads a command as a gitMove. For a command that is none, the result has no revisions.
func moveOf(c *command) gitMove {
	args := gitCommand(c.args)
	if c.program != "git" || len(args) == 0 || !among(args[0], "checkout switch reset merge rebase cherry-pick revert") {
		return gitMove{}
	}
	const takeValues = "-b -B -c -C --conflict"
	end := slices.Index(args, "--")
	if end < 0 || !among(args[0], "checkout reset") {
		end = len(args)
	}
	return gitMove{args[0], readWords(args[1:end], takeValues).paths, readWords(args[1:], takeValues)}
}

// hasPaths reports whether a checkout or a reset surely names files, and so leaves HEAD where it is.
func (m gitMove) hasPaths() bool {
	return among(m.verb, "checkout reset") && len(m.words.paths) > 1 && !m.words.has("--orphan")
}

// goesToCommit reports whether a command may move HEAD to another commit, or repeat the changes of one.
func goesToCommit(c *command) bool {
	m := moveOf(c)
	return len(m.revisions) > 0 && !m.hasPaths()
}

// stagesCommit reports whether a command leaves the changes of other commits uncommitted.
func stagesCommit(c *command) bool {
	m := moveOf(c)
	return among(m.verb, "merge cherry-pick revert") && m.words.has("-n --no-commit --squash")
}

// resetBy returns the files that a line's resets, and its checkouts of files, may leave different from HEAD.
func (r *review) resetBy(line []*command) (files []string, err error) {
	for _, c := range line {
		m := moveOf(c)
		leavesChanges := m.hasPaths() || m.verb == "reset" && !m.words.has("--hard")
		if len(m.revisions) == 0 || !leavesChanges {
			continue
		}
		changed, err := project.ChangedBetween(r.root, m.revisions[0]+"..HEAD")
		if errors.Is(err, project.ErrUnfinished) { // after any other error, the word is a path
			return files, err
		}
		files = append(files, changed...)
	}
	return files, nil
}
