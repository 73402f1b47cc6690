package expr

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// maxShownValue is the most bytes of one value in a cause.
const maxShownValue = 200

// sources is the set of variables that a value depends on. It is empty for one that the policy fixes.
type sources uint8

const (
	fromCall sources = 1 << iota
	fromFacts
	fromContext
)

var variableSources = map[string]sources{
	"args": fromCall, "tool": fromCall, "facts": fromFacts,
	"caller": fromContext, "cwd": fromContext, "gate": fromContext, "now": fromContext, "session": fromContext,
}

// operand is a value in a condition, as a person would name it.
type operand struct {
	name      string  // "" for a value that is written in the rule
	isDerived bool    // the name only says what the value is worked out from
	value     ref.Val // nil if it is not to be shown
	from      sources
	isSecret  bool // it may be made from a secret, so its value is never shown

	isItem   bool // the name is that of the list or map that has it
	position *int // in that list

	where Remedy // where the policy gives the value; it has no Text
}

func (t operand) withoutValue() operand {
	t.value = nil
	return t
}

func (t operand) title() string { return cmp.Or(t.name, "the list") }

// remedy returns an edit of the operand's value, if that is the policy's or a fact's to give.
func (t operand) remedy(text string) Remedy {
	if t.isSecret || t.from != 0 && t.where.Fact == "" {
		return Remedy{}
	}
	t.where.Text = text
	return t.where
}

// shown returns the value as JSON, or "" if there is none to show.
func (t operand) shown() string {
	if t.value == nil || t.isSecret {
		return ""
	}
	if v, isView := t.value.(*view); isView {
		if _, isPlain := v.source.(object); !isPlain {
			return "" // showing it would fetch more than the rule read
		}
	}
	value, err := toJSON(t.value)
	if err != nil {
		return ""
	}
	return hint.Clip(string(strictjson.Encode(value)), maxShownValue)
}

// evaluated is operandOf, with the value.
func (f frame) evaluated(e ast.Expr) operand {
	t := f.operandOf(e)
	t.value = scalar(f.eval(e))
	if call := e.AsCall(); call.FunctionName() == "orValue" && t.name != "" {
		if given, ok := f.eval(call.Target()).(*types.Optional); ok && !given.HasValue() {
			t.name = "the default for " + t.name
		}
	}
	chargeForCopy(f.scope.Budget, t.value)
	return t
}

// operandOf names e, and says what it depends on. It evaluates nothing.
func (f frame) operandOf(e ast.Expr) operand {
	t := f.named(e)
	t.value, t.from, t.isSecret = nil, f.sourcesOf(e), f.readsSecret(e)
	if t.where.In == nil {
		span, _ := f.expr.parts().info.GetOffsetRange(e.ID())
		t.where.In, t.where.Offset = f.expr, int(span.Start)
	}
	return t
}

func (f frame) sourcesOf(e ast.Expr) (all sources) {
	for _, name := range identifiers(e) {
		if variable, isBound := f.bound[name]; isBound {
			all |= variable.from
		} else {
			all |= variableSources[name] | f.sourcesOfLet(name)
		}
	}
	return all
}

func (s *causeSearch) sourcesOfLet(name string) sources {
	let := s.scope.Lets[name]
	if _, isKnown := s.letSources[name]; let != nil && !isKnown {
		s.letSources[name] = 0 // a loop's variable may have the name of the `let` that it is in
		s.letSources[name] = s.frameOf(let).sourcesOf(let.parts().root)
	}
	return s.letSources[name]
}

// conversions are the functions that give their first operand in another form.
var conversions = []string{
	"double", "duration", "dyn", "iban", "int", "lowerAscii", "orValue", "path", "string", "timestamp", "trim",
	"upperAscii", "value", "email", "url", "shell", "sql",
}

// measures name the value of a function by its first operand.
var measures = map[string]string{
	"size": "the size of ", "sum": "the sum of ", "min": "the least of ", "max": "the greatest of ",
	"urls": "the links in ", "origin": "the origin of ", "getHours": "the hour of ", "getDayOfWeek": "the weekday of ",
}

