package policy

import (
	"maps"
	"os"
	"slices"

	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/policy/settings"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/strictjson"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

// readVars reads `vars`, with each ${VAR} expanded. The digest covers the result, since decisions depend on it.
// A policy that will decide no call does not need the variables to be set.
func (l *loader) readVars(n *yamldoc.Node, decides bool) {
	l.data = &expr.Data{Values: map[string]any{}, Secrets: map[string][]string{}}
	l.Policy.vars = l.data.Values
	var pairs []yamldoc.Field
	for _, f := range n.Pairs() {
		checkIdentifier(f)
		f.Value.EachScalar(func(path []string, scalar *yamldoc.Node, text, _ string) {
			if !isPreset(scalar.File()) && findVarSecrets(n, append([]string{f.Name}, path...), text).hasMarks() {
				l.data.Secrets[f.Name] = append(l.data.Secrets[f.Name], text)
			}
		})
		expanded := f.Value.Rewrite(func(_ []string, n *yamldoc.Node) *yamldoc.Node {
			return l.expandVar(f.Name, n, decides)
		})
		l.data.Values[f.Name] = expanded.Value()
		f.Value = expanded
		pairs = append(pairs, f)
	}
	if n != nil {
		l.expandedVars = n.NewMap(pairs...)
		l.digest.Write(strictjson.Canonical(l.data.Values))
	}
}

func (l *loader) expandVar(name string, n *yamldoc.Node, decides bool) *yamldoc.Node {
	if !n.IsText() {
		return n
	}
	text := n.Value().(string)
	variables := settings.Variables(text)
	if l.Sealed && variables != nil {
		n.Fail("the environment is not read here; write the value itself")
		return n
	}
	expanded, err := settings.Expand(text)
	if err != nil && decides {
		n.Fail("%v", err)
	}
	l.variables = append(l.variables, variables...)
	for _, variable := range variables {
		l.data.Secrets[name] = append(l.data.Secrets[name], os.Getenv(variable))
	}
	return n.NewText(expanded)
}

// readVarNames returns the vars that an expression reads, or that are passed on to a server's preset.
func (l *loader) readVarNames(passedOn []string) map[string]bool {
	read := map[string]bool{}
	for _, name := range passedOn {
		read[name] = true
	}
	for e := range l.nodes {
		for _, name := range e.Vars {
			read[name] = true
		}
	}
	return read
}

// noteUnreadVars notes each var that has no effect, as when its name is a slip for one that a preset reads.
func (l *loader) noteUnreadVars(n *yamldoc.Node, passedOn []string) {
	read := l.readVarNames(passedOn)
	for _, f := range n.Pairs() {
		if !read[f.Name] && !isPreset(f.Key.File()) {
			meant := hint.DidYouMean(f.Name, slices.Sorted(maps.Keys(read)))
			l.Notes = append(l.Notes,
				f.Key.Problem(0, "no expression reads `vars.%s`, so it has no effect%s", f.Name, meant))
		}
	}
}
