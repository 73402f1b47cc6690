package coding

import (
	"slices"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/syntax"

	"github.com/tollbar/tollbar/internal/check/realpath"
	"github.com/tollbar/tollbar/internal/check/shell"
)

// This file works out which files the commands of a line search.

const greps = "grep egrep fgrep rgrep ggrep"

// isSearcher reports whether checkSearches says which of the files in a command's folders it reads.
func isSearcher(c *command) bool { return among(c.program, greps+" rg ag ack") }

// checkSearches checks each command of a line that reads files which it does not name.
func (r *review) checkSearches(commands []*command, text, dir string) {
	var fed [][]string
	if slices.ContainsFunc(commands, isSearcher) {
		fed = pipedInto(text, dir)
	}
	plain := sync.OnceValue(func() []plainCall { return plainCalls(commands, text, dir) })
	r.runsIn = searchFolders(r.folders, commands, text)
	for _, c := range commands {
		i := slices.IndexFunc(fed, func(words []string) bool { return slices.Equal(words, c.words()) })
		if i >= 0 {
			fed = slices.Delete(fed, i, i+1)
		}
		switch {
		case among(c.program, greps):
			r.checkSearch(r.grepSearch(c))
		case isSearcher(c):
			r.checkSearch(r.ripgrepSearch(c, i >= 0))
		case c.program == "git" && slices.Index(gitCommand(c.args), "grep") == 0:
			r.checkSearch(r.gitSearch(c))
		case c.program == "git":
			r.checkGitOutput(c, commands, plain)
		default:
			r.checkFolderRead(c, commands)
		}
		if c.program == "git" {
			r.checkGitObjects(c)
		}
		if isSearcher(c) && c.unknown == "files" {
			r.checkListings(commands, search{shows: shownBy(c)})
		}
	}
}

// searchFolders returns the folders that a line's searches may run in. That is not its first if it starts with
// `cd FOLDER &&`, and has no other way to go on.
func searchFolders(folders []string, commands []*command, text string) []string {
	isChained := !strings.ContainsAny(text, ";\n()") && !strings.Contains(text, "||") &&
		strings.Count(text, "&") == 2*strings.Count(text, "&&")+strings.Count(text, ">&")
	_, err := entryWords(strings.Split(text, "&&")[0])
	isCd := func(c *command) bool { return among(c.program, "cd pushd popd") }
	if isChained && err == nil && len(folders) == 2 && commands[0].name == "cd" &&
		!slices.ContainsFunc(commands[1:], isCd) {
		return folders[1:]
	}
	return folders
}

// pipedInto returns the words of each command of a line that reads from a pipe.
func pipedInto(text, dir string) (commands [][]string) {
	file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil {
		return nil
	}
	for node := range syntax.Preorder(file) {
		pipe, isBinary := node.(*syntax.BinaryCmd)
		if !isBinary || pipe.Op != syntax.Pipe && pipe.Op != syntax.PipeAll {
			continue
		}
		if call, isCall := pipe.Y.Cmd.(*syntax.CallExpr); isCall {
			// After an error, the line has no commands.
			alone, _ := lineOf(shell.Read(text[call.Pos().Offset():call.End().Offset()], dir))
			if len(alone.commands) == 1 {
				commands = append(commands, alone.commands[0].words())
			}
		}
	}
	return commands
}

