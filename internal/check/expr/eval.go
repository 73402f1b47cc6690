package expr

import (
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"

	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/number"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// eval evaluates e within the event's budget.
func (e *Expr) eval(s *Scope) (value ref.Val, err error) {
	if e.guard.isLate() {
		return nil, errLate
	}
	s.absent, s.concern = "", nil
	err = s.budget().run(func() error {
		value, err = s.runPlain(e)
		if err != nil {
			return s.noteAbsent(e.hideSecretsIn(s, err))
		}
		chargeForCopy(s.Budget, value)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return scalar(value), nil
}

// chargeForCopy charges for writing a value out as JSON.
func chargeForCopy(b *Budget, value ref.Val) {
	size := weight(value, b.stepsLeft())
	b.spend(size)
	b.allocate(size * itemBytes)
}

func (s *Scope) noteAbsent(err error) error {
	if s.absent == "" {
		return err
	}
	return fmt.Errorf("%w (the call has no %s)", err, s.absent)
}

// Bool evaluates a condition.
func (e *Expr) Bool(s *Scope) (bool, error) {
	value, err := e.eval(s)
	if err != nil {
		return false, err
	}
	holds, ok := value.(types.Bool)
	if !ok {
		return false, s.noteAbsent(fmt.Errorf("expected true or false, not %s", kind(value)))
	}
	return bool(holds), nil
}

// Number evaluates an amount. The result must not be changed.
func (e *Expr) Number(s *Scope) (*big.Rat, error) {
	value, err := e.eval(s)
	if err != nil {
		return nil, err
	}
	r := toRat(value)
	if r == nil {
		return nil, s.noteAbsent(fmt.Errorf("expected a number, not %s", kind(value)))
	}
	return r, nil
}

// JSON evaluates to a JSON value.
func (e *Expr) JSON(s *Scope) (any, error) {
	value, err := e.eval(s)
	if err != nil {
		return nil, err
	}
	return toJSON(value)
}

// Key evaluates to the key of a fact.
func (e *Expr) Key(s *Scope) (string, error) {
	value, err := e.eval(s)
	if err != nil {
		return "", err
	}
	return keyOf(value)
}

// Values evaluates e again, and returns what each variable and field that it
// read was. Inside a loop that is the last turn, which is the one that ended it.
// All of an event's calls of Values share a budget of their own, past which they show less.
func (e *Expr) Values(s *Scope) map[string]string {
	program, err := e.traced()
	rules := s.budget()
	if err != nil || e.guard.isLate() || rules.err != nil {
		return nil
	}
	s.Budget = s.explainingBudget()
	defer func() { s.Budget = rules }()
	values := map[string]string{}
	_ = s.Budget.run(func() error {
		_, details, _ := s.run(e, program) // an error leaves the values read before it
		e.showValues(s.Budget, details.State(), values)
		return nil
	})
	e.hideSecrets(s, values)
	return values
}

// showValues adds the labelled values of an evaluation to values.
func (e *Expr) showValues(b *Budget, state interpreter.EvalState, values map[string]string) {
	for id, label := range e.labels {
		value, ok := state.Value(id)
		if !ok || value == nil {
			continue
		}
		if v, ok := value.(*view); ok {
			if _, plain := v.source.(object); !plain {
				continue // showing it would fetch more than the rule read
			}
		}
		chargeForCopy(b, value)
		if shown, err := toJSON(value); err == nil {
			values[label] = hint.Clip(string(strictjson.Encode(shown)), 200)
		}
	}
}

// HoldsForTool reports whether e is true for every call of a tool, by its name alone.
func (e *Expr) HoldsForTool(name string, lets map[string]*Expr) bool {
	value, _ := e.eval(&Scope{Tool: name, Lets: lets, knowsOnlyTool: true}) // an error is not true
	return value == types.True
}

// FixedNumber returns the value of e if it is the same number for every call, and otherwise nil.
func (e *Expr) FixedNumber() *big.Rat {
	if literal, err := number.Parse(e.Source); err == nil && json.Valid([]byte(e.Source)) { // which needs no program
		return literal
	}
	if e.ReadsTool || len(e.Lets) > 0 {
		return nil
	}
	value, _ := e.Number(&Scope{knowsOnlyTool: true}) // reading the call is an error
	return value
}

// Identity returns what decides the value of e, apart from a call: its source without its layout, and its vars.
func (e *Expr) Identity() []any {
	parts := []any{strings.Join(strings.Fields(e.Source), " ")}
	for _, name := range slices.Sorted(slices.Values(e.Vars)) {
		if len(e.data.Secrets[name]) == 0 {
			parts = append(parts, e.data.Values[name])
		}
	}
	return parts
}
