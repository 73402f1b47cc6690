// Package shell finds what a command line would run, without running it.
//
// It walks the line as bash would, down every branch, and keeps what is certain
// of the folder and the variables. Whatever it cannot follow makes the line dynamic.
package shell

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/tollbar/tollbar/internal/text/strictjson"
	"github.com/tollbar/tollbar/internal/text/wordlist"
)

// Past these, a line is an error.
const (
	maxLength = 256 << 10
	maxDepth  = 200
	maxSteps  = 20_000
)

// Past these, a line is dynamic.
const (
	maxWords   = 10_000
	maxText    = 4 << 20
	maxEntries = 50_000 // that globs look at
	maxFolders = 8      // that the shell may be in at one point
)

// unknownName stands for a command whose name is not known until it runs.
const unknownName = "?"

// unknownFile stands for such a file in a redirection. It lies in no folder that a rule would allow.
const unknownFile = "/?"

// What is unknown of a command's arguments.
const (
	nothing   = ""
	onlyFiles = "files"
	anything  = "anything"
)

// entry is a command that may run.
type entry struct {
	name, unknown string
	args, paths   []string
	words         []word // the arguments again
	causes        []cause
	decided       bool // the tables speak of this very command
}

type reader struct {
	commands      []entry
	reads, writes []string
	overwrites    []string // those of writes that are emptied first, but for a here-document
	variables     variableUses
	dynamic       bool // more is unknown than the arguments of some commands
	err           error

	functions       []*function
	traps           []trap
	visited         []string // every folder that the shell may have been in
	jumped          state    // at each break, continue and return so far
	hasRun          bool     // a program may have changed the files by now
	hasRunOthers    bool     // likewise, but for mkdir
	changed         bool     // the folder, a variable or the flow has been changed
	reopens         bool     // a path such as /dev/stdin opens a redirected file anew
	setsGitVariable bool     // a variable of git's has been set
	movesGit        bool     // one that names another repository or work tree
	setsProxy       bool     // likewise, one that names a proxy

	pipedListing *syntax.Stmt // the next statement, if a pipe gives it a listing of files
	finds        []invocation
	piped        pipedInput
	lastInput    word // of the statement read last
	inherited    word // the input of the line's first statement

	depth, steps, words, text, entries, foundEntries int
}

// Read returns what shell() gives, as a JSON value. Dir is absolute, or "".
func Read(line, dir string) (any, error) {
	switch {
	case len(line) > maxLength:
		return nil, fmt.Errorf("a command line may have at most %d bytes", maxLength)
	case strings.ContainsRune(line, 0):
		return nil, errors.New("a command line may not have a NUL in it")
	}
	start := state{dirs: []string{dir}}
	if home, err := os.UserHomeDir(); err == nil {
		start = start.with("HOME", word{text: home})
	}
	r := &reader{visited: []string{dir}}
	r.script(word{text: line}, start)
	r.deferred()
	if r.err != nil {
		return nil, r.err
	}
	r.dynamicIf(r.variables.mayReachPrograms())
	r.dynamicIf(r.reopens && len(r.reads) > 0)
	return r.report(), nil
}

// report returns the result of Read. A line is dynamic just if something of a command is unknown. One that cannot be
// followed has a command of unknown name, which no list of programs allows.
func (r *reader) report() map[string]any {
	if r.dynamic && !slices.ContainsFunc(r.commands, func(c entry) bool { return c.name == unknownName }) {
		r.unknownCommand()
	}
	commands, dynamic := make([]any, len(r.commands)), false
	for i, c := range r.commands {
		if r.dynamic {
			c.unknown = anything
		}
		dynamic = dynamic || c.unknown != nothing
		args, paths := strictjson.List(c.args), strictjson.List(c.paths)
		effects, causes := c.reportEffects()
		commands[i] = map[string]any{
			"name": c.name, "args": args, "paths": paths, "unknown": c.unknown, "effects": effects, "causes": causes,
		}
	}
	reads, writes := strictjson.List(r.reads), strictjson.List(r.writes)
	return map[string]any{
		"commands": commands, "reads": reads, "writes": writes, "overwrites": strictjson.List(r.overwrites),
		"dynamic": dynamic,
	}
}

// misparsed holds what the parser may read otherwise than bash: a carriage
// return, and a line continued after a backslash or a $.
var misparsed = []string{"\r", `\\\` + "\n", `$\` + "\n"}

// script reads text that a shell would run.
func (r *reader) script(text word, s state) outcome {
	if !text.isExact() {
		r.unknownCommand()
		return either(s)
	}
	r.dynamicIf(slices.ContainsFunc(misparsed, func(mark string) bool { return strings.Contains(text.text, mark) }))
	r.text += len(text.text)
	if r.text > 2*maxText {
		r.err = cmp.Or(r.err, errTooLong)
	}
	if r.err != nil {
		return either(s)
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(text.text), "")
	if err != nil {
		r.err = cmp.Or(r.err, fmt.Errorf("the command line does not parse: %w", err))
		return either(s)
	}
	return r.statements(file.Stmts, s)
}

var errTooLong = errors.New("the command line is too involved to follow; split it up")

// enter counts a step and a level, and reports whether to go on. The caller defers leave.
func (r *reader) enter() bool {
	r.depth++
	r.steps++
	switch {
	case r.depth > maxDepth:
		r.err = cmp.Or(r.err, fmt.Errorf("the command line nests more than %d levels deep", maxDepth))
	case r.steps > maxSteps:
		r.err = cmp.Or(r.err, errTooLong)
	}
	return r.err == nil
}

func (r *reader) leave() { r.depth-- }

// dynamicIf makes the line dynamic if unsure is true.
func (r *reader) dynamicIf(unsure bool) { r.dynamic = r.dynamic || unsure }

func (r *reader) record(name string, args []word, paths []string) {
	c := entry{name: name, args: texts(args), words: args, paths: paths}
	for i, w := range args {
		if w.numeric { // to a policy's args, a turn is a number like any other
			c.args[i] = strings.ReplaceAll(w.text, turnText, numberText)
		}
	}
	if slices.ContainsFunc(args, func(w word) bool { return w.unknown && !w.listed }) {
		c.unknown = anything
	} else if hasUnknown(args) {
		c.unknown = onlyFiles
	}
	r.commands = append(r.commands, c)
}

func (r *reader) unknownCommand() {
	r.dynamic = true
	r.record(unknownName, nil, nil)
}

// union returns a with the items that it lacks, and never writes to a's array.
func union(a []string, items ...string) []string {
	a = slices.Clip(a)
	for _, item := range items {
		if !slices.Contains(a, item) {
			a = append(a, item)
		}
	}
	return a
}

// among reports whether a name is in a list that spaces separate.
func among(name, names string) bool { return wordlist.Among(name, names) }

// Gaps tells what a result of Read may lack: whole commands and redirections, or arguments.
func Gaps(result any) (commands, arguments bool) {
	line := result.(map[string]any)
	for _, command := range line["commands"].([]any) {
		commands = commands || command.(map[string]any)["name"] == unknownName
	}
	return commands, line["dynamic"] == true
}
