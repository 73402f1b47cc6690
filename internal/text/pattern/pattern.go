// Package pattern matches regular expressions, and reports its work as it goes.
//
// The time of a match depends on how many states of the pattern the text keeps alive, which no size tells in advance.
// Package regexp cannot count that. A price for the worst case would refuse [A-Za-z0-9+/]{250,} on 1 MB of prose, and
// a reader can stop it only by the clock, which a replay cannot repeat. So this package runs the program that
// regexp/syntax compiles.
package pattern

import (
	"regexp/syntax"
	"sync"
	"unicode/utf8"
)

// reportEvery is about how much work is done between two reports.
const reportEvery = 4096

// skippedPerUnit is how many bytes that cannot start a match are passed over in one unit of work.
const skippedPerUnit = 8

// Pattern is a compiled regular expression. It is safe for concurrent use.
type Pattern struct {
	program    *syntax.Prog
	isAnchored bool
	starts     func() *[256]bool // the bytes at which a match may start
	matchers   sync.Pool
}

// Parse reads a regular expression in the syntax of package regexp.
func Parse(source string) (*syntax.Regexp, error) { return syntax.Parse(source, syntax.Perl) }

// Size returns about how many instructions a parsed expression compiles to.
func Size(parsed *syntax.Regexp) int {
	size := 1
	if parsed.Op == syntax.OpLiteral {
		size = len(parsed.Rune)
	}
	for _, part := range parsed.Sub {
		size += Size(part)
	}
	if parsed.Op == syntax.OpRepeat {
		size *= max(parsed.Min, parsed.Max, 1)
	}
	return size
}

// Compile compiles a parsed expression.
func Compile(parsed *syntax.Regexp) (*Pattern, error) {
	program, err := syntax.Compile(parsed.Simplify())
	if err != nil {
		return nil, err
	}
	p := &Pattern{program: program, isAnchored: program.StartCond()&syntax.EmptyBeginText != 0}
	p.starts = sync.OnceValue(p.findStarts)
	p.matchers.New = func() any { return &matcher{program: program, seenIn: make([]uint64, len(program.Inst))} }
	return p, nil
}

// findStarts marks each byte that is not ASCII, and each that the pattern could take first in some context.
func (p *Pattern) findStarts() *[256]bool {
	m := p.matchers.Get().(*matcher)
	defer p.matchers.Put(m)
	m.pending = append(m.pending[:0], uint32(p.program.Start))
	matchesEmpty := m.expand(^syntax.EmptyOp(0))
	var starts [256]bool
	for c := range starts {
		m.pending = m.pending[:0]
		if c < utf8.RuneSelf {
			m.consume(rune(c))
		}
		starts[c] = matchesEmpty || c >= utf8.RuneSelf || len(m.pending) > 0
	}
	return &starts
}

// Match reports whether text holds a match. It calls report with the work done since the last call, in units of one
// state visited. To stop the match, report panics.
func (p *Pattern) Match(text string, report func(work int)) bool {
	m := p.matchers.Get().(*matcher)
	defer p.matchers.Put(m)
	m.pending, m.work = m.pending[:0], 0
	found := p.search(m, text, report)
	report(m.work)
	return found
}

func (p *Pattern) search(m *matcher, text string, report func(work int)) bool {
	const end = -1 // the character before and after the text, to regexp/syntax
	// In a shorter text, finding the starts costs more than it saves.
	maySkip := !p.isAnchored && len(text) > utf8.RuneSelf
	previous := rune(end)
	for at := 0; ; {
		if maySkip && len(m.pending) == 0 {
			from, starts := at, p.starts()
			for at < len(text) && !starts[text[at]] {
				previous = rune(text[at])
				at++
			}
			m.work += (at - from) / skippedPerUnit
		}
		if at == 0 || !p.isAnchored {
			m.pending = append(m.pending, uint32(p.program.Start))
		}
		next, width := utf8.DecodeRuneInString(text[at:])
		if width == 0 {
			next = end
		}
		if m.expand(syntax.EmptyOpContext(previous, next)) {
			return true
		}
		if next == end || p.isAnchored && len(m.waiting) == 0 {
			return false
		}
		m.consume(next)
		previous, at = next, at+width
		if m.work >= reportEvery {
			report(m.work)
			m.work = 0
		}
	}
}

// matcher is the state of one match: a simulation of the program as a nondeterministic automaton.
type matcher struct {
	program *syntax.Prog
	pending []uint32       // the instructions that have been reached at this position
	waiting []*syntax.Inst // those that they lead to which take a character
	seenIn  []uint64       // for each instruction, the last round that visited it
	round   uint64
	work    int
}

// expand follows the pending instructions as far as they go without a character, and reports whether one is a match.
func (m *matcher) expand(context syntax.EmptyOp) (found bool) {
	m.round++
	m.waiting = m.waiting[:0]
	for len(m.pending) > 0 {
		last := len(m.pending) - 1
		pc := m.pending[last]
		m.pending = m.pending[:last]
		if m.seenIn[pc] == m.round {
			continue
		}
		m.seenIn[pc] = m.round
		m.work++
		switch inst := &m.program.Inst[pc]; inst.Op {
		case syntax.InstMatch:
			found = true
		case syntax.InstAlt, syntax.InstAltMatch:
			m.pending = append(m.pending, inst.Out, inst.Arg)
		case syntax.InstCapture, syntax.InstNop:
			m.pending = append(m.pending, inst.Out)
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&^context == 0 {
				m.pending = append(m.pending, inst.Out)
			}
		case syntax.InstRune, syntax.InstRune1, syntax.InstRuneAny, syntax.InstRuneAnyNotNL:
			m.waiting = append(m.waiting, inst)
		case syntax.InstFail:
		}
	}
	return found
}

// consume moves on each waiting instruction that takes the character.
func (m *matcher) consume(r rune) {
	for _, inst := range m.waiting {
		if inst.MatchRune(r) {
			m.pending = append(m.pending, inst.Out)
		}
	}
}
