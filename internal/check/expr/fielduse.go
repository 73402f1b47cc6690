package expr

import (
	"slices"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"

	"github.com/tollbar/tollbar/internal/text/lazy"
)

// A CSV file's cells are only text. What expressions do with a field shows a policy how that column must be written.

// Field is a field of a fact's values. Either part is "" if it cannot be told, as with a computed index.
type Field struct{ Fact, Name string }

// Origin is the fields that a value may be.
type Origin struct {
	Fields   []Field
	Lets     []string
	IsEdited bool // its text has been cut or changed on the way
}

// Comparison is a test of whether a value is one of some texts that the expression writes out.
type Comparison struct {
	Origin
	Texts []string
}

// Lookup is an argument that is used as a key of a fact.
type Lookup struct{ Fact, Argument string }

// noteFieldUses notes a conversion to a number or a date, a comparison with written text, or a test for a fact's key.
func (r *rewriter) noteFieldUses(function string, args []ast.Expr) {
	if (function == "double" || function == "int") && len(args) == 1 {
		r.Conversions = append(r.Conversions, r.origin(args[0]))
	}
	r.noteDates(function, args)
	if !isEquality(function) {
		return
	}
	if root, steps := chain(args[1]); function == operators.In && r.isVariable(root, "facts") && len(steps) == 1 {
		r.noteLookup(steps[0].name, args[0])
		r.searched = append(r.searched, args[1].ID())
	}
	for i, side := range args {
		var texts []string
		for _, item := range append([]ast.Expr{side}, side.AsList().Elements()...) {
			if text, ok := stringLiteral(item); ok {
				texts = append(texts, text)
			}
		}
		if texts != nil {
			r.Comparisons = append(r.Comparisons, Comparison{r.origin(args[1-i]), texts})
		}
	}
}

var isoDate = lazy.Regexp(`^[0-9]{4}-[0-9]{2}`)

// noteDates notes what timestamp() starts with, and what is put in order with a written date or with the time.
func (r *rewriter) noteDates(function string, args []ast.Expr) {
	switch function {
	case "timestamp":
		for _, start := range args {
			for start.AsCall().FunctionName() == operators.Add {
				start = start.AsCall().Args()[0]
			}
			r.Dates = append(r.Dates, r.origin(start))
		}
	case operators.Less, operators.LessEquals, operators.Greater, operators.GreaterEquals:
		for i, side := range args {
			text, _ := stringLiteral(side)
			if isoDate().MatchString(text) || slices.Contains(chainLabels(side), "now") {
				r.Dates = append(r.Dates, r.origin(args[1-i]))
			}
		}
	}
}

func (r *rewriter) noteLookup(fact string, key ast.Expr) {
	if root, steps := chain(key); r.isVariable(root, "args") && len(steps) > 0 {
		r.Lookups = append(r.Lookups, Lookup{fact, steps[len(steps)-1].name})
	}
}

// passThrough holds the functions whose result is one of their operands, or some of its items.
var passThrough = strings.Fields("orValue or value first last trim string dyn reverse sort distinct slice flatten")

// origin follows e back to the fields whose value it may be.
func (r *rewriter) origin(e ast.Expr) (o Origin) {
	for queue := []ast.Expr{e}; len(queue) > 0; queue = queue[1:] {
		e := queue[0]
		root, steps := chain(e)
		call := e.AsCall()
		switch {
		case r.isVariable(root, "facts") && len(steps) > 0:
			field := Field{Fact: steps[0].name}
			if len(steps) > 2 {
				field.Name = steps[len(steps)-1].name
			}
			o.Fields = append(o.Fields, field)
		case slices.Contains(r.names.Vars, root.AsIdent()) && r.isVariable(root, root.AsIdent()):
		case r.rangesOverArguments(root):
		case len(steps) > 0 && steps[len(steps)-1].named:
			o.Fields = append(o.Fields, Field{Name: steps[len(steps)-1].name})
		case len(steps) > 0:
			queue = append(queue, root)
		case r.isLet(e):
			o.Lets = append(o.Lets, e.AsIdent())
		case e.Kind() == ast.IdentKind:
			item := r.bound[e.AsIdent()].origin
			o = Origin{append(o.Fields, item.Fields...), append(o.Lets, item.Lets...), o.IsEdited || item.IsEdited}
		case e.Kind() == ast.ComprehensionKind:
			o.Fields = append(o.Fields, Field{})
		case e.Kind() == ast.ListKind:
			queue = append(queue, e.AsList().Elements()...)
		case e.Kind() == ast.MapKind:
			for _, entry := range e.AsMap().Entries() {
				queue = append(queue, entry.AsMapEntry().Value())
			}
		case call.FunctionName() == operators.Conditional:
			queue = append(queue, call.Args()[1:]...)
		case slices.Contains(passThrough, call.FunctionName()):
			queue = append(queue, call.Args()...)
			if call.IsMemberFunction() {
				queue = append(queue, call.Target())
			}
		case call.FunctionName() == operators.Add:
			o.IsEdited = true
			queue = append(queue, call.Args()...)
		case editsAroundNumber(call):
			o.IsEdited = true
			queue = append(queue, call.Target())
		}
	}
	return o
}

// editsAroundNumber reports whether a call is a replace() or split() that leaves open what the marks in a number mean,
// as when it drops a unit. An author who drops a point or a comma, or splits at one, has settled that.
func editsAroundNumber(call ast.CallExpr) bool {
	function, args := call.FunctionName(), call.Args()
	if function != "replace" && function != "split" || !call.IsMemberFunction() || len(args) == 0 {
		return false
	}
	sought, isWritten := stringLiteral(args[0])
	commaToPoint := sought == "," && len(args) > 1 && args[1].AsLiteral() == types.String(".")
	return isWritten && (commaToPoint || !strings.ContainsAny(sought, ".,"))
}

// rangesOverArguments reports whether e is the variable of a loop over nothing but arguments.
func (r *rewriter) rangesOverArguments(e ast.Expr) bool {
	labels := r.bound[e.AsIdent()].keysOf
	isOther := func(label string) bool { return label != "args" && !strings.HasPrefix(label, "args.") }
	return len(labels) > 0 && !slices.ContainsFunc(labels, isOther)
}
