package expr

import (
	"maps"
	"slices"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// Cause says in plain words why a condition is false.
type Cause struct {
	Text         string // such as "amount is 120, and may be at most 50"
	WithoutFacts string // the same, with no value that came from a fact
	Value        string // the value at fault as JSON, if there is one
	Remedy       Remedy
	IsConcern    bool // it is from concerns(), and fit for the model to read
}

// Remedy is an edit that would change the part of a condition that failed. It is zero if none is known.
type Remedy struct {
	Text   string // such as "write 120 in place of 50"
	In     *Expr  // the condition or the `let` value to edit
	Offset int    // in its source
	Fact   string // set if the edit belongs in this fact's source instead
	Var    string // set if it belongs under this name in `vars`
}

// Cause finds the smallest parts that make e false. It returns nil if it has no words for them, or if the budget that
// it shares with Values runs out. It evaluates only parts that e has evaluated, so it reads nothing new.
func (e *Expr) Cause(s *Scope) (cause *Cause) {
	rules := s.budget()
	if e.guard.isLate() || rules.err != nil {
		return nil
	}
	if s.concern != nil {
		return s.causeOfConcern(e)
	}
	s.Budget = s.explainingBudget()
	s.running = e // through which its parts read `vars`
	defer func() { s.Budget, s.running = rules, nil }()
	err := s.Budget.run(func() error {
		search := &causeSearch{scope: s, letSources: map[string]sources{}}
		root := search.frameOf(e)
		cause = search.sum(root.explain(e.parts().root, false))
		return nil
	})
	if err != nil {
		return nil
	}
	return cause
}

// causeSearch is one search for a cause.
type causeSearch struct {
	scope      *Scope
	letSources map[string]sources
	isPartial  bool // several parts are at fault together, so none of them is a requirement by itself
}

func (s *causeSearch) frameOf(e *Expr) frame { return frame{causeSearch: s, expr: e} }

// frame is a place in an expression, with the variables of the loops around it.
type frame struct {
	*causeSearch
	expr  *Expr
	bound map[string]operand
}

// explain returns the clauses that say why e, which is known to be `got`, is so. It returns nil if it has no words.
func (f frame) explain(e ast.Expr, got bool) []clause {
	args := e.AsCall().Args()
	switch function := e.AsCall().FunctionName(); {
	case function == operators.LogicalNot:
		return f.explain(args[0], !got)
	case function == operators.LogicalAnd && got, function == operators.LogicalOr && !got:
		f.isPartial = true
		return append(f.explain(args[0], got), f.explain(args[1], got)...)
	case function == operators.LogicalAnd, function == operators.LogicalOr:
		i := slices.IndexFunc(args, func(side ast.Expr) bool { return f.is(side, got) })
		if i < 0 {
			return nil
		}
		return f.explain(args[i], got)
	case function == operators.Conditional:
		return f.explainChoice(args[0], args[1], args[2], got)
	case e.Kind() == ast.ComprehensionKind:
		return f.explainLoop(e.AsComprehension(), got)
	}
	if let := f.letOf(e); let != nil {
		if clauses := f.frameOf(let).explain(let.parts().root, got); clauses != nil {
			return clauses
		}
	}
	return f.explainTest(e, got)
}

// explainChoice explains the branch that was taken, or the condition if that branch is only `true` or `false`.
func (f frame) explainChoice(condition, ifTrue, ifFalse ast.Expr, got bool) []clause {
	isMet, ok := scalar(f.eval(condition)).(types.Bool)
	if !ok {
		return nil
	}
	branch := ifFalse
	if isMet {
		branch = ifTrue
	}
	if branch.Kind() == ast.LiteralKind {
		return f.explain(condition, bool(isMet))
	}
	return f.explain(branch, got)
}

// explainLoop explains all() or exists() by the first item that settled it.
func (f frame) explainLoop(loop ast.ComprehensionExpr, got bool) []clause {
	step := loop.LoopStep().AsCall()
	isExists := step.FunctionName() == operators.LogicalOr
	if !isExists && step.FunctionName() != operators.LogicalAnd {
		return nil
	}
	body, list := step.Args()[1], f.evaluated(loop.IterRange())
	items, ok := list.value.(traits.Iterable)
	if !ok {
		return nil
	}
	keys := items.Iterator()
	if keys.HasNext() != types.True {
		return []clause{{subject: list.withoutValue(), fact: "is empty"}}
	}
	if got != isExists { // no one item settled it
		return f.explainEvery(loop, body, list, got)
	}
	for position := 0; keys.HasNext() == types.True; position++ {
		f.scope.Budget.spend(witnessSteps)
		turn := f.inTurn(loop, list, keys.Next(), position)
		if !turn.is(body, got) {
			continue
		}
		clauses := turn.explain(body, got)
		if item := turn.bound[loop.IterVar()]; clauses != nil && item.isItem && list.from == 0 {
			clauses[0].remedy = list.remedy("change or take out " + item.shown() + " in " + list.title())
		}
		return clauses
	}
	return nil
}

// witnessSteps is the cost of setting up one turn of a loop.
const witnessSteps = 50

// inTurn returns the frame of a loop's body for one key of a map, or one item of a list.
func (f frame) inTurn(loop ast.ComprehensionExpr, list operand, next ref.Val, position int) frame {
	item := list
	item.value, item.isItem = next, true
	members, isMap := list.value.(traits.Mapper)
	if !isMap {
		item.position = new(position)
	}
	inner := frame{f.causeSearch, f.expr, map[string]operand{}}
	maps.Copy(inner.bound, f.bound)
	inner.bound[loop.IterVar()] = item
	if loop.HasIterVar2() {
		key := operand{name: loop.IterVar(), value: types.Int(position), from: list.from, isSecret: list.isSecret}
		if isMap {
			key.value, item.value = next, members.Get(next)
		}
		inner.bound[loop.IterVar()], inner.bound[loop.IterVar2()] = key, item
	}
	return inner
}

// explainEvery explains a loop whose body gave `got` for every item, if the body compares one value with each of them.
func (f frame) explainEvery(loop ast.ComprehensionExpr, body ast.Expr, list operand, got bool) []clause {
	if body.AsCall().FunctionName() == operators.LogicalNot {
		return f.explainEvery(loop, body.AsCall().Args()[0], list, !got)
	}
	function, operands := testOf(body)
	usesItem := func(e ast.Expr) bool { return slices.Contains(identifiers(e), loop.IterVar()) }
	if loop.HasIterVar2() || len(operands) != 2 || usesItem(operands[0]) == usesItem(operands[1]) {
		return nil
	}
	if usesItem(operands[0]) {
		function, operands = mirrored[function], []ast.Expr{operands[1], operands[0]}
	}
	words, ok := phrases[function]
	if !ok {
		return nil
	}
	others := f.inEveryTurn(loop, list).operandOf(operands[1])
	c := clause{subject: f.evaluated(operands[0]), fact: words.ofEvery(got), other: &others}
	if strings.HasSuffix(c.fact, "any of") && operands[1].Kind() == ast.IdentKind {
		c.remedy = list.remedy("add " + c.subject.shown() + " to " + list.title())
	}
	return []clause{c}
}

// inEveryTurn returns a frame in which a loop's variable stands for all of its items. It serves only for naming.
func (f frame) inEveryTurn(loop ast.ComprehensionExpr, list operand) frame {
	inner := frame{f.causeSearch, f.expr, map[string]operand{}}
	maps.Copy(inner.bound, f.bound)
	inner.bound[loop.IterVar()] = list.withoutValue()
	return inner
}

// testOf returns a call's function and its operands, with the target of a method first.
func testOf(e ast.Expr) (function string, operands []ast.Expr) {
	call := e.AsCall()
	if call.IsMemberFunction() {
		operands = append(operands, call.Target())
	}
	return call.FunctionName(), append(operands, call.Args()...)
}

// identifiers returns every name in e.
func identifiers(e ast.Expr) (names []string) {
	each(e, func(part ast.Expr) {
		if part.Kind() == ast.IdentKind {
			names = append(names, part.AsIdent())
		}
	})
	return names
}

// letOf returns the `let` value that e names, or nil.
func (f frame) letOf(e ast.Expr) *Expr {
	if _, isBound := f.bound[e.AsIdent()]; isBound {
		return nil
	}
	return f.scope.Lets[e.AsIdent()]
}

func (f frame) is(e ast.Expr, want bool) bool { return scalar(f.eval(e)) == types.Bool(want) }
