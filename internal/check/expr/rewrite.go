package expr

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/lazy"
)

// builtIn holds CEL's own identifiers: its types and its function namespaces.
var builtIn = []string{
	"bool", "bytes", "double", "int", "list", "map", "null_type", "optional_type", "string", "type", "uint",
	"lists", "optional", "sets", "strings",
}

var fields = map[string][]string{
	"caller":  {"agent", "claims", "grants", "user"},
	"gate":    {"dir", "files"},
	"session": {"id", "prompt", "root"},
}

// Reserved reports whether a `let` value may not take this name.
func Reserved(name string) bool {
	return slices.Contains(CallVars, name) || slices.Contains(builtIn, name) ||
		slices.Contains([]string{"true", "false", "null", "in"}, name)
}

// rewriter checks the names in a parsed expression, and swaps in the hidden
// variables and functions that give the language its meaning.
type rewriter struct {
	*Expr
	names  Names
	info   *ast.SourceInfo
	build  ast.ExprFactory
	lastID int64
	bound  map[string]loopVariable // those of the enclosing macros
	issues []Issue
	// isNegated is set while the operand of a `!` is visited.
	isNegated bool
	searched  []int64 // the ids of the facts in which `in` looks for a key
	// keyNames holds, by a loop's id, the names that the list of keys which it makes is compared with.
	keyNames map[int64][]ast.Expr
}

func rewrite(e *Expr, tree *ast.AST, names Names) []Issue {
	r := &rewriter{Expr: e, names: names, info: tree.SourceInfo(), build: ast.NewExprFactory(), lastID: ast.MaxID(tree)}
	r.bound, r.keyNames = map[string]loopVariable{}, map[int64][]ast.Expr{}
	r.callerSource = r.sourceOf(tree.Expr())
	r.Path = r.pathOf(tree.Expr())
	r.Value = r.origin(tree.Expr())
	r.visit(tree.Expr())
	return r.issues
}

func (r *rewriter) newID() int64 {
	r.lastID++
	return r.lastID
}

func (r *rewriter) offset(e ast.Expr) int {
	span, _ := r.info.GetOffsetRange(e.ID())
	return int(span.Start)
}

func (r *rewriter) use(e ast.Expr, path ...string) Use { return Use{r.offset(e), path, r.isNegated} }

func (r *rewriter) fail(e ast.Expr, format string, args ...any) {
	r.issues = append(r.issues, Issue{r.offset(e), fmt.Sprintf(format, args...)})
}

// wrap turns e into function(e, more...).
func (r *rewriter) wrap(e ast.Expr, function string, more ...ast.Expr) {
	inner := r.build.NewUnspecifiedExpr(r.newID())
	inner.SetKindCase(e)
	e.SetKindCase(r.build.NewCall(0, function, append([]ast.Expr{inner}, more...)...))
}

// literal and scope make the hidden arguments of a call.
func (r *rewriter) literal(v ref.Val) ast.Expr { return r.build.NewLiteral(r.newID(), v) }
func (r *rewriter) scope() ast.Expr            { return r.build.NewIdent(r.newID(), sessionVar) }

func (r *rewriter) visit(e ast.Expr) {
	if root, steps := chain(e); root.Kind() == ast.IdentKind || len(steps) > 0 {
		r.visitChain(e, root, steps)
		return
	}
	switch e.Kind() {
	case ast.LiteralKind:
		r.visitLiteral(e)
	case ast.CallKind:
		r.visitCall(e)
	case ast.ListKind:
		for _, item := range e.AsList().Elements() {
			r.visit(item)
		}
	case ast.MapKind:
		for _, entry := range e.AsMap().Entries() {
			r.visit(entry.AsMapEntry().Key())
			r.visit(entry.AsMapEntry().Value())
		}
		if e.AsMap().Size() > 0 { // an empty one may be where a loop collects its entries
			r.wrap(e, mapFunc, r.literal(types.False), r.scope())
		}
	case ast.ComprehensionKind:
		r.visitLoop(e)
	default:
		r.fail(e, "a policy has no message types; write a map such as {\"key\": 1}")
	}
}

