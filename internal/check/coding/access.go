package coding

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/realpath"
)

// This file works out what a command does to each file that it names.

// access is what a call does to a file, from the least to the most.
type access int

const (
	lists access = iota // it shows names, and no contents
	reads
	stages    // it changes the repository around the file, and not the file
	mayChange // its program is not known
	changes
	clears  // it deletes or reverts some of what is in a folder
	removes // it deletes, moves or locks a folder with all that is in it
)

// use is one file of a call.
type use struct {
	path   string
	how    access
	by     *command // nil for a tool or a redirection
	isDeep bool     // it copies all that is in a folder
}

// Programs, by what they do to the files that they name.
const (
	listers = "ls stat du test ["
	readers = `cat head tail nl grep egrep fgrep rg find wc diff cmp comm jq cd pushd echo less more file tree sort cut
		tac od hexdump strings column realpath readlink md5sum sha1sum sha256sum sha512sum shasum base64 sed awk gawk yq
		tollbar`
	writers      = "tee touch truncate shred unlink install cp rsync sponge ed patch"
	movers       = "rm rmdir rimraf mv ln chmod chown chattr trash"
	deepReaders  = "cp mv rsync tar zip"
	interpreters = "python python3 node ruby bash sh"

	serviceClients = "aws az gcloud gh glab docker podman kubectl helm vault consul etcdctl"

	gitListers = "check-ignore ls-files"
	gitReaders = "diff log show status blame grep ls-tree cat-file rev-parse rev-list describe shortlog " +
		"merge-base show-ref"
)

// writingOptions holds the starts of the options with which a reader writes a file or runs a program.
var writingOptions = strings.Fields("--output --pre= --in-place --inplace --compress-program -delete -fprint " +
	"-fls -exec -ok")

// inputOptions holds the options whose value is a file that is only read, whatever the program.
const inputOptions = "-var-file --var-file --config --config-file --env-file --values --requirement --input"

// accessOf returns the most that a command does to the files that it names.
func accessOf(c *command) access {
	hasArg := func(is func(string) bool) bool { return slices.ContainsFunc(c.args, is) }
	hasWritingOption := hasArg(func(arg string) bool {
		return arg == "--pre" ||
			slices.ContainsFunc(writingOptions, func(start string) bool { return strings.HasPrefix(arg, start) })
	})
	readsNames := hasArg(func(arg string) bool { return strings.HasPrefix(arg, "--") && strings.Contains(arg, "from") })
	how := mayChange
	switch {
	case c.program == "git":
		how = accessOfGit(gitCommand(c.args))
	case among(c.program, movers):
		return removes
	case among(c.program, "sed perl yq awk gawk ruby") && (hasOption(c.args, "-i") || hasArg(isInPlace)),
		among(c.program, "sort tree base64 less") && hasOption(c.args, "-o"),
		among(c.program, writers), hasArg(func(arg string) bool { return among(arg, "--write --fix --in-place") }):
		return changes
	case among(c.name, listers):
		how = lists
	case among(c.name, readers):
		how = reads
	}
	switch {
	case how <= stages && hasWritingOption:
		return mayChange
	case how == lists && (readsNames || c.isInDynamicLine):
		return reads
	}
	return how
}

func isInPlace(arg string) bool { return strings.HasPrefix(arg, "--i") }

func accessOfGit(args []string) access {
	switch {
	case len(args) == 0, among(args[0], gitReaders), len(args) == 1 && among(args[0], "branch tag remote"):
		return reads
	case among(args[0], gitListers), args[0] == "rm" && slices.Contains(args, "--cached") &&
		!slices.Contains(args, "--no-cached"):
		return lists
	case among(args[0], "add commit"):
		return stages
	case among(args[0], "rm mv"):
		return removes
	case among(args[0], "checkout restore"):
		return changes
	}
	return mayChange
}

// noteFolders notes each folder that a line's commands may run in.
func (r *review) noteFolders(commands []*command, dir string) {
	r.folders = []string{dir}
	for _, c := range commands {
		if among(c.program, "cd pushd env sudo") {
			r.folders = append(r.folders, c.paths...)
		}
	}
	r.folders = slices.Compact(r.folders)
	// A program that is not known may change the folder that it runs in.
	how := lists
	if slices.ContainsFunc(commands, mayChangeFolder) {
		how = stages
	}
	for _, folder := range r.folders {
		r.uses = append(r.uses, use{path: folder, how: how})
	}
}

func mayChangeFolder(c *command) bool {
	if c.program == "git" {
		return accessOf(c) != reads
	}
	return accessOf(c) == mayChange &&
		!among(c.name, "pwd printf true false : which uniq tr xargs popd basename dirname sleep set")
}

