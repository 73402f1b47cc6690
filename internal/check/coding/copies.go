package coding

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/text/glob"
)

// This file works out which files a copy, an archive or a comparison of folders reads.

// The options of these programs that take a value.
const (
	cpValues    = "-t --target-directory -S --suffix"
	rsyncValues = "-e --rsh -f --filter --exclude --include --exclude-from --include-from --files-from"
	tarValues   = "-f --file -C --directory -T --files-from -X --exclude-from --exclude -b -I"
)

// checkFolderRead checks a command that reads all that is in some folders.
func (r *review) checkFolderRead(c *command, line []*command) {
	s := search{program: c.program, advice: "leave it out with --exclude, before the folders"}
	takesList := false
	switch c.program {
	case "cp", "rsync":
		s = r.copySearch(c)
	case "tar", "gtar", "bsdtar":
		w := readWords(withDashes(c.args), tarValues)
		if !w.has("-c -r -u") && !w.hasPrefix("--cr", "--ap", "--up") {
			return
		}
		s.folders, s.filters = r.tarSources(w), tarExclusions(w)
		takesList = w.has("-T --files-from")
	case "zip":
		s = r.zipSearch(c)
		takesList = slices.Contains(c.args, "-@")
	case "cpio", "pax":
		s.folders, takesList = c.paths, true
	case "7z", "7za", "7zz":
		s.advice = "name the files"
		if slices.Index(c.args, "a") == 0 {
			s.folders = r.searched(readWords(c.args, "").paths)
		}
	case "diff":
		w := readWords(c.args, "-x --exclude")
		if w.has("-q --brief") || len(w.paths) == 0 {
			return
		}
		s.folders = r.searched(w.paths)
		for _, pattern := range w.values("-x --exclude") {
			s.filters = append(s.filters, leaving(anyFolders, pattern, anyFolders))
		}
	default:
		return
	}
	r.checkSearch(s)
	if takesList || c.unknown == "files" {
		r.checkListings(line, s)
	}
}

// copySearch returns what cp or rsync reads. The copy of a credential file keeps its name, and so stays guarded.
func (r *review) copySearch(c *command) search {
	s := search{program: c.program, advice: "use rsync with --exclude", shows: shown{nothing: true}}
	w := readWords(c.args, rsyncValues)
	if c.program == "cp" {
		w = readWords(c.args, cpValues)
	}
	sources := w.paths
	if c.program != "cp" || !w.hasPrefix("-t", "--t") {
		sources = sources[:max(len(sources)-1, 0)]
	}
	if len(sources) == 0 {
		return s
	}
	s.folders = r.searched(sources)
	if w.hasPrefix("--inc", "--filter", "-f", "-F") { // which may take back what is excluded
		return s
	}
	copiesContents := all(sources, func(source string) bool { return source == "." || strings.HasSuffix(source, "/") })
	for _, pattern := range w.values("--exclude") {
		names := parts(pattern)
		if strings.HasSuffix(pattern, "/") { // it matches only a folder
			names = append(names, "*")
		}
		switch {
		case len(names) == 0:
		case !strings.HasPrefix(pattern, "/"):
			s.filters = append(s.filters, leaving(slices.Concat([]string{anyFolders}, names, []string{anyFolders})...))
		case copiesContents:
			s.filters = append(s.filters, leaving(append(names, anyFolders)...))
		}
	}
	return s
}

// withDashes spells out tar's old form, in which the first word is letters, and their values follow it.
func withDashes(args []string) (spelled []string) {
	if len(args) == 0 || isOption(args[0]) {
		return args
	}
	rest := args[1:]
	for _, letter := range args[0] {
		name := "-" + string(letter)
		spelled = append(spelled, name)
		if among(name, tarValues) && len(rest) > 0 {
			spelled, rest = append(spelled, rest[0]), rest[1:]
		}
	}
	return append(spelled, rest...)
}

// tarSources returns what tar's operands may name. Each -C moves on from the last, for the operands after it.
func (r *review) tarSources(w searchWords) []string {
	var operands []string
	dir := "."
	from := func() {
		for _, operand := range w.paths {
			operands = append(operands, joinedTo(dir, operand))
		}
	}
	for i, o := range w.options {
		if !among(o.name, "-C --directory") {
			continue
		}
		if i >= w.leading {
			from()
		}
		dir = joinedTo(dir, o.value)
	}
	from()
	if operands == nil {
		return nil
	}
	return r.searched(operands)
}

func joinedTo(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return dir + "/" + path
}

// tarExclusions returns the filters of tar's --exclude, which holds only for the operands after it.
func tarExclusions(w searchWords) (filters []filter) {
	if w.hasPrefix("--anch", "--no-wild") {
		return nil
	}
	for _, o := range w.options[:w.leading] {
		pattern, isAnchored := strings.CutPrefix(o.value, "./")
		names := append(parts(pattern), anyFolders)
		switch {
		case o.name != "--exclude", pattern == "", strings.HasPrefix(pattern, "/"), strings.HasSuffix(pattern, "/"):
		case !isAnchored:
			filters = append(filters, leaving(slices.Insert(names, 0, anyFolders)...))
		case slices.Equal(w.paths, []string{"."}):
			filters = append(filters, leaving(names...))
		}
	}
	return filters
}

// zipSearch returns what zip reads. The words after -x are patterns for whole names, in which * matches a slash too.
func (r *review) zipSearch(c *command) search {
	s := search{program: c.program, advice: "leave it out with -x"}
	var operands []string
	isExcluding := false
	for _, arg := range c.args {
		switch {
		case isOption(arg):
			isExcluding = among(arg, "-x --exclude")
		case isExcluding:
			pattern, dir := strings.TrimPrefix(arg, "./"), onlyOf(r.runsIn)
			s.filters = append(s.filters, filter{matches: func(path, _ string) bool {
				name, err := filepath.Rel(dir, path)
				return err == nil && glob.Match(pattern, filepath.ToSlash(name))
			}})
		default:
			operands = append(operands, arg)
		}
	}
	if slices.ContainsFunc(operands[min(1, len(operands)):], filepath.IsAbs) { // its names then start elsewhere
		s.filters = nil
	}
	switch {
	case hasOption(c.args, "-R"):
		s.folders = r.runsIn
	case len(operands) > 1:
		s.folders = r.searched(operands[1:])
	}
	return s
}

// leftOutBy returns the paths that a command names only to leave them out.
func (r *review) leftOutBy(c *command) map[string]bool {
	if !among(c.program, "tar gtar bsdtar rsync zip diff git") {
		return nil
	}
	var patterns, others []string
	afterDashes := slices.Index(c.args, "--") + 1
	lastOption := ""
	for i, arg := range c.args {
		name, value, _ := strings.Cut(arg, "=")
		isOperand := afterDashes > 0 && i >= afterDashes
		followsOption := i > 0 && (c.args[i-1] == lastOption || c.program == "zip") && !isOption(arg)
		switch {
		case c.program == "git" && isOperand && isExclusion(arg):
			patterns = append(patterns, arg, arg[1:]) // shell() also takes what follows a colon for a path
		case c.program == "git" || isOperand:
			others = append(others, arg, value)
		case name == "--exclude" && value != "":
			patterns = append(patterns, value)
		case followsOption && (lastOption == "--exclude" || lastOption == "-x" && among(c.program, "zip diff")):
			patterns = append(patterns, arg)
		default:
			others = append(others, arg, value)
		}
		if isOption(arg) {
			lastOption = arg
		}
	}
	if patterns == nil {
		return nil
	}
	return r.namedOnlyBy(patterns, others)
}
