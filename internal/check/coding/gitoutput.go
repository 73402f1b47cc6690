package coding

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/tollbar/tollbar/internal/check/project"
	"github.com/tollbar/tollbar/internal/check/realpath"
	"github.com/tollbar/tollbar/internal/text/lazy"
)

// This file stops a Git command that would print or copy a secret file which it does not name as a path.

const (
	gitOutputValues = `-n --max-count -S -G -L -o --output --author --committer --grep --since --until --after --before
		--skip --prefix --output-directory`
	// Options that print a patch, and those that print something in its place.
	patchOptions = `-p -u -U -c -L -W --patch --unified --cc --dd --patch-with-stat --patch-with-raw --binary
		--word-diff --color-words --remerge-diff --diff-merges --function-context --check`
	summaryOptions = `-s --no-patch --stat --shortstat --numstat --dirstat --name-only --name-status --raw --summary
		--compact-summary --quiet`
	// Options that do not change which commits are printed, but for their number.
	layoutOptions = patchOptions + " " + summaryOptions + ` -n --max-count -w -b -M --oneline --format --pretty --color
		--no-color --decorate --date --abbrev-commit --no-ext-diff --reverse --stdout -o --output-directory`
)

var (
	stashEntry       = lazy.Regexp(`^stash@\{\d+\}$`)
	formatPatchFlags = lazy.Regexp(`^-[nNkpqs]+(\d*)$`)
)

// checkGitOutput checks a Git command other than grep.
func (r *review) checkGitOutput(c *command, line []*command, plain func() []plainCall) {
	args := gitCommand(c.args)
	if len(args) == 0 {
		return
	}
	if args[0] == "format-patch" {
		args = withoutFormatPatchFlags(args)
	}
	verb, w := args[0], readWords(args[1:], gitOutputValues)
	s := search{folders: []string{r.root}, program: "git " + verb, advice: pathspecAdvice}
	namesOnlyBlobs := among(verb, "show cat-file diff") && r.checkNamedBlobs(w.paths)
	switch {
	case namesOnlyBlobs:
	case verb == "diff" && w.has("--no-index"):
		s.folders, s.advice = r.searched(w.paths), "name the files"
		r.checkSearch(s)
	case verb == "archive":
		s.scope = tracked
		r.checkSearch(r.withPathspecsOf(c, s, w.paths[min(1, len(w.paths)):]))
	case r.copiesRepository(verb, w.paths):
		s.scope, s.advice, s.shows = tracked, "work in this folder", shown{nothing: true}
		r.checkSearch(s)
	case printsPatches(verb, w):
		r.checkPatches(s, c, args, w, line, plain())
	}
}

// withoutFormatPatchFlags leaves out the flags that would be misread as those of `git log`. In `git format-patch`, -n
// takes no value, and -s3 is -s with -3.
func withoutFormatPatchFlags(args []string) (rest []string) {
	for _, arg := range args {
		switch match := formatPatchFlags().FindStringSubmatch(arg); {
		case match == nil:
			rest = append(rest, arg)
		case match[1] != "":
			rest = append(rest, "-"+match[1])
		}
	}
	return rest
}

// checkNamedBlobs checks the operands such as HEAD:.env, and reports whether there are no others.
func (r *review) checkNamedBlobs(operands []string) (areAll bool) {
	named := 0
	for _, operand := range operands {
		revision, path, hasPath := strings.Cut(operand, ":")
		if !hasPath || revision == "" && strings.IndexAny(path, "!^(/") == 0 { // which is a pathspec
			continue
		}
		if revision == "" && strings.Index(path, ":") == 1 { // a stage of the index
			path = path[2:]
		}
		paths := []string{r.resolve("./"+path, r.root)}
		if strings.HasPrefix(path, "./") || strings.HasPrefix(path, "../") {
			paths = r.fromEachFolder(path)
		}
		for _, path := range paths {
			r.checkSecret(use{path: path, how: reads})
		}
		named++
	}
	return named > 0 && named == len(operands)
}

// copiesRepository reports whether a command puts the project's tracked files under other paths.
func (r *review) copiesRepository(verb string, operands []string) bool {
	first := operands[:min(1, len(operands))]
	switch verb {
	case "clone":
		return slices.ContainsFunc(r.fromEachFolder(operands[:max(len(operands)-1, len(first))]...),
			func(path string) bool {
				return path == r.root || path == r.root+"/.git"
			})
	case "worktree", "bundle":
		return slices.Contains(first, "add") || slices.Contains(first, "create")
	}
	return among(verb, "checkout-index fast-export")
}