var decimalLiteral = lazy.Regexp(`^[-\s]*([0-9]*\.?[0-9]+(?:[eE][-+]?[0-9]+)?)`)

// visitLiteral reads a decimal again from the source, since the parser has rounded it.
func (r *rewriter) visitLiteral(e ast.Expr) {
	var text string
	switch v := e.AsLiteral().(type) {
	case types.Uint:
		text = strconv.FormatUint(uint64(v), 10)
	case types.Double:
		if match := decimalLiteral().FindStringSubmatch(string([]rune(r.Source)[r.offset(e):])); match != nil {
			text = match[1]
		}
		if math.Signbit(float64(v)) {
			text = "-" + text
		}
		if rounded, err := strconv.ParseFloat(text, 64); err != nil || rounded != float64(v) {
			r.fail(e, "this number cannot be read exactly; write it as double(\"…\")")
		}
	default:
		return
	}
	e.SetKindCase(r.build.NewCall(0, numberFunc, r.literal(types.String(text))))
}

func (r *rewriter) visitCall(e ast.Expr) {
	call := e.AsCall()
	name, args := call.FunctionName(), call.Args()
	known := hasFunction(name)
	callers := r.callerOperands(call)
	r.noteFieldUses(name, args)
	r.noteKeyLists(call)
	if call.IsMemberFunction() {
		known = known || hasFunction(call.Target().AsIdent()+"."+name)
		r.visit(call.Target())
	}
	if !known {
		r.fail(e, "there is no function `%s`%s", name, hint.DidYouMean(name, functionNames()))
		return
	}
	r.noteLiterals(name, args)
	r.noteBound(name, args)
	wasNegated := r.isNegated
	r.isNegated = wasNegated != (name == operators.LogicalNot)
	for _, arg := range args {
		r.visit(arg)
	}
	r.isNegated = wasNegated
	for _, c := range callers {
		r.wrap(c.operand, c.function, r.literal(types.String(c.source)), r.scope())
	}
	switch name {
	case "origin":
		r.visitOrigin(e)
	case "trusted":
		r.visitTrusted(e)
	case "disposable":
		r.visitDisposable(e)
	case "concerns":
		r.visitConcerns(e)
	case "marked":
		r.visitMarked(e)
	}
	if _, isScoped := scoped[name]; isScoped {
		r.visitScoped(e)
	}
	if name == "double" && !call.IsMemberFunction() {
		e.SetKindCase(r.build.NewCall(0, numberFunc, args...))
	}
}

// visitTrusted rewrites a call of trusted() to pass the session, and "" where no source is named.
func (r *rewriter) visitTrusted(e ast.Expr) {
	args := e.AsCall().Args()
	r.UsesTrust = true
	switch {
	case e.AsCall().IsMemberFunction() || len(args) < 1 || len(args) > 2:
		r.fail(e, "write trusted(value), or trusted(value, \"user\") or a glob of tools")
		return
	case !slices.Contains(r.names.Vars, "session"):
		r.fail(e, "trusted() is for a call's rules, and not for a result")
		return
	case len(args) == 1:
		args = append(args, r.literal(types.String("")))
	default:
		if source, ok := stringLiteral(args[1]); ok && source != "user" {
			r.Sources = append(r.Sources, r.use(args[1], source))
		}
	}
	e.SetKindCase(r.build.NewCall(0, "trusted", r.scope(), args[0], args[1]))
}

