package expr

import (
	"slices"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
)

// A caller whom the host does not name reads as "". A policy may test for that, but an empty owner in a fact or an
// argument is not that caller. So where the caller's name meets text that the policy did not write, it is marked.

// anonymous is the "" of a caller with no name, as an operand of ==, != or in.
type anonymous struct {
	types.String
	field string
}

func (n anonymous) refuse() ref.Val {
	return types.NewErr("the call names no %s, and empty text does not stand for one", n.field)
}

// checkNamed returns an error value if a is a caller's missing name and b is empty text.
func checkNamed(a, b ref.Val) ref.Val {
	if n, ok := a.(anonymous); ok && kind(b) == "text" && b.Value() == "" {
		return n.refuse()
	}
	return nil
}

// markAnonymous returns an anonymous value for a caller's empty name. Its arguments are an operand, where that came
// from ("caller.user", "caller.agent" or a `let`), and the session.
func markAnonymous(args ...ref.Val) ref.Val {
	if text, ok := args[0].(types.String); !ok || text != "" {
		return args[0]
	}
	source, lets := string(args[1].(types.String)), scopeOf(args[2]).Lets
	for lets[source] != nil { // a circle of them would have had no value
		source = lets[source].callerSource
	}
	if source != "caller.user" && source != "caller.agent" {
		return args[0]
	}
	return anonymous{field: source[len("caller."):]}
}

// needName is markAnonymous for an operand that every text would match if it were empty.
func needName(args ...ref.Val) ref.Val {
	if n, ok := markAnonymous(args...).(anonymous); ok {
		return n.refuse()
	}
	return args[0]
}

// sourceOf returns "caller.user", "caller.agent" or the `let` that e is, perhaps trimmed or in another case.
// Or else "".
func (r *rewriter) sourceOf(e ast.Expr) string {
	call := e.AsCall()
	root, steps := chain(e)
	switch {
	case slices.Contains([]string{"lowerAscii", "upperAscii", "trim"}, call.FunctionName()) && call.IsMemberFunction():
		return r.sourceOf(call.Target())
	case call.FunctionName() == "string" && len(call.Args()) == 1:
		return r.sourceOf(call.Args()[0])
	case r.isLet(e):
		return e.AsIdent()
	case r.isVariable(root, "caller") && len(steps) == 1 && (steps[0].name == "user" || steps[0].name == "agent"):
		return "caller." + steps[0].name
	}
	return ""
}

// callerOperand is an operand that may be the caller's name, with the function to wrap it in.
type callerOperand struct {
	operand          ast.Expr
	function, source string
}

func (r *rewriter) callerOperands(call ast.CallExpr) (found []callerOperand) {
	function := nameFunc
	switch {
	case slices.Contains([]string{"startsWith", "endsWith", "contains"}, call.FunctionName()) && len(call.Args()) == 1:
		function = neededNameFunc
	case !isEquality(call.FunctionName()) || slices.ContainsFunc(call.Args(), isWritten):
		return nil
	}
	for _, operand := range call.Args() {
		if source := r.sourceOf(operand); source != "" {
			found = append(found, callerOperand{operand, function, source})
		}
	}
	return found
}

// isWritten reports whether e is a literal, a list of them, or a map written in the source.
func isWritten(e ast.Expr) bool {
	if e.Kind() == ast.ListKind {
		return !slices.ContainsFunc(e.AsList().Elements(), func(item ast.Expr) bool { return !isWritten(item) })
	}
	return e.Kind() == ast.LiteralKind || e.Kind() == ast.MapKind
}
