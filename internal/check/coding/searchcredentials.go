package coding

import (
	"bytes"
	"cmp"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/project"
	"github.com/tollbar/tollbar/internal/check/realpath"
	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/textfile"
)

// This file stops a search that would print a line of a credential file. Most projects have such a file, so a search
// runs if its pattern matches nothing there. Each answer then says something of the file, from which its values could
// be guessed letter by letter. So a session's patterns are tried only until one of them has matched, and never on a
// file that `tollbar run` hides.

// maxCredentialBytes is the size of the largest file that a pattern is tried on. A larger one is taken to match.
const maxCredentialBytes = 1 << 20

// shown is what a call shows of the files that it reads. Its zero value is all of each file.
type shown struct {
	nothing   bool             // the call only copies the files
	lines     []*regexp.Regexp // only the lines that match one of these, and those around them
	onlyNames bool             // only whether there are such lines, or how many
	byGit     bool             // which may read a file's copy in the repository
	word      string           // the pattern, if it is one plain word
}

// settingName matches the start of a line that gives a setting its value, and has the setting's name as its group.
var settingName = lazy.Regexp(`(?m)^[ \t]*(?:export )?([\w.-]+)[ \t]*=[^=\n]`)

// isAboutNames reports whether the pattern is a word in the name of one of a file's settings. It then matches whatever
// the values are.
func (s shown) isAboutNames(text []byte) bool {
	return s.word != "" && slices.ContainsFunc(settingName().FindAllSubmatch(text, -1), func(match [][]byte) bool {
		return bytes.Contains(bytes.ToLower(match[1]), bytes.ToLower([]byte(s.word)))
	})
}

// try reports whether the patterns match in a file, and whether that may be because of one of its values.
func (s shown) try(path string) (matches, isOfValue bool) {
	info, err := os.Stat(path)
	if s.lines == nil || err != nil { // Git may have a file that the folder lacks
		return true, s.onlyNames
	}
	if !info.Mode().IsRegular() {
		return false, false
	}
	if info.Size() > maxCredentialBytes {
		return true, s.onlyNames
	}
	text, err := os.ReadFile(path)
	// ripgrep drops a byte order mark and decodes UTF-16, where grep takes the bytes as they are.
	decoded, _ := io.ReadAll(textfile.Decode(bytes.NewReader(text))) // it replaces what it cannot decode
	isInFile := func(pattern *regexp.Regexp) bool { return pattern.Match(text) || pattern.Match(decoded) }
	matches = err != nil || slices.ContainsFunc(s.lines, isInFile)
	return matches, matches && !s.isAboutNames(decoded)
}

// dialect is a syntax of patterns.
type dialect int

const (
	basic dialect = iota
	extended
	perl // and ripgrep's
	fixed
)

// shownBy returns what a searching command shows.
func shownBy(c *command) shown {
	args, values, syntax := c.args, grepValues, basic
	switch c.program {
	case "git":
		args, values = gitCommand(c.args)[1:], gitGrepValues
	case "rg":
		values, syntax = ripgrepValues, perl
	case "egrep":
		syntax = extended
	case "fgrep":
		syntax = fixed
	case "ag", "ack":
		return shown{}
	}
	w := readSearchWords(args, values)
	for _, o := range w.options {
		switch {
		case among(o.name, "-F --fixed-strings"):
			syntax = fixed
		case among(o.name, "-E --extended-regexp") && c.program != "rg":
			syntax = extended
		case among(o.name, "-P --perl-regexp"):
			syntax = perl
		case !among(o.name, plainSearchOptions) && !isNumberOption(o.name):
			return shown{}
		}
	}
	s := matching(w.patterns, syntax)
	s.byGit = c.program == "git"
	s.onlyNames = w.has("-l -c -q --files-with-matches --files-without-match --count --quiet --name-only") ||
		w.has("-L") && c.program != "rg" // to which it means following links
	return s
}

// plainSearchOptions holds the options with which a search still shows only the lines that match, and those around.
const plainSearchOptions = `-e -r -R -n -N -i -I -w -x -o -h -H -s -S -a -l -L -c -q -m -A -B -C -g -t -T -u -. -d -M -p
	--regexp --recursive --line-number --no-line-number --ignore-case --smart-case --case-sensitive --word-regexp
	--only-matching --no-filename --with-filename --no-messages --text --binary-files --files-with-matches --name-only
	--files-without-match --count --quiet --max-count --after-context --before-context --context --color --colour
	--include --exclude --exclude-dir --glob --iglob --type --type-not --hidden --no-ignore --no-ignore-vcs --follow
	--heading --no-heading --column --vimgrep --sort --max-depth --max-columns --untracked --full-name`

