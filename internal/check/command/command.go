// Package command says what a program's words mean: whether they delete, publish, reach a host, and so on.
//
// The knowledge is data, in the folder tables, whose README describes the format. Nothing is run.
package command

import (
	"slices"
	"strings"
)

// The effects that the code itself names.
const (
	Deletes      = "deletes"
	DiscardsWork = "discards-work"
	ReachesHost  = "reaches-host"
	Unknown      = "unknown"

	uploads       = "uploads"
	changesRemote = "changes-remote"
)

// effectNames holds every effect that a table may give.
var effectNames = []string{
	Deletes, DiscardsWork, "discards-history", "publishes", "changes-infrastructure", "destroys-data", "changes-data",
	"changes-system", "stops-processes", "reveals-secrets", "starts-agent", ReachesHost, uploads,
	changesRemote, Unknown,
}

// UnknownHost stands for a host that is not known until the command runs.
const UnknownHost = "?"

// Past these, a command has the effect Unknown.
const (
	maxNesting    = 8 // of cmd and PowerShell
	maxOptions    = 1000
	maxStatements = 10_000 // in one text
)

// Word is an argument, or the text of standard input.
type Word struct {
	Text    string
	Unknown bool // it is not known until the command runs, and Text is as it was written
	IsFile  bool // though unknown, it only names files that a command of the line lists
}

// Call is a command to judge.
type Call struct {
	Name  string
	Args  []Word
	Stdin Word
	// Exists reports whether a file is there. It is nil for a command that runs elsewhere.
	Exists func(path string) bool
	// Inner returns the effects of a POSIX shell's line, or else of a list of words, that the command runs.
	// They are complete if the tables decide each command, and no redirection writes a file.
	Inner func(line string, words []Word, stdin Word) (effects []Effect, complete bool)

	depth int
}

// Effect is one thing that a command does.
type Effect struct {
	Name  string
	Word  string // the program, and those of its words that cause the effect
	Paths []Path // never empty for an effect that has paths
	Part  string // of what is at the paths: "tracked", "untracked" or "ignored" by Git, or "" for all
	Hosts []string
}

// Path is a file as a command names it. The zero value is an unknown file.
type Path struct {
	Text     string
	IsTop    bool // it is the top of the Git repository around Text
	IsListed bool // it stands for the files that find, or another command of the line, lists
}

// Effects returns what a command does, as far as the tables know. It reports whether they speak of this very command:
// a row decided, or the program only reads.
func Effects(c Call) (effects []Effect, decided bool) {
	if name, isService := strings.CutPrefix(c.Name, "/etc/init.d/"); isService {
		c.Name, c.Args = "service", slices.Concat([]Word{{Text: name}}, c.Args)
	}
	c.Name = programName(c.Name)
	p := lookUp("program", c.Name)
	switch {
	case p == nil:
		return nil, false
	case c.depth > maxNesting:
		return []Effect{{Name: Unknown, Word: c.Name}}, false
	case p.like != nil:
		c.Name, c.Args = p.like[0], slices.Concat(knownWords(p.like[1:]), c.Args)
		c.depth++
		return Effects(c)
	}
	given := p.parse(c)
	if len(given.options) > maxOptions {
		return []Effect{{Name: Unknown, Word: c.Name}}, false
	}
	if given.asksForHelp || len(p.rows) == 0 {
		return nil, true
	}
	effects, decided = given.judge()
	for !decided && given.dropPossibleValue() {
		var other []Effect
		other, decided = given.judge()
		if decided {
			effects = append(effects, other...)
		}
	}
	return withHosts(effects), decided
}

// programName returns a name as the tables spell it: C:\Git\GIT.EXE and git@2 are git.
func programName(written string) string {
	name := strings.ToLower(written[strings.LastIndexAny(written, `/\`)+1:])
	name, _, _ = strings.Cut(name, "@")
	for _, extension := range []string{".exe", ".cmd", ".bat", ".com", ".ps1"} {
		name = strings.TrimSuffix(name, extension)
	}
	return name
}

func knownWords(texts []string) []Word {
	words := make([]Word, len(texts))
	for i, text := range texts {
		words[i].Text = text
	}
	return words
}

// withHosts gives the effects that send something the hosts that the command reaches.
func withHosts(effects []Effect) []Effect {
	var hosts []string
	for _, e := range effects {
		if e.Name == ReachesHost {
			hosts = append(hosts, e.Hosts...)
		}
	}
	if hosts == nil {
		hosts = []string{UnknownHost}
	}
	for i, e := range effects {
		if e.Hosts == nil && (e.Name == uploads || e.Name == changesRemote) {
			effects[i].Hosts = hosts
		}
	}
	return effects
}

// judge returns the effects of the rows that match, and whether one of them ended the search.
func (a *arguments) judge() (effects []Effect, decided bool) {
	inDoubt := false
	for _, r := range a.program.rows {
		m, ok := a.match(r)
		if !ok {
			inDoubt = inDoubt || len(r.actions) > 0 && a.couldMatch(r)
			continue
		}
		for _, act := range r.actions {
			effects = append(effects, m.apply(act)...)
		}
		// An unknown word could undo the option that makes this a dry run.
		mayBeUndone := len(r.actions) == 0 && len(r.conditions) > 0 && a.mayHaveAnyOption
		if !r.adds && !mayBeUndone {
			decided = true
			break
		}
	}
	if inDoubt && !slices.ContainsFunc(effects, func(e Effect) bool { return e.Name == Unknown }) {
		effects = append(effects, Effect{Name: Unknown, Word: a.phrase(a.firstUnknown)})
	}
	return effects, decided
}
