package expr

import (
	"slices"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
)

// step is one .field or [index] of a chain such as facts.order[args.id].items.
type step struct {
	operand ast.Expr
	name    string
	named   bool     // the name is written in the source
	index   ast.Expr // nil for a field
	probes  bool     // has(), .? or [?]: absence is an answer, not an error
}

// chain splits e into what it starts from and the steps that follow.
func chain(e ast.Expr) (root ast.Expr, steps []step) {
	for {
		s, ok := lastStep(e)
		if !ok {
			slices.Reverse(steps)
			return e, steps
		}
		e, steps = s.operand, append(steps, s)
	}
}

func lastStep(e ast.Expr) (s step, ok bool) {
	if e.Kind() == ast.SelectKind {
		field := e.AsSelect()
		return step{operand: field.Operand(), name: field.FieldName(), named: true, probes: field.IsTestOnly()}, true
	}
	function := e.AsCall().FunctionName()
	if function != operators.Index && function != operators.OptIndex && function != operators.OptSelect {
		return s, false
	}
	args := e.AsCall().Args()
	s.name, s.named = stringLiteral(args[1])
	s.operand, s.probes = args[0], function != operators.Index
	if function != operators.OptSelect {
		s.index = args[1]
	}
	return s, true
}

func stringLiteral(e ast.Expr) (string, bool) {
	text, ok := e.AsLiteral().(types.String)
	return string(text), ok
}

// chainLabel spells a chain for a person. An index that is computed shows as "…".
func chainLabel(e ast.Expr) string {
	root, steps := chain(e)
	var label strings.Builder
	switch root.Kind() {
	case ast.IdentKind:
		label.WriteString(root.AsIdent())
	case ast.LiteralKind:
		label.WriteString(types.Format(root.AsLiteral()))
	default:
		label.WriteString("…")
	}
	for _, s := range steps {
		if s.index != nil {
			label.WriteString("[" + chainLabel(s.index) + "]")
		} else {
			label.WriteString("." + s.name)
		}
	}
	if e.AsSelect().IsTestOnly() {
		return "has(" + label.String() + ")"
	}
	return label.String()
}
