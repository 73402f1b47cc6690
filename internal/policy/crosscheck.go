package policy

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/check/schema"
	"github.com/tollbar/tollbar/internal/text/glob"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/strictjson"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

// crossCheck finds the mistakes that only show between parts of a policy.
// Most would leave a rule that loads and never applies.
func (l *loader) crossCheck() {
	l.checkFactFiles()
	l.checkMarks()
	callable := l.callable()
	for _, e := range l.entries {
		l.checkDefined(e)
		l.checkConflicts(e)
		l.checkTargets(e)
		for _, s := range e.schemas {
			if s.node.IsText() {
				checkSchemaFile(s.node, s.Document, false)
			}
		}
		if d := l.Definitions[e.pattern]; d != nil && e.schemas != nil {
			if err := l.Tool(e.pattern, d).misspeltProperty; err != nil {
				e.fields["schema"].Fail("%v", err)
			}
		}
	}
	for _, r := range l.references {
		if !slices.ContainsFunc(callable, func(name string) bool { return glob.Overlap(r.pattern, name) }) &&
			l.exact[r.pattern] == nil {
			r.node.Report(r.node.Problem(r.offset, "no tool under `tools` matches `%s`%s",
				r.pattern, hint.DidYouMean(r.pattern, callable)))
		}
	}
	for _, read := range l.factReads {
		l.checkRead(read, callable)
	}
	for _, e := range l.allEntries() {
		l.checkCycles(e)
		reach := []string{e.pattern}
		if glob.IsPattern(e.pattern) {
			reach = slices.DeleteFunc(slices.Clone(callable), func(name string) bool {
				return !glob.Overlap(e.pattern, name)
			})
		}
		for _, read := range e.reads {
			l.checkRead(read, reach)
		}
	}
}

func (l *loader) warn(n *yamldoc.Node, offset int, format string, args ...any) {
	l.Warnings = append(l.Warnings, n.Problem(offset, format, args...))
}

// callable returns the tools that could pass the allowlist and have a schema.
// A glob stands for tools whose names are not known yet.
func (l *loader) callable() []string {
	names := slices.DeleteFunc(l.Definitions.Names(), func(name string) bool { return !l.Lists(name) })
	for _, e := range l.entries {
		if l.Definitions == nil || l.Definitions[e.pattern] == nil && l.hasOwnSchema(e) {
			names = append(names, e.pattern)
		}
	}
	return names
}

func (l *loader) hasOwnSchema(e *entry) bool {
	return l.sandboxes[e.pattern] != nil ||
		slices.ContainsFunc(l.applying(e), func(outer *entry) bool { return outer.fields["schema"] != nil })
}

// checkDefined looks for an entry that matches no pinned tool.
func (l *loader) checkDefined(e *entry) {
	if l.Definitions == nil || l.Definitions[e.pattern] != nil || l.sandboxes[e.pattern] != nil {
		return
	}
	if isPreset(e.key.File()) { // a preset lists the tools of many versions of its server
		return
	}
	names := l.Definitions.Names()
	if slices.ContainsFunc(names, func(name string) bool { return glob.Match(e.pattern, name) }) {
		return
	}
	problem := e.key.Problem(0, "no tool in the definitions matches `%s`%s",
		e.pattern, hint.DidYouMean(e.pattern, names))
	// If a glob lets the intended tool in, it would run without this entry's rules.
	if meant := hint.Nearest(e.pattern, names); meant != "" && l.exact[meant] == nil && l.Lists(meant) {
		e.key.Report(problem)
	} else if e.fields["schema"] == nil {
		l.Warnings = append(l.Warnings, problem)
	}
}

func (l *loader) checkNarrowing(tools *yamldoc.Node, e *entry) {
	for _, item := range tools.OneOrMany() {
		if !glob.Overlap(e.pattern, item.Text()) {
			item.Fail("this stands under `%s`, so it never applies to `%s`; move it to the top of the policy",
				e.pattern, item.Text())
		}
	}
}

