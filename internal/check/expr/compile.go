// Package expr compiles and evaluates a policy's CEL expressions, with exact
// numbers and with facts that are fetched only when read.
package expr

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/ext"
)

// Names that the compiler puts in place of what the author wrote. No author
// can type them.
const (
	declaredArgsVar = "@args"
	neededFactsVar  = "@facts"
	letVar          = "@let"
	sessionVar      = "@session"
	budgetVar       = "@budget"
	insertFunc      = "cel.@mapInsert" // which CEL's own macros put there
	useFunc         = "@use"
	numberFunc      = "@number"
	keyFunc         = "@key"
	mapFunc         = "@map"
	ownKeysFunc     = "@ownKeys"
	loopKeysFunc    = "@loopKeys"
	nameFunc        = "@name"
	neededNameFunc  = "@neededName"
)

// The variables of each kind of expression.
var (
	BindVars   = []string{"tool", "cwd", "now", "caller", "facts", "session", "gate"}
	CallVars   = append([]string{"args"}, BindVars...)
	ResultVars = []string{"args", "tool", "now", "caller", "result", "text"}
	ItemVars   = append([]string{"item"}, ResultVars...)
)

var environment = sync.OnceValue(func() *cel.Env {
	// Library versions are fixed, so that an upgrade changes no policy's meaning.
	options := []cel.EnvOption{
		cel.OptionalTypes(cel.OptionalTypesVersion(2)),
		ext.Strings(ext.StringsVersion(5)),
		ext.Lists(ext.ListsVersion(3)),
		ext.Sets(),
		ext.TwoVarComprehensions(),
		cel.ASTValidators(cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals(), cel.ValidateRegexLiterals()),
		cel.Variable("now", cel.TimestampType),
	}
	for _, name := range []string{"tool", "cwd", "text"} {
		options = append(options, cel.Variable(name, cel.StringType))
	}
	for _, name := range []string{
		"args", "caller", "facts", "session", "gate", "result", "item", varsName, declaredArgsVar, neededFactsVar,
		letVar, sessionVar,
	} {
		options = append(options, cel.Variable(name, cel.DynType))
	}
	env, err := cel.NewEnv(append(options, library()...)...)
	if err != nil {
		panic(err) // the options depend on no input
	}
	return env
})

// Prepare builds what all expressions share: the environment, the parser, the type checker and the functions.
// Otherwise the first expression waits for that.
func Prepare() { _, _ = Compile("size(tool) > 0", Names{Vars: BindVars}, Bool) }

// Fact describes a fact to the compiler.
type Fact struct {
	Keyed bool // read as facts.NAME[KEY]
	Rows  bool // its values are rows of a table
	// Respell, if set, is given a key that was not found. It returns the source's own spelling of it, or the
	// same key, or an error if it cannot tell whether the source has that key.
	Respell func(key string) (string, error)
}

// Names is what an expression may refer to.
type Names struct {
	Vars  []string
	Lets  []string
	Facts map[string]Fact
	Data  *Data // what `vars` holds; with none, there is no such variable
	// Deadline, if set, is when it stops working. Its values are then bounded in size too.
	Deadline time.Time
	// KnownGood is for an expression that ships in the program. Its types are checked when it is first evaluated.
	KnownGood bool
}

// Want is the type that an expression must have.
type Want int

// The types that a policy asks for.
const (
	Any Want = iota
	Bool
	Number
)

// Issue is a mistake at an offset, in characters, of the source.
type Issue struct {
	Offset  int
	Message string
}

// Use is a place where an expression reads something that the policy can check.
type Use struct {
	Offset int
	Path   []string
	// IsNegated is set under an odd number of `!`.
	IsNegated bool
}

// Bound is a number that an argument is compared with.
type Bound struct {
	Argument, Value string
	Exclusive       bool // the number itself is on the far side, as with < and >=
}

// Expr is a compiled expression. It is safe for concurrent use.
type Expr struct {
	Source      string
	Args        []Use // args.a.b
	Lets        []Use
	Tools       []Use   // session.called("pattern"), tool == "name"
	Sources     []Use   // trusted(v, "pattern")
	Grants      []Use   // "name" in caller.grants
	Bounds      []Bound // args.a <= 100
	Marks       []MarkUse
	Vars        []string // the names that it reads under `vars`
	UsesTrust   bool
	UsesOrigins bool
	UsesSQL     bool

	UsesDisposable bool
	UsesConcerns   bool

	Reads     []Use           // those of Args that are an error for an undeclared argument
	Probes    []string        // the arguments whose presence it tests
	ReadsNow  bool            // it reads the variable `now`
	ReadsTool bool            // it reads the variable `tool`
	Fields    map[string]bool // each field or key that it names, of any value
	// ResultFields are those of Fields that it does not read straight from `args`, `facts` or another variable.
	ResultFields []string
	Conversions  []Origin // of what double() and int() read
	Dates        []Origin // of what it takes for a date
	Comparisons  []Comparison
	Lookups      []Lookup
	WholeFacts   []string // the facts that it reads as a whole, as a loop does, and not by a key
	Value        Origin   // of its own value

	Paths []Path // of each value that it reads in the arguments or in a `let` value
	Path  *Path  // of its own value, if it has one

	callerSource string // as sourceOf gives it

	data    *Data
	guard   guard
	program func() (cel.Program, error)
	traced  func() (cel.Program, error)
	parts   func() *parts
	labels  map[int64]string // the nodes whose values explain an outcome
}

