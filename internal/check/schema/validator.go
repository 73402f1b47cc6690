package schema

import (
	"reflect"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	// maxNesting bounds the subschemas that are being applied at once, and so the stack.
	maxNesting = 10_000
	// maxTracked bounds the members that they keep track of for `unevaluatedProperties` and `unevaluatedItems`.
	maxTracked = 2_000_000
	// memoCost is the work, in subschemas applied, from which a verdict is remembered. Cheaper ones are worked out
	// again, so that the memo stays small.
	memoCost = 32
	// maxExplained bounds the mismatches that are put into words for one message.
	maxExplained = 10_000
)

// validator checks one value at a time. The library does all the judging, but carries no state of ours, so each
// validator has its own copy of the schema, with a guard in front of every subschema.
//
// A value is first only judged. If it does not fit, a second pass follows the parts that failed, and words them.
type validator struct {
	root     *jsonschema.Schema
	flat     *jsonschema.Schema // the unguarded copy of a flat schema, once it has been used
	guards   map[edge]*jsonschema.Schema
	bodies   map[*jsonschema.Schema]*jsonschema.Schema // the copies, by their originals
	isScoped bool                                      // a verdict can depend on the way to it, so none is remembered
	progress
}

// progress is the state of one validation.
type progress struct {
	deadline  deadline
	frame     frame
	cost      int // the work so far, less what the memo has made needless to repeat
	verdicts  map[visit]bool
	reasons   map[visit]*jsonschema.ValidationError
	explained int
	isWording bool
}

// frame describes the subschema that is being applied.
type frame struct {
	nesting    int
	tracked    int
	isTracking bool
	failures   map[*guard]int // how often each of its subschemas has been worded
}

// edge is a subschema, and whether it applies to a member of its parent's value or to that value itself.
type edge struct {
	node     *jsonschema.Schema
	toMember bool
}

// visit is a subschema applied to an object or an array, which is known by its address.
type visit struct {
	node    *jsonschema.Schema
	address any
	length  int
}

// mismatch stands for any error that no message will show.
var mismatch = &jsonschema.ValidationError{ErrorKind: &wording{text: "and more"}}

func newValidator(root *jsonschema.Schema) *validator {
	v := &validator{guards: map[edge]*jsonschema.Schema{}, bodies: map[*jsonschema.Schema]*jsonschema.Schema{}}
	v.root = v.guardOf(edge{node: root})
	return v
}

func (v *validator) validate(value any, d deadline) error {
	v.progress = progress{deadline: d, isWording: true}
	err := v.root.Validate(value)
	v.progress = progress{}
	return explain(err)
}

// guard is the extension through which the library reaches a subschema. It keeps to the limits, and remembers costly
// verdicts: without those, every branch of a recursive `anyOf` would judge the same members again.
type guard struct {
	edge
	owner *validator
	body  *jsonschema.Schema
	test  *jsonschema.Schema // applies the body without building errors
}

// Validate applies the subschema to a value.
func (g *guard) Validate(ctx *jsonschema.ValidatorContext, value any) {
	v := g.owner
	v.deadline.check()
	if g.body == nil {
		g.body = v.bodyOf(g.node)
	}
	if v.isWording && buildsErrors(ctx) {
		g.word(ctx, value)
	} else if !g.fits(ctx, g.body, value) {
		ctx.AddErr(mismatch)
	}
}

// buildsErrors reports whether the library wants reasons here. Under `not` and `if` it wants only a verdict.
func buildsErrors(ctx *jsonschema.ValidatorContext) bool {
	return ctx.Validate(never, nil, nil).(*jsonschema.ValidationError).ErrorKind != nil //nolint:errorlint // the library wraps none
}

// fits applies the body or its test, unless the verdict is known.
func (g *guard) fits(ctx *jsonschema.ValidatorContext, body *jsonschema.Schema, value any) bool {
	v := g.owner
	v.cost++
	key, isMemorable := g.visitTo(value)
	if verdict, ok := v.verdicts[key]; ok {
		return verdict
	}
	costBefore, wasWording := v.cost, v.isWording
	if text, ok := value.(string); ok {
		v.cost += len(text) / textBlock
	}
	v.isWording = false
	verdict := g.apply(ctx, body, value) == nil
	v.isWording = wasWording
	if isMemorable && v.cost-costBefore >= memoCost {
		if v.verdicts == nil {
			v.verdicts = map[visit]bool{}
		}
		v.verdicts[key] = verdict
		v.cost = costBefore
	}
	return verdict
}

// word adds one error, already in words, if the value does not fit.
func (g *guard) word(ctx *jsonschema.ValidatorContext, value any) {
	v := g.owner
	key, isMemorable := g.visitTo(value)
	if reason, ok := v.reasons[key]; ok {
		ctx.AddErr(reason)
		return
	}
	if g.test == nil {
		g.test = blankAt(g.node)
		g.test.If, g.test.Else = g.body, never
	}
	if g.fits(ctx, g.test, value) {
		return
	}
	if v.frame.failures[g] >= maxCauses || v.explained >= maxExplained {
		ctx.AddErr(mismatch)
		return
	}
	if v.frame.failures == nil {
		v.frame.failures = map[*guard]int{}
	}
	v.frame.failures[g]++
	v.explained++
	failed := g.apply(ctx, g.body, value).(*jsonschema.ValidationError) //nolint:errorlint // the library wraps none
	reason := &jsonschema.ValidationError{ErrorKind: faults(failed)}
	if isMemorable {
		if v.reasons == nil {
			v.reasons = map[visit]*jsonschema.ValidationError{}
		}
		v.reasons[key] = reason
	}
	ctx.AddErr(reason)
}

// visitTo returns the key under which a verdict on the value can be remembered, if it can. Only a member's can: on its
// parent's own value, a subschema must also tell `unevaluatedProperties` what it has evaluated.
func (g *guard) visitTo(value any) (visit, bool) {
	length := membersOf(value)
	if !g.toMember || g.owner.isScoped || length == 0 {
		return visit{}, false
	}
	return visit{g.node, reflect.ValueOf(value).UnsafePointer(), length}, true
}

// apply has the library apply the body or its test, in a frame of its own.
func (g *guard) apply(ctx *jsonschema.ValidatorContext, body *jsonschema.Schema, value any) error {
	v, outer := g.owner, g.owner.frame
	v.frame = frame{nesting: outer.nesting + 1, tracked: outer.tracked, isTracking: outer.isTracking && !g.toMember}
	if v.frame.isTracking || g.node.UnevaluatedProperties != nil || g.node.UnevaluatedItems != nil {
		v.frame.isTracking = true
		v.frame.tracked += membersOf(value)
	}
	if v.frame.nesting > maxNesting {
		stop("it is past the limit of %d subschemas inside each other (schema nesting); send a flatter value",
			maxNesting)
	}
	if v.frame.tracked > maxTracked {
		stop("it is past the limit of %d members to track (schema unevaluated); send less at once", maxTracked)
	}
	err := ctx.Validate(body, value, nil)
	v.frame = outer
	return err
}

// membersOf returns the length of an object or an array, and 0 for any other value.
func membersOf(value any) int {
	switch v := value.(type) {
	case map[string]any:
		return len(v)
	case []any:
		return len(v)
	}
	return 0
}