// visitScoped rewrites a call of a scoped function to pass the scope, and null where no folder is named.
func (r *rewriter) visitScoped(e ast.Expr) {
	name, args := e.AsCall().FunctionName(), e.AsCall().Args()
	if count := scoped[name]; e.AsCall().IsMemberFunction() || len(args) < count[0] || len(args) > count[1] {
		r.fail(e, "write one of path(text), path(text, base), within(path, folder), shell(line), shell(line, base), "+
			`sql(text) and sql(text, "postgres")`)
		return
	}
	r.UsesSQL = r.UsesSQL || name == "sql"
	if name == "sql" && len(args) == 2 && args[1].AsLiteral() != types.String("postgres") {
		r.fail(args[1], `the one dialect to name is "postgres"; for any other database, write sql(text)`)
	}
	if len(args) == 1 {
		args = append(args, r.literal(types.NullValue))
	}
	e.SetKindCase(r.build.NewCall(0, name, args[0], args[1], r.scope()))
}

// noteLiterals finds the names of tools and arguments that are written as strings.
func (r *rewriter) noteLiterals(function string, args []ast.Expr) {
	noteTools := func(literals ...ast.Expr) {
		for _, e := range literals {
			if text, ok := stringLiteral(e); ok {
				r.Tools = append(r.Tools, r.use(e, text))
			}
		}
	}
	if function == operators.In {
		if key, ok := stringLiteral(args[0]); ok {
			r.Fields[key] = true
			r.notePath(args[1], &key)
			if r.isVariable(args[1], "args") {
				r.Probes, r.Args = append(r.Probes, key), append(r.Args, r.use(args[0], key))
			}
			if chainLabel(args[1]) == "caller.grants" {
				r.Grants = append(r.Grants, r.use(args[0], key))
			}
		}
	}
	switch {
	case function == "called":
		noteTools(args...)
	case function == operators.In && r.isVariable(args[0], "tool"):
		noteTools(args[1].AsList().Elements()...)
	case function != operators.Equals && function != operators.NotEquals:
	case r.isVariable(args[0], "tool"), r.isVariable(args[1], "tool"):
		noteTools(args...)
	}
}

func (r *rewriter) noteBound(function string, args []ast.Expr) {
	if !slices.Contains([]string{operators.Less, operators.LessEquals, operators.Greater, operators.GreaterEquals},
		function) {
		return
	}
	for i, side := range args {
		root, steps := chain(side)
		if len(steps) != 1 || !steps[0].named || !r.isVariable(root, "args") {
			continue
		}
		exclusive := (function == operators.Less || function == operators.GreaterEquals) == (i == 0)
		if number, ok := r.numberInVars(args[1-i]); ok {
			r.Bounds = append(r.Bounds, Bound{steps[0].name, string(number), exclusive})
		}
		switch v := args[1-i].AsLiteral().(type) {
		case types.Int:
			r.Bounds = append(r.Bounds, Bound{steps[0].name, strconv.FormatInt(int64(v), 10), exclusive})
		case types.Double:
			r.Bounds = append(r.Bounds, Bound{steps[0].name, strconv.FormatFloat(float64(v), 'f', -1, 64), exclusive})
		}
	}
}

func (r *rewriter) isBound(name string) bool {
	_, ok := r.bound[name]
	return ok
}

// isVariable reports whether e is the variable of that name, and not a loop's that hides it.
func (r *rewriter) isVariable(e ast.Expr, name string) bool {
	return e.Kind() == ast.IdentKind && e.AsIdent() == name && !r.isBound(name)
}