// Compile checks source and returns either an expression or its mistakes.
func Compile(source string, names Names, want Want) (*Expr, []Issue) {
	g := guard{names.Deadline}
	if g.isLate() {
		return nil, []Issue{{0, errLate.Error()}}
	}
	tree, found := parse(source)
	if found.Err() != nil {
		return nil, issues(source, found)[:1] // later syntax errors follow from the first
	}
	e := &Expr{Source: source, guard: g, data: names.Data, Fields: map[string]bool{}, labels: map[int64]string{}}
	if names.Data != nil && !slices.Contains(names.Lets, varsName) {
		names.Vars = append(slices.Clip(names.Vars), varsName)
	}
	if mistakes := rewrite(e, tree.NativeRep(), names); len(mistakes) > 0 {
		return nil, mistakes
	}
	checked := sync.OnceValues(func() (*cel.Ast, []Issue) { return checkTypes(source, tree, want) })
	plan := func(options ...cel.ProgramOption) (cel.Program, error) {
		tree, mistakes := checked()
		if mistakes != nil {
			return nil, errors.New(mistakes[0].Message)
		}
		// CEL's general optimiser stays off: it compares constants as floats.
		return environment().Program(tree, append(options, cel.CustomDecoratorV2(g.decorate))...)
	}
	e.program = sync.OnceValues(func() (cel.Program, error) { return plan() })
	e.traced = sync.OnceValues(func() (cel.Program, error) { return plan(cel.EvalOptions(cel.OptTrackState)) })
	e.parts = sync.OnceValue(func() *parts {
		tree, _ := checked() // without one, there are no parts
		return newParts(e, tree.NativeRep())
	})
	if names.KnownGood {
		return e, nil
	}
	if _, mistakes := checked(); mistakes != nil {
		return nil, mistakes
	}
	if _, err := e.program(); err != nil {
		return nil, []Issue{{0, err.Error()}}
	}
	return e, nil
}

// checkTypes returns the tree with its types, or its mistakes.
func checkTypes(source string, tree *cel.Ast, want Want) (*cel.Ast, []Issue) {
	tree, found := environment().Check(tree)
	if found.Err() != nil {
		return nil, issues(source, found)
	}
	if message := mismatch(tree.OutputType(), want); message != "" {
		return nil, []Issue{{0, message}}
	}
	return tree, nil
}

// HasComment reports whether source has a // outside its strings.
func HasComment(source string) bool {
	if !strings.Contains(source, "//") {
		return false
	}
	_, found := parse(strings.ReplaceAll(source, "//", "/ /")) // only a string survives that
	return found.Err() != nil
}

func mismatch(got *cel.Type, want Want) string {
	switch kind := got.Kind(); {
	case kind == types.DynKind:
	case want == Bool && kind != types.BoolKind:
		return "this must be true or false, but it is of type " + got.String() + "; compare it with something"
	case want == Number && kind != types.IntKind:
		return "this must be a number, but it is of type " + got.String()
	}
	return ""
}

func issues(source string, found *cel.Issues) (all []Issue) {
	lines := strings.SplitAfter(source, "\n")
	for _, e := range found.Errors() {
		offset := max(e.Location.Column(), 0)
		for _, line := range lines[:min(max(e.Location.Line()-1, 0), len(lines))] {
			offset += len([]rune(line))
		}
		all = append(all, Issue{offset, reword(e.Message)})
	}
	return all
}

func reword(message string) string {
	message, _, _ = strings.Cut(message, " expecting {")
	switch {
	case strings.Contains(message, "token recognition error at: '="):
		return "a single = is not an operator; compare with =="
	case strings.Contains(message, "invalid int literal"):
		return "this whole number is too large; end it with .0"
	case strings.Contains(message, "'and'"), strings.Contains(message, "'or'"):
		return message + "; write && for and, || for or, and ! for not"
	case strings.Contains(message, "'<EOF>'"):
		return "the expression ends too soon; close its brackets, and quote it if it has a # in it"
	}
	return message
}
