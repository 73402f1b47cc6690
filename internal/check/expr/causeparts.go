package expr

import (
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
)

// parts lets each part of an expression be evaluated by itself. The rewriter keeps the id of each node that the author
// wrote, so a node of root has the value of the compiled node with its id.
type parts struct {
	root     ast.Expr // as the author wrote it
	info     *ast.SourceInfo
	programs map[int64]func() (cel.Program, error)
}

func newParts(e *Expr, compiled *ast.AST) *parts {
	written, _ := parse(e.Source) // it has been parsed before
	p := &parts{written.NativeRep().Expr(), written.NativeRep().SourceInfo(), map[int64]func() (cel.Program, error){}}
	each(compiled.Expr(), func(node ast.Expr) {
		p.programs[node.ID()] = sync.OnceValues(func() (cel.Program, error) {
			tree := ast.NewCheckedAST(ast.NewAST(node, compiled.SourceInfo()), compiled.TypeMap(),
				compiled.ReferenceMap())
			return environment().PlanProgram(tree, cel.CustomDecoratorV2(e.guard.decorate))
		})
	})
	return p
}

// eval evaluates one part. It returns an error value if that fails.
func (f frame) eval(e ast.Expr) ref.Val {
	plan := f.expr.parts().programs[e.ID()]
	if plan == nil {
		return types.NewErr("the part was not compiled")
	}
	program, err := plan()
	if err != nil {
		return types.WrapErr(err)
	}
	value, _, err := program.Eval(turnActivation{activation{f.scope}, f.bound})
	f.scope.Budget.spend(1) // this ends the search if the evaluation used the budget up
	if err != nil {
		return types.WrapErr(err)
	}
	return value
}

// turnActivation is a scope with the variables of loops.
type turnActivation struct {
	activation
	bound map[string]operand
}

func (a turnActivation) ResolveName(name string) (any, bool) {
	if variable, isBound := a.bound[name]; isBound {
		return variable.value, true
	}
	return a.activation.ResolveName(name)
}

// ShellArgument returns the NAME of a shell(args.NAME) in e, or "".
func (e *Expr) ShellArgument() (name string) {
	each(e.parts().root, func(part ast.Expr) {
		if part.AsCall().FunctionName() != "shell" {
			return
		}
		root, steps := chain(part.AsCall().Args()[0])
		if root.AsIdent() == "args" && len(steps) == 1 {
			name = steps[0].name
		}
	})
	return name
}
