package expr

import (
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"

	"github.com/tollbar/tollbar/internal/lazymap"
	"github.com/tollbar/tollbar/internal/text/glob"
	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/pattern"
)

// newMatch returns the node for a call of matches(). A pattern that is written in the source is compiled once, here.
func newMatch(call interpreter.InterpretableCall) (interpreter.InterpretableV2, error) {
	written, isWritten := call.Args()[1].(interpreter.InterpretableConst)
	if !isWritten {
		return &operation{call, call.Args(), matchComputed}, nil
	}
	parsed, err := pattern.Parse(textOf(written.Value()))
	if err != nil {
		return nil, err
	}
	p, err := pattern.Compile(parsed)
	return &operation{call, call.Args(), func(b *Budget, text, _ ref.Val) ref.Val { return match(b, p, text) }}, err
}

func match(b *Budget, p *pattern.Pattern, v ref.Val) ref.Val {
	text, ok := v.Value().(string)
	if !ok {
		return types.NoSuchOverloadErr()
	}
	return types.Bool(p.Match(text, func(work int) { b.spend(1 + int64(work)/statesPerStep) }))
}

// matchComputed is matches() with a pattern that is known only now. Each is compiled once for an event.
func matchComputed(b *Budget, text, source ref.Val) ref.Val {
	if _, ok := source.(types.String); !ok {
		return types.NoSuchOverloadErr()
	}
	b.spend(scalarWeight(source))
	if p, ok := b.patterns[textOf(source)]; ok {
		return match(b, p, text)
	}
	var p *pattern.Pattern
	var err error
	b.keep(func() { p, err = compileComputed(b, textOf(source)) })
	if err != nil {
		return types.NewErr("%.200s", err.Error())
	}
	return match(b, lazymap.Set(&b.patterns, textOf(source), p), text)
}

// compileComputed compiles a pattern, and charges for each stage before it.
func compileComputed(b *Budget, source string) (*pattern.Pattern, error) {
	const stepsPerInstruction, bytesPerInstruction, bytesPerPattern = 4, 256, 512
	c := priceOfPattern(source)
	b.spend(c.steps)
	b.allocate(c.bytes)
	parsed, err := pattern.Parse(source)
	if err != nil {
		return nil, err
	}
	size := int64(pattern.Size(parsed))
	b.spend(size * stepsPerInstruction)
	b.allocate(bytesPerPattern + size*bytesPerInstruction)
	return pattern.Compile(parsed)
}

var (
	ignoresCase = lazy.Regexp(`\(\?[msU]*i`)
	// wideRange matches what may be the end of a range that goes beyond the two-byte characters.
	wideRange = lazy.Regexp(`-(?:\\x\{|[^\x00-\x{7ff}])`)
)

// priceOfPattern returns the cost of parsing a pattern. A class such as \pL is copied from a table, and a range that
// ignores case is folded one character at a time.
func priceOfPattern(source string) cost {
	size := int64(len(source))
	classes := int64(strings.Count(source, `\p`) + strings.Count(source, `\P`))
	c := cost{20*size + 2000*classes, 128*size + classes<<14}
	if c.steps <= maxSteps && ignoresCase().MatchString(source) {
		c.steps += 500*int64(strings.Count(source, "-")) + 50_000*int64(len(wideRange().FindAllStringIndex(source, -1)))
	}
	return c
}

// matchGlob implements glob().
func matchGlob(b *Budget, text, wanted ref.Val) ref.Val {
	_, isText := text.(types.String)
	_, alsoText := wanted.(types.String)
	if !isText || !alsoText {
		return types.NewErr("no such overload: glob(%s, %s)", text.Type().TypeName(), wanted.Type().TypeName())
	}
	const bytesPerGlobStep = 2 * statesPerStep
	b.spend(scalarWeight(wanted))
	return types.Bool(glob.MatchReporting(textOf(wanted), textOf(text), func(work int) {
		b.spend(int64(work) / bytesPerGlobStep)
	}))
}
