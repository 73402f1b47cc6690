package schema

import (
	"regexp"
	"regexp/syntax"
	"strings"
	"sync"
	"time"

	"github.com/dlclark/regexp2/v2"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/tollbar/tollbar/internal/text/hint"
)

const (
	// backtrackingTimeLimit bounds one match on the backtracking engine.
	backtrackingTimeLimit = 500 * time.Millisecond
	// maxPatternBytes bounds one pattern that a caller can choose, and maxPatternSize all those of one schema, by
	// sizeOf.
	maxPatternBytes = 8192
	maxPatternSize  = 200_000
	// shortMatch is the most steps, as text length times pattern size, that run without a look at the deadline.
	shortMatch = 1 << 20
)

// pattern is a compiled pattern, with one of the two engines.
type pattern struct {
	text         string
	linear       *sync.Pool // of *regexp.Regexp, which can be far larger than its text, so an idle one is not kept
	size         int        // of linear
	backtracking *regexp2.Regexp
	deadline     *deadline // set by until
}

// patternCompiler compiles the patterns of one schema, each once.
type patternCompiler struct {
	limit    *deadline // nil for the policy's own patterns, which no limit binds
	size     int
	compiled map[string]pattern
}

func newPatternCompiler(limit *deadline) *patternCompiler {
	return &patternCompiler{limit: limit, compiled: map[string]pattern{}}
}

// compile compiles a pattern as RE2, which runs in linear time. Only what that cannot compile, such as a lookahead,
// goes to a backtracking engine. Past a limit, it stops the work.
func (c *patternCompiler) compile(text string) (jsonschema.Regexp, error) {
	if p, ok := c.compiled[text]; ok {
		return p, nil
	}
	if c.limit != nil {
		c.limit.check()
		if len(text) > maxPatternBytes {
			stop("a pattern is past the limit of %d bytes (schema pattern length); shorten it", maxPatternBytes)
		}
	}
	p := pattern{text: text}
	tree, err := syntax.Parse(text, syntax.Perl)
	if err == nil {
		p.size = sizeOf(tree)
		c.charge(p.size)
		p.linear = &sync.Pool{New: func() any { return regexp.MustCompile(text) }} // it has been parsed
	} else {
		c.charge(len(text))
		p.backtracking, err = compileBacktracking(text)
	}
	if err != nil {
		return nil, err
	}
	c.compiled[text] = p
	return p, nil
}

func (c *patternCompiler) charge(size int) {
	c.size += size
	if c.limit != nil && c.size > maxPatternSize {
		stop("the patterns are past the limit of %d parts (schema pattern size); use smaller repeats", maxPatternSize)
	}
}

// sizeOf counts the parts of a pattern once its counted repeats are written out. Memory, and the time for each
// character of a text, grow with it.
func sizeOf(tree *syntax.Regexp) int {
	size := 1
	switch tree.Op {
	case syntax.OpLiteral:
		size = len(tree.Rune)
	case syntax.OpCharClass:
		size += len(tree.Rune) / 64 // a class such as \pL has hundreds of ranges
	}
	for _, part := range tree.Sub {
		size += sizeOf(part)
	}
	return size * max(1, tree.Min, tree.Max)
}

func compileBacktracking(text string) (*regexp2.Regexp, error) {
	re, err := regexp2.Compile(text, regexp2.ECMAScript|regexp2.Unicode)
	if err != nil {
		// Unicode mode forbids needless escapes, which many schemas have.
		re, err = regexp2.Compile(text, regexp2.ECMAScript)
	}
	if err != nil {
		return nil, err
	}
	re.MatchTimeout = backtrackingTimeLimit
	return re, nil
}

// until returns a compiled pattern as one that can match, up to a deadline.
func until(d *deadline, re jsonschema.Regexp) pattern {
	p := re.(pattern)
	p.deadline = d
	return p
}

func (p pattern) String() string { return p.text }

// MatchString reports whether the text has a match. It stops the work if time runs out.
func (p pattern) MatchString(text string) bool {
	p.deadline.check()
	if p.backtracking != nil {
		matched, err := p.backtracking.MatchString(text)
		if err != nil {
			stop("the pattern %s takes too long on this value (schema backtracking); send a shorter text",
				hint.Clip(p.text, 200))
		}
		return matched
	}
	re := p.linear.Get().(*regexp.Regexp)
	defer p.linear.Put(re)
	if len(text) <= shortMatch/p.size {
		return re.MatchString(text)
	}
	return re.MatchReader(&timedReader{Reader: strings.NewReader(text), pattern: p})
}

// timedReader feeds a long text to a pattern, and checks the deadline as it goes.
type timedReader struct {
	*strings.Reader
	pattern pattern
	steps   int
}

func (r *timedReader) ReadRune() (rune, int, error) {
	r.steps += r.pattern.size
	if r.steps > shortMatch {
		r.steps = 0
		r.pattern.deadline.check()
	}
	return r.Reader.ReadRune()
}
