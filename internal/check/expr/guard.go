package expr

import (
	"errors"
	"time"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"
)

// A guarded expression's bounds, in steps: on the weight of each value that it makes, and on one call.
const (
	maxGuardedValue = 8192
	maxGuardedCall  = 100_000
)

// errLate is the answer of every guarded expression after its deadline.
var errLate = errors.New("the time ran out")

// guard bounds the time and the values of an expression whose author is not trusted with the process. An event's budget
// is not enough for that, since such an author also chooses how many events there are.
type guard struct{ deadline time.Time }

func (g guard) isLate() bool { return !g.deadline.IsZero() && time.Now().After(g.deadline) }

// decorate watches each node that can make a value larger than those that it was given.
func (g guard) decorate(node interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	node, err := replaceNode(node)
	if err != nil || g.deadline.IsZero() {
		return node, err
	}
	if m, is := node.(*meteredCall); is {
		m.most = maxGuardedCall
	}
	switch node := node.(type) {
	case interpreter.InterpretableCall:
		return guardedCall{node, g}, nil
	case interpreter.InterpretableConstructor:
		return guardedLiteral{node, g}, nil
	}
	return node, nil
}

func (g guard) exec(node interpreter.InterpretableV2, frame *interpreter.ExecutionFrame) ref.Val {
	if g.isLate() {
		return types.WrapErr(errLate)
	}
	value := node.Exec(frame)
	if weight(value, maxGuardedValue) > maxGuardedValue {
		return types.NewErr("a value grew too large")
	}
	return value
}

type guardedCall struct {
	interpreter.InterpretableCall
	guard guard
}

func (c guardedCall) Eval(vars interpreter.Activation) ref.Val {
	return interpreter.EvalActivation(vars, c.Exec)
}

func (c guardedCall) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	return c.guard.exec(c.InterpretableCall, frame)
}

type guardedLiteral struct {
	interpreter.InterpretableConstructor
	guard guard
}

func (l guardedLiteral) Eval(vars interpreter.Activation) ref.Val {
	return interpreter.EvalActivation(vars, l.Exec)
}

func (l guardedLiteral) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	return l.guard.exec(l.InterpretableConstructor, frame)
}