// visitChain handles a value and the selections that follow it.
func (r *rewriter) visitChain(e, root ast.Expr, steps []step) {
	r.notePath(e)
	name := root.AsIdent()
	if label := chainLabel(e); name != "" && !strings.HasPrefix(name, "@") && !slices.Contains(builtIn, label) &&
		label != "session" {
		r.labels[e.ID()] = label
	}
	if r.isVariable(root, "facts") && len(steps) > 1 && steps[1].index != nil {
		r.noteLookup(steps[0].name, steps[1].index)
	}
	if r.isVariable(root, "facts") && len(steps) == 1 && !slices.Contains(r.searched, e.ID()) {
		r.WholeFacts = append(r.WholeFacts, steps[0].name)
	}
	isVariable := slices.Contains(r.names.Vars, name) && !r.isBound(name)
	var byOwnKey []ast.Expr
	for _, s := range steps {
		if s.named && name != "caller" && name != varsName {
			r.Fields[s.name] = true
		}
		if s.named && !isVariable {
			r.ResultFields = append(r.ResultFields, s.name)
		}
		if s.index != nil {
			if r.isOwnKey(s) {
				byOwnKey = append(byOwnKey, s.operand)
			}
			r.visitIndex(s.index)
		}
	}
	if name == "" {
		r.visit(root)
	} else {
		r.visitName(root, steps)
	}
	for _, operand := range byOwnKey {
		r.wrap(operand, ownKeysFunc)
	}
	if isVariable {
		return
	}
	// CEL looks inside an optional only at the start of a chain. Further on, it
	// takes every field of one for absent, so each step starts a new chain.
	for _, s := range steps {
		r.wrap(s.operand, "dyn")
	}
}

// visitIndex visits an index, and has a computed one charged for. That also keeps a decimal from becoming a constant
// index, which CEL would not let be optional.
func (r *rewriter) visitIndex(index ast.Expr) {
	r.visit(index)
	if index.Kind() != ast.LiteralKind {
		r.wrap(index, useFunc)
	}
}

func (r *rewriter) visitName(root ast.Expr, steps []step) {
	name := root.AsIdent()
	switch {
	case r.isBound(name), slices.Contains(builtIn, name):
	case slices.Contains(r.names.Lets, name):
		r.Lets = append(r.Lets, r.use(root, name))
		root.SetKindCase(r.build.NewSelect(0, r.build.NewIdent(r.newID(), letVar), name))
	case !slices.Contains(r.names.Vars, name):
		r.fail(root, "`%s` is not known here%s", name, hint.Choices(name, slices.Concat(r.names.Vars, r.names.Lets)))
	case name == "tool":
		r.ReadsTool = true
	case name == "now":
		r.ReadsNow = true
	case name == varsName:
		r.visitVars(root, steps)
	case len(steps) == 0:
	case name == "args":
		r.visitArgs(root, steps)
	case name == "facts":
		r.visitFacts(root, steps)
	case fields[name] != nil && steps[0].named && !slices.Contains(fields[name], steps[0].name):
		r.fail(root, "`%s` has no field `%s`%s", name, steps[0].name, hint.Choices(steps[0].name, fields[name]))
	}
}

func (r *rewriter) visitArgs(root ast.Expr, steps []step) {
	var path []string
	for _, s := range steps {
		if !s.named {
			break
		}
		path = append(path, s.name)
	}
	if len(path) > 0 {
		use := r.use(root, path...)
		r.Args = append(r.Args, use)
		if steps[0].probes {
			r.Probes = append(r.Probes, path[0])
		} else {
			r.Reads = append(r.Reads, use)
		}
	}
	if !steps[0].probes {
		root.SetKindCase(r.build.NewIdent(0, declaredArgsVar))
	}
}

func (r *rewriter) visitFacts(root ast.Expr, steps []step) {
	first := steps[0]
	fact, ok := r.names.Facts[first.name]
	if !first.named {
		r.fail(root, "name the fact, as in facts.order[args.id]")
		return
	}
	if !ok {
		r.fail(root, "there is no fact `%s`%s",
			first.name, hint.Choices(first.name, slices.Sorted(maps.Keys(r.names.Facts))))
		return
	}
	if fact.Keyed && first.probes && len(steps) == 1 {
		r.fail(root, "a fact with keys always exists; test one key with `KEY in facts.%s`", first.name)
	}
	needed := !first.probes
	if fact.Keyed {
		needed = needed && len(steps) > 1 && !steps[1].probes
		if len(steps) > 1 && steps[1].index != nil {
			r.wrap(steps[1].index, keyFunc)
		}
	}
	if needed {
		root.SetKindCase(r.build.NewIdent(0, neededFactsVar))
	}
}
