package coding

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/tollbar/tollbar/internal/text/glob"
)

// anyWords is the last word of an entry that takes any further arguments.
const anyWords = "**"

// entryWords parts an entry of `allow`, `ask` or `deny` as a shell would, and takes its quotes off.
func entryWords(entry string) (words []string, err error) {
	errNotPlain := fmt.Errorf(
		"%q is not one plain command; write a program and its words, with no ;, |, &, >, $ or NAME=value, "+
			"and an entry for each command", entry)
	file, err := syntax.NewParser().Parse(strings.NewReader(entry), "")
	if err != nil || len(file.Stmts) > 1 {
		return nil, errNotPlain
	}
	if len(file.Stmts) == 0 {
		return nil, errors.New("an entry is empty; write a command, or take it out")
	}
	statement := file.Stmts[0]
	call, isCall := statement.Cmd.(*syntax.CallExpr)
	if !isCall || len(call.Assigns)+len(statement.Redirs) > 0 || statement.Background || statement.Negated {
		return nil, errNotPlain
	}
	for _, word := range call.Args {
		text, isPlain := unquote(word.Parts)
		if !isPlain {
			return nil, errNotPlain
		}
		words = append(words, text)
	}
	return words, nil
}

// unquote returns the text of a word, and whether it has nothing that a shell would expand.
func unquote(word []syntax.WordPart) (text string, isPlain bool) {
	for _, part := range word {
		switch part := part.(type) {
		case *syntax.Lit:
			text += part.Value
		case *syntax.SglQuoted:
			text += part.Value
		case *syntax.DblQuoted:
			inner, isPlain := unquote(part.Parts)
			if !isPlain {
				return "", false
			}
			text += inner
		default:
			return "", false
		}
	}
	return text, true
}

func checkCommand(entry string) error {
	words, err := entryWords(entry)
	switch {
	case err != nil:
		return err
	case slices.Contains(words[:len(words)-1], anyWords):
		return fmt.Errorf("%q has ** before its end; write * for one word", entry)
	case strings.ContainsAny(words[0], " \t"):
		return fmt.Errorf("%q is quoted as one word; take the inner quotes off", entry)
	}
	return nil
}

func checkAllowed(entry string) error {
	if err := checkCommand(entry); err != nil {
		return err
	}
	words, _ := entryWords(entry)
	if strings.Trim(words[0], "*?") == "" {
		return fmt.Errorf("%q would allow every program; start it with a program's name", entry)
	}
	return nil
}

// allows reports whether an entry of `allow` matches a whole command, word for word.
func allows(entry, command []string) bool {
	if last := len(entry) - 1; entry[last] == anyWords && len(command) >= last {
		entry, command = entry[:last], command[:last]
	}
	return slices.EqualFunc(entry, command, allowsWord)
}

// allowsWord matches one word. A wildcard never stands for what would change the word's meaning: the start of an
// option, of a forced refspec or of a path outside, a step up, a refspec's other side, a URL's host, or a second
// statement.
func allowsWord(pattern, word string) bool {
	if strings.HasPrefix(pattern, "~/") && !strings.HasPrefix(word, "~") {
		pattern = home() + pattern[1:]
	}
	if pattern == word {
		return true
	}
	if strings.IndexAny(pattern, "*?") == 0 && strings.IndexAny(word, "-+/~") == 0 {
		return false
	}
	isKept := func(mark string) bool { return strings.Count(word, mark) == strings.Count(pattern, mark) }
	if !all([]string{":", "..", ";", "&", "|", "`", "$", ">", "\n"}, isKept) || !glob.Match(pattern, word) {
		return false
	}
	return glob.Match(authority(pattern), authority(word)) &&
		strings.Count(authority(word), "@") == strings.Count(authority(pattern), "@")
}

// authority returns what stands between a URL's // and its path, or "".
func authority(word string) string {
	_, rest, _ := strings.Cut(word, "://")
	if end := strings.IndexAny(rest, `/#\`); end >= 0 {
		return rest[:end]
	}
	return rest
}

// programName returns a program's name without its folder, its version after @, or what Windows ends it with.
func programName(name string) string {
	name = strings.ToLower(name[strings.LastIndexAny(name, `/\`)+1:])
	name, _, _ = strings.Cut(name, "@")
	if ending := filepath.Ext(name); ending == ".exe" || ending == ".cmd" || ending == ".bat" {
		return strings.TrimSuffix(name, ending)
	}
	return name
}

// catches reports whether an entry of `ask` or `deny` matches a command: the program under any path, the entry's
// options anywhere, and its other words in order, with any others between and after.
func catches(entry, command []string) bool {
	if !glob.Match(programName(entry[0]), programName(command[0])) {
		return false
	}
	args, rest := command[1:], command[1:]
	if programName(command[0]) == "git" && len(entry) > 1 && !isOption(entry[1]) { // `git stash push` is no `git push`
		rest = gitCommand(args)
		if len(rest) == 0 || !glob.Match(entry[1], rest[0]) {
			return false
		}
	}
	for _, word := range entry[1:] {
		if isOption(word) && hasOption(args, word) || strings.Trim(word, "*") == "" {
			continue
		}
		i := slices.IndexFunc(rest, func(arg string) bool { return catchesWord(word, arg) })
		if i < 0 {
			return false
		}
		rest = rest[i+1:]
	}
	return true
}

func isOption(word string) bool { return len(word) > 1 && word[0] == '-' }

// catchesWord matches a word, also as an option's value, as a refspec's far side, or as a path spelt another way.
func catchesWord(pattern, word string) bool {
	if strings.HasPrefix(pattern, "~/") && !strings.HasPrefix(word, "~") {
		pattern = home() + pattern[1:]
	}
	tail := strings.TrimPrefix(strings.TrimPrefix(word[strings.LastIndexAny(word, ":=")+1:], "+"), "refs/heads/")
	return glob.Match(pattern, word) || glob.Match(pattern, tail) ||
		glob.Match(filepath.Clean(pattern), filepath.Clean(word))
}

// hasOption reports whether an option is given: as it is, with a value after =, or as letters in any bundles.
func hasOption(args []string, option string) bool {
	letters := ""
	for _, arg := range args {
		name, _, _ := strings.Cut(arg, "=")
		if glob.Match(option, arg) || glob.Match(option, name) {
			return true
		}
		if isOption(arg) && arg[1] != '-' {
			letters += name[min(1, len(name)):]
		}
	}
	return option[1] != '-' && len(option) <= len("-abc") && strings.Trim(option[1:], letters) == ""
}

// gitCommand returns Git's arguments from its subcommand on.
func gitCommand(args []string) []string {
	for len(args) > 0 && isOption(args[0]) {
		takesValue := slices.Contains([]string{"-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env"},
			args[0])
		args = args[1:]
		if takesValue && len(args) > 0 {
			args = args[1:]
		}
	}
	return args
}
