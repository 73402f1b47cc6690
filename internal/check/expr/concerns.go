package expr

import (
	"errors"
	"slices"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/tollbar/tollbar/internal/check/coding"
	"github.com/tollbar/tollbar/internal/check/project"
	"github.com/tollbar/tollbar/internal/check/shell"
	"github.com/tollbar/tollbar/internal/text/hint"
)

// review is the concerns of a scope's call, which are found once for all of its rules.
type review struct {
	concerns []coding.Concern
	err      error
	line     any // as shell() would give it, if the call has one
}

// errUnfinished is the error of a review that its budget ended.
var errUnfinished = errors.New("the call is too involved to review; split it up")

// visitConcerns rewrites a call of concerns() to pass the scope, and its kinds as a list.
func (r *rewriter) visitConcerns(e ast.Expr) {
	const usage = `write concerns("KIND"), or a list of kinds, each in quotes`
	args := e.AsCall().Args()
	switch {
	case e.AsCall().IsMemberFunction() || len(args) != 1:
		r.fail(e, usage)
		return
	case !slices.Contains(r.names.Vars, "session") || !slices.Contains(r.names.Vars, "args"):
		r.fail(e, "concerns() is for a call's rules, and not for a result or a bound argument")
		return
	}
	kinds := args
	if args[0].Kind() == ast.ListKind {
		kinds = args[0].AsList().Elements()
	}
	known := coding.Kinds()
	for _, item := range kinds {
		kind, isWritten := stringLiteral(item)
		if !isWritten {
			r.fail(item, usage)
		} else if !slices.Contains(known, kind) {
			r.fail(item, "there is no concern `%s`%s", kind, hint.Choices(kind, known))
		}
	}
	r.UsesConcerns, r.UsesDisposable = true, true
	r.Vars = append(r.Vars, coding.ListNames()...)
	e.SetKindCase(r.build.NewCall(0, "concerns", r.scope(), r.build.NewList(r.newID(), kinds, nil)))
}

// concerns implements concerns(). It notes the first that it finds, as the cause should the condition fail.
func concerns(sessionValue, kinds ref.Val) ref.Val {
	s := scopeOf(sessionValue)
	if s.reviewed == nil || errors.Is(s.reviewed.err, errUnfinished) { // a rule with another budget may yet finish it
		s.reviewed = &review{err: errUnfinished}
		s.reviewed.concerns, s.reviewed.err = s.review()
	}
	if s.reviewed.err != nil {
		return types.WrapErr(s.reviewed.err)
	}
	var texts []string
	eachElement(kinds, func(kind ref.Val) {
		for _, c := range s.reviewed.concerns {
			if c.Kind != textOf(kind) {
				continue
			}
			texts = append(texts, c.Text)
			if s.concern == nil {
				s.concern = &c
			}
		}
	})
	return types.NewStringList(adapter{}, texts)
}

// review finds the concerns of the call. It costs as much as shell() of its line and path() of each of its files.
func (s *Scope) review() ([]coding.Concern, error) {
	call := coding.Call{Tool: s.Tool, Hook: s.Hook, Args: s.Args, Foreign: s.Foreign}
	found, areAll := coding.ToolConcerns(call)
	if areAll {
		return found, nil
	}
	s.budget().spend(jsonWeight(s.Args))
	var err error
	if call.Cwd, err = s.folder(""); err != nil {
		return nil, err
	}
	if call.Root, err = s.Inputs.Root(); err != nil {
		return nil, err
	}
	call.PolicyDir, call.GateFiles = s.Machine.Dir, s.Machine.Files
	call.Spend = func(paths int) { s.Budget.spend(int64(paths) * machinePrices["path"].fixed) }
	call.Shell = func(text, dir string) (any, error) {
		s.Budget.spend(machinePrices["shell"].of(text))
		line, err := shell.Read(text, dir)
		s.reviewed.line = line
		return line, err
	}
	call.Disposable = func(q project.Query) (isDisposable bool, err error) {
		s.Budget.offClock(func() { isDisposable, err = s.Inputs.Disposable(q) })
		return isDisposable, err
	}
	call.NoteSearch, call.IsHidden = s.Inputs.NoteSearch, s.Inputs.IsHidden
	more, err := s.Machine.Coding.Review(call)
	return append(found, more...), err
}

// causeOfConcern returns the concern that the last condition found as its cause.
func (s *Scope) causeOfConcern(e *Expr) *Cause {
	c := s.concern
	remedy := Remedy{Text: c.Edit, In: e, Var: c.List}
	return &Cause{Text: c.Text, WithoutFacts: c.Text, Value: c.Text, Remedy: remedy, IsConcern: true}
}
