package shell

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
)

// maxFound is how many files are listed for a find. Past it, the folders that it starts from stand for them.
const maxFound = 500

// listedFiles returns files or folders that hold all that a command gets from find, or nil if that is unknown.
// Which find of the line feeds the command is not tracked, so each of them counts.
func (r *reader) listedFiles(c invocation) (files []string) {
	if c.program() == "find" {
		return r.foundBy(c)
	}
	isFed := slices.ContainsFunc(c.args, func(w word) bool { return w.listed })
	if !isFed || slices.ContainsFunc(r.commands, listsWithGit) {
		return nil
	}
	for _, find := range r.finds {
		found := r.foundBy(find)
		// xargs and $(...) cut a name at its spaces, which makes the names of other files.
		if found == nil ||
			slices.ContainsFunc(found, func(file string) bool { return strings.ContainsAny(file, " \t\n") }) {
			return nil
		}
		files = append(files, found...)
	}
	return files
}

func listsWithGit(c entry) bool {
	return c.name == "git" && len(c.args) > 0 && (c.args[0] == "ls-files" || c.args[0] == "diff")
}

// foundBy returns files or folders that hold all that a find acts on, or nil if that is unknown.
func (r *reader) foundBy(find invocation) (files []string) {
	r.foundEntries += len(find.args) + 1
	if r.foundEntries > 2*maxEntries || hasUnknown(find.args) || slices.ContainsFunc(find.args, word.isDated) {
		return nil
	}
	args := texts(find.args)
	if slices.ContainsFunc(args, func(arg string) bool { return among(arg, "-L -H -follow -files0-from -f") }) {
		return nil
	}
	end := slices.IndexFunc(args, func(arg string) bool { return strings.IndexAny(arg, "-(!") == 0 })
	if end < 0 {
		end = len(args)
	}
	starts, patterns := args[:end], namePatterns(args[end:])
	// This is an option before the folders.
	if end == 0 && len(args) > 0 && len(args[0]) <= 3 && strings.HasPrefix(args[0], "-") {
		return nil
	}
	if end == 0 {
		starts = []string{"."}
	}
	for _, start := range starts {
		var scratch reader
		dirs := scratch.resolve(word{text: start}, find.state)
		if dirs == nil || scratch.dynamic {
			return nil
		}
		for _, dir := range dirs {
			files = append(files, r.named(dir, patterns)...)
		}
	}
	return files
}

// namePatterns returns globs, one of which a file's name must match for find to act on it. It is nil if there are none.
// Other tests only narrow the choice, so they are left aside.
func namePatterns(expression []string) (patterns []string) {
	isAction := func(arg string) bool { return among(arg, "-delete -exec -execdir -ok -okdir -print -print0") }
	end := slices.IndexFunc(expression, isAction)
	if end < 0 {
		end = len(expression)
	}
	if slices.ContainsFunc(expression[end:], func(arg string) bool { return among(arg, "-o -or ,") }) {
		return nil
	}
	hasName := false // in this branch of -o
	for i, arg := range expression[:end] {
		isNegated := i > 0 && among(expression[i-1], "! -not")
		switch {
		case arg == "," || arg == "(" && isNegated, among(arg, "-o -or") && !hasName:
			return nil
		case among(arg, "-o -or"):
			hasName = false
		case among(arg, "-name -iname") && !isNegated && !hasName && i+1 < end:
			patterns, hasName = append(patterns, expression[i+1]), true
		}
	}
	if !hasName || strings.ContainsAny(strings.Join(patterns, ""), `[\`) { // Go reads classes in another way
		return nil
	}
	return patterns
}

// named returns the files under dir whose names match a pattern in any case, or else dir itself if it cannot tell.
// If none matches it returns the patterns, as a shell does, since the line may yet make such files.
func (r *reader) named(dir string, patterns []string) (files []string) {
	if patterns == nil || !filepath.IsAbs(dir) {
		return []string{dir}
	}
	complete := true
	_ = filepath.WalkDir(dir, func(file string, entry fs.DirEntry, err error) error { // the function returns no error
		r.foundEntries++
		if err != nil || r.foundEntries > maxEntries || len(files) > maxFound {
			complete = false
			return fs.SkipAll
		}
		isMatch := slices.ContainsFunc(patterns, func(pattern string) bool {
			ok, _ := filepath.Match(strings.ToLower(pattern), strings.ToLower(entry.Name()))
			return ok
		})
		if isMatch {
			files = append(files, file)
		}
		if isMatch && entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	if !complete || len(files) > maxFound {
		return []string{dir}
	}
	if files == nil {
		for _, pattern := range patterns {
			files = append(files, filepath.Join(dir, pattern))
		}
	}
	return files
}
