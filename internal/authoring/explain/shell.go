package explain

import (
	"context"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/outside"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// hostShellTools are the names that coding agents give their shell tools. Each takes the line as `command`.
var hostShellTools = []string{"Bash", "bash", "Shell", "run_shell_command"}

// maxTrials is how many parts of a line are judged, in the search for the part at fault under one rule.
const maxTrials = 200

// ShellTool returns the name of the policy's shell tool.
func ShellTool(p *policy.Policy) string {
	candidates := slices.Concat(hostShellTools, p.Patterns())
	readsLine := func(name string) bool { return p.Lists(name) && p.HookedTool(name, nil).ShellArgument() != "" }
	for _, fits := range []func(string) bool{readsLine, p.Lists} {
		if i := slices.IndexFunc(candidates, fits); i >= 0 {
			return candidates[i]
		}
		candidates = hostShellTools
	}
	return hostShellTools[0]
}

// Shell explains a call of a shell tool that would run line. It finds the command and the words at fault by judging
// parts of the line alone, which works under any rule.
func (x *Explainer) Shell(ctx context.Context, call event.Event, line string) (*Explanation, error) {
	argument := x.policy.HookedTool(call.Tool, nil).ShellArgument()
	if argument == "" {
		argument = "command"
	}
	callOf := func(line string) *event.Event {
		call.Arguments = strictjson.Encode(map[string]any{argument: line})
		return &call
	}
	whole, err := x.gate.Foresee(ctx, callOf(line))
	if err != nil {
		return nil, err
	}
	e := x.explain(ctx, &call, whole)
	trials, err := x.offline(ctx)
	if err != nil {
		return nil, err
	}
	defer trials.Close()
	for i, o := range whole.Objections {
		if o.Check == nil || o.Reason == event.LimitExceeded || o.Verdict == event.Unknown {
			continue
		}
		s := search{
			line: line, objection: o, judge: func(part string) (*gate.Forecast, error) {
				return trials.gate.Foresee(ctx, callOf(part))
			},
		}
		command, words := s.find()
		e.Causes[i].Command = hint.Clip(whole.Mask(command), 500)
		for _, word := range words {
			e.Causes[i].Words = append(e.Causes[i].Words, hint.Clip(whole.Mask(word), 200))
		}
	}
	e.dropRepeats()
	return e, nil
}

// offline returns an Explainer like x that asks no outside service, since those should hear only of the whole line.
func (x *Explainer) offline(ctx context.Context) (*Explainer, error) {
	config := x.config
	config.Connect = outside.Offline
	other, err := Open(ctx, x.policy, config)
	if err == nil && x.prompt != nil {
		other.gate.Handle(ctx, x.prompt) // without it, a trial can only fail to name a command
	}
	return other, err
}

// search looks for the smallest part of a line that raises an objection.
type search struct {
	line      string
	objection gate.Objection
	judge     func(line string) (*gate.Forecast, error)
	trials    int
}

// raises judges a line, and reports whether the same rule fails, and whether it does so for the same value.
func (s *search) raises(line string) (fails, isSameValue bool) {
	s.trials++
	if s.trials > maxTrials {
		return false, false
	}
	f, err := s.judge(line)
	if err != nil {
		return false, false
	}
	for _, o := range f.Objections {
		if o.Reason == s.objection.Reason && o.Check != nil && o.Check.ID == s.objection.Check.ID {
			return true, o.Cause == nil || s.objection.Cause == nil || o.Cause.Value == s.objection.Cause.Value
		}
	}
	return false, false
}

// find returns the first of the innermost statements that is at fault by itself, and its words that are. It returns
// nothing if the line does not matter to the rule, or if only several of its statements together do.
func (s *search) find() (command string, words []string) {
	file, err := syntax.NewParser().Parse(strings.NewReader(s.line), "")
	if alwaysFails, isSameValue := s.raises(""); err != nil || alwaysFails && isSameValue {
		return "", nil
	}
	for _, statement := range innerFirst(file) {
		command = strings.TrimRight(s.textOf(statement), "; \t")
		if _, isSameValue := s.raises(command); isSameValue {
			return command, s.wordsAtFault(statement)
		}
	}
	return "", nil
}

// innerFirst returns a file's statements in order, each after those that are inside it.
func innerFirst(file *syntax.File) (all []*syntax.Stmt) {
	var open []syntax.Node
	syntax.Walk(file, func(n syntax.Node) bool {
		if n != nil {
			open = append(open, n)
			return true
		}
		if statement, ok := open[len(open)-1].(*syntax.Stmt); ok {
			all = append(all, statement)
		}
		open = open[:len(open)-1]
		return true
	})
	return all
}

func (s *search) textOf(n syntax.Node) string { return s.line[n.Pos().Offset():n.End().Offset()] }

// wordsAtFault takes out each word of a simple command that the objection does not need, and returns those that are
// left. If the program is at fault whatever its arguments, that is its name.
func (s *search) wordsAtFault(statement *syntax.Stmt) []string {
	simple, ok := statement.Cmd.(*syntax.CallExpr)
	if !ok || len(simple.Args) == 0 {
		return nil
	}
	var words []string
	for _, assignment := range simple.Assigns {
		words = append(words, s.textOf(assignment))
	}
	program := len(words)
	for _, word := range simple.Args {
		words = append(words, s.textOf(word))
	}
	for _, redirection := range statement.Redirs {
		words = append(words, s.textOf(redirection))
	}
	for i := len(words) - 1; i >= 0; i-- {
		if i == program {
			continue
		}
		fewer := slices.Delete(slices.Clone(words), i, i+1)
		if fails, _ := s.raises(strings.Join(fewer, " ")); !fails {
			continue
		}
		words = fewer
		if i < program {
			program--
		}
	}
	switch {
	case s.trials > maxTrials:
		return nil
	case len(words) == 1:
		return words
	}
	return slices.Delete(words, program, program+1)
}
