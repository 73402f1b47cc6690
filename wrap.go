package tollbar

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

type (
	callerKey struct{}
	permitKey struct{}
)

// WithCaller returns a context that tells wrapped tools who is acting.
// Without one, the caller has no name and no grants.
func WithCaller(ctx context.Context, caller Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// Permit returns the permit of the call that a wrapped tool is running, or ""
// if the policy gives that tool none.
func Permit(ctx context.Context) string {
	permit, _ := ctx.Value(permitKey{}).(string)
	return permit
}

// Wrap returns run behind the gate: each call is checked first, and its
// outcome is reported. A refused call returns a [*Refusal], and run never sees it.
// If a detector matches in the output, it is decoded anew from what the model may see.
//
// The input is encoded with encoding/json, and run gets a new In decoded from
// the arguments that were judged. So give optional and bound fields the tag
// omitzero, and use json.Number for amounts. To have the model's own bytes
// judged, let In be json.RawMessage.
func Wrap[In, Out any](
	g *Gate, tool string, run func(context.Context, In) (Out, error),
) func(context.Context, In) (Out, error) {
	return func(ctx context.Context, input In) (none Out, err error) {
		caller, _ := ctx.Value(callerKey{}).(Caller)
		arguments, err := strictjson.Marshal(input)
		if err != nil {
			e := g.event(event.Call, caller)
			e.Tool, e.Invalid = tool, fmt.Errorf("in the arguments, %w", err)
			return none, newDecision(g.gate.Handle(ctx, e)).Err()
		}
		decision := g.Check(ctx, Call{Caller: caller, Tool: tool, Arguments: arguments})
		if err := decision.Err(); err != nil {
			return none, err
		}
		var judged In
		var output Out
		if err = strictjson.Unmarshal(decision.Arguments, &judged); err != nil {
			err = fmt.Errorf("tollbar: the judged arguments do not fit %T: %w", judged, err)
		} else {
			output, err = run(context.WithValue(ctx, permitKey{}, decision.Permit), judged)
		}
		outcome := g.Report(ctx, decision, output, err)
		switch {
		case err != nil && outcome.Allowed() && outcome.Text == err.Error():
			return none, err
		case err != nil: // what it wraps is still there for errors.Is
			return none, screenedError{cmp.Or(outcome.Err(), errors.New(outcome.Text)).Error(), err}
		case !outcome.Allowed():
			return none, outcome.Err()
		case len(outcome.Detected) == 0:
			return output, nil
		}
		var redacted Out
		if err := strictjson.Unmarshal(outcome.Result, &redacted); err != nil {
			return none, fmt.Errorf("tollbar: the tool ran, but its redacted result does not fit %T", redacted)
		}
		return redacted, nil
	}
}

// screenedError is a tool's error, with the text that the model may see.
type screenedError struct {
	text  string
	cause error
}

func (e screenedError) Error() string { return e.text }
func (e screenedError) Unwrap() error { return e.cause }