func printsPatches(verb string, w searchWords) bool {
	switch verb {
	case "format-patch":
		return true
	case "diff", "show":
		return w.has(patchOptions) || !w.has(summaryOptions)
	case "stash":
		isForDiff := func(o option) bool { return !among(o.name, "--include-untracked --only-untracked") }
		if slices.Index(w.paths, "show") == 0 && slices.ContainsFunc(w.options, isForDiff) { // it then acts as `git diff`
			return printsPatches("diff", w)
		}
		return slices.Index(w.paths, "list") == 0 && w.has(patchOptions)
	case "status", "commit":
		return w.has("-v --verbose") && (verb == "status" || w.has("--dry-run"))
	}
	return among(verb, "log whatchanged reflog diff-tree diff-index diff-files") && w.has(patchOptions)
}

// checkPatches raises a concern if a command would print a change to a secret file.
func (r *review) checkPatches(s search, c *command, args []string, w searchWords, line []*command, plain []plainCall) {
	revisions, pathspecs := r.splitOperands(args, w.paths)
	isNarrowed := pathspecs != nil && !isInOtherFolder(c) && !w.has("--full-diff") && slices.Equal(r.runsIn, s.folders)
	if isNarrowed {
		s = r.withPathspecs(s, pathspecs)
	}
	var files []string
	var err error
	commits, isExact := loggedCommits(c, w, revisions, pathspecs, plain)
	if isExact && (isNarrowed || pathspecs == nil) {
		files, err = project.ChangedIn(r.root, commits)
	} else {
		files, err = r.patchedFiles(args, w, revisions, pathspecs != nil)
	}
	readsHistory := among(args[0], "log show whatchanged format-patch")
	isRejected := err != nil && !errors.Is(err, project.ErrUnfinished) // a word was misread, or the line makes its commit
	startsElsewhere := slices.ContainsFunc(line, goesToCommit) && (readsHistory || revisions != nil)
	mayPrintAnyCommit := isRejected && readsHistory || startsElsewhere || slices.ContainsFunc(line, stagesCommit)
	if mayPrintAnyCommit {
		ever, failure := project.ChangedIn(r.root, project.Commits{All: true})
		files, err = append(files, ever...), errors.Join(err, failure)
	}
	if !isNarrowed || !r.areFiles(pathspecs) { // a file that is named is checked by its name
		r.checkFinished(s, err)
	}
	readsStash := strings.Contains(strings.Join(args, " "), "stash") || w.has("--all --reflog")
	committed, failure := r.committedBy(line, readsStash)
	reset, resetFailure := r.resetBy(line)
	r.checkFinished(s, errors.Join(failure, resetFailure)) // after any other error of Git's, the line fails too
	r.checkPrinted(s, slices.Concat(files, committed, reset), err)
}

// areFiles reports whether each word names a file that exists, and so no folder or pattern.
func (r *review) areFiles(words []string) bool {
	return !slices.ContainsFunc(r.fromEachFolder(words...), func(path string) bool {
		return !realpath.Exists(path) || isFolder(path)
	})
}

// checkPrinted raises a concern if one of some files is secret, and is not left out. err says that Git could not
// list them.
func (r *review) checkPrinted(s search, files []string, err error) {
	if err != nil { // any tracked file may be printed
		s.scope, s.shows = tracked, shown{nothing: true}
		r.checkSearch(s)
	}
	for _, path := range files {
		switch {
		case !r.IsSecret(path) || !s.reads(path, r.root):
			continue
		case r.secret.has(path):
			const text = "%s would show %s, which is listed under `secret` (%s)"
			r.add(secretFile, Remedy{}, text, s.subject(), r.shown(path), s.advice)
		default:
			r.addCredentialShown(s, path)
		}
		return
	}
}

// splitOperands tells a Git command's revisions from its paths.
func (r *review) splitOperands(args, operands []string) (revisions, pathspecs []string) {
	afterDashes := 0
	if i := slices.Index(args, "--"); i >= 0 {
		afterDashes = len(args) - i - 1
	}
	for i, word := range operands {
		isPath := strings.Contains(word, "*") || word != "" && word[0] == ':' ||
			slices.ContainsFunc(r.fromEachFolder(word), realpath.Exists)
		if i >= len(operands)-afterDashes || isPath && afterDashes == 0 {
			pathspecs = append(pathspecs, word)
		} else {
			revisions = append(revisions, word)
		}
	}
	return revisions, pathspecs
}

