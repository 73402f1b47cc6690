package schema

import (
	"fmt"
	"maps"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// Arguments checks a call against all of its tool's schemas. Beyond the
// standard, it refuses undeclared arguments and keys in the wrong case.
type Arguments struct {
	schemas  []*Schema
	declared *shape
	patterns []jsonschema.Regexp
	closed   bool
	keys     *shape // declared, and what rules read
	shapes   shapes
}

// NewArguments combines schemas. With extra, undeclared arguments pass. Each
// path in read, such as [payment amount], is one that a rule depends on.
func NewArguments(schemas []*Schema, extra bool, read [][]string) *Arguments {
	a := &Arguments{schemas: schemas, shapes: shapes{known: map[string]*shape{}}}
	var roots nodes
	for _, s := range schemas {
		open := s.root.Bool != nil
		for _, node := range withSiblings(nodes{s.root}) {
			open = open || allowsUnnamed(node)
			a.patterns = slices.AppendSeq(a.patterns, maps.Keys(node.PatternProperties))
		}
		a.closed = a.closed || !open && !extra
		roots = append(roots, s.root)
	}
	a.declared, _ = newShape(withSiblings(roots))
	for _, path := range read {
		roots = append(roots, pathSchema(path))
	}
	a.keys, _ = newShape(withSiblings(roots))
	a.shapes.room = keysPerSchema * len(reachable(roots, children))
	return a
}

func pathSchema(path []string) *jsonschema.Schema {
	if len(path) == 0 {
		return &jsonschema.Schema{}
	}
	return &jsonschema.Schema{Properties: map[string]*jsonschema.Schema{path[0]: pathSchema(path[1:])}}
}

// Names returns the arguments that the schemas name, sorted.
func (a *Arguments) Names() []string { return slices.Sorted(maps.Keys(a.declared.members)) }

// Declares reports whether a schema names this argument, or has a pattern for it.
func (a *Arguments) Declares(name string) (declared bool) {
	defer func() { _ = recover() }() // a pattern that ran out of time declares nothing
	return a.declares(name, newDeadline())
}

func (a *Arguments) declares(name string, d deadline) bool {
	if _, ok := a.declared.members[name]; ok {
		return true
	}
	return slices.ContainsFunc(a.patterns, func(re jsonschema.Regexp) bool { return until(&d, re).MatchString(name) })
}

// Accepts reports whether a call could carry an argument of this name.
func (a *Arguments) Accepts(name string) bool { return !a.closed || a.Declares(name) }

// Check returns nil if the arguments fit, or else names what does not.
func (a *Arguments) Check(args map[string]any) error { return a.check(args, newDeadline()) }

func (a *Arguments) check(args map[string]any, d deadline) (err error) {
	defer catch(&err, unchecked)
	if err := a.checkKeys(args, d); err != nil {
		return err
	}
	for _, s := range a.schemas {
		if err := s.validate(args, d); err != nil {
			return err
		}
	}
	return nil
}

// checkKeys refuses undeclared arguments, and keys in the wrong case at any depth.
func (a *Arguments) checkKeys(args map[string]any, d deadline) error {
	if a.hasOnlyDeclaredKeys(args) {
		return nil
	}
	if err := a.shapes.checkCase(a.keys, args, d); err != nil {
		return err
	}
	return a.checkUndeclared(args, d)
}

// hasOnlyDeclaredKeys reports whether a schema names each argument, and none has members of its own.
func (a *Arguments) hasOnlyDeclaredKeys(args map[string]any) bool {
	for name, value := range args {
		if a.declared.members[name] == nil || membersOf(value) > 0 {
			return false
		}
	}
	return true
}

func (a *Arguments) checkUndeclared(args map[string]any, d deadline) error {
	var undeclared []string
	for name := range args {
		if _, ok := a.declared.members[name]; !ok {
			undeclared = append(undeclared, name)
		}
	}
	if len(undeclared) == 0 {
		return nil
	}
	slices.Sort(undeclared)
	folded := map[string]string{}
	for _, name := range undeclared {
		if a.closed && !a.declares(name, d) {
			quoted := hint.Clip(name, 80)
			return fmt.Errorf("%q is not an argument of this tool%s", quoted, hint.DidYouMean(quoted, a.Names()))
		}
		if twin, ok := folded[strictjson.Fold(name)]; ok {
			return caseError(name, twin)
		}
		folded[strictjson.Fold(name)] = name
	}
	return nil
}

func caseError(key, other string) error {
	return fmt.Errorf("%q differs from %q only by case", hint.Clip(key, 80), hint.Clip(other, 80))
}
