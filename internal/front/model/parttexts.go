package model

import (
	"fmt"
	"strings"
)

// partTexts screens the parts of a streamed response. Several events repeat each part's text, and all must agree.
type partTexts struct {
	*turn
	textScreener textScreener         // passes from each part to the next
	current      *partText            // the part that has it
	parts        map[string]*partText // by place
	all          []*partText
	expected     map[string]int // how much of each part the screener has been told of
	size         int
}

type partText struct {
	textScreener *textScreener
	given, shown strings.Builder // kept only while replies are screened
	ended        bool
}

func newPartTexts(v textScreener) *partTexts {
	return &partTexts{turn: v.turn, textScreener: v, parts: map[string]*partText{}, expected: map[string]int{}}
}

// expect announces a piece of a part, and returns it.
func (p *partTexts) expect(place, piece string) string {
	if piece != "" {
		p.expected[place] += len(piece)
	}
	return p.textScreener.expect(piece)
}

// expectUpTo announces and returns what is new in the whole text of a part.
func (p *partTexts) expectUpTo(place, whole string) string {
	return p.expect(place, whole[min(p.expected[place], len(whole)):])
}

// begin starts a part. One that overlaps another is screened alone.
func (p *partTexts) begin(place string) *partText {
	p.count()
	part := &partText{textScreener: &textScreener{turn: p.turn}}
	if p.current == nil || p.current.ended {
		part.textScreener, p.current = &p.textScreener, part
	}
	p.parts[place], p.all = part, append(p.all, part)
	return part
}

func (p *partTexts) feed(part *partText, piece string, screen func(*textScreener, string) string) string {
	part.textScreener.denied = part.textScreener.denied || p.textScreener.denied
	shown := screen(part.textScreener, piece)
	p.textScreener.denied = part.textScreener.denied
	if !p.screens {
		return shown
	}
	p.size += len(piece)
	if p.size > p.sizes.Bytes {
		p.fail(fmt.Errorf("in its texts, %w", p.sizes.TooLarge()))
	}
	part.given.WriteString(piece)
	part.shown.WriteString(shown)
	return shown
}

// write screens a delta, and returns what may be shown now.
func (p *partTexts) write(place, piece string) string {
	part := p.parts[place]
	if part == nil || part.ended {
		part = p.begin(place)
	}
	return p.feed(part, piece, (*textScreener).write)
}

// start screens the text that a part has when it is announced, which is normally none.
func (p *partTexts) start(place, text string) string {
	if text == "" || !p.screens {
		return text
	}
	if part := p.parts[place]; part != nil { // an item and its part may both have it
		return part.shown.String()
	}
	return p.write(place, text)
}

// end ends a part, given its whole text. It returns that as it may be shown, and the end of it that has not been.
func (p *partTexts) end(place, given string) (whole, rest string) {
	part := p.parts[place]
	if !p.screens {
		if part != nil && !part.ended {
			part.ended = true
			rest = p.feed(part, "", (*textScreener).end) // which records it, or says that it could not
		}
		return given, rest
	}
	if part == nil || part.ended || !strings.HasPrefix(given, part.given.String()) {
		if ended := p.endedWith(part, given); ended != nil {
			return ended.shown.String(), ""
		}
		part = p.begin(place)
	}
	part.ended = true
	rest = p.feed(part, given[part.given.Len():], (*textScreener).end)
	return part.shown.String(), rest
}

// endedWith returns a part that has ended with this text, or nil. The last event may number its items differently.
func (p *partTexts) endedWith(likely *partText, given string) *partText {
	if likely != nil && likely.ended && likely.given.String() == given {
		return likely
	}
	for _, part := range p.all {
		if part.ended && part.given.String() == given {
			return part
		}
	}
	return nil
}

// repeat screens the whole text of a part, which several events repeat.
func (p *partTexts) repeat(place, given string) string {
	whole, _ := p.end(place, given)
	return whole
}
