package screen

import (
	"regexp"
	"regexp/syntax"
)

// unfinishedMatch returns a pattern for the end of a text that is a match of another, or could become one.
func unfinishedMatch(pattern *regexp.Regexp) (*regexp.Regexp, error) {
	tree, err := syntax.Parse(pattern.String(), syntax.Perl)
	if err != nil {
		return nil, err
	}
	return regexp.Compile(`(?:` + orTextEnd(tree).String() + `)\z`)
}

// orTextEnd lets the end of the text stand for each character of a pattern. It drops assertions such as \b, which may
// depend on text that is not at hand.
func orTextEnd(re *syntax.Regexp) *syntax.Regexp {
	orEnd := func(character *syntax.Regexp) *syntax.Regexp {
		return &syntax.Regexp{Op: syntax.OpAlternate, Sub: []*syntax.Regexp{character, {Op: syntax.OpEndText}}}
	}
	switch re.Op {
	case syntax.OpCharClass, syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return orEnd(re)
	case syntax.OpLiteral:
		all := &syntax.Regexp{Op: syntax.OpConcat}
		for _, r := range re.Rune {
			all.Sub = append(all.Sub, orEnd(&syntax.Regexp{Op: syntax.OpLiteral, Flags: re.Flags, Rune: []rune{r}}))
		}
		return all
	}
	if len(re.Sub) == 0 {
		return &syntax.Regexp{Op: syntax.OpEmptyMatch}
	}
	for i, sub := range re.Sub {
		re.Sub[i] = orTextEnd(sub)
	}
	return re
}

// unfinishedStart returns where the first match of a policy's pattern starts that more text could complete or extend,
// or the text's length. It reads the text in each of the ways that findUnder does.
func (s *Stream) unfinishedStart(text string) int {
	if s.unfinished == nil {
		return len(text)
	}
	steps := budgetFor(len(text))
	search := func(reading string) []finding {
		found, plain := s.findUnfinished(reading), fold(reading, &steps)
		if plain.text != reading {
			for _, f := range s.findUnfinished(plain.text) {
				found = append(found, plain.unfold(f, reading))
			}
		}
		return found
	}
	found := search(text)
	if escapes := findEscapes(text, &steps); escapes != nil {
		found = append(found, findAmongEscapes(text, escapes, search)...)
	}
	if steps.err != nil {
		return 0
	}
	start := len(text)
	for _, f := range found {
		start = min(start, f.start)
	}
	return start
}

func (s *Stream) findUnfinished(text string) (found []finding) {
	for _, pattern := range s.unfinished {
		if match := pattern.FindStringIndex(text); match != nil && match[0] < match[1] {
			found = append(found, finding{start: match[0], end: match[1]})
		}
	}
	return found
}
