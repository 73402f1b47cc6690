package expr

import (
	"errors"
	"fmt"
	"time"
	"unsafe"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"

	"github.com/tollbar/tollbar/internal/check/coding"
	"github.com/tollbar/tollbar/internal/check/column"
	"github.com/tollbar/tollbar/internal/check/origin"
	"github.com/tollbar/tollbar/internal/check/project"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/lazymap"
)

// Inputs answers what an expression asks about anything beyond the call.
type Inputs interface {
	// Fact returns a fact's value. The key is "" for a fact that has none.
	Fact(name, key string) (value any, found bool, err error)
	// FactKeys may return the keys that are known together with an error, which says that there may be more.
	FactKeys(name string) ([]string, error)
	// Missing says how to get a fact that Fact did not find.
	Missing(name, key string) error
	SessionID() string
	Prompt() (string, error)
	Called(pattern string) (int64, error)
	Marked(name string, key []any) (bool, error)
	// Trusted takes "" for any source, "user", or a glob of tools.
	Trusted(value, source string) (bool, error)
	Origin(value string) (origin.Origin, error)
	Root() (string, error)
	Disposable(project.Query) (bool, error)
	NoteSearch(matches bool) (mayTell bool, err error) // as coding.Call has it
	IsHidden(path string) bool                         // likewise
}

// Schema is what expressions know of a tool's schemas.
type Schema interface {
	Declares(argument string) bool
	// Spells reports whether the last key of a path is declared just so. A nil step is an item of a list.
	Spells(path []*string) bool
}

// Scope holds the values of the variables for one event. It remembers each
// `let` value, and is for one goroutine.
type Scope struct {
	Tool     string
	Cwd      string
	Hook     string // the host whose hook sent the call, or ""
	Foreign  coding.Foreign
	Now      time.Time
	Caller   *event.Caller
	Args     map[string]any
	Declared Schema
	Lets     map[string]*Expr
	Facts    map[string]Fact
	Inputs   Inputs
	Machine  *Machine
	OnClaim  func(name string) error // if set, hears of each claim before it is read

	// Budget is what the event has used. Scopes of one event share it. If it is nil, the scope makes its own.
	Budget *Budget

	Result any // a JSON value, or the error that reading it gives
	Text   string
	Item   any

	computed map[string]ref.Val
	asked    map[[3]string]ref.Val // of the machine, so that all rules see one answer
	absent   string                // the last argument that read as null because it was left out
	reviewed *review
	concern  *coding.Concern // the first that the last expression found
	running  *Expr
	folded   map[unsafe.Pointer]map[string][]string // for each large map, its keys by their folded form

	// What most rules read is kept here, so that reading it allocates nothing.
	argsView, callerView, claimsView view
	argsLocation                     location

	explaining *Budget // made by explainingBudget

	knowsOnlyTool bool // every other variable is an error
}

// activation is a Scope as CEL sees it.
type activation struct{ *Scope }

func (activation) Parent() interpreter.Activation { return nil }

func (s activation) ResolveName(name string) (any, bool) {
	if name == budgetVar {
		return s.Budget, true
	}
	if name == varsName && s.running != nil {
		return fromJSON(s.running.data.Values), true
	}
	if s.knowsOnlyTool && name != "tool" && name != letVar {
		return nil, false
	}
	switch name {
	case declaredArgsVar:
		s.argsView.source = declaredArgs(s)
		return &s.argsView, true
	case "args":
		return s.arguments(), true
	case "caller":
		s.callerView.source = caller(s)
		return &s.callerView, true
	case letVar:
		return &view{source: lets(s)}, true
	case "facts", neededFactsVar:
		return &view{source: facts{s.Scope, name == neededFactsVar}}, true
	case "session", sessionVar:
		return &view{source: session(s)}, true
	case "gate":
		return &view{source: ownFiles{s.Machine}}, true
	case "tool":
		return types.String(s.Tool), true
	case "cwd":
		return types.String(s.Cwd), true
	case "now":
		return types.Timestamp{Time: s.Now}, true
	case "result":
		return fromJSON(s.Result), true
	case "text":
		return types.String(s.Text), true
	case "item":
		return fromJSON(s.Item), true
	}
	return nil, false
}

func (s *Scope) arguments() *view {
	s.argsLocation.scope = s
	return &view{source: object(s.Args), at: &s.argsLocation}
}

func (s *Scope) budget() *Budget {
	if s.Budget == nil {
		s.Budget = new(Budget)
	}
	return s.Budget
}

// explainingBudget returns the budget for explanations, which must not use up what the rules need.
func (s *Scope) explainingBudget() *Budget {
	if s.explaining == nil {
		s.explaining = new(Budget)
	}
	return s.explaining
}

// run evaluates a program of e, which may be a `let` value inside another expression.
func (s *Scope) run(e *Expr, program cel.Program) (ref.Val, *cel.EvalDetails, error) {
	outer := s.running
	s.running = e
	defer func() { s.running = outer }()
	return program.Eval(activation{s})
}

// runPlain evaluates e without tracing it.
func (s *Scope) runPlain(e *Expr) (ref.Val, error) {
	program, err := e.program()
	if err != nil {
		return nil, err
	}
	value, _, err := s.run(e, program)
	return value, err
}

// declaredArgs reads an argument that is declared but absent as null.
type declaredArgs struct{ *Scope }

