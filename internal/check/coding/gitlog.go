package coding

import (
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/tollbar/tollbar/internal/check/project"
	"github.com/tollbar/tollbar/internal/check/shell"
	"github.com/tollbar/tollbar/internal/text/lazy"
)

// This file selects the very commits that a plain `git log` prints. Listing a large repository's whole history takes
// too long, while listing those takes no longer than the command itself.

const (
	// commitFilters are the options that Git is given as the command has them.
	commitFilters = "--author --committer --grep --since --after --no-merges --first-parent -i"
	// These options print merges or follow lines, and so change which commits a path selects.
	widerPatchOptions = "-c -L --cc --dd --remerge-diff --diff-merges"
)

var headLines = lazy.Regexp(`^head (?:-n ?|-)(\d+)$`)

// plainCall is a command that a line runs as it is written.
type plainCall struct {
	words     []string
	mostLines int // that are shown of its output, unless it is 0
}

// loggedCommits returns the commits that a command prints, and reports whether it is a `git log` for which that is
// known. The paths must start from the root.
func loggedCommits(c *command, w searchWords, revisions, paths []string, plain []plainCall) (project.Commits, bool) {
	args := gitCommand(c.args)
	isOwn := func(call plainCall) bool { return slices.Equal(call.words, c.words()) }
	i := slices.IndexFunc(plain, isOwn)
	hasSettings := len(args) < len(c.args) && !slices.Equal(c.args[:len(c.args)-len(args)], []string{"--no-pager"})
	isKnown := c.unknown == "" && !strings.Contains(strings.Join(args, " "), "$")
	hasPatterns := strings.ContainsAny(strings.Join(paths, " "), `*?[\:`)
	if args[0] != "log" || i < 0 || hasSettings || !isKnown || hasPatterns || w.has(widerPatchOptions) {
		return project.Commits{}, false
	}
	commits := project.Commits{Revisions: revisions, Paths: paths, AsLogged: true}
	for _, o := range w.options {
		switch {
		case isNumberOption(o.name), among(o.name, layoutOptions):
		case !among(o.name, commitFilters), isOption(o.value): // such a value could be misread as an option
			return project.Commits{}, false
		case among(o.name, gitOutputValues):
			commits.Filters = append(commits.Filters, o.name+"="+o.value)
		default:
			commits.Filters = append(commits.Filters, o.name)
		}
	}
	if w.has("--grep") && w.has("--format --pretty") { // then the format decides whether notes are searched
		return project.Commits{}, false
	}
	if w.has("--grep") && !w.has("--oneline") { // Git searches the notes that it prints
		commits.Filters = append(commits.Filters, "--notes")
	}
	commits.Most, _ = strconv.Atoi(commitCount(args)) // with no number, there is no bound

	// Each commit takes a line at least, in the usual formats.
	isCut := plain[i].mostLines > 0 && !w.has("--reverse --format --pretty")
	if isCut && commits.Most <= 0 {
		commits.Most = plain[i].mostLines
	}
	return commits, true
}

// plainCalls returns the commands that a line runs directly, and only once. There are none if it sets a variable, which
// could change what a date or a pattern means, or if it goes to another commit.
func plainCalls(commands []*command, text, dir string) (calls []plainCall) {
	file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil || slices.ContainsFunc(commands, goesToCommit) {
		return nil
	}
	wordsOf := func(s *syntax.Stmt) []string {
		call, isCall := s.Cmd.(*syntax.CallExpr)
		if !isCall {
			return nil
		}
		// After an error, the line has no commands.
		alone, _ := lineOf(shell.Read(text[call.Pos().Offset():call.End().Offset()], dir))
		if len(alone.commands) != 1 || call.Args[0].Lit() != alone.commands[0].name {
			return nil
		}
		return alone.commands[0].words()
	}
	readers := map[*syntax.Stmt]*syntax.Stmt{} // by the statement whose output each one gets
	for node := range syntax.Preorder(file) {
		switch node := node.(type) {
		case *syntax.BinaryCmd:
			if node.Op == syntax.Pipe {
				readers[node.X] = node.Y
			}
		case *syntax.Stmt:
			call := plainCall{words: wordsOf(node)}
			if readers[node] != nil && !slices.ContainsFunc(node.Redirs, mayRedirectOutput) {
				call.mostLines = linesShownBy(wordsOf(readers[node]))
			}
			if countRuns(commands, call.words) == 1 {
				calls = append(calls, call)
			}
		case *syntax.Assign, *syntax.CmdSubst, *syntax.ProcSubst: // a substitution can read what a pipe carries
			return nil
		case *syntax.CallExpr, *syntax.Redirect:
		case syntax.Command: // a function, a loop or the like, whose commands may not be those that run
			return nil
		}
	}
	return calls
}

func mayRedirectOutput(r *syntax.Redirect) bool { return r.N == nil || r.N.Value != "2" }

func countRuns(commands []*command, words []string) (count int) {
	for _, c := range commands {
		if slices.Equal(c.words(), words) {
			count++
		}
	}
	return count
}

// linesShownBy returns how many lines of its input a `head` command shows, or 0 for any other command.
func linesShownBy(words []string) int {
	const byDefault = 10
	text := strings.Join(words, " ")
	if text == "head" {
		return byDefault
	}
	match := headLines().FindStringSubmatch(text)
	if match == nil {
		return 0
	}
	lines, _ := strconv.Atoi(match[1]) // one that is too large bounds nothing
	return lines
}