// noteUses notes the files that a command names.
func (r *review) noteUses(c *command) {
	r.checkUnnamedChanges(c)
	if isCopyOfSample(c) && !c.isAllowed {
		r.add(changedSettings, toAllow(c), "`cp` may replace the credentials in %s", quoted(c.args[len(c.args)-1]))
	}
	how, onlyRead := accessOf(c), r.inputsOf(c)
	gitFolders := r.noteGitFolder(c, how)
	leftOut := r.leftOutBy(c)
	for _, path := range c.paths {
		if leftOut[path] {
			continue
		}
		if among(c.program, "docker podman") && strings.Contains(strings.TrimPrefix(path, r.root), ":/") {
			path = r.mountSource(path)
		}
		u := use{path: path, how: how, by: c, isDeep: among(c.program, deepReaders)}
		switch {
		case slices.Contains(gitFolders, path) && how != reads:
			u.how = stages
		case onlyRead[path]:
			u.how = min(how, reads)
		}
		r.uses = append(r.uses, u)
	}
}

// mountSource returns this machine's side of a mount such as ./src:/app:ro, which shell() takes for one path.
func (r *review) mountSource(path string) string {
	rest := strings.TrimPrefix(path, r.root)
	return r.resolve(path[:len(path)-len(rest)+strings.Index(rest, ":")], "")
}

// isElsewhere reports whether a word that looks like a path names no file that the command opens here: it is inside a
// container, it is a service's name for something such as /prod/db, or only its disk is looked at.
func isElsewhere(u use) bool {
	c, names := u.by, parts(u.path)
	switch {
	case c.name == "df":
		return true
	case among(c.program, "docker podman kubectl") && len(c.args) > 0 && c.args[0] == "exec":
		return !slices.ContainsFunc(c.args, func(arg string) bool { return strings.HasPrefix(arg, "--env-file") })
	}
	return among(c.program, serviceClients) && len(names) > 0 && !realpath.Exists(string(filepath.Separator)+names[0])
}

// noteGitFolder returns the folder that `git -C` names, and notes the operands as they are from there.
func (r *review) noteGitFolder(c *command, how access) []string {
	if c.program != "git" || len(c.args) < 3 || c.args[0] != "-C" {
		return nil
	}
	for _, operand := range c.args[3:] {
		if how < changes || isOption(operand) {
			continue
		}
		if !filepath.IsAbs(operand) {
			operand = c.args[1] + "/" + operand
		}
		for _, path := range r.fromEachFolder(operand) {
			r.uses = append(r.uses, use{path: path, how: how, by: c})
		}
	}
	return r.fromEachFolder(c.args[1])
}

// isCopyOfSample reports whether a command starts a .env file from its sample, which reveals nothing.
func isCopyOfSample(c *command) bool {
	args := slices.DeleteFunc(slices.Clone(c.args), func(arg string) bool { return arg == "-n" })
	if c.name != "cp" || len(args) != 2 || isOption(args[0]) {
		return false
	}
	source, ending, _ := strings.Cut(filepath.Base(args[0]), ".env.")
	return !strings.Contains(source, " ") && among(ending, "example sample template") &&
		among(filepath.Base(args[1]), ".env .env.local")
}

// inputsOf returns the files that a command only reads, although it may change others: cp's sources, an
// interpreter's script, and the values of inputOptions. A file that another of its words also names is none.
func (r *review) inputsOf(c *command) map[string]bool {
	var inputs, others []string
	isPlainCopy := c.name == "cp" &&
		all(c.args, func(arg string) bool { return !isOption(arg) || strings.Trim(arg, "-Rafinprv") == "" })
	takesFile := among(c.name, "docker docker-compose kubectl helm psql")
	for i, arg := range c.args {
		option, value, hasValue := strings.Cut(arg, "=")
		switch {
		case isPlainCopy && i < len(c.args)-1:
			inputs, others = append(inputs, arg), append(others, c.args[len(c.args)-1]+"/"+filepath.Base(arg))
		case hasValue && (among(option, inputOptions) || c.name == "dd" && option == "if"):
			inputs = append(inputs, value)
		case i == 0 && among(c.program, interpreters) && !isOption(arg),
			i > 0 && (among(c.args[i-1], inputOptions) || takesFile && c.args[i-1] == "-f"):
			inputs = append(inputs, arg)
		default:
			others = append(others, arg, value)
		}
	}
	if inputs == nil {
		return nil
	}
	return r.namedOnlyBy(inputs, others)
}

// namedOnlyBy returns the files that some words may name, and the others do not.
func (r *review) namedOnlyBy(words, others []string) map[string]bool {
	named := map[string]bool{}
	for _, path := range r.fromEachFolder(words...) {
		named[path] = true
	}
	for _, path := range r.fromEachFolder(others...) {
		delete(named, path)
	}
	return named
}

// fromEachFolder returns the files that some words may name. It leaves out those that can name none.
func (r *review) fromEachFolder(words ...string) (paths []string) {
	for _, word := range words {
		r.Spend(len(r.folders))
		for _, folder := range r.folders {
			path, err := realpath.Resolve(word, folder)
			if err == nil && word != "" {
				paths = append(paths, path)
			}
		}
	}
	return paths
}
