package screen

import (
	"strings"

	"github.com/tollbar/tollbar/internal/text/lazy"
)

var (
	pairsName = lazy.Regexp(`(?i)(?:\b(?:parameter|option|header)?_?(?:name|key|field|setting)\\*["']?\s*[:=>]\s*|` +
		`--name )\\*["']?([\w./:-]+)`)
	// recordEnd fits what parts one pair from the next: a brace, a list's item, a tag's end, or another value.
	recordEnd = lazy.Regexp(`(?i)[{}]|\n\s*(?:- |\n)|\\n *- |/>|value\\*["']?\s*[:=]|<value>`)
)

// pairName returns the name in the same record as a value member, or "".
func (s *scanner) pairName(a assignment) string {
	before := s.text[max(a.start-nameReach, 0):a.start]
	after := s.text[a.value:min(a.value+nameReach, len(s.text))]
	s.spend(attemptCost)
	if i := strings.LastIndex(before, secureType); i >= 0 && !recordEnd().MatchString(before[i:]) {
		return securedName
	}
	if !mentionsSecret(before) && !mentionsSecret(after) {
		return ""
	}
	s.spend(2 * (len(before) + len(after)))
	if all := pairsName().FindAllStringSubmatchIndex(before, -1); all != nil {
		last := all[len(all)-1]
		if !recordEnd().MatchString(before[last[1]:]) {
			return before[last[2]:last[3]]
		}
	}
	if first := pairsName().FindStringSubmatchIndex(after); first != nil && !recordEnd().MatchString(after[:first[0]]) {
		return after[first[2]:first[3]]
	}
	return ""
}