// searched returns the files and folders that some operands name, or else the folders that the line may run in.
func (r *review) searched(operands []string) []string {
	if len(operands) == 0 {
		return r.runsIn
	}
	var paths []string
	for _, folder := range r.runsIn {
		for _, operand := range operands {
			r.Spend(1)
			if path, err := realpath.Resolve(operand, folder); err == nil {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

func (r *review) grepSearch(c *command) search {
	w := readSearchWords(c.args, grepValues)
	recurses := func(o option) bool {
		return (o.name == "-d" || strings.HasPrefix(o.name, "--di")) && strings.HasPrefix(o.value, "rec")
	}
	isDeep := c.program == "rgrep" || w.has("-r -R") || w.hasPrefix("--rec", "--der")
	if !isDeep && !slices.ContainsFunc(w.options, recurses) {
		return search{}
	}
	s := search{folders: r.searched(w.paths), advice: "use --include, --exclude or --exclude-dir", shows: shownBy(c)}
	var folders []filter // these beat the others, wherever they stand
	for _, o := range w.options {
		switch {
		case strings.HasPrefix(o.name, "--inc"):
			s.isOptIn = s.isOptIn || s.filters == nil
			s.filters = append(s.filters, taking(o.value))
		case o.name == "--exclude":
			s.filters = append(s.filters, leaving(anyFolders, o.value))
		case o.name == "--exclude-from":
			// Its patterns are not known, but a later --include is then not the first filter.
			s.filters = append(s.filters, leaving())
		case o.name == "--exclude-dir":
			folders = append(folders, leaving(anyFolders, strings.TrimRight(o.value, "/"), "*", anyFolders))
		}
	}
	s.filters = append(s.filters, folders...)
	return s
}

// ripgrepSearch returns the search of rg. Programs like it, whose options are not known, are taken to skip nothing.
func (r *review) ripgrepSearch(c *command, isFed bool) search {
	w := readSearchWords(c.args, ripgrepValues)
	if w.has("--files --type-list --help --version") || isFed && len(w.paths) == 0 && !w.has("--in") {
		return search{}
	}
	s := search{folders: r.searched(w.paths), advice: "use rg with -g '*.EXT' or -g '!NAME'", shows: shownBy(c)}
	if c.program != "rg" || w.has("--in") {
		return s
	}
	s.skipsHidden = !w.has("-. --hidden -u --unrestricted")
	if !w.has("-u --unrestricted --ignore-file") && !w.hasPrefix("--no-ignore") {
		s.scope = unignored
	}
	for _, o := range w.options {
		switch {
		case among(o.name, "-g --glob --iglob"):
			s.addGlob(o.value, onlyOf(r.runsIn))
		case among(o.name, "-t --type"):
			s.skipsHidden = false
		}
	}
	return s
}

func onlyOf(folders []string) string {
	if len(folders) != 1 {
		return ""
	}
	return folders[0]
}

const pathspecAdvice = "add ':!PATH' after --"

func (r *review) gitSearch(c *command) search {
	w := readSearchWords(gitCommand(c.args)[1:], gitGrepValues)
	s := search{folders: r.runsIn, scope: tracked, advice: pathspecAdvice, shows: shownBy(c)}
	switch {
	case w.hasPrefix("--no-ind", "--no-exc"):
		s.scope = everyFile
	case w.hasPrefix("--unt"):
		s.scope = unignored
	}
	if isInOtherFolder(c) {
		s.folders = []string{r.root}
		return s
	}
	return r.withPathspecs(s, w.paths)
}

// isInOtherFolder reports whether a Git command is told which folder to run in.
func isInOtherFolder(c *command) bool {
	return slices.Contains(c.args[:len(c.args)-len(gitCommand(c.args))], "-C")
}

func isExclusion(pathspec string) bool {
	return strings.HasPrefix(pathspec, ":!") || strings.HasPrefix(pathspec, ":^") ||
		strings.HasPrefix(pathspec, ":(exclude)")
}

// withPathspecsOf is withPathspecs for a search of the project's root. A command that runs in another folder leaves
// nothing out, since its exclusions start from there.
func (r *review) withPathspecsOf(c *command, s search, words []string) search {
	if isInOtherFolder(c) || !slices.Equal(r.runsIn, s.folders) {
		words = slices.DeleteFunc(slices.Clone(words), isExclusion)
	}
	return r.withPathspecs(s, words)
}

// withPathspecs narrows a search to what Git's operands name.
func (r *review) withPathspecs(s search, words []string) search {
	leavesFolder := func(word string) bool { return strings.Contains(word, "..") || strings.IndexAny(word, ":/") == 0 }
	excluded := func(word string) string { return strings.TrimLeft(strings.TrimPrefix(word, ":(exclude)"), ":!^") }
	included := slices.DeleteFunc(slices.Clone(words), isExclusion)
	if slices.ContainsFunc(included, leavesFolder) {
		s.folders = []string{r.root}
		return s
	}
	for _, word := range included {
		// Any other word may be a revision, which leaves all files in, or a path that only an older commit has.
		isPath := strings.Contains(word, "*") || slices.ContainsFunc(r.fromEachFolder(word), realpath.Exists)
		s.isOptIn = s.isOptIn || isPath
		s.filters = append(s.filters, taking(word))
	}
	for _, word := range words {
		if !isExclusion(word) {
			continue
		}
		names := parts(excluded(word))
		if strings.HasPrefix(excluded(word), "*") { // Git's * also matches a slash
			names = slices.Insert(names, 0, anyFolders)
		}
		if len(names) > 0 {
			s.filters = append(s.filters, leaving(append(names, anyFolders)...))
		}
	}
	return s
}

// checkListings checks the files that find or Git lists in a line, since a search or an archiver is given them.
func (r *review) checkListings(commands []*command, reader search) {
	for _, c := range commands {
		s := reader
		s.folders, s.advice = r.runsIn, "list only the files that you need, as with find -name"
		switch {
		case c.program == "find":
			starts := slices.DeleteFunc(slices.Clone(c.args), func(arg string) bool { return among(arg, "-H -L -P") })
			end := slices.IndexFunc(starts, func(arg string) bool { return isOption(arg) || among(arg, "( !") })
			if end >= 0 {
				starts = starts[:end]
			}
			s.folders = r.searched(starts)
			s.filters = namesFound(c.args)
			s.isOptIn = s.filters != nil
		case c.program != "git":
			continue
		case !hasOption(c.args, "-o") && !hasOption(c.args, "--others"):
			s.scope = tracked
		case hasOption(c.args, "--exclude-standard"):
			s.scope = unignored
		}
		r.checkSearch(s)
	}
}

// namesFound returns filters for find's -name, or nil if find may list a file that fits none of those.
func namesFound(args []string) (filters []filter) {
	isNameAt := func(i int) bool { return i >= 0 && i+1 < len(args) && among(args[i], "-name -iname") }
	for i := 1; i < len(args); i++ {
		isOr := among(args[i], "-o -or ,")
		joinsNames := isNameAt(i-2) && isNameAt(i+1)
		isNegated := among(args[i-1], "! -not")
		switch {
		case isOr && !joinsNames, isNegated && args[i] == "(":
			return nil
		case isNameAt(i) && !isNegated:
			filters = append(filters, taking(args[i+1]))
		}
	}
	return filters
}