// shownByTool returns what a host's search tool shows.
func (r *review) shownByTool() (s shown) {
	switch {
	case r.Args["multiline"] == true:
	case r.Args["fixed_strings"] == true:
		s = matching(r.texts("pattern"), fixed)
	default:
		s = matching(r.texts("pattern"), perl)
	}
	mode, _ := r.Args["output_mode"].(string)
	s.onlyNames = among(mode, "files_with_matches count") || mode == "" && r.Tool == "Grep" && r.Hook == "claude-code"
	return s
}

var plainWord = lazy.Regexp(`^\w+$`)

// unlikeGo matches the parts of a pattern that Go accepts, and that a searching program may read in another way.
var unlikeGo = lazy.Regexp("\\\\[<>`'Az]|\\{,|[+*?}]\\?|\\[.*(&&|--|~~)|\\[[^]:]*\\[[^:]|\\\\b\\{|\n")

// unlikePOSIX matches the escapes that only Perl's syntax has.
var unlikePOSIX = lazy.Regexp(`\\[^[:punct:]bBsSwW ]|\[[^]]*\\`)

// matching returns what a search for some patterns shows. If one is not understood, that is all of each file.
func matching(patterns []string, syntax dialect) (s shown) {
	if len(patterns) == 1 && plainWord().MatchString(patterns[0]) {
		s.word = patterns[0]
	}
	for _, pattern := range patterns {
		switch {
		case syntax == fixed && !strings.Contains(pattern, "\n"):
			pattern = regexp.QuoteMeta(pattern)
		case syntax == basic:
			pattern = fromBasic.Replace(pattern)
		}
		isPOSIX := syntax == basic || syntax == extended
		if unlikeGo().MatchString(strings.ReplaceAll(pattern, "*?", "*")) ||
			isPOSIX && unlikePOSIX().MatchString(pattern) {
			return shown{}
		}
		// Both are needed, since [^a-z] matches less if case is ignored.
		for _, flags := range []string{"(?m)", "(?mi)"} {
			compiled, err := regexp.Compile(flags + pattern)
			if err != nil {
				return shown{}
			}
			s.lines = append(s.lines, compiled)
		}
	}
	return s
}

// fromBasic turns a basic regular expression into an extended one.
var fromBasic = strings.NewReplacer(`\\`, `\\`,
	`\|`, `|`, `\(`, `(`, `\)`, `)`, `\{`, `{`, `\}`, `}`, `\+`, `+`, `\?`, `?`,
	`|`, `\|`, `(`, `\(`, `)`, `\)`, `{`, `\{`, `}`, `\}`, `+`, `\+`, `?`, `\?`)

// checkCredentialsIn raises a concern if a search of a folder would show some of a credential file.
func (r *review) checkCredentialsIn(s search, folder string) {
	if s.shows.nothing || !realpath.Within(folder, r.root) && newPlaces(r.Toolchains, r.root).has(folder) {
		return
	}
	for _, path := range r.filesSearched(s, folder) {
		if !r.isCredential(path) || !s.reads(path, folder) || isFolder(path) {
			continue
		}
		if r.IsHidden(path) { // the verdict must not tell what the search itself cannot read
			if s.shows.lines != nil && !s.shows.byGit {
				continue
			}
			r.addCredentialShown(s, path)
			return
		}
		matches, isOfValue := s.shows.try(path)
		mayTell, err := r.NoteSearch(isOfValue)
		r.err = cmp.Or(r.err, err)
		switch {
		case !mayTell:
			const text = "%s would read %s, " +
				"and an earlier search has matched a credential file (name other folders, or %s)"
			r.add(secretFile, addTo("samples", r.short(path)), text, s.subject(), r.shown(path), s.advice)
			return
		case matches && !s.shows.onlyNames:
			r.addCredentialShown(s, path)
			return
		case isOfValue: // a search counts once, however many files it matches
			return
		}
	}
}

func (r *review) addCredentialShown(s search, path string) {
	const text = "%s would show %s, which may hold credentials (name other folders, or %s)"
	r.add(secretFile, addTo("samples", r.short(path)), text, s.subject(), r.shown(path), s.advice)
}

// filesSearched returns the files that a search of a folder looks at, before its filters. Unless Git lists them, they
// are the maxSearched that are nearest to the folder.
func (r *review) filesSearched(s search, folder string) (files []string) {
	if s.scope != everyFile && realpath.Within(folder, r.root) {
		listed, err := project.ListedByGit(r.root, folder, s.scope == unignored)
		if err == nil {
			return listed
		}
	}
	folders := []string{folder}
	for i := 0; i < len(folders) && len(files)+len(folders) < maxSearched; i++ {
		entries, _ := os.ReadDir(folders[i]) // what the gate cannot list, the agent cannot search
		for _, entry := range entries {
			path := filepath.Join(folders[i], entry.Name())
			if !entry.IsDir() {
				files = append(files, path)
			} else if !among(entry.Name(), unsearched) {
				folders = append(folders, path)
			}
		}
	}
	return files
}
