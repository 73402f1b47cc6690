package policy

import (
	"slices"

	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

// lintMisspeltFields finds a field that is read through a `let`, a loop or a list, and that no tool which reads it
// declares, although one declares a name like it. A test such as !has(op.forse) would hold for every call.
func (p *Policy) lintMisspeltFields() (problems yamldoc.Problems) {
	type place struct {
		in    *expr.Expr
		index int
	}
	misspelt, declared := map[place]yamldoc.Problem{}, map[place]bool{}
	for _, name := range p.knownTools() {
		t := p.Tool(name, p.Definitions[name])
		if t.Arguments == nil {
			continue
		}
		for _, e := range t.expressions() {
			for i, path := range e.Paths {
				steps, ok := t.resolve(path)
				isDirect := path.Let == "" && !slices.Contains(steps, nil) // checkRead has seen to it
				if !ok || isDirect {
					continue
				}
				written, meant := t.Arguments.Misspelt(steps)
				declared[place{e, i}] = declared[place{e, i}] || written == ""
				// A name before the path's own steps is reported where the `let` has it.
				if meant != "" && slices.ContainsFunc(path.Steps,
					func(step *string) bool { return step != nil && *step == written }) {
					misspelt[place{e, i}] = p.nodes[e].Problem(path.Offset,
						"the schema does not declare `%s`; did you mean `%s`?", written, meant)
				}
			}
		}
	}
	for at, problem := range misspelt {
		if !declared[at] {
			problems = append(problems, problem)
		}
	}
	return problems
}

// resolve returns a path's steps from the arguments themselves. A policy that loads has no circle of `let` values.
func (t *Tool) resolve(path expr.Path) (steps []*string, ok bool) {
	if path.Let == "" {
		return path.Steps, true
	}
	let := t.Lets[path.Let]
	if let == nil || let.Path == nil {
		return nil, false
	}
	steps, ok = t.resolve(*let.Path)
	return slices.Concat(steps, path.Steps), ok
}
