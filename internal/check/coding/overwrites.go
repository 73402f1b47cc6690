package coding

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/project"
	"github.com/tollbar/tollbar/internal/check/realpath"
)

// This file finds the files of the project that a line writes over, which loses what they held.

// checkOverwrites checks the files that a line's redirections and commands replace.
func (r *review) checkOverwrites(l line) {
	for _, path := range l.overwrites {
		r.checkOverwrite(">", path, Remedy{})
	}
	for _, c := range l.commands {
		if c.isAllowed {
			continue
		}
		for _, path := range r.namedBy(c, outputsOf(c)...) {
			r.checkOverwrite(c.name, path, toAllow(c))
		}
		sources, target := copiedBy(c)
		for _, to := range r.namedBy(c, target) {
			for _, source := range sources {
				r.checkCopy(c, source, to, l)
			}
		}
	}
}

func (r *review) checkOverwrite(word, path string, remedy Remedy) {
	if among(word, "> tee") && filepath.Ext(path) == ".log" { // each run replaces its log
		return
	}
	info, err := os.Stat(path)
	if err == nil && info.Mode().IsRegular() && info.Size() > 0 && realpath.Within(path, r.root) {
		r.checkLoss(word, path, project.Everything, remedy)
	}
}

// checkCopy checks where each file of a source would land.
func (r *review) checkCopy(c *command, source, to string, l line) {
	givesContents := c.program == "rsync" && strings.HasSuffix(source, "/") || hasOption(c.args, "-T")
	if isFolder(to) && !givesContents {
		to = filepath.Join(to, source[strings.LastIndexAny(strings.TrimRight(source, "/"), "/:")+1:])
	}
	if !realpath.Exists(to) || !realpath.Within(to, r.root) {
		return
	}
	from := r.fromEachFolder(source)
	if !isFolder(to) {
		if !isEdit(from, to, c, l) {
			r.checkOverwrite(c.name, to, toAllow(c))
		}
		return
	}
	for _, folder := range from {
		// The function returns no error.
		_ = fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
			r.Spend(1)
			path := filepath.Join(to, name)
			if err != nil || entry.IsDir() && (!realpath.Exists(path) || r.isDisposable(path, project.Everything)) {
				return fs.SkipDir
			}
			r.checkOverwrite(c.name, path, toAllow(c))
			if r.count(lostWork) > 0 {
				return fs.SkipAll
			}
			return nil
		})
	}
}

// isEdit reports whether a line makes a file's new text from its old one, as `sed … f > new && mv new f` does.
func isEdit(from []string, to string, c *command, l line) bool {
	isMade := slices.ContainsFunc(from, func(path string) bool { return slices.Contains(l.writes, path) })
	isRead := func(other *command) bool {
		return other != c && other.program != "git" && slices.Contains(other.paths, to)
	}
	return isMade && (slices.Contains(l.reads, to) || slices.ContainsFunc(l.commands, isRead))
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// namedBy returns the files that some of a command's words name. For a copy into a folder, its paths have only
// what lands there.
func (r *review) namedBy(c *command, words ...string) []string {
	return slices.DeleteFunc(r.fromEachFolder(words...), func(path string) bool {
		return !slices.ContainsFunc(c.paths, func(named string) bool {
			return named == path || filepath.Dir(named) == path
		})
	})
}

// outputsOf returns the words that name files which a command fills anew.
func outputsOf(c *command) []string {
	switch {
	case c.program == "tee" && !hasOption(c.args, "-a") && !hasOption(c.args, "--append"):
		return slices.DeleteFunc(slices.Clone(c.args), isOption)
	case c.program == "curl":
		return valuesOf(c.args, "o", "--output")
	case c.program == "wget":
		return valuesOf(c.args, "O", "--output-document")
	}
	return nil
}

// valuesOf returns the values of an option, whose letter may end a bundle.
func valuesOf(args []string, letter, long string) (values []string) {
	for i, arg := range args {
		value, isAttached := strings.CutPrefix(arg, long+"=")
		isShort := isOption(arg) && arg[1] != '-' && strings.HasSuffix(arg, letter)
		if isAttached {
			values = append(values, value)
		} else if (isShort || arg == long) && i+1 < len(args) {
			values = append(values, args[i+1])
		}
	}
	return values
}

// copiedBy returns what a command copies, moves or links, and where to, if it replaces the files that are there.
func copiedBy(c *command) (sources []string, target string) {
	args := c.args
	isGiven := func(options ...string) bool {
		return slices.ContainsFunc(options, func(option string) bool { return hasOption(args, option) })
	}
	var replaces bool
	switch c.program {
	case "cp", "mv", "install", "rsync", "scp":
		replaces = !isGiven("-n", "--no-clobber", "--dry-run", "--ignore-existing", "-b", "--backup")
	case "ln":
		replaces = isGiven("-f", "--force")
	case "git":
		replaces = slices.Contains(args, "mv") && isGiven("-f", "--force")
	case "aws", "gsutil", "gcloud", "docker", "podman", "kubectl":
		replaces = slices.Contains(args, "cp")
	}
	var operands []string
	for i, arg := range args {
		isValue := i > 0 && among(args[i-1], "--exclude --include --filter --exclude-from --include-from")
		if !isOption(arg) && !isValue {
			operands = append(operands, arg)
		}
	}
	if !replaces || len(operands) < 2 {
		return nil, ""
	}
	if folders := valuesOf(args, "t", "--target-directory"); folders != nil && among(c.program, "cp mv install ln") {
		return slices.DeleteFunc(operands, func(word string) bool { return word == folders[0] }), folders[0]
	}
	return operands[:len(operands)-1], operands[len(operands)-1]
}