func (l *loader) checkConflicts(e *entry) {
	for _, other := range append([]*entry{l.global}, l.globs...) {
		if other == e || !glob.Overlap(other.pattern, e.pattern) || glob.IsPattern(e.pattern) && other.order > e.order {
			continue
		}
		theirs := other.settings()
		for name, mine := range e.settings() {
			if n := theirs[name]; n != nil && strictjson.Digest(n.Value()) != strictjson.Digest(mine.Value()) {
				mine.Fail("`%s` conflicts with %s, which applies to the same tool; keep one of them",
					name, lineOf(n, mine.File()))
			}
		}
	}
}

// lineOf names a node's line to a reader of some file.
func lineOf(n *yamldoc.Node, file string) string {
	if n.File() == file {
		return fmt.Sprintf("line %d", n.Line())
	}
	return fmt.Sprintf("line %d of %s", n.Line(), n.File())
}

// settings returns what two entries for one tool must agree on. All else adds up.
func (e *entry) settings() map[string]*yamldoc.Node {
	settings := map[string]*yamldoc.Node{}
	for _, key := range []string{"extra", "format", "ask", "permit", "effect", "returns"} {
		if n := e.fields[key]; n != nil {
			settings[key] = n
		}
	}
	for _, key := range []string{"let", "bind"} {
		for _, f := range e.fields[key].Pairs() {
			settings[key+"."+f.Name] = f.Value
		}
	}
	return settings
}

// checkCycles reports each `let` value of an entry that depends on itself.
func (l *loader) checkCycles(e *entry) {
	lets := letsOf(l.applying(e))
	for _, f := range e.fields["let"].Pairs() {
		usesIt := func(part *expr.Expr) bool {
			return slices.ContainsFunc(part.Lets, func(use expr.Use) bool { return use.Path[0] == f.Name })
		}
		if slices.ContainsFunc(withLets(lets, lets[f.Name]), usesIt) {
			f.Key.Fail("`%s` depends on itself; break the circle", f.Name)
		}
	}
}

// checkRead fails if none of the tools that an expression applies to can have
// the argument that it reads.
func (l *loader) checkRead(read argumentRead, tools []string) {
	var path []*string
	for _, key := range read.Path {
		path = append(path, &key)
	}
	var schemas []*schema.Arguments
	for _, name := range tools {
		if !slices.ContainsFunc(read.tools, func(pattern string) bool { return glob.Overlap(pattern, name) }) {
			continue
		}
		arguments := l.Tool(name, l.Definitions[name]).Arguments
		if arguments == nil {
			return // the schema is not known yet
		}
		if _, meant := arguments.Misspelt(path); meant == "" && arguments.Accepts(read.Path[0]) {
			return
		}
		schemas = append(schemas, arguments)
	}
	var names []string
	for _, arguments := range schemas {
		if arguments.Accepts(read.Path[0]) {
			written, meant := arguments.Misspelt(path)
			l.warn(read.node, read.Offset, "the schema does not declare `%s`; did you mean `%s`?", written, meant)
			return
		}
		names = append(names, arguments.Names()...)
	}
	if len(schemas) > 0 {
		slices.Sort(names)
		read.node.Report(read.node.Problem(read.Offset, "%s", noSuchArgument(read.Path[0], slices.Compact(names))))
	}
}

func noSuchArgument(name string, declared []string) string {
	return "the schema has no argument `" + name + "`" + hint.Choices(name, declared)
}

// Lint returns the warnings, and each pinned tool that no call could get through.
func (p *Policy) Lint() yamldoc.Problems {
	problems := slices.Concat(p.Warnings, p.lintLackingArguments(), p.lintMisspeltFields())
	for _, name := range p.Definitions.Names() {
		if !p.Lists(name) {
			continue
		}
		t := p.Tool(name, p.Definitions[name])
		err := t.Unusable
		for _, argument := range t.Bound() {
			if err == nil && !t.Arguments.Accepts(argument) {
				err = errors.New("`bind` sets `" + argument + "`, which it does not take")
			}
		}
		if err != nil {
			problems = append(problems,
				p.matching(name)[1].key.Problem(0, "every call of `%s` will be denied: %v", name, err))
		}
	}
	return problems.Sorted()
}
