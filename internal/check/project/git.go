package project

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/check/realpath"
)

// maxGitOutput bounds what is read of one Git command.
const maxGitOutput = 32 << 20

// ErrUnfinished says that Git took too long or printed too much. Unlike Git's own refusal, it tells nothing of what the
// agent's command would do.
var ErrUnfinished = errors.New("it did not finish")

// repository asks Git about a work tree, and lets it run nothing that the repository configures.
//
// The agent can write `.git/config`, and Git would run its filters and its file monitor outside the agent's
// confinement. So Git is given a folder of ours as the repository, which borrows only the real one's objects, index and
// HEAD.
type repository struct {
	ctx       context.Context
	program   string
	top, own  string
	env       []string
	options   []string
	hasCommit bool
	hasStash  bool
}

// openRepository opens the work tree at top. Git is not taken from inside root. The caller must close the repository.
func openRepository(ctx context.Context, top, root string) (*repository, error) {
	r, err := realRepository(ctx, top, root)
	if err != nil {
		return nil, err
	}

	// These read the real repository's settings and references, but neither its index nor its files.
	out, err := r.run("rev-parse", "--path-format=absolute", "--show-toplevel", "--show-object-format",
		"--git-path", "objects", "--git-path", "index", "--git-path", "info/exclude", "--git-path", "logs/refs/stash")
	found := strings.Split(strings.TrimSpace(out), "\n")
	if err != nil || len(found) != 6 || filepath.Clean(found[0]) != top {
		return nil, errors.Join(errors.New("git does not take the folder for a work tree"), err)
	}
	format, objects, index, exclude, stashLog := found[1], found[2], found[3], found[4], found[5]
	head, _ := r.run("rev-parse", "--quiet", "--verify", "HEAD")               // a new repository has none
	ignores, _ := r.run("config", "--type=path", "--get", "core.excludesFile") // likewise
	r.hasCommit, r.hasStash = head != "", realpath.Exists(stashLog)
	if !r.hasCommit {
		head = "ref: refs/heads/none\n"
	}

	if r.own, err = os.MkdirTemp("", "tollbar-git-"); err != nil {
		return nil, err
	}
	config := fmt.Sprintf("[core]\nrepositoryformatversion = 1\nfilemode = %t\n[extensions]\nobjectformat = %s\n",
		runtime.GOOS != "windows", format)
	err = errors.Join(os.Mkdir(filepath.Join(r.own, "refs"), 0o700), os.Mkdir(filepath.Join(r.own, "info"), 0o700),
		os.WriteFile(filepath.Join(r.own, "HEAD"), []byte(head), 0o600),
		os.WriteFile(filepath.Join(r.own, "config"), []byte(config), 0o600),
		os.WriteFile(filepath.Join(r.own, "info", "exclude"), readSmall(exclude), 0o600))
	if err != nil {
		r.close()
		return nil, err
	}
	r.env = append(r.env, "GIT_DIR="+r.own, "GIT_WORK_TREE="+top, "GIT_OBJECT_DIRECTORY="+objects,
		"GIT_INDEX_FILE="+index,
		"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL="+os.DevNull)
	if ignores != "" {
		r.options = []string{"-c", "core.excludesFile=" + strings.TrimSpace(ignores)}
	}
	return r, nil
}

// realRepository returns the repository with its own settings and references. It is only for commands that read
// neither the index nor the work tree, and so run no filter.
func realRepository(ctx context.Context, top, root string) (*repository, error) {
	program, err := findGit(root)
	if err != nil {
		return nil, err
	}
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "GIT_") })
	env = append(env, "GIT_ALLOW_PROTOCOL=", "GIT_NO_LAZY_FETCH=1", "GIT_LITERAL_PATHSPECS=1")
	return &repository{ctx: ctx, program: program, top: top, env: env}, nil
}

func (r *repository) close() { _ = os.RemoveAll(r.own) } // what is left is in the temporary folder

// findGit looks for Git on the PATH, but not in the project, whose `.venv/bin` the agent can write.
func findGit(root string) (string, error) {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		resolved, err := realpath.Resolve(dir, "")
		if err != nil || realpath.Within(dir, root) || realpath.Within(resolved, root) {
			continue
		}
		if program, err := exec.LookPath(filepath.Join(resolved, "git")); err == nil {
			return program, nil
		}
	}
	return "", errors.New("git is not on the PATH")
}

// readSmall returns a regular file of modest size, or nothing.
func readSmall(path string) []byte {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() > 1<<20 {
		return nil
	}
	data, _ := os.ReadFile(path) // an unreadable file ignores nothing
	return data
}

func (r *repository) run(args ...string) (string, error) {
	always := []string{"--no-pager", "--no-optional-locks", "-c", "core.fsmonitor="}
	cmd := exec.CommandContext(r.ctx, r.program, slices.Concat(always, r.options, args)...)
	var out boundedBuffer
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.WaitDelay = r.top, r.env, &out, 100*time.Millisecond
	err := cmd.Run()
	if err != nil && (r.ctx.Err() != nil || out.isFull) {
		err = ErrUnfinished
	}
	if err != nil {
		return "", fmt.Errorf("git %s: %w", args[0], err)
	}
	return out.data.String(), nil
}

type boundedBuffer struct {
	data   bytes.Buffer
	isFull bool
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if b.data.Len()+len(p) > maxGitOutput {
		b.isFull = true
		return 0, errTooLarge
	}
	return b.data.Write(p)
}

// list runs a command whose entries end in a NUL.
func (r *repository) list(args ...string) ([]string, error) {
	out, err := r.run(args...)
	return strings.FieldsFunc(out, func(c rune) bool { return c == 0 }), err
}

// status is what Git says of a work tree. Its paths are absolute.
type status struct {
	clean   map[string]bool // tracked, and the same in HEAD, the index and the work tree
	dirty   []string        // tracked or staged, and not known to be clean
	ignored map[string]bool // the files and folders that a pattern matches
}

func (r *repository) status() (status, error) {
	s := status{clean: map[string]bool{}, ignored: map[string]bool{}}
	tracked, err := r.list("ls-files", "-z", "-v")
	if err != nil {
		return status{}, err
	}
	for _, entry := range tracked {
		tag, path := entry[0], filepath.Join(r.top, entry[2:])
		switch {
		case tag == 'H':
			s.clean[path] = true
		case realpath.Exists(path): // assume-unchanged and skip-worktree hide a user's changes from Git
			s.dirty = append(s.dirty, path)
		}
	}
	changes, err := r.list("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all",
		"--untracked-files=normal", "--ignored=matching")
	if err != nil {
		return status{}, err
	}
	for _, entry := range changes {
		code, path := entry[:2], filepath.Join(r.top, entry[3:])
		switch code {
		case "??":
		case "!!":
			s.ignored[path] = true
		default:
			delete(s.clean, path)
			s.dirty = append(s.dirty, path)
		}
	}
	return s, nil
}

// files returns the absolute paths of one part of what is at a path. An ignored folder is listed as one.
func (r *repository) files(path string, part Part) ([]string, error) {
	args := []string{"ls-files", "-z"}
	switch {
	case part == Untracked:
		args = append(args, "--others", "--exclude-standard")
	case part == Ignored:
		args = append(args, "--others", "--exclude-standard", "--ignored", "--directory")
	case r.hasCommit:
		args = append(args, "--with-tree=HEAD")
	}
	found, err := r.list(append(args, "--", path)...)
	for i, name := range found {
		found[i] = filepath.Join(r.top, name)
	}
	return found, err
}
