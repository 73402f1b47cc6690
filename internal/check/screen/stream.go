package screen

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tollbar/tollbar/internal/check/address"
)

const (
	// contextBytes of what has been passed on are read again, since a name before it can make a value a secret.
	contextBytes = 256
	// phraseBytes covers a phrase of the injection detector, and is held for any pattern that spans words.
	phraseBytes = 256
	// numberRunes covers a card or an IBAN with its spaces.
	numberRunes = 48
	// headerBytes covers the first or last line of a private key.
	headerBytes = 130
)

// Stream screens a text that arrives in pieces. It holds back only what could still become part of a match.
type Stream struct {
	*Pass
	text   []byte // the context, then what is held
	passed int    // the length of the context
	reach  int    // bytes that are always held
	whole  bool   // nothing more can be passed on before the end
	rescan int    // how much must be held before another look, which keeps the work linear

	unfinished []*regexp.Regexp // for each pattern that spans words, what could become a match of it
}

// Stream returns a stream that screens with this pass, which must have no other use.
func (p *Pass) Stream() *Stream {
	s := &Stream{Pass: p, whole: p.NeedsClassifier()}
	for name := range p.actions {
		if name == Injection {
			s.reach = phraseBytes
		}
		if pattern := p.Patterns[name]; pattern != nil && spansWords(pattern.String()) {
			unfinished, err := unfinishedMatch(pattern)
			if err != nil { // the pattern is too large for that
				s.whole = true
				continue
			}
			s.reach = phraseBytes
			s.unfinished = append(s.unfinished, unfinished)
		}
	}
	return s
}

// Held returns how many bytes are held back.
func (s *Stream) Held() int { return len(s.text) - s.passed }

// Write takes the next piece, and returns what is now settled, redacted.
// Pass it on only if nothing is Denied and there is no Err.
func (s *Stream) Write(piece string) string {
	s.text = append(s.text, piece...)
	if s.whole || s.Held() < s.rescan {
		return ""
	}
	settled := ""
	s.whole = s.mayHaveImage()
	if !s.whole && (s.passed > 0 || !mayBeJSON(s.text)) {
		settled = s.release(s.cut(), false)
	}
	s.rescan = 0
	if s.Held() > 4*phraseBytes {
		s.rescan = s.Held() + s.Held()/4
	}
	return settled
}

// End takes the last piece, and returns all that is left.
func (s *Stream) End(piece string) string {
	s.text = append(s.text, piece...)
	if s.passed == 0 {
		return s.Text(string(s.text))
	}
	return s.release(len(s.text), true)
}

// mayBeJSON reports whether a text that starts so could be screened as JSON, whose escapes hide things.
func mayBeJSON(start []byte) bool {
	if trimmed := bytes.TrimSpace(start); len(trimmed) > 0 && strings.IndexByte(`{["`, trimmed[0]) < 0 {
		return false
	}
	err := json.NewDecoder(bytes.NewReader(start)).Decode(new(json.RawMessage))
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || json.Valid(start)
}

// mayHaveImage reports whether an image may have begun. Its address may then stand anywhere in the text.
func (s *Stream) mayHaveImage() bool {
	if s.actions[URLs] == "" {
		return false
	}
	lower := bytes.ToLower(s.text)
	return slices.ContainsFunc(append([]string{"![", "]:"}, imageTags...), func(mark string) bool {
		return bytes.Contains(lower, []byte(mark))
	})
}

