package screen

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/provenance"
)

// Redacted returns the detectors whose marks this pass has put into a text, in order.
func (p *Pass) Redacted() []string {
	return slices.DeleteFunc(p.Detected(), func(name string) bool { return p.actions[name] != Redact })
}

// RedactionsIn returns the detectors whose redaction marks stand in a decoded JSON value. It does not
// look at the brackets, so it also finds a mark that is escaped for a shell, a pattern or a URL.
// A text file in base64 is decoded, since results are redacted in that form too.
func (s *Screen) RedactionsIn(value any) []string {
	found := map[string]bool{}
	provenance.Leaves(value, "", func(_, text string) {
		if len(text) >= shortestEncodedMark {
			decoded, _ := decodeFile(text)
			text += " " + decoded
		}
		_, rest, hasWord := strings.Cut(strings.ToLower(text), "redacted")
		for hasWord {
			for _, detector := range s.markedAt(rest) {
				found[detector] = true
			}
			_, rest, hasWord = strings.Cut(rest, "redacted")
		}
	})
	return slices.Sorted(maps.Keys(found))
}

// shortestEncodedMark is the length of "[redacted:x]" in base64.
const shortestEncodedMark = 16

// markedAt returns the detectors that a text can be naming after the word "redacted". The text is in lower case.
func (s *Screen) markedAt(text string) []string {
	name, isMark := strings.CutPrefix(strings.TrimLeft(text, `\`), ":")
	if !isMark {
		name, isMark = strings.CutPrefix(text, "%3a")
	}
	if !isMark {
		return nil
	}
	detectors := slices.AppendSeq(slices.Clone(BuiltIn), maps.Keys(s.Patterns))
	return slices.DeleteFunc(detectors, func(detector string) bool {
		return !strings.HasPrefix(name, strings.ToLower(detector))
	})
}

// mask returns the mark that replaces a value. With a key, equal values get equal tags, and none can be guessed.
func (p *Pass) mask(detector, value string) string {
	if p.TagKey == "" {
		return "[redacted:" + detector + "]"
	}
	mac := hmac.New(sha256.New, []byte(p.TagKey))
	if detector == Cards {
		value = withoutSeparators(value)
	}
	mac.Write([]byte(value))
	return "[redacted:" + detector + "#" + hex.EncodeToString(mac.Sum(nil)[:2]) + "]"
}