func (a declaredArgs) keys() ([]string, error) { return object(a.Args).keys() }

func (a declaredArgs) find(name string) ref.Val {
	if value := a.arguments().find(name); value != nil {
		return value
	}
	if a.Declared != nil && a.Declared.Declares(name) {
		a.absent = name
		return types.NullValue
	}
	return types.NewErr("the call has no argument %q", name)
}

type caller struct{ *Scope }

func (caller) keys() ([]string, error) { return fields["caller"], nil }

func (c caller) find(field string) ref.Val {
	switch field {
	case "agent":
		return types.String(c.Caller.Agent)
	case "user":
		return types.String(c.Caller.User)
	case "grants":
		return types.NewStringList(adapter{}, c.Caller.Grants)
	case "claims":
		c.claimsView.source = claims(c)
		return &c.claimsView
	}
	return nil
}

// claims is caller.claims. It reports each claim that is read.
type claims struct{ *Scope }

func (c claims) keys() ([]string, error) { return object(c.Caller.Claims).keys() }

func (c claims) find(name string) ref.Val {
	if c.OnClaim != nil {
		if err := c.OnClaim(name); err != nil {
			return types.WrapErr(err)
		}
	}
	return object(c.Caller.Claims).find(name)
}

type session struct{ *Scope }

// keys leaves out the root, so that a limit whose `per` is the whole session keeps its counters.
func (session) keys() ([]string, error) { return []string{"id", "prompt"}, nil }

func (s session) find(field string) ref.Val {
	switch field {
	case "id":
		return types.String(s.Inputs.SessionID())
	case "prompt":
		prompt, err := s.Inputs.Prompt()
		if err != nil {
			return types.WrapErr(err)
		}
		return types.String(prompt)
	case "root":
		root, err := s.Inputs.Root()
		if err != nil {
			return types.WrapErr(err)
		}
		return types.String(root)
	}
	return nil
}

type lets struct{ *Scope }

func (lets) keys() ([]string, error) { return nil, errors.ErrUnsupported }

func (l lets) find(name string) ref.Val {
	if value, ok := l.computed[name]; ok {
		return value
	}
	e, ok := l.Lets[name]
	if !ok {
		return types.NewErr("`%s` has no value for this tool", name)
	}
	lazymap.Set(&l.computed, name, nil) // a cycle finds nothing, and so ends in an error
	var value ref.Val
	var err error
	l.Budget.keep(func() { value, err = l.runPlain(e) })
	if err != nil {
		value = types.WrapErr(fmt.Errorf("there is no `%s` for these arguments (%w)", name, err))
	}
	l.computed[name] = value
	if l.Budget.err != nil { // an expression with another budget may yet compute it
		delete(l.computed, name)
	}
	return value
}

// facts is the variable `facts`. Where a value is needed, its absence is an
// error that says how to get it.
type facts struct {
	*Scope
	needed bool
}

func (facts) keys() ([]string, error) {
	return nil, errors.New("name a fact, as in facts.order")
}

func (f facts) find(name string) ref.Val {
	fact, ok := f.Facts[name]
	if !ok {
		return nil
	}
	table := &factTable{f, name, fact}
	if fact.Keyed {
		return &view{source: table}
	}
	return table.find("")
}

type factTable struct {
	facts
	name string
	fact Fact
}

func (t *factTable) keys() (keys []string, err error) {
	t.Budget.spend(lookupSteps)
	t.Budget.offClock(func() { keys, err = t.Inputs.FactKeys(t.name) })
	return keys, err
}

func (t *factTable) find(key string) ref.Val {
	var (
		value any
		found bool
		err   error
	)
	t.Budget.spend(lookupSteps + int64(len(key))/2)
	t.Budget.offClock(func() { value, found, err = t.lookUp(key) })
	if !found { // its other spellings were tried too
		t.Budget.spend(2 * lookupSteps)
	}
	switch {
	case err != nil:
		return types.WrapErr(err)
	case !found && t.needed:
		return types.WrapErr(t.Inputs.Missing(t.name, key))
	case !found:
		return nil
	}
	if cells, ok := value.(map[string]any); ok && t.fact.Rows {
		return newRow(cells)
	}
	return fromJSON(value)
}

// lookUp finds a key as it is, or else as the fact's source spells it.
func (t *factTable) lookUp(key string) (value any, found bool, err error) {
	value, found, err = t.Inputs.Fact(t.name, key)
	if found || err != nil || t.fact.Respell == nil {
		return value, found, err
	}
	respelt, err := t.fact.Respell(key)
	if err != nil {
		return nil, false, fmt.Errorf("the fact %s: %w", t.name, err)
	}
	return t.Inputs.Fact(t.name, respelt)
}

func newRow(cells object) *view {
	row := &view{source: cells, isRow: true}
	if len(cells) == 1 {
		for _, cell := range cells {
			row.only = fromJSON(cell)
		}
	}
	return row
}

// findColumn returns a row's cell by its exact name, or else by the one name that matches it loosely.
func findColumn(cells object, name string) (cell ref.Val) {
	if exact := cells.find(name); exact != nil {
		return exact
	}
	for written := range cells {
		if column.ID(written) != column.ID(name) {
			continue
		}
		if cell != nil {
			return types.NewErr("several columns are named like %.80q; write one of them exactly", name)
		}
		cell = cells.find(written)
	}
	return cell
}