// patchedFiles returns the files whose changes a command may print, before its paths narrow them.
func (r *review) patchedFiles(args []string, w searchWords, revisions []string, hasPaths bool) ([]string, error) {
	verb := args[0]
	switch verb {
	case "diff", "diff-index", "diff-files", "status", "commit":
		return r.differingFiles(revisions)
	case "stash":
		entry := cmp.Or(strings.Join(w.paths[1:], " "), "stash@{0}")
		if w.paths[0] == "show" && stashEntry().MatchString(entry) &&
			!w.has("-u --include-untracked --only-untracked") {
			return project.ChangedIn(r.root, project.Commits{Revisions: []string{entry}, Alone: true})
		}
		return project.ChangedIn(r.root, project.Commits{All: true})
	case "reflog", "diff-tree":
		return project.ChangedIn(r.root, project.Commits{All: true})
	}
	digits := commitCount(args)
	commits := project.Commits{Revisions: revisions, Alone: verb == "show" && digits == ""}
	for _, o := range w.options {
		switch {
		case isNumberOption(o.name):
		case among(o.name, "-g --walk-reflogs --reflog --all --branches --tags --remotes --glob --not --stdin"):
			commits.All = true
		case !among(o.name, layoutOptions):
			hasPaths = true // like a path, it may make Git pass over commits
		}
	}
	if verb == "format-patch" && !hasPaths { // which does not count merges, unless an option has it print them
		commits.Filters = []string{"--no-merges"}
	}
	if !hasPaths && !commits.All && verb != "whatchanged" { // which counts only the commits that it prints
		commits.Most, _ = strconv.Atoi(digits) // with no number, there is no bound
	}
	if verb == "format-patch" && digits == "" && len(revisions) == 1 && !isRange(revisions[0]) && !w.has("--root") {
		commits.Revisions = []string{revisions[0] + "..HEAD"}
	}
	return project.ChangedIn(r.root, commits)
}

// commitCount returns the last bound that a command sets on the number of commits, or "".
func commitCount(args []string) (count string) {
	for i, arg := range args {
		switch {
		case arg == "--":
			return count
		case i > 0 && among(args[i-1], "-n --max-count"):
			count = arg
		case i > 0 && among(args[i-1], gitOutputValues): // the value of another option
		case strings.HasPrefix(arg, "--max-count="), strings.HasPrefix(arg, "-n"), isNumberOption(arg):
			count = strings.TrimPrefix(strings.TrimPrefix(arg[1:], "n"), "-max-count=")
		}
	}
	return count
}

// isNumberOption reports whether a word is an option such as -3.
func isNumberOption(word string) bool {
	return isOption(word) && strings.Trim(word[1:], "0123456789") == ""
}

func isRange(revision string) bool { return strings.Contains(revision, "..") }

// differingFiles returns the files that `git diff` may print for some revisions.
func (r *review) differingFiles(revisions []string) ([]string, error) {
	switch {
	case len(revisions) > 2:
		return nil, errors.New("too many revisions")
	case len(revisions) == 2:
		return project.ChangedBetween(r.root, revisions[0]+".."+revisions[1])
	case len(revisions) == 1 && isRange(revisions[0]):
		return project.ChangedBetween(r.root, revisions[0])
	}
	files, _, err := project.Uncommitted(r.root)
	if err != nil || len(revisions) == 0 || revisions[0] == "HEAD" {
		return files, err
	}
	committed, err := project.ChangedBetween(r.root, revisions[0]+"..HEAD")
	return append(files, committed...), err
}

// makesStash reports whether the words of a Git command put the changes in a new stash.
func makesStash(args []string) bool {
	return args[0] == "stash" && (len(args) == 1 || isOption(args[1]) || among(args[1], "push save"))
}

// committedBy returns the files that a line may stage, stash or commit, before it prints them.
func (r *review) committedBy(line []*command, readsStash bool) (files []string, err error) {
	for _, c := range line {
		args := gitCommand(c.args)
		if c.program != "git" || len(args) == 0 || !among(args[0], "add commit") && !makesStash(args) {
			continue
		}
		changed, untracked, err := project.Uncommitted(r.root)
		if err != nil {
			return files, err
		}
		if args[0] == "stash" && readsStash && readWords(args[1:], "-m").has("-u --include-untracked -a --all") {
			files = append(files, untracked...)
		}
		if args[0] != "add" {
			files = append(files, changed...)
			continue
		}
		operands := readWords(args[1:], "").paths
		added := r.fromEachFolder(operands...)
		for _, path := range untracked {
			if operands == nil ||
				slices.ContainsFunc(added, func(folder string) bool { return realpath.Within(path, folder) }) {
				files = append(files, path)
			}
		}
	}
	return files, nil
}