func (f frame) named(e ast.Expr) operand {
	if root, steps := chain(e); root.Kind() == ast.IdentKind || len(steps) > 0 {
		return f.namedChain(root, steps)
	}
	function, operands := testOf(e)
	switch {
	case e.Kind() == ast.ComprehensionKind:
		return f.namedLoop(e)
	case slices.Contains(conversions, function):
		return f.named(operands[0])
	case function == operators.Add:
		left, right := f.named(operands[0]), f.named(operands[1])
		if left.name != "" && right.name != "" && !left.isDerived && !right.isDerived {
			return operand{name: left.path() + " + " + right.path(), where: right.where}
		}
	case function == "called" && isWritten(operands[1]):
		return operand{name: "the number of calls of " + types.Format(operands[1].AsLiteral()) + " in this session"}
	case measures[function] != "":
		if of := f.named(operands[0]); of.name != "" {
			return operand{name: measures[function] + of.path(), isDerived: of.isDerived}
		}
	}
	return f.derived(e)
}

// path returns the name of an item with its place in its list, and any other name as it is.
func (t operand) path() string {
	switch {
	case !t.isItem || t.position == nil || t.name == "" || t.isDerived:
		return t.name
	case strings.Contains(t.name, " "): // "to + cc[2]" would name another item
		return "an item of " + t.name
	}
	return fmt.Sprintf("%s[%d]", t.name, *t.position)
}

func (f frame) namedChain(root ast.Expr, steps []step) operand {
	t, isBound := f.bound[root.AsIdent()]
	switch {
	case root.Kind() != ast.IdentKind:
		t = f.named(root)
	case !isBound:
		t = operand{name: root.AsIdent(), where: Remedy{In: f.letOf(root)}}
	}
	if len(steps) == 0 {
		return t
	}
	var selected string
	for _, s := range steps {
		selected += f.namedStep(s)
	}
	if t.name == "facts" && len(steps) == 1 {
		t.where.Fact = steps[0].name
	} else {
		t.where.Fact = ""
	}
	if t.name == varsName {
		t.where.Var = steps[0].name
	}
	switch bare := strings.TrimPrefix(selected, "."); {
	case t.name == "args" && steps[0].named:
		return operand{name: bare}
	case t.name == "" || t.isDerived || root.Kind() != ast.IdentKind || strings.Contains(t.name, " "):
		return operand{name: "the " + bare + " of " + cmp.Or(t.path(), "an item")}
	}
	return operand{name: t.path() + selected, where: t.where}
}

func (f frame) namedStep(s step) string {
	if s.named {
		return "." + s.name
	}
	if s.index.Kind() == ast.LiteralKind {
		return "[" + types.Format(s.index.AsLiteral()) + "]"
	}
	variable, isBound := f.bound[s.index.AsIdent()]
	if isBound && variable.shownUnless(true) != "" {
		return "[" + variable.shown() + "]"
	}
	if index := f.named(s.index); !isBound && !index.isDerived && index.name != "" {
		return "[" + index.path() + "]"
	}
	return "[…]"
}

// namedLoop names the list that map() makes by what it collects, and that of filter() by the list that it is part of.
func (f frame) namedLoop(e ast.Expr) operand {
	loop := e.AsComprehension()
	step, prefix := loop.LoopStep().AsCall(), ""
	if step.FunctionName() == operators.Conditional {
		step, prefix = step.Args()[1].AsCall(), "a part of "
	}
	if step.FunctionName() != operators.Add || step.Args()[1].AsList().Size() != 1 || loop.HasIterVar2() {
		return f.derived(e)
	}
	list := f.operandOf(loop.IterRange())
	collected := f.inEveryTurn(loop, list).named(step.Args()[1].AsList().Elements()[0])
	isKeysOrItems := prefix == "" && collected.name == list.name // either way, it is not that value itself
	if collected.isDerived || collected.name == "" || isKeysOrItems {
		return f.derived(e)
	}
	return operand{name: prefix + collected.name, isDerived: prefix != ""}
}

// derived names a value by the variables and fields in it.
func (f frame) derived(e ast.Expr) operand {
	var names []string
	var inner []int64 // the ids of the starts of chains that have been named
	each(e, func(part ast.Expr) {
		root, steps := chain(part)
		name := root.AsIdent()
		_, isBound := f.bound[name]
		isVariable := isBound || name == varsName || slices.Contains(CallVars, name) || f.scope.Lets[name] != nil
		if !isVariable || slices.Contains(inner, root.ID()) {
			return
		}
		inner = append(inner, root.ID())
		if t := f.namedChain(root, steps); t.name != "" && !slices.Contains(names, t.name) {
			names = append(names, t.name)
		}
	})
	if names == nil {
		return operand{}
	}
	return operand{name: "a value made from " + strings.Join(names, " and "), isDerived: true}
}
