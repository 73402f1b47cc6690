package screen

import (
	"bytes"
	"encoding/json"
	"slices"
)

// maxLookahead bounds the wait for the end of a long word, such as a JWT.
const maxLookahead = 8 << 10

// Lookahead returns the start of a text that Continues needs. If that is not enough, it is all of the text.
func Lookahead(next []byte) (start []byte, isEnough bool) {
	if len(next) <= phraseBytes {
		return next, false
	}
	next = next[:min(len(next), maxLookahead)]
	if end := bytes.IndexFunc(next[phraseBytes:], endsWord); end >= 0 {
		return next[:phraseBytes+end], true
	}
	return next, len(next) == maxLookahead
}

// Continues reports whether the text that follows must be screened as more of this one: because they match
// together where that text does not match alone, or might once more has come.
func (s *Stream) Continues(following []byte) bool {
	next, hasMore := Lookahead(following)
	if len(next) == 0 {
		return false
	}
	joined := &Stream{Pass: s.Pass, text: slices.Concat(s.text, next)}
	if s.passed == 0 && len(bytes.TrimSpace(s.text)) > 0 && !json.Valid(s.text) && mayBeJSON(joined.text) {
		return true
	}
	if hasMore && s.mayHaveImage() {
		return true
	}
	if hasMore && s.unfinishedStart(string(joined.text[s.passed:])) < s.Held() {
		return true
	}
	start, alone := len(s.text), s.find(string(next))
	return slices.ContainsFunc(s.find(string(joined.text)), func(f finding) bool {
		f.start, f.end = f.start-start, f.end-start
		return f.end > 0 && !slices.Contains(alone, f)
	})
}

// Position is where a stream has got to. It holds text that is not screened yet.
type Position struct {
	Context []byte `json:"context"` // the end of what has been passed on
	Held    []byte `json:"held"`
}

// Position returns a copy of the stream's.
func (s *Stream) Position() Position {
	return Position{Context: slices.Clone(s.text[:s.passed]), Held: slices.Clone(s.text[s.passed:])}
}

// Resume makes a new stream go on from a position.
func (s *Stream) Resume(p Position) {
	context := p.Context[max(len(p.Context)-contextBytes, 0):]
	if s.NeedsClassifier() { // it is given the text only if none counts as passed on
		context = nil
	}
	s.text, s.passed = slices.Concat(context, p.Held), len(context)
}