// cut returns where the held text can be parted: after a whole word, and before any number or key that may go on.
func (s *Stream) cut() int {
	// The last word is left out, since it may end in half of an escape sequence, which would seem to end a match.
	wholeWords := string(s.text[s.passed:s.wordStart(len(s.text))])
	at := s.wordStart(min(len(s.text)-s.reach, s.passed+s.unfinishedStart(wholeWords)))
	for _, mark := range []string{"-----END", "-----BEGIN"} {
		from := max(at-headerBytes, s.passed)
		if i := bytes.Index(s.text[from:at], []byte(mark)); i >= 0 && s.actions[Secrets] != "" {
			at = from + i
		}
	}
	if s.actions[Secrets] != "" {
		at = s.beforeOpenSecret(at)
	}
	for i, seen := at, 0; i > s.passed && seen < numberRunes && (s.actions[Cards] != "" || s.actions[PII] != ""); {
		r, size := utf8.DecodeLastRune(s.text[:i])
		i -= size
		if unicode.IsNumber(r) {
			at = i
		}
		if !isUnread(r) {
			seen++
		}
	}
	at = s.wordStart(at)
	if s.actions[Secrets] != "" { // a footer may yet show that lines of base64 are a key
		at = s.wordStart(s.passed + keyLinesBefore(string(s.text[s.passed:at]), at-s.passed))
	}
	return at
}

// beforeOpenSecret moves a cut back to the start of a private key that it would part, and to any recent name whose
// value the text after it could still make a secret.
func (s *Stream) beforeOpenSecret(at int) int {
	text := string(s.text)
	// A value may be a long word, so this counts from the start of the last one.
	from := max(s.wordStart(len(text))-nameReach-longestName, s.passed)
	if a, ok := nextAssignment(text, from); ok {
		at = min(at, a.start)
	}
	at = s.wordStart(at)
	s.steps = budgetFor(len(text))
	keys := findPrivateKeys(text[s.passed:], &s.steps)
	s.Err = cmp.Or(s.Err, s.steps.err)
	for _, key := range slices.Backward(keys) {
		if start := s.passed + key.start; start < at && (key.isOpen || at < s.passed+key.end+keyGap) {
			at = s.wordStart(start)
		}
	}
	return at
}

func (s *Stream) wordStart(at int) int {
	if at <= s.passed {
		return s.passed
	}
	i := bytes.LastIndexFunc(s.text[s.passed:at], endsWord)
	if i < 0 {
		return s.passed
	}
	_, size := utf8.DecodeRune(s.text[s.passed+i:])
	return s.passed + i + size
}

// endsWord reports whether a stream may be cut after r: not a wide form, which reads as ASCII, nor what a search drops.
func endsWord(r rune) bool {
	return unicode.IsSpace(r) || address.IsUnspaced(r) && r < 0xff00 && !isUnread(r)
}

func isUnread(r rune) bool { return address.IsInvisible(r) || unicode.Is(unicode.Mn, r) }

func (s *Stream) release(cut int, isEnd bool) string {
	if cut <= s.passed {
		return ""
	}
	text := string(s.text)
	found := slices.DeleteFunc(s.find(text), func(f finding) bool { return f.end <= s.passed })
	slices.SortFunc(found, func(a, b finding) int { return b.start - a.start })
	for _, f := range found {
		if f.start < cut && f.end >= cut && !isEnd {
			cut = max(f.start, s.passed)
		}
	}
	found = slices.DeleteFunc(found, func(f finding) bool { return max(f.start, s.passed) >= cut })
	for i, f := range found {
		found[i].start, found[i].end = max(f.start-s.passed, 0), min(f.end, cut)-s.passed
	}
	settled := s.redact(text[s.passed:cut], found)
	keep := max(cut-contextBytes, 0)
	for keep < cut && !utf8.RuneStart(text[keep]) {
		keep++
	}
	s.text, s.passed, s.Hidden = append(s.text[:0], text[keep:]...), cut-keep, nil
	return settled
}

// spansWords reports whether a pattern can match across the end of a word.
func spansWords(pattern string) bool {
	tree, err := syntax.Parse(pattern, syntax.Perl)
	return err != nil || matchesWordEnd(tree)
}

func matchesWordEnd(re *syntax.Regexp) bool {
	switch re.Op {
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL, syntax.OpEndText, syntax.OpBeginText:
		return true
	case syntax.OpLiteral:
		return strings.ContainsFunc(string(re.Rune), endsWord)
	case syntax.OpCharClass:
		for span := range slices.Chunk(re.Rune, 2) {
			if span[0] <= ' ' || span[1] >= utf8.RuneSelf && span[0] != span[1] {
				return true
			}
		}
	}
	return slices.ContainsFunc(re.Sub, matchesWordEnd)
}
